"""Takes up corrected settings for a run that has started."""

from msgspec.structs import replace

from gatewright.core import decisions
from gatewright.core.config import Config
from gatewright.core.events import Event
from gatewright.core.state import State
from gatewright.engine import choice, preflight
from gatewright.engine.starting import read_settings
from gatewright.engine.task_graphs import task_graphs
from gatewright.errors import GatewrightError
from gatewright.inputs.command_folder import folder_of, in_folder, without_folder
from gatewright.inputs.detect import detect_commands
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
    config = choice.with_harness(config, state.shape.graph, repo.root)
    for each in task_graphs(repo, state, config):
        choice.with_harness(each.config, each.shape.graph, repo.root)
    return decisions.reconfigure(state, config, _scripts(repo, state, config), in_file.test)


def set_test(repo: Repository, state: State, command: str) -> list[Event]:
    """Take another test command. It runs in the old one's folder, unless it starts with a `cd` of its own."""
    if not command:
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    if without_folder(command) == command:
        command = in_folder(folder_of(state.spec.config.test or ""), command)
    config = replace(state.spec.config, test=command)
    return decisions.reconfigure(state, config, _scripts(repo, state, config), state.spec.test_in_file)


def _detected_setup(repo: Repository, config: Config) -> str | None:
    """Return the run's `setup`, if that never came from the file."""
    detected = detect_commands(repo.root, repo.root / folder_of(config.setup or ""))
    return config.setup if config.setup == detected.setup else None


def _scripts(repo: Repository, state: State, config: Config) -> tuple[str, ...]:
    """Return the scripts that the checks run, which no agent may change from now on."""
    commands = filter(None, [config.test, *config.checks.values()])
    return preflight.guarded_scripts(commands, repo.root, repo.files(state.candidate.base))
