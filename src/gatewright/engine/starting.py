"""Starts a run. Everything that can be refused is refused before anything is created."""

import itertools
import re
import shlex
import shutil
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.editable import editable_installs
from gatewright.agents.environment import find_program
from gatewright.core import scope
from gatewright.core.config import Config, Limits
from gatewright.core.events import LimitsSet, RunStarted, Spec
from gatewright.core.jobs import Candidate
from gatewright.engine import choice, commands
from gatewright.engine.reports import is_tracked
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.graph.document import Graph
from gatewright.graph.shape import Shape
from gatewright.inputs.config_file import read_config
from gatewright.repo.repository import Repository

FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "and", "so", "that", "it", "is", "with", "when"}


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
    repo = site.repo
    repo.require_git_version()
    target, base = _target(repo, options.onto)
    repo.identity()
    if options.name is not None:
        _require_free(site, options.name)
    if "gatewright" in repo.branches():
        remedy = "Rename it: git branch -m gatewright NEW-NAME"
        raise GatewrightError("A branch named gatewright leaves no room for gatewright/NAME branches.", remedy)
    spec = _spec(repo, options, target, base)
    site.pools.claims()  # refuses a home for workspaces that lies inside the checkout
    tree = repo.tree(base)
    with site.journal.transaction():
        name = _require_free(site, options.name) if options.name else _invent_name(site, spec, options)
        run = site.journal.add_run(name)
        site.journal.append(run, 1, RunStarted(replace(spec, name=name), Candidate(base, tree, base, tree)))
        if options.limits != Limits():
            site.journal.append(run, 2, LimitsSet(options.limits))
    return name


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


def _require_free(site: Site, name: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise GatewrightError(f"{name!r} cannot name a run.", "Use up to 60 letters, digits, dashes and underscores.")
    if site.journal.find(name) is not None:
        remedy = f"Choose another --name, or go on with that run: gatewright resume {name}"
        raise GatewrightError(f"The name {name} is in use by another run.", remedy)
    if name.casefold() in _branch_names(site):
        raise GatewrightError(f"The name {name} is in use by a branch, gatewright/{name}.", "Choose another --name.")
    return name


def _branch_names(site: Site) -> set[str]:
    return {branch.split("/")[1].casefold() for branch in site.repo.branches() if branch.startswith("gatewright/")}


def _invent_name(site: Site, spec: Spec, options: Options) -> str:
    plain = unicodedata.normalize("NFKD", options.goal or spec.document["id"]).encode("ascii", "ignore").decode()
    words = [word for word in re.findall(r"[a-z0-9]+", plain.lower()) if word not in FILLER]
    stem = "-".join(words[:4])[:40].rstrip("-") or "run"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    branches = _branch_names(site)
    return next(name for name in names if name not in branches and site.journal.find(name) is None)


def _spec(repo: Repository, options: Options, target: str, base: str) -> Spec:
    root = repo.root
    config = read_config(root)
    if options.test is not None and not options.test.strip():
        raise GatewrightError("The test command is empty.", "Pass the command that runs the tests: --test CMD")
    if config.sandbox == "required":
        remedy = 'This version has none. Set sandbox = "auto" to run without one.'
        raise GatewrightError('gatewright.toml says sandbox = "required".', remedy)
    config = replace(config, test=options.test or config.test, harness=options.harness or config.harness)
    path = choice.find_graph(options.graph or "default", options.cwd)
    document, goal, config = choice.complete(path, choice.read_graph(path), options.goal, options.slots, config, root)
    files = repo.files(base)
    graph, real, warnings = choice.validate(path, document, root, config.test, files)

    tracked = [name for name in _named_paths(graph) if is_tracked(name, files)]
    shape = Shape(graph, config.test, real, tracked)
    if not shape.required_checks() and any(map(shape.edits, shape.agents)):
        config = choice.with_test(config, root)
        shape = Shape(graph, config.test, real, tracked)
        if not (config.test or shape.required_reviews or shape.landing_gates):
            raise choice.no_test(root)
    config = choice.with_harness(config, graph, root)
    _require_programs(shape, config, root)

    spec = Spec(
        name="",
        goal=goal,
        document=document,
        config=config,
        target=target,
        checkout=str(root),
        land=options.land,
        allow=options.allow,
        guarded=_guarded(shape, config, path, root, files),
        commands=real,
        tracked=tuple(tracked),
        warnings=(*_checkout_warnings(repo, shape, config), *warnings),
    )
    scope.require_patterns(spec)
    return spec


def _named_paths(graph: Graph) -> list[str]:
    return list(dict.fromkeys(filter(None, map(prose.path_in, prose.artifacts(graph)))))


def _require_programs(shape: Shape, config: Config, root: Path) -> None:
    """A builder would be paid, and then the check could never start."""
    for check in [] if config.setup else shape.required_checks():
        program = commands.program_of(check.command)
        found = None if "/" in program else shutil.which(program)
        if found and not find_program(program, root):
            raise GatewrightError(
                f"`{check.command}` needs {found}, and checks cannot use what is installed in your checkout.",
                "Set `setup` in gatewright.toml to the command that installs it. `gatewright init` suggests one.",
            )


def _guarded(shape: Shape, config: Config, graph_file: Path, root: Path, files: list[str]) -> tuple[str, ...]:
    bars = [loop.bar for loop in shape.graph.loops if loop.bar]
    checklists = [
        prose.path_in(item.ref) or item.ref for bar in bars for item in bar.inspects if item.kind == "checklist"
    ]
    # A checklist that a step is there to write or tick is that step's work.
    outputs = {output.name for agent in shape.agents.values() if agent.edits for output in shape.outputs(agent)}
    judges = [check.command for check in shape.required_checks()]
    judges += [shlex.join(harness.command) for harness in config.harnesses.values()]
    scripts = [script for command in judges for script in commands.scripts_of(command)]
    guarded = [name for name in checklists if is_tracked(name, files) and name not in outputs]
    guarded += [script for script in scripts if script in files]
    if graph_file.resolve().is_relative_to(root.resolve()):
        guarded.append(graph_file.resolve().relative_to(root.resolve()).as_posix())
    return tuple(dict.fromkeys(guarded))


def _checkout_warnings(repo: Repository, shape: Shape, config: Config) -> Iterator[str]:
    if repo.is_dirty():
        yield "Your uncommitted changes are left out: the run starts from the last commit."
    for install in editable_installs(repo.root, [check.command for check in shape.required_checks()]):
        yield (
            f"{install.environment} has an editable install that points at your checkout. "
            "Checks import the candidate instead, through PYTHONPATH."
        )
    for pattern in config.copy:
        if not any(repo.root.glob(pattern)):
            yield f"`copy` names {pattern}, which is not in your checkout."
    if config.sandbox == "auto":
        yield "There is no sandbox: agents and checks run with your user's access to this machine."
    if not shape.required_checks():
        yield "No command checks this work. Pass --test CMD to add one."
