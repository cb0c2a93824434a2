"""Finds the providers that a user of OpenCode has set up: by a login, by a key, or in its settings."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from gatewright.agents import providers
from gatewright.agents.providers import Provider
from gatewright.agents.result import Json, parse_object

# From its source. Any other provider's host is in the list of models that it caches.
HOSTS = {
    "anthropic": ("api.anthropic.com",),
    "cerebras": ("api.cerebras.ai",),
    "deepseek": ("api.deepseek.com",),
    "github-copilot": ("api.githubcopilot.com",),
    "google": ("generativelanguage.googleapis.com",),
    "groq": ("api.groq.com",),
    "mistral": ("api.mistral.ai",),
    "openai": ("api.openai.com", "chatgpt.com", "auth.openai.com"),
    "opencode": ("opencode.ai",),
    "opencode-go": ("opencode.ai",),
    "openrouter": ("openrouter.ai",),
    "togetherai": ("api.together.xyz",),
    "vercel": ("ai-gateway.vercel.sh",),
    "xai": ("api.x.ai",),
}
OTHER_KEYS = {"GEMINI_API_KEY": "google", "GOOGLE_GENERATIVE_AI_API_KEY": "google", "TOGETHER_API_KEY": "togetherai"}
GATEWAYS = ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL")
_COMMENT_OR_STRING = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def find(env: Mapping[str, str], settings: Iterable[Json], logins: Json, model_list: Path) -> list[Provider]:
    tables: Json = {}
    names = [*logins, *(_owner(name) for name in env if name.endswith("_API_KEY") and env[name])]
    for each in settings:
        tables |= each["provider"] if isinstance(each.get("provider"), dict) else {}
        names.append(str(each.get("model", "")).rpartition("/")[0].partition("/")[0])
    names = list(filter(None, dict.fromkeys([*names, *tables])))
    listed = read(model_list) if set(names) - set(HOSTS) else {}
    found = [_provider(name, env, str(tables.get(name)), listed.get(name)) for name in names]
    gateways = providers.hosts_in(map(env.get, GATEWAYS))
    return [*filter(None, found), *(Provider(f"the gateway {host}", (host,), GATEWAYS) for host in gateways)]


def read(file: Path) -> Json:
    """Return the object in a file of JSON that may have comments. OpenCode says what is wrong with a bad one."""
    with suppress(OSError):
        text = file.read_text(encoding="utf-8-sig", errors="replace")
        if (plain := parse_object(text)) is not None:
            return plain
        bare = _COMMENT_OR_STRING.sub(lambda match: match[1] or "", text)
        return parse_object(re.sub(r",(\s*[}\]])", r"\1", bare)) or {}
    return {}


def _owner(key: str) -> str:
    return OTHER_KEYS.get(key, key.removesuffix("_API_KEY").lower())


def _provider(name: str, env: Mapping[str, str], table: str, listing: object) -> Provider | None:
    """`table` is the text of its settings, where any value may be an address or name a variable or a file."""
    variables = tuple(re.findall(r"\{env:(\w+)\}", table))
    files = tuple(Path(path).expanduser() for path in re.findall(r"\{file:([/~][^}]*)\}", table))
    if name == "amazon-bedrock":
        region = re.search(r"'region': '([\w-]+)'", table)
        usual = providers.amazon({**env, "AWS_REGION": region[1]} if region else env)
    elif name.startswith("google-vertex"):
        usual = providers.google(env)
    elif name == "azure":
        usual = providers.microsoft(env.get("AZURE_RESOURCE_NAME", ""), "AZURE_RESOURCE_NAME")
    else:
        usual = Provider(
            name, HOSTS.get(name) or providers.hosts_in([isinstance(listing, dict) and listing.get("api")])
        )
    hosts = (*usual.hosts, *providers.hosts_in([table]))
    if not (hosts or variables):
        return None
    return Provider(usual.title, hosts, (*usual.variables, *variables), (*usual.readable, *files))
