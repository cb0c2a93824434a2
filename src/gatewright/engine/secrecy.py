"""Which of a run's values are secret, and how those in gatewright.toml are kept out of its journal."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.environment import SAFE, inherited
from gatewright.agents.scrubbing import MASK, Scrubber, secrets_in
from gatewright.core.config import Config, HarnessConfig, Notify
from gatewright.engine.confinement import steps
from gatewright.errors import GatewrightError
from gatewright.inputs import env_files
from gatewright.inputs.config_file import CONFIG_NAME, read_config


def withheld(config: Config) -> Config:
    """The configuration as a run stores it."""

    def masked(harness: HarnessConfig) -> HarnessConfig:
        return replace(harness, env={k: MASK if secrets_in(k, value) else value for k, value in harness.env.items()})

    harnesses = {name: masked(harness) for name, harness in config.harnesses.items()}
    return replace(config, harnesses=harnesses, notify=Notify())


def harness_config(config: Config, name: str, checkout: Path) -> HarnessConfig:
    """With what was withheld, as gatewright.toml has it now."""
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
    """For every secret that any step gets, since one step's output may repeat another's."""
    return Scrubber(_secrets(config, checkout))


def _secrets(config: Config, checkout: Path) -> Iterator[str]:
    passed = [*config.pass_env, *(name for harness in config.harnesses.values() for name in harness.pass_env)]
    for name, value in inherited([*SAFE, *passed]).items():
        yield from secrets_in(name, value, suspect=name not in SAFE)
    for harness in config.harnesses:
        with suppress(GatewrightError):  # a dispatch on that harness will say so
            for name, value in harness_config(config, harness, checkout).env.items():
                yield from secrets_in(name, value)
    of_setup = steps.tool_settings(config, checkout, inherited(SAFE), with_logins=True)
    for secret in of_setup.secrets:
        yield from secrets_in("TOKEN", secret)
    for variables in (of_setup.variables, *env_files.copied(checkout, config.copy)):
        for name, value in variables.items():
            yield from secrets_in(name, value)
