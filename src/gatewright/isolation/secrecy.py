"""This module finds a run's secrets, and keeps those in gatewright.toml out of its journal."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gatewright.errors import GatewrightError
from gatewright.events.config import Config, HarnessConfig, Notify
from gatewright.harnesses.registry import BUILT_IN, load_harness
from gatewright.inputs import copied_files
from gatewright.inputs.config_file import CONFIG_NAME, read_config
from gatewright.isolation import steps
from gatewright.process.environment import SAFE, inherited
from gatewright.process.masking import MASK, Scrubber, secrets_in

# No step gets these, but the engine uses them, and so they may be in what it reads.
FORGE_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


def withheld(config: Config) -> Config:
    """Return the configuration as a run stores it."""

    def masked(harness: HarnessConfig) -> HarnessConfig:
        return replace(harness, env={k: MASK if secrets_in(k, value) else value for k, value in harness.env.items()})

    harnesses = {name: masked(harness) for name, harness in config.harnesses.items()}
    return replace(config, harnesses=harnesses, notify=Notify())


def harness_config(config: Config, name: str, checkout: Path) -> HarnessConfig:
    """Return a harness's settings, with the withheld values as gatewright.toml has them now."""
    stored = config.harnesses.get(name, HarnessConfig())
    if not (names := [key for key, value in stored.env.items() if value == MASK]):
        return stored
    now = read_config(checkout).harnesses.get(name, HarnessConfig()).env
    if gone := [key for key in names if key not in now]:
        raise GatewrightError(
            f"{gone[0]} is no longer under [harnesses.{name}] in {checkout / CONFIG_NAME}, and a run stores no secret.",
            "Put it back, or take up the file as it is with `gatewright resume NAME --reload`.",
        )
    return replace(stored, env=stored.env | {key: now[key] for key in names})


def scrubber(config: Config, checkout: Path) -> Scrubber:
    return Scrubber(known(config, checkout))


def known(config: Config, checkout: Path) -> dict[str, str]:
    """Return every secret that any step gets, with its variable's name. One step's output may repeat another's."""
    # Development set-ups often use the project's name as a password.
    return {
        secret: name for name, secrets in _secrets(config, checkout) for secret in secrets if secret != checkout.name
    }


def _of_mcp_servers(config: Config, harness: str, checkout: Path) -> Iterator[tuple[str, list[str]]]:
    tables = [*config.roles.values(), *config.tiers.values(), *config.nodes.values()]
    for name in {name for table in tables for name in table.mcp}:
        with suppress(GatewrightError):  # the name may be meant for another harness
            loaded = load_harness(harness, harness_config(config, harness, checkout), checkout)
            yield from loaded.mcp_servers([name])[name].secrets()


def _secrets(config: Config, checkout: Path) -> Iterator[tuple[str, list[str]]]:
    passed = [*config.pass_env, *(name for harness in config.harnesses.values() for name in harness.pass_env)]
    for name, value in inherited([*SAFE, *passed]).items():
        yield name, secrets_in(name, value, suspect=name not in SAFE)
    yield "GH_TOKEN", [secret for token in inherited(FORGE_TOKENS).values() for secret in secrets_in("TOKEN", token)]
    of_setup = steps.tool_settings(config, checkout, inherited(SAFE), with_logins=True)
    for secret in of_setup.secrets:
        yield "PACKAGE_INDEX_LOGIN", secrets_in("TOKEN", secret)
    tables = [
        of_setup.variables,
        *copied_files.copied_env_files(checkout, config.copy),
        *copied_files.env_files_as_written(checkout, config.copy),
    ]
    for harness in dict.fromkeys([*config.harnesses, *BUILT_IN]):
        with suppress(GatewrightError):  # a dispatch on that harness will say so
            settings = harness_config(config, harness, checkout)
            tables += [settings.env, load_harness(harness, settings, checkout).carried()]
        yield from _of_mcp_servers(config, harness, checkout)
    yield from ((name, secrets_in(name, value)) for table in tables for name, value in table.items())
    for place, name, value in copied_files.misread_env_lines(checkout, config.copy):
        if secrets_in(name, value):
            raise GatewrightError(
                f"{place}: {name} cannot be read, so its value could not be kept out of logs and commits.",
                f"Write it as {name}='value', with both quotes, and save the file as UTF-8.",
            )
