"""This module runs `doctor`'s checks in order. A fault stops only the checks that depend on it."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from gatewright.assembly.states import open_store
from gatewright.checkup import agents
from gatewright.checkup.diagnosis import Diagnosis, from_error, tail
from gatewright.core import scope
from gatewright.core.state import State
from gatewright.engine import fresh_clone, hidden_files, preflight, specify, step
from gatewright.engine.start import Starter, StartOptions
from gatewright.engine.step import StepContext, context_for
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.events import RunStarted
from gatewright.events.jobs import Candidate
from gatewright.events.records import Spec
from gatewright.graph.schema import to_graph
from gatewright.inputs.config_file import CONFIG_NAME, read_config
from gatewright.isolation import steps
from gatewright.patterns import find_pattern
from gatewright.process.run import Exit
from gatewright.process.sandbox.bubblewrap import unavailable
from gatewright.repo.pool import pools_home
from gatewright.repo.repository import git_version, identity_in
from gatewright.repo.workspace import Workspace

GOAL = "Try the set-up"
FRESH = "in a fresh workspace"
WHAT_IT_HAS = "A workspace has only what is committed, what `copy` and `setup` bring, and the variables in `pass_env`."


class Doctor:
    def __init__(
        self, watch: Callable[[Diagnosis], None], on_command: Callable[[str], None], starter: type[Starter]
    ) -> None:
        self._starter = starter
        self.diagnoses: list[Diagnosis] = []
        self._watch = watch
        self._on_command = on_command

    @property
    def ok(self) -> bool:
        return all(diagnosis.result != "failed" for diagnosis in self.diagnoses)

    def examine(self, cwd: Path) -> None:
        store = self._git(cwd)
        tip = store and self._tip(store)
        with tempfile.TemporaryDirectory(prefix="gatewright-") as folder:
            scratch = Path(folder)
            # Not `cwd`: programs inside a checkout are passed over, and that may be HOME.
            root = store.repo.root if store else scratch
            config = self._config(root, cwd) if store else Config()
            if config is None:
                return
            document = _default_graph(config, root)
            config, cast = agents.cast(config, to_graph(document), root)
            self._add(agents.examine_harnesses(config, cast, store.repo.root if store else None, scratch))
            self._add(agents.examine_roles(config, cast, root, store.repo.files(tip) if store and tip else []))
            self._add([sandbox := _sandbox(config, root)])
            if store and tip and sandbox.result != "failed":
                self._add(try_commands(store, _state(store, tip, config, document), scratch, self._on_command))
        if store and self.ok and store.repo.current_branch():
            self._start(store, config, cwd)

    def _add(self, diagnoses: Iterable[Diagnosis]) -> None:
        for diagnosis in diagnoses:
            self.diagnoses.append(diagnosis)
            self._watch(diagnosis)

    def _passes(self, subject: str, look: Callable[[], str]) -> bool:
        try:
            diagnosis = Diagnosis(subject, "ok", look())
        except GatewrightError as error:
            diagnosis = from_error(subject, error)
        self._add([diagnosis])
        return diagnosis.result == "ok"

    def _git(self, cwd: Path) -> RunStore | None:
        if not self._passes("git", lambda: git_version(cwd)):
            return None
        self._passes("identity", lambda: identity_in(cwd))
        try:
            return open_store(cwd)
        except GatewrightError as error:
            self._add([from_error("repository", error)])
            return None

    def _tip(self, store: RunStore) -> str | None:
        root, branch, tip = store.repo.root, store.repo.current_branch(), store.repo.head()
        try:
            preflight.require_no_git_crypt(store.repo)
        except GatewrightError as error:
            self._add([from_error("repository", error)])
            return None
        if tip is None:
            self._add([Diagnosis("repository", "failed", f"{root} has no commits yet.", "Make a first commit.")])
        elif branch is None:
            remedy = "Switch to a branch, or start runs with --onto BRANCH."
            self._add([Diagnosis("repository", "warning", f"HEAD is detached in {root}, at {tip[:10]}.", remedy)])
        else:
            self._add([Diagnosis("repository", "ok", f"{root}, on {branch} at {tip[:10]}")])
        return tip

    def _config(self, root: Path, cwd: Path) -> Config | None:
        try:
            preflight.unread_settings(root, cwd)  # `_start` gives its warnings
            config = read_config(root)
            scope.require_patterns(
                [*config.protect, *config.unprotect, *config.keep, *hidden_files.configured_patterns(config, root)],
                str(root),
            )
        except GatewrightError as error:
            self._add([from_error("configuration", error)])
            return None
        is_there = (root / CONFIG_NAME).exists()
        said = f"{CONFIG_NAME} is valid" if is_there else f"There is no {CONFIG_NAME}, so the defaults apply"
        self._add([Diagnosis("configuration", "ok", said)])
        return specify.with_test(config, root, cwd)

    def _start(self, store: RunStore, config: Config, cwd: Path) -> None:
        """Report whatever else `run` would refuse or warn of."""
        try:
            warnings = self._starter(store).rehearse(StartOptions(cwd=cwd, goal=GOAL)).spec.warnings
        except GatewrightError as error:
            self._add([from_error("run", error)])
            return
        said = list(steps.sandbox_warnings(config, store.repo.root, hides=False))
        self._add(Diagnosis("run", "warning", warning) for warning in warnings if warning not in said)
        self._add([Diagnosis("run", "ok", "A run of the default graph can start")])


def _default_graph(config: Config, root: Path) -> specify.Document:
    path = find_pattern("default")
    slots = {specify.TEST_SLOT: config.test or "true"}  # its agents are worth looking at even with no test command
    return specify.complete(path, specify.read_graph(path), GOAL, slots, config, root, root)[0]


def _sandbox(config: Config, root: Path) -> Diagnosis:
    exposed = "Agents and checks run with your user's access to this machine."
    if config.sandbox == "off":
        return Diagnosis("sandbox", "warning", f"It is off. {exposed}", f'Set sandbox = "auto" in {CONFIG_NAME}.')
    if (problem := unavailable(root, pools_home())) is None:
        return Diagnosis("sandbox", "ok", f"bubblewrap works{'' if config.check_network else '; checks are offline'}")
    if config.sandbox == "required":
        return Diagnosis("sandbox", "failed", f"{CONFIG_NAME} requires one. {problem.message}", problem.remedy)
    return Diagnosis("sandbox", "warning", f"{problem.message} {exposed}", problem.remedy)


def _state(store: RunStore, tip: str, config: Config, document: specify.Document) -> State:
    """Return the state of a run that is in no journal.

    A `Starter` would refuse a missing harness, and the test needs none.
    """
    spec = Spec(name="doctor", goal=GOAL, document=document, config=config, target="", checkout=str(store.repo.root))
    tree = store.repo.tree(tip)
    return store.new_state(RunStarted(spec, Candidate(tip, tree, tip, tree)))


# Trying `setup`, `test` and the named checks on the current commit, in a workspace that nothing has used


def try_commands(
    store: RunStore, state: State, scratch: Path, on_command: Callable[[str], None]
) -> Iterator[Diagnosis]:
    context = context_for(store, state, 0, (next(iter(state.shape.checks)), 0), state.candidate, record=lambda _: None)
    context.folder, config = scratch, state.spec.config  # a trial keeps no records
    commit = state.candidate.commit
    try:
        preflight.path_dependencies(config, store.repo.root, store.repo.files(commit))
        with store.pools.fresh() as workspace:
            named = ((f"check {name}", command) for name, command in config.checks.items())
            for subject, command in (("test", config.test), *named):
                if config.setup:
                    on_command(config.setup)
                if failure := fresh_clone.ready(context, workspace, commit, commit, context.branches(commit)):
                    mend = "Install the program that it needs, or mend" if failure.ending == "unstartable" else "Mend"
                    remedy = f"{mend} `setup` in gatewright.toml. {WHAT_IT_HAS}"
                    yield Diagnosis("setup", "failed", _ended(config.setup, failure), remedy, tail(failure.output))
                    return
                if subject == "test":
                    yield Diagnosis(
                        "setup", "ok", f"`{config.setup}` passed {FRESH}" if config.setup else "None is set"
                    )
                    yield _test(context, workspace, on_command)
                elif command:
                    yield _check(context, workspace, subject, command, on_command)
    except GatewrightError as error:
        yield from_error("workspace", error)


def _test(context: StepContext, workspace: Workspace, on_command: Callable[[str], None]) -> Diagnosis:
    config, repo = context.spec.config, context.store.repo
    if not config.test:
        return from_error("test", specify.no_test(repo.root))
    try:
        preflight.require_programs(context.shape, config, repo.root)
        preflight.require_committed(context.shape, config, repo.root, repo.files(context.candidate.commit))
    except GatewrightError as error:
        return from_error("test", error)
    return _check(context, workspace, "test", config.test, on_command)


def _check(
    context: StepContext, workspace: Workspace, subject: str, command: str, on_command: Callable[[str], None]
) -> Diagnosis:
    on_command(command)
    result = step.run_command_as_check(context, workspace, command)
    if result.code == 0:
        return Diagnosis(subject, "ok", f"`{command}` passed {FRESH}")
    message, output = _ended(command, result), tail(result.output)
    if result.ending == "unstartable":
        return Diagnosis(
            subject, "failed", message, f"Install what it needs, or have `setup` do so. {WHAT_IT_HAS}", output
        )
    if result.ending == "timed-out":
        remedy = "Make it quicker, or raise dispatch_minutes under [limits] in gatewright.toml."
        return Diagnosis(subject, "failed", message, remedy, output)
    remedy = f"A run can start from a failing check, but lands only once it passes. {WHAT_IT_HAS}"
    return Diagnosis(subject, "warning", message, remedy, output)


def _ended(command: str | None, result: Exit) -> str:
    endings = {"timed-out": "ran out of time", "unstartable": "could not start"}
    return f"`{command}` {endings.get(result.ending, f'failed (exit {result.code})')} {FRESH}."
