"""Every harness has this interface.

A harness only describes: what to start, and how to read what that prints. `dispatch.py` does the starting, so that no
harness can do without the supervisor, the sandbox or the limits.
"""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.graph.document import Tier
from gatewright.harnesses.mcp import McpServer, read_server
from gatewright.harnesses.result import Casting, Json, Request
from gatewright.harnesses.settings_files import table_in
from gatewright.harnesses.stream import Stream
from gatewright.process.environment import find_program, home, inherited
from gatewright.process.masking import without_login
from gatewright.process.network.hosts import in_urls
from gatewright.process.sandbox.bubblewrap import Footprint, Openings
from gatewright.text import did_you_mean, some


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    workspace: Path
    env: Mapping[str, str]
    scratch: Path  # an empty folder, at the same path inside the sandbox and out, that is deleted after the dispatch
    sandboxed: bool
    transcripts: Path | None  # where the footprint's are found from outside the sandbox
    openings: Openings = field(default_factory=Openings)


@dataclass(frozen=True, kw_only=True)
class Invocation:
    arguments: Sequence[str]  # after the program
    stdin: str
    stream: Stream
    env: Mapping[str, str] = field(default_factory=dict)  # these override the surroundings'
    through: Sequence[str] = ()  # a command that starts the program, and so comes before it


@dataclass(frozen=True)
class Provider:
    title: str
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # patterns for the names of the user's variables that are carried
    readable: tuple[Path, ...] = ()  # the files of its login

    def carried(self, users: Mapping[str, str]) -> dict[str, str]:
        is_carried = re.compile("|".join(f"(?:{pattern})" for pattern in self.variables)).fullmatch
        return {name: users[name] for name in filter(is_carried, users)}


class Harness(ABC):
    title: ClassVar[str]
    program: ClassVar[str]  # its name on PATH
    install: ClassVar[str] = ""  # the command that installs it
    tested: ClassVar[str] = ""  # the version
    oldest: ClassVar[str] = ""  # the first version that works, if that is known
    pin: ClassVar[str] = ""  # its key in a node's `model.pin`, if not its program's name
    models: ClassVar[Mapping[Tier, str]] = {}
    inherits: ClassVar[tuple[str, ...]] = ()  # the variables that say where its login is kept. Never a key
    defaults: ClassVar[Mapping[str, str]] = {}  # variables that the user may override
    own_sandbox: ClassVar[str] = ""  # what `doctor` should say of it, where Gatewright's is not to be had

    def __init__(self, name: str, config: HarnessConfig, checkout: Path) -> None:
        self.name = name
        self.config = config
        self.checkout = checkout

    @abstractmethod
    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation: ...

    def require(self) -> str:
        """Return the path of the harness's program, without running it."""
        name = self.config.executable or self.program
        if program := find_program(name, self.checkout):
            return program
        install = f"Install it with `{self.install}`" if self.install else "Install it"
        raise GatewrightError(
            f"{self.title} ({name}) was not found or is not executable.",
            f"{install}, or set `executable` under [harnesses.{self.name}] in gatewright.toml.",
        )

    def model(self, casting: Casting) -> str | None:
        ours = self.models if casting.tier and self.has_usual_models(self._users_variables()) else {}
        by_tier = {**ours, **self.config.models}.get(casting.tier) if casting.tier else None
        return casting.model or casting.pins.get(self.name) or casting.pins.get(self.pin or self.program) or by_tier

    def has_usual_models(self, env: Mapping[str, str]) -> bool:
        """Return whether the names in `models` mean something to the provider that the user has set up."""
        return True

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        """Return the providers that its settings and these variables choose."""
        return []

    def carried(self) -> dict[str, str]:
        """Return the user's variables that choose its provider or log in to it."""
        chosen = self.providers(self._users_variables())
        found = {name: value for provider in chosen for name, value in provider.carried(os.environ).items()}
        # If gatewright.toml sends it somewhere else, the login for the user's usual provider must not go there.
        ours = [name for provider in chosen for name in provider.carried(self.config.env) if is_route(name)]
        if any(self.config.env[name] != found.get(name) for name in ours):
            return {name: value for name, value in found.items() if re.search("_USE_|REGION|PROJECT|LOCATION", name)}
        return found

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        """Yield each file of the checkout that chooses a provider, with the variable and value to match."""
        yield from ()

    def require_same_provider(self) -> None:
        """Raise an error if code would go elsewhere than it does in the user's own sessions in this checkout."""
        # The file is not simply followed, since a stranger's could send the user's login anywhere.
        for file, name, value in self.project_routes():
            if name not in self.config.env and os.environ.get(name) != value:
                raise GatewrightError(
                    f"{file} chooses where {self.title} sends code, and a repository's files may not do that here.",
                    f"To follow it, export {name}={without_login(value)} and the login that goes with it. "
                    f'To use your usual login, put env = {{ {name} = "" }} under [harnesses.{self.name}] '
                    "in gatewright.toml.",
                )

    def skill_folders(self, env: Mapping[str, str]) -> tuple[list[Path], list[str]]:
        """Return the user's folders of skills, and the repository's. A harness with none cannot be given skills."""
        return [], []

    def require_skills(self, names: Collection[str], *, isolated: bool) -> None:
        """Raise an error unless it has each of these skills. An isolated agent has none of the repository's."""
        users, repositorys = self.skill_folders(self._users_variables())
        if names and not users:
            raise self._unsupported("skills")
        folders = [*users, *(self.checkout / folder for folder in repositorys if not isolated)]
        known = {file.parent.name for folder in folders for file in folder.glob("*/SKILL.md")}
        for name in names:
            if name not in known:
                raise self._unknown("skill", name, known, f"Add it as {users[0] / name / 'SKILL.md'}")

    def mcp_settings(self, env: Mapping[str, str]) -> Json | None:
        """Return the settings of the user's own MCP servers, by name, or None if it cannot be given any."""
        return None

    def mcp_servers(self, names: Collection[str]) -> dict[str, McpServer]:
        """Return these servers as the user's settings have them now, so that a run stores none of their secrets."""
        if not names:
            return {}
        users = self._users_variables()
        if (known := self.mcp_settings(users)) is None:
            raise self._unsupported("mcp")
        for name in names:
            if name not in known:
                raise self._unknown("MCP server", name, known, f"Add it to your own settings for {self.title}")
        variables = self.with_own_variables(users)
        return {name: read_server(table_in(known, name), variables) for name in names}

    def with_own_variables(self, env: Mapping[str, str]) -> Mapping[str, str]:
        """Return the variables as it will have them, once it has read those that its own settings give."""
        return env

    def provider_variables(self, env: Mapping[str, str]) -> list[str]:
        """Return patterns for the names of the variables that choose its provider or log in to it."""
        return [pattern for provider in self.providers(env) for pattern in provider.variables]

    def require_mcp(self, names: Collection[str], *, isolated: bool) -> None:
        """Raise an error unless it can give an agent each of these servers."""
        self.mcp_servers(names)

    def _unsupported(self, key: str) -> GatewrightError:
        remedy = f"Take `{key}` out of its table in gatewright.toml, or name a harness there that can, such as claude."
        return GatewrightError(f"The harness {self.name} cannot be given `{key}`.", remedy)

    def _unknown(self, kind: str, name: str, known: Collection[str], how_to_add: str) -> GatewrightError:
        others = did_you_mean(name, known) or f"It has: {some(sorted(known), 10) or 'none'}."
        remedy = f"{how_to_add}, or take it out of gatewright.toml."
        return GatewrightError(f"The harness {self.name} has no {kind} named {name!r}. {others}", remedy)

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        # A name that is already in `base` keeps that value, which has been cleaned of the checkout.
        passed = inherited((*self.inherits, *self.config.pass_env))
        return {**self.defaults, **self.carried(), **passed, **base, **self.config.env}

    def _users_variables(self) -> dict[str, str]:
        return {**os.environ, **self.config.env}

    def tools(self, casting: Casting) -> tuple[str, ...]:
        return tuple(sorted(casting.capabilities))

    def loads(self, casting: Casting) -> str:
        """Describe the instructions and settings that such an agent takes in besides its prompt."""
        return "whatever its program reads"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        return Footprint()

    def login(self, env: Mapping[str, str]) -> str | None:
        """Describe how it would log in. Return None if it has no way to, and an empty string if that cannot be told."""
        return ""

    def how_to_log_in(self) -> str:
        return "Check its login."


def needs_own_sandbox(request: Request, surroundings: Surroundings) -> bool:
    """Return whether the CLI has to confine itself. On Linux that needs bubblewrap, so it fails wherever ours does."""
    return request.wants_sandbox and not surroundings.sandboxed and sys.platform == "darwin"


# What a harness needs in order to reach the provider that its user has set up
#
# A variable such as CLAUDE_CODE_USE_BEDROCK decides where code is sent. If it were dropped like any other, the CLI
# would fall back to a personal login without a word. So it is carried to the harness, with the login that belongs to
# it.


def is_on(env: Mapping[str, str], *names: str) -> bool:
    return any(env.get(name, "").lower() in ("1", "true", "yes", "on") for name in names)


def is_route(name: str) -> bool:
    """Return whether one of a provider's variables says where code is sent."""
    return name.endswith(("BASE_URL", "ENDPOINT")) or "_USE_" in name


def hosts_in(addresses: Iterable[object]) -> tuple[str, ...]:
    return tuple(found.authority for each in addresses if isinstance(each, str) for found in in_urls(each))


def amazon(env: Mapping[str, str], *variables: str) -> Provider:
    """Return Bedrock. Each host is named in full, since anybody can have a bucket under amazonaws.com."""
    folder = home(env) / ".aws"
    config = Path(env.get("AWS_CONFIG_FILE") or folder / "config")
    profiles = config.read_text(errors="replace") if config.is_file() else ""
    named = [value for name, value in env.items() if re.fullmatch(r"\w*AWS_(DEFAULT_)?REGION", name)]
    regions = dict.fromkeys([*named, *re.findall(r"region\s*=\s*([\w-]+)", profiles)] or ["us-east-1"])
    services = ("bedrock", "bedrock-runtime", "bedrock-runtime-fips", "sts", "oidc", "portal.sso")
    hosts = [f"{service}.{region}.amazonaws.com" for region in regions for service in services]
    hosts += [f"{each}.{region}.api.aws" for region in regions for each in ("bedrock-mantle", "aws-external-anthropic")]
    # With a key for Bedrock alone, it has no need of the login to the whole account.
    if env.get("AWS_BEARER_TOKEN_BEDROCK"):
        own = r"AWS_(BEARER_TOKEN_BEDROCK|(DEFAULT_)?REGION|ENDPOINT_URL\w*|CA_BUNDLE)"
        return Provider("Amazon Bedrock", tuple(hosts), (own, *variables))
    login = (folder / "config", folder / "credentials", folder / "sso/cache")
    return Provider("Amazon Bedrock", (*hosts, "sts.amazonaws.com"), (r"AWS_\w+", *variables), login)


def google(env: Mapping[str, str], *variables: str) -> Provider:
    names = r"CLOUD_ML_REGION|VERTEX_REGION_\w+|(GOOGLE_CLOUD|VERTEX)_LOCATION"
    regions = [value for name, value in env.items() if re.fullmatch(names, name)] or ["us-east5", "us-central1"]
    hosts = (
        *(f"{service}.googleapis.com" for service in ("aiplatform", "oauth2", "sts", "iamcredentials")),
        *(f"{region}-aiplatform.googleapis.com" for region in regions),
        *(f"aiplatform.{region}.rep.googleapis.com" for region in regions),
    )
    folder = Path(env.get("CLOUDSDK_CONFIG") or home(env) / ".config/gcloud")
    login = () if env.get("GOOGLE_APPLICATION_CREDENTIALS") else (folder / "application_default_credentials.json",)
    own = r"GOOGLE_APPLICATION_CREDENTIALS|GOOGLE_CLOUD_\w+|GCLOUD_PROJECT"
    return Provider("Google Vertex AI", hosts, (names, own, *variables), login)


def microsoft(resource: str, *variables: str) -> Provider:
    hosts = (f"{resource}.services.ai.azure.com", f"{resource}.openai.azure.com", "login.microsoftonline.com")
    return Provider("Microsoft Foundry", hosts, (r"AZURE_(CLIENT|TENANT|FEDERATED)_\w+", *variables))
