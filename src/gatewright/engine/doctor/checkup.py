"""What is looked at, and in which order. A fault stops only what depends on it."""

import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

from gatewright.agents.sandbox.bubblewrap import unavailable
from gatewright.core import scope
from gatewright.core.config import Config, Limits
from gatewright.core.events import RunStarted
from gatewright.core.jobs import Candidate
from gatewright.core.records import Spec
from gatewright.core.state import State
from gatewright.engine import choice, hiding, preflight, starting
from gatewright.engine.confinement import availability
from gatewright.engine.doctor import harnesses, roles, trial
from gatewright.engine.doctor.diagnosis import Diagnosis, from_error
from gatewright.engine.options import Options
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.graph.schema import to_graph
from gatewright.inputs.config_file import CONFIG_NAME, read_config
from gatewright.patterns import find_pattern
from gatewright.repo.pool import pools_home
from gatewright.repo.repository import git_version, identity_in

GOAL = "Try the set-up"


class Doctor:
    def __init__(self, watch: Callable[[Diagnosis], None], on_command: Callable[[str], None]) -> None:
        self.diagnoses: list[Diagnosis] = []
        self._watch = watch
        self._on_command = on_command

    @property
    def ok(self) -> bool:
        return all(diagnosis.result != "failed" for diagnosis in self.diagnoses)

    def examine(self, cwd: Path) -> None:
        site = self._git(cwd)
        tip = site and self._tip(site)
        with tempfile.TemporaryDirectory(prefix="gatewright-") as folder:
            scratch = Path(folder)
            # Not `cwd`: programs inside a checkout are passed over, and that may be HOME.
            root = site.repo.root if site else scratch
            config = self._config(root, cwd) if site else Config()
            if config is None:
                return
            document = _default_graph(config, root)
            config, cast = roles.cast(config, to_graph(document), root)
            self._add(harnesses.examine(config, cast, site.repo.root if site else None, scratch))
            self._add(roles.examine(config, cast, root, site.repo.files(tip) if site and tip else []))
            self._add([sandbox := _sandbox(config, root)])
            if site and tip and sandbox.result != "failed":
                self._add(trial.examine(site, _state(site, tip, config, document), scratch, self._on_command))
        if site and self.ok and site.repo.current_branch():
            self._start(site, config, cwd)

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

    def _git(self, cwd: Path) -> Site | None:
        if not self._passes("git", lambda: git_version(cwd)):
            return None
        self._passes("identity", lambda: identity_in(cwd))
        try:
            return Site(cwd)
        except GatewrightError as error:
            self._add([from_error("repository", error)])
            return None

    def _tip(self, site: Site) -> str | None:
        root, branch, tip = site.repo.root, site.repo.current_branch(), site.repo.head()
        try:
            preflight.require_no_git_crypt(site.repo)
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
                [*config.protect, *config.unprotect, *config.keep, *hiding.configured(config, root)], str(root)
            )
        except GatewrightError as error:
            self._add([from_error("configuration", error)])
            return None
        is_there = (root / CONFIG_NAME).exists()
        said = f"{CONFIG_NAME} is valid" if is_there else f"There is no {CONFIG_NAME}, so the defaults apply"
        self._add([Diagnosis("configuration", "ok", said)])
        return choice.with_test(config, root, cwd)

    def _start(self, site: Site, config: Config, cwd: Path) -> None:
        """Whatever else `run` would refuse or warn of."""
        unset = dict.fromkeys(("graph", "name", "harness", "test", "onto", "land"))
        options = Options(cwd=cwd, goal=GOAL, slots={}, limits=Limits(), allow=(), **unset)
        try:
            warnings = starting.rehearse(site, options).spec.warnings
        except GatewrightError as error:
            self._add([from_error("run", error)])
            return
        said = list(availability.warnings(config, site.repo.root, hides=False))
        self._add(Diagnosis("run", "warning", warning) for warning in warnings if warning not in said)
        self._add([Diagnosis("run", "ok", "A run of the default graph can start")])


def _default_graph(config: Config, root: Path) -> choice.Document:
    path = find_pattern("default")
    slots = {choice.TEST_SLOT: config.test or "true"}  # its agents are worth looking at even with no test command
    return choice.complete(path, choice.read_graph(path), GOAL, slots, config, root, root)[0]


def _sandbox(config: Config, root: Path) -> Diagnosis:
    exposed = "Agents and checks run with your user's access to this machine."
    if config.sandbox == "off":
        return Diagnosis("sandbox", "warning", f"It is off. {exposed}", f'Set sandbox = "auto" in {CONFIG_NAME}.')
    if (problem := unavailable(root, pools_home())) is None:
        return Diagnosis("sandbox", "ok", f"bubblewrap works{'' if config.check_network else '; checks are offline'}")
    if config.sandbox == "required":
        return Diagnosis("sandbox", "failed", f"{CONFIG_NAME} requires one. {problem.message}", problem.remedy)
    return Diagnosis("sandbox", "warning", f"{problem.message} {exposed}", problem.remedy)


def _state(site: Site, tip: str, config: Config, document: choice.Document) -> State:
    """Of a run that is in no journal. `starting` would refuse one whose harness is missing, and its test needs none."""
    spec = Spec(name="doctor", goal=GOAL, document=document, config=config, target="", checkout=str(site.repo.root))
    tree = site.repo.tree(tip)
    return State(RunStarted(spec, Candidate(tip, tree, tip, tree)))
