"""A `Starter` makes a run's first events from its options. It refuses what it must before it creates anything."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

from msgspec.structs import replace

from gatewright.core import commands, scope
from gatewright.core.fold import apply
from gatewright.core.state import State, shape_of
from gatewright.engine import attachments, first_candidate, hidden_files, preflight, stacking
from gatewright.engine.specify import RunRequest, specify
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Config, Limits, Role
from gatewright.events.events import Event, LimitsSet, RunStarted
from gatewright.events.program_records import Backlog
from gatewright.events.records import IssueReference, Spec, Upstream
from gatewright.graph.document import Effort
from gatewright.inputs.config_file import garbled, read_config, refusal
from gatewright.inputs.detect import detect_commands, folder_for_test
from gatewright.inputs.shell_commands import in_folder
from gatewright.inputs.text_files import require_size
from gatewright.isolation import steps
from gatewright.patterns import find_pattern
from gatewright.repo.hooks import has_commit_hooks
from gatewright.repo.repository import Repository

FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "and", "so", "that", "it", "is", "with", "when"}
PROFILES = ("patch", "standard", "full")


@dataclass(frozen=True, kw_only=True)
class StartOptions:
    """These are the options of `gatewright run`."""

    cwd: Path
    goal: str | None
    graph: str | Path | None = None
    slots: Mapping[str, str] = field(default_factory=dict)
    name: str | None = None
    harness: str | None = None
    test: str | None = None
    limits: Limits = field(default_factory=Limits)
    allow: tuple[str, ...] = ()
    onto: str | None = None
    land: bool | None = None
    pr: bool | None = None  # None leaves it to gatewright.toml
    issue: str | None = None
    plan: str | Path | None = None
    beads: str | None = None
    brief: str | Path | None = None
    profile: str | None = None
    attach: tuple[Path, ...] = ()
    from_ref: str | None = None
    model: str | None = None
    effort: Effort | None = None
    is_review: bool = False
    sub_issues: Backlog | None = None  # no option gives these. They are filled in from `issue`

    def __post_init__(self) -> None:
        texts = {**vars(self), "set": "".join(chain(*self.slots.items())), "allow": "".join(self.allow)}
        for name, value in texts.items():
            if isinstance(value, str):
                require_size(value, "The goal" if name == "goal" else f"--{name}")
        if faults := list(garbled(self.test, ("test",))):
            raise refusal([("--", fault) for fault in faults])
        if self.model is not None and not (self.model and self.model.isprintable()):
            raise GatewrightError(f"--model {self.model!r} names no model.", "Name one as your harness spells it.")
        if self.effort not in (None, *get_args(Effort)):
            raise GatewrightError(f"There is no effort {self.effort!r}.", f"Give one of: {', '.join(get_args(Effort))}")
        given = [name for name in ("plan", "beads", "brief") if getattr(self, name) is not None]
        if len(given) > 1:
            raise GatewrightError(f"--{given[0]} and --{given[1]} are two sources of tasks.", "Give one of them.")
        if given and not str(getattr(self, given[0])).strip():
            raise GatewrightError(f"--{given[0]} is empty.", "Name the file or the epic.")
        if self.profile is not None and (not self.brief or self.profile not in PROFILES):
            remedy = f"Give --brief FILE, and one of: {', '.join(PROFILES)}"
            raise GatewrightError(f"--profile {self.profile} cannot be used here.", remedy)

    @property
    def names_a_source(self) -> bool:
        return bool(self.plan or self.beads or self.brief or self.sub_issues)

    @property
    def goal_of_untitled_plan(self) -> str:
        return f"Do the tasks in {Path(self.plan or '').name}"


@dataclass(frozen=True)
class Origin:
    """An origin holds what a run takes from a forge. For a run that uses none, that is nothing."""

    options: StartOptions  # with any issue in its goal
    base: str | None = None  # the upstream's tip
    upstream: Upstream | None = None
    issue: IssueReference | None = None
    taken_names: frozenset[str] = frozenset()  # of the runs whose branches the remote has
    warnings: tuple[str, ...] = ()


class _Prepared(NamedTuple):
    started: RunStarted
    following: list[Event]  # the events that follow the first at once
    taken_names: frozenset[str]  # on the remote
    attached: dict[str, bytes]


class Starter:
    """This starts a single run on a local branch. The features override its last three methods."""

    def __init__(self, store: RunStore) -> None:
        self.store = store

    def start(self, options: StartOptions) -> str:
        """Record the run, and return its name."""
        started, following, taken, attached = self._prepare(options)
        store = self.store
        with store.journal.transaction():
            if options.name:
                name = _require_free_name(store, options.name)
            else:
                name = invent_name(store, _subject(options, started.spec), taken)
            named = replace(started, spec=replace(started.spec, name=name))
            attachments.keep(store, name, attached)
            if not started.candidate.is_empty:
                store.repo.pin(name, started.candidate.commit)
            run = store.journal.add_run(name)
            for position, event in enumerate([named, *following], 1):
                store.journal.append(run, position, event)
        return name

    def rehearse(self, options: StartOptions) -> State:
        """Return the state in which the run would begin, and record nothing."""
        started, following, *_ = self._prepare(options)
        state = self.store.new_state(started)
        for event in following:
            apply(state, event)
        return state

    def _prepare(self, options: StartOptions) -> _Prepared:
        store, repo = self.store, self.store.repo
        repo.require_git_version()
        preflight.require_no_git_crypt(repo)
        target = target_branch(repo, options.onto)
        unread = preflight.unread_settings(repo.root, options.cwd)
        in_file = read_settings(repo.root)
        config = _overridden(repo.root, in_file, options)
        attached, own_goal = attachments.read(options.attach), options.goal or ""
        origin = self.find_origin(options, config, target)
        options, base = origin.options, origin.base or _tip(repo, target, options)
        owner = repo.identity()  # raises if git has none
        if options.name is not None:
            _require_free_name(store, options.name, origin.taken_names)
        if repo.tip("gatewright"):
            remedy = "Rename it: git branch -m gatewright NEW-NAME"
            raise GatewrightError("A branch named gatewright leaves no room for gatewright/NAME branches.", remedy)

        spec, following = self.specify(options, config, base)
        if options.limits != Limits():
            following.insert(0, LimitsSet(options.limits))
        outside = preflight.path_dependencies(spec.config, repo.root, repo.files(base))
        store.pools.claims()  # refuses a home for workspaces that lies inside the checkout
        warnings = [*origin.warnings, *spec.warnings, *unread, *outside, *self.examine_services(config)]
        # An issue may be a stranger's, who must not get to suggest which of the user's files to attach.
        warnings += attachments.warnings(own_goal if origin.issue else spec.goal, options.cwd, spec, options.attach)
        spec = replace(
            spec,
            target=target,
            owner=owner,
            harness=options.harness,
            writers=Role(model=options.model, effort=options.effort),
            attachments=tuple(attached),
            from_ref=options.from_ref,
            land=_wants_landing(spec, options),
            allow=options.allow,
            upstream=origin.upstream,
            issue=origin.issue,
            has_hooks=not options.is_review and has_commit_hooks(repo, base),  # a review makes no commit
            test_in_file=in_file.test,
            warnings=(*warnings, *_warnings_about_options(repo, spec, options, base)),
        )
        if below := stacking.run_below(store, spec):
            spec = replace(spec, target=below.target, stacked_on=below.name)
        first = first_candidate.first_candidate(store, spec, base, options.from_ref)
        spec = replace(spec, warnings=(*spec.warnings, *first_candidate.warnings(repo, spec, first)))
        return _Prepared(RunStarted(spec, first), following, origin.taken_names, attached)

    def find_origin(self, options: StartOptions, config: Config, target: str) -> Origin:
        return Origin(options)

    def specify(self, options: StartOptions, config: Config, base: str) -> tuple[Spec, list[Event]]:
        """Return the run's spec without its name, target and owner, and any events that are to follow its first."""
        commands.require_limits_of_a_run(options.limits)
        request = RunRequest(
            cwd=options.cwd,
            goal=options.goal,
            graph=options.graph or find_pattern("default"),
            slots=options.slots,
            attached=options.attach,
            has_issue=options.issue is not None,
            is_review=options.is_review,
            has_from_ref=options.from_ref is not None,
        )
        return specify(self.store.repo, request, config, base), []

    def examine_services(self, config: Config) -> list[str]:
        """Refuse a service that the run needs and cannot reach, and return warnings about any other."""
        return []


def read_settings(root: Path) -> Config:
    """Read gatewright.toml, and refuse what no run could use on this machine."""
    config = read_config(root)
    scope.require_patterns([*hidden_files.configured_patterns(config, root), *config.keep], str(root))
    steps.bubblewrap(config, root)  # raises if a sandbox is required and there is none
    return config


def _overridden(root: Path, config: Config, options: StartOptions) -> Config:
    """Return the settings with what the options say in their place."""
    if options.test is not None and not options.test.strip():
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    scope.require_patterns([*options.allow, *config.protect, *config.unprotect], str(root))
    test = in_folder(folder_for_test(root, options.cwd), options.test) if options.test else config.test
    return replace(config, test=test, harness=options.harness or config.harness)


def target_branch(repo: Repository, onto: str | None) -> str:
    target = onto or repo.current_branch()
    if target is None:
        remedy = "Switch to a branch, or name the one to land on with --onto BRANCH."
        raise GatewrightError(f"HEAD is detached in {repo.root}, so there is no branch to land on.", remedy)
    return target


def _tip(repo: Repository, target: str, options: StartOptions) -> str:
    tip, onto = repo.tip(target), options.onto
    # A review moves no branch, and a clone that was made for CI may have the target only as the remote's.
    if options.is_review and not tip and (remote := repo.git.look_up(f"refs/remotes/origin/{target}")):
        return remote
    # On a disk that ignores case, git would find `Main` too, and then not know that it is checked out.
    if tip and (not onto or onto in repo.branches()):
        return tip
    if onto and repo.branches():
        raise GatewrightError(f"There is no local branch {onto!r} in {repo.root}.", f"Create it: git branch {onto}")
    remedy = "Make a first commit, then run again."
    raise GatewrightError(f"The branch {target} in {repo.root} has no commits yet.", remedy)


def _wants_landing(spec: Spec, options: StartOptions) -> bool | None:
    if options.pr and options.land is None and not shape_of(spec).landing_gates:
        return True  # with no gate to ask at, `--pr` is itself the consent
    return options.land


def _warnings_about_options(repo: Repository, spec: Spec, options: StartOptions, base: str) -> list[str]:
    root, warnings = repo.root, []
    if options.test and not spec.config.setup and (setup := detect_commands(root, options.cwd).setup):
        warnings.append(f"No `setup` is set. If the tests need dependencies, put this in gatewright.toml: {setup}")
    if options.cwd.resolve() != root.resolve():
        unmatched = [pattern for pattern in options.allow if not scope.matches_any(pattern, repo.files(base))]
        warnings += [f"--allow {pattern} matches no file. Patterns start at {root}." for pattern in unmatched]
    shape = shape_of(spec)
    if (options.model or options.effort) and not (shape.lead or any(map(shape.edits, shape.dispatched_agents))):
        warnings.append("--model and --effort are for agents that edit files, and this graph has none.")
    return warnings


# Naming a run
#
# A run's name is also the end of its branch's.


def _require_free_name(store: RunStore, name: str, taken: Collection[str] = ()) -> str:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise GatewrightError(f"{name!r} cannot name a run.", "Use up to 60 letters, digits, dashes and underscores.")
    if store.journal.spelling(name):
        remedy = f"Choose another --name, or go on with that run: gatewright resume {name}"
        raise GatewrightError(f"The name {name} is in use by another run.", remedy)
    if name.casefold() in {*_names_of_branches(store), *taken}:
        raise GatewrightError(f"The name {name} is in use by a branch, gatewright/{name}.", "Choose another --name.")
    return name


def _names_of_branches(store: RunStore) -> set[str]:
    return {branch.split("/")[1].casefold() for branch in store.repo.branches() if branch.startswith("gatewright/")}


def _subject(options: StartOptions, spec: Spec) -> str:
    """Return what to name a run after."""
    if options.goal and not spec.is_review:
        return options.goal
    if spec.issue:
        return spec.issue.subject
    if options.plan and spec.goal == options.goal_of_untitled_plan:
        return Path(options.plan).stem
    return spec.goal if spec.source else str(spec.document["id"])


def invent_name(store: RunStore, about: str, taken: Collection[str]) -> str:
    plain = unicodedata.normalize("NFKD", about).encode("ascii", "ignore").decode()
    words = [word for word in re.findall(r"[a-z0-9]+", plain.lower()) if word not in FILLER]
    stem = "-".join(words[:4])[:40].rstrip("-") or "run"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    in_use = {*_names_of_branches(store), *taken, *map(str.lower, store.journal.names())}
    return next(name for name in names if name not in in_use)
