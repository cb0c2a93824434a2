"""Starts a run. Everything that can be refused is refused before anything is created."""

from pathlib import Path

from msgspec.structs import replace

from gatewright import workers
from gatewright.core import commands, scope
from gatewright.core.fold import apply
from gatewright.core.state import State
from gatewright.engine import hidden_files, preflight, stacking
from gatewright.engine.options import StartOptions
from gatewright.engine.specify import RunRequest, specify
from gatewright.engine.store import RunStore, invent_name, require_free_name
from gatewright.errors import GatewrightError
from gatewright.events.config import Config, Limits
from gatewright.events.events import Event, LimitsSet, RunStarted
from gatewright.events.jobs import Candidate
from gatewright.events.records import Spec
from gatewright.forges.start import consult
from gatewright.inputs.config_file import read_config
from gatewright.inputs.detect import detect_commands, folder_for_test
from gatewright.inputs.shell_commands import in_folder
from gatewright.isolation import steps
from gatewright.notify import notifier
from gatewright.programs.start import prepare, runs_tasks
from gatewright.repo.hooks import has_commit_hooks
from gatewright.repo.repository import Repository


def start(store: RunStore, options: StartOptions) -> str:
    started, following, taken = _prepare(store, options)
    with store.journal.transaction():
        spec = started.spec
        about = options.goal or (
            spec.issue.subject if spec.issue else spec.goal if spec.source else spec.document["id"]
        )
        name = require_free_name(store, options.name) if options.name else invent_name(store, about, taken)
        run = store.journal.add_run(name)
        for position, event in enumerate([replace(started, spec=replace(spec, name=name)), *following], 1):
            store.journal.append(run, position, event)
    return name


def rehearse(store: RunStore, options: StartOptions) -> State:
    """The state in which the run would begin."""
    started, following, _ = _prepare(store, options)
    state = State(started)
    for event in following:
        apply(state, event)
    return state


def _prepare(store: RunStore, options: StartOptions) -> tuple[RunStarted, list[Event], frozenset[str]]:
    repo = store.repo
    repo.require_git_version()
    preflight.require_no_git_crypt(repo)
    target = _target(repo, options.onto)
    unread = preflight.unread_settings(repo.root, options.cwd)
    in_file = read_settings(repo.root)
    config = _config(repo.root, in_file, options)
    origin = consult(repo, options, config, target)
    options, base = origin.options, origin.base or _tip(repo, target, options.onto)
    repo.identity()
    if options.name is not None:
        require_free_name(store, options.name, origin.taken)
    if "gatewright" in repo.branches():
        remedy = "Rename it: git branch -m gatewright NEW-NAME"
        raise GatewrightError("A branch named gatewright leaves no room for gatewright/NAME branches.", remedy)
    following: list[Event] = [LimitsSet(options.limits)] if options.limits != Limits() else []
    if options.names_a_source or runs_tasks(options):
        spec, attached = prepare(repo, options, config, base)
        following.append(attached)
    else:
        commands.require_limits_of_a_run(options.limits)
        request = RunRequest(
            cwd=options.cwd,
            goal=options.goal,
            graph=options.graph or "default",
            slots=options.slots,
            has_issue=options.issue is not None,
        )
        spec = specify(repo, request, config, base)
    outside = preflight.path_dependencies(spec.config, repo.root, repo.files(base))
    spec = replace(spec, warnings=(*spec.warnings, *unread, *outside, *notifier.warnings(config.notify)))
    store.pools.claims()  # refuses a home for workspaces that lies inside the checkout
    workers.require_ready(repo, config)
    tree = repo.tree(base)
    spec = origin.applied_to(_with_options(repo, spec, options, target, base))
    spec = replace(spec, has_hooks=has_commit_hooks(repo, base), test_in_file=in_file.test)
    if below := stacking.run_below(store, spec):
        spec = replace(spec, target=below.target, stacked_on=below.name)
    return RunStarted(spec, Candidate(base, tree, base, tree)), following, origin.taken


def read_settings(root: Path) -> Config:
    """Read gatewright.toml, and refuse what no run could use on this machine."""
    config = read_config(root)
    scope.require_patterns([*hidden_files.configured_patterns(config, root), *config.keep], str(root))
    steps.bubblewrap(config, root)  # raises if a sandbox is required and there is none
    return config


def _target(repo: Repository, onto: str | None) -> str:
    target = onto or repo.current_branch()
    if target is None:
        remedy = "Switch to a branch, or name the one to land on with --onto BRANCH."
        raise GatewrightError(f"HEAD is detached in {repo.root}, so there is no branch to land on.", remedy)
    return target


def _tip(repo: Repository, target: str, onto: str | None) -> str:
    # On a disk that ignores case, git would find `Main` too, and then not know that it is checked out.
    if (base := repo.tip(target)) and (not onto or onto in repo.branches()):
        return base
    if onto and repo.branches():
        raise GatewrightError(f"There is no local branch {onto!r} in {repo.root}.", f"Create it: git branch {onto}")
    raise GatewrightError(
        f"The branch {target} in {repo.root} has no commits yet.", "Make a first commit, then run again."
    )


def _config(root: Path, config: Config, options: StartOptions) -> Config:
    if options.test is not None and not options.test.strip():
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    scope.require_patterns([*options.allow, *config.protect, *config.unprotect], str(root))
    test = options.test and in_folder(folder_for_test(root, options.cwd), options.test)
    return replace(config, test=test or config.test, harness=options.harness or config.harness)


def _with_options(repo: Repository, spec: Spec, options: StartOptions, target: str, base: str) -> Spec:
    root, warnings = repo.root, list(spec.warnings)
    if options.test and not spec.config.setup and (setup := detect_commands(root, options.cwd).setup):
        warnings.append(f"No `setup` is set. If the tests need dependencies, put this in gatewright.toml: {setup}")
    if options.allow and options.cwd.resolve() != root.resolve():
        lost = [pattern for pattern in options.allow if not scope.matches_any(pattern, repo.files(base))]
        warnings += [f"--allow {pattern} matches no file. Patterns start at {root}." for pattern in lost]
    return replace(
        spec,
        target=target,
        owner=repo.identity(),
        harness=options.harness,
        land=options.land,
        allow=options.allow,
        warnings=tuple(warnings),
    )
