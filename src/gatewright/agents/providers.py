"""Says what a harness needs in order to reach the provider that its user has set up.

A variable such as CLAUDE_CODE_USE_BEDROCK decides where code is sent. If it were dropped like any other, the CLI would
fall back to a personal login without a word. So it is carried to the harness, with the login that belongs to it.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.agents.environment import home
from gatewright.agents.network.hosts import in_urls


@dataclass(frozen=True)
class Provider:
    title: str
    hosts: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # patterns for the names of the user's variables that are carried
    readable: tuple[Path, ...] = ()  # the files of its login

    def carried(self, users: Mapping[str, str]) -> dict[str, str]:
        return {name: users[name] for name in users if any(re.fullmatch(each, name) for each in self.variables)}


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
