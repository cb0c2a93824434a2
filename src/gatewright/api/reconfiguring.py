"""This module takes up corrected settings for a run that has started."""

from collections.abc import Mapping
from typing import Literal

from msgspec.structs import replace

from gatewright.core import commands
from gatewright.core.state import State
from gatewright.engine import preflight, specify
from gatewright.engine.specify import require_harness
from gatewright.engine.start import read_settings
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.events import Event, Granted
from gatewright.inputs.detect import detect_commands
from gatewright.inputs.shell_commands import folder_of, in_folder, without_folder
from gatewright.programs.revisions import task_graphs
from gatewright.repo.repository import Repository


def reload(repo: Repository, state: State) -> list[Event]:
    """Take gatewright.toml as it is now. Limits are raised by name, so those stay."""
    spec, in_file = state.spec, read_settings(repo.root)
    # A command that came from --test or from detection stays until the file's own is changed.
    is_corrected = in_file.test is not None and in_file.test != spec.test_in_file
    config = replace(
        in_file,
        test=in_file.test if is_corrected else spec.config.test,
        setup=in_file.setup or _detected_setup(repo, spec.config),
        limits=spec.config.limits,
        harness=spec.harness or in_file.harness or spec.config.harness,
    )
    config = specify.with_harness(config, state.shape.graph, repo.root)
    for each in task_graphs(repo, state, config):
        specify.with_harness(each.config, each.shape.graph, repo.root)
    return commands.reconfigure(state, config, _scripts(repo, state, config), in_file.test)


def set_test(repo: Repository, state: State, command: str) -> list[Event]:
    """Take another test command. It runs in the old one's folder, unless it starts with a `cd` of its own."""
    if not command:
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    if without_folder(command) == command:
        command = in_folder(folder_of(state.spec.config.test or ""), command)
    config = replace(state.spec.config, test=command)
    return commands.reconfigure(state, config, _scripts(repo, state, config), state.spec.test_in_file)


def _detected_setup(repo: Repository, config: Config) -> str | None:
    """Return the run's `setup`, if that never came from the file."""
    detected = detect_commands(repo.root, repo.root / folder_of(config.setup or ""))
    return config.setup if config.setup == detected.setup else None


def _scripts(repo: Repository, state: State, config: Config) -> tuple[str, ...]:
    """Return the scripts that the checks run, which no agent may change from now on."""
    commands = filter(None, [config.test, *config.checks.values()])
    return preflight.guarded_scripts(commands, repo.root, repo.files(state.candidate.base))


# Checking a grant before it is recorded


def grant(
    repo: Repository, state: State, repairs: int | str | None, allow: tuple[str, ...], replacements: Mapping[str, str]
) -> list[Event]:
    if repairs is None and not (allow or replacements):
        raise GatewrightError("Nothing is granted.", "Give --repairs, --allow GLOB or --replace OLD=NEW.")
    config = state.spec.config
    graphs = [(state.shape, config), *((each.shape, each.config) for each in task_graphs(repo, state, config))]
    used = {settings.harness_of(node) for shape, settings in graphs for node in shape.dispatched_agents.values()}
    for old, new in replacements.items():
        _require_used(config, used, old)
        if new in replacements or config.is_banned(new):
            raise GatewrightError(f"The harness {new} cannot be both banned and a replacement.", "Name another.")
        require_harness(config, new, repo.root)
    return commands.grant(state, Granted(repo.identity(), _repairs(repairs), allow, dict(replacements)))


def _require_used(config: Config, used: set[str], harness: str) -> None:
    if harness not in used and not config.is_banned(harness):
        remedy = f"Its agents use: {', '.join(sorted(used)) or 'none'}"
        raise GatewrightError(f"No agent of the run uses a harness named {harness!r}.", remedy)


def _repairs(given: int | str | None) -> int | Literal["unlimited"] | None:
    if given == "unlimited":
        return "unlimited"
    if given is None or (type(given) is int and 0 <= given < 10**9):
        return given
    raise GatewrightError(f"{given!r} is not a number of repairs.", "Give 0 or more, or 'unlimited'.")
