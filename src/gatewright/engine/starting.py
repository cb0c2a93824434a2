"""Starts a run. Everything that can be refused is refused before anything is created."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.config import Config, Limits
from gatewright.core.events import LimitsSet, RunStarted, Spec
from gatewright.core.fold import apply
from gatewright.core.jobs import Candidate
from gatewright.core.state import State
from gatewright.engine import choice, confinement, hiding, naming, preflight
from gatewright.engine.reports import is_tracked
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.graph.document import Agent, Graph
from gatewright.graph.shape import Shape
from gatewright.inputs.config_file import read_config
from gatewright.inputs.detect import detect_commands
from gatewright.patterns import find_graph
from gatewright.repo.repository import Repository


@dataclass(frozen=True, kw_only=True)
class Options:
    cwd: Path
    goal: str | None
    graph: str | Path | None
    slots: Mapping[str, str]
    name: str | None
    harness: str | None
    test: str | None
    limits: Limits
    allow: tuple[str, ...]
    onto: str | None
    land: bool | None


def start(site: Site, options: Options) -> str:
    started = _prepare(site, options)
    with site.journal.transaction():
        about = options.goal or started.spec.document["id"]
        name = naming.require_free(site, options.name) if options.name else naming.invent(site, about)
        run = site.journal.add_run(name)
        site.journal.append(run, 1, replace(started, spec=replace(started.spec, name=name)))
        if options.limits != Limits():
            site.journal.append(run, 2, LimitsSet(options.limits))
    return name


def rehearse(site: Site, options: Options) -> State:
    """The state in which the run would begin."""
    state = State(_prepare(site, options))
    apply(state, LimitsSet(options.limits))
    return state


def reread_config(root: Path, state: State) -> Config:
    """The test command is part of the stored graph, and limits are raised by name, so those stay."""
    old, new = state.spec.config, _read_config(root)
    if not (new.test or new.setup) and old.setup == detect_commands(root).setup:
        new = replace(new, setup=old.setup)  # it never came from the file
    new = replace(new, test=old.test, limits=old.limits, harness=state.spec.harness or new.harness or old.harness)
    return choice.with_harness(new, state.shape.graph, root)


def _prepare(site: Site, options: Options) -> RunStarted:
    repo = site.repo
    repo.require_git_version()
    target, base = _target(repo, options.onto)
    repo.identity()
    if options.name is not None:
        naming.require_free(site, options.name)
    if "gatewright" in repo.branches():
        remedy = "Rename it: git branch -m gatewright NEW-NAME"
        raise GatewrightError("A branch named gatewright leaves no room for gatewright/NAME branches.", remedy)
    spec = _spec(repo, options, target, base)
    site.pools.claims()  # refuses a home for workspaces that lies inside the checkout
    tree = repo.tree(base)
    return RunStarted(spec, Candidate(base, tree, base, tree))


def _read_config(root: Path) -> Config:
    config = read_config(root)
    scope.require_patterns(hiding.configured(config, root), str(root))
    confinement.require_if_required(config, root)
    return config


def _target(repo: Repository, onto: str | None) -> tuple[str, str]:
    target = onto or repo.current_branch()
    if target is None:
        remedy = "Switch to a branch, or name the one to land on with --onto BRANCH."
        raise GatewrightError(f"HEAD is detached in {repo.root}, so there is no branch to land on.", remedy)
    if base := repo.tip(target):
        return target, base
    if onto and repo.branches():
        raise GatewrightError(f"There is no local branch {onto!r} in {repo.root}.", f"Create it: git branch {onto}")
    raise GatewrightError(
        f"The branch {target} in {repo.root} has no commits yet.", "Make a first commit, then run again."
    )


def _spec(repo: Repository, options: Options, target: str, base: str) -> Spec:
    root = repo.root
    config = _read_config(root)
    if options.test is not None and not options.test.strip():
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    config = replace(config, test=options.test or config.test, harness=options.harness or config.harness)
    scope.require_patterns([*options.allow, *config.protect, *config.unprotect], str(root))
    path = find_graph(options.graph or "default", options.cwd)
    document, goal, config = choice.complete(path, choice.read_graph(path), options.goal, options.slots, config, root)
    files = repo.files(base)
    graph, real, warnings = choice.validate(path, document, root, config.test, files)

    tracked = [name for name in _named_paths(graph) if is_tracked(name, files)]
    shape = Shape(graph, config.test, real, tracked)
    if not shape.required_checks() and any(map(shape.edits, shape.agents)):
        config = choice.with_test(config, root)
        shape = Shape(graph, config.test, real, tracked)
        if not (config.test or shape.required_reviews() or shape.landing_gates):
            raise choice.no_test(root)
    config = choice.with_harness(config, graph, root)
    choice.require_no_ban(config, shape.workers.values())
    preflight.require_programs(shape, config, root)
    preflight.require_committed(shape, config, root, files)
    warnings = [*preflight.warnings(repo, shape, config, read=[root / "gatewright.toml", path]), *warnings]
    warnings += hiding.warnings(config, root, files)
    if options.test and not config.setup and (setup := detect_commands(root).setup):
        warnings.append(f"No `setup` is set. If the tests need dependencies, put this in gatewright.toml: {setup}")
    if options.cwd.resolve() != root.resolve():
        lost = [pattern for pattern in options.allow if not scope.matches_any(pattern, files)]
        warnings += [f"--allow {pattern} matches no file. Patterns start at {root}." for pattern in lost]

    return Spec(
        name="",
        goal=goal,
        document=document,
        config=config,
        target=target,
        checkout=str(root),
        owner=repo.identity(),
        harness=options.harness,
        land=options.land,
        allow=options.allow,
        guarded=preflight.guarded_files(shape, config, path, root, files),
        commands=real,
        tracked=tuple(tracked),
        warnings=tuple(warnings),
    )


def _named_paths(graph: Graph) -> list[str]:
    owned = [prose.owned_path(text) for node in graph.nodes if isinstance(node, Agent) for text in node.owns]
    return list(dict.fromkeys(filter(None, [*map(prose.path_in, prose.artifacts(graph)), *owned])))
