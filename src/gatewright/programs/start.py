"""This module starts a program: finds its tasks and the two graphs, one for the whole and one for each task."""

from pathlib import Path

from msgspec.structs import replace

from gatewright.engine import specify
from gatewright.engine.specify import RunRequest
from gatewright.engine.start import StartOptions
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.events import Attached
from gatewright.events.program_records import Backlog, KnownTasks, Source
from gatewright.events.records import Spec
from gatewright.inputs.text_files import read_text
from gatewright.patterns import PROGRAM_PATTERNS, SUFFIX, find_graph
from gatewright.programs import revisions
from gatewright.programs.sync_step import attachment
from gatewright.repo.repository import Repository
from gatewright.text import listed, printable
from gatewright.trackers import beads, tracker_for
from gatewright.trackers.base import CommittedTracker
from gatewright.trackers.task_files.tracker import read_tasks


def runs_tasks(options: StartOptions) -> bool:
    """Return whether the graph that was given is one for a whole program."""
    if not options.graph:
        return False
    nodes = specify.read_graph(find_graph(options.graph, options.cwd))["nodes"]
    return any(node.get("role") == "lead" and node.get("gatewright", {}).get("tasks") for node in nodes)


def prepare(repo: Repository, options: StartOptions, config: Config, base: str) -> tuple[Spec, Attached]:
    if options.from_ref is not None:
        remedy = "Put that work on a branch, and have the tasks build on it with --onto BRANCH."
        raise GatewrightError("--from is for a single run, and this is a program.", remedy)
    source, backlog = _outside_source(repo, options)
    is_whole = runs_tasks(options)
    if is_whole and options.profile:
        raise GatewrightError("--profile and --graph both say how the whole is to run.", "Give one of them.")
    task_graph = None if is_whole or not options.graph else str(find_graph(options.graph, options.cwd).absolute())
    slots = {} if is_whole else dict(options.slots)
    # Every task's graph first, since that settles the test command and the harness.
    outline = Spec(
        name="", goal="", document={}, config=config, target="", checkout="", task_graph=task_graph, slots=slots
    )
    any_task = revisions.task_spec(repo, outline, config, base, revisions.ANY_TASK, options.cwd)
    read = tuple((options.cwd / path).absolute() for path in (options.plan, options.brief) if path)
    request = RunRequest(
        cwd=options.cwd,
        goal=_goal(options, backlog),
        graph=options.graph if is_whole and options.graph else PROGRAM_PATTERNS / f"{_pattern(options)}{SUFFIX}",
        slots=options.slots if is_whole else {},
        input_files=read,
        attached=options.attach,
        has_issue=options.issue is not None,
    )
    spec = specify.specify(repo, request, any_task.config, base)
    assert spec.source
    if source and spec.source.kind == "report":
        remedy = "Leave out --plan, --beads and an --issue that has sub-issues, or set `tasks` to true in the graph."
        raise GatewrightError(f"The graph takes its tasks from the report {spec.source.name}.", remedy)
    warnings = [*spec.warnings, *any_task.warnings]
    tracker = tracker_for(source, repo.root) if source and source.is_outside else None
    if source and isinstance(tracker, CommittedTracker):
        committed = repo.read(base, tracker.path)
        warnings += printable(_warnings_about(tracker.path, repo, committed))
        source = replace(source, is_committed=committed is not None)
    if source and backlog and (documents := revisions.visible_documents(repo, config, backlog)):
        source = replace(source, reading=f"{source.reading}. Agents also get {listed(documents)}")
    source = source or spec.source
    spec = replace(spec, source=source, task_graph=task_graph, slots=slots, warnings=tuple(dict.fromkeys(warnings)))
    backlog = backlog or (revisions.backlog_of_goal(spec.goal) if source.kind == "goal" else None)
    revision = revisions.revise(repo, spec, base, KnownTasks(), backlog) if backlog else None
    return spec, Attached(attachment(repo, base), revision)


def _outside_source(repo: Repository, options: StartOptions) -> tuple[Source | None, Backlog | None]:
    if options.sub_issues:
        return Source("issue"), options.sub_issues
    if options.plan:
        return read_tasks((options.cwd / options.plan).absolute(), repo.root)
    if options.beads is None:
        return None, None
    source, backlog = beads.read_epic(repo.root, options.beads)
    if all(task.wanted == "done" for task in backlog.tasks):
        raise GatewrightError(f"Every task of {options.beads} is closed.", "Reopen one, or name another epic.")
    return source, backlog


def _warnings_about(path: str, repo: Repository, committed: bytes | None) -> list[str]:
    """Warn of what could keep the tasks from being closed in their file."""
    if committed is None:
        return [f"{path} is not committed, so no task will be closed in it."]
    # Git may have converted the ends of its lines.
    if committed.splitlines() == (repo.root / path).read_bytes().splitlines():
        return []
    return [
        f"The tasks are read from your copy of {path}, which differs from the target's. "
        "They are closed in the target's, so commit your changes to it before the work lands."
    ]


def _goal(options: StartOptions, backlog: Backlog | None) -> str | None:
    if options.plan and backlog and backlog.title == Path(options.plan).stem:
        return options.goal or options.goal_of_untitled_plan
    if not options.brief:
        return options.goal or (backlog.title if backlog else None)
    if not (brief := read_text(options.cwd / options.brief).strip()):
        raise GatewrightError(f"The brief {options.brief} is empty.", "Say in it what you want, and why.")
    return "\n\n".join(filter(None, [options.goal, brief]))


def _pattern(options: StartOptions) -> str:
    if options.brief:
        return f"brief-{options.profile or 'standard'}"
    return "program" if options.land is None else "program-without-gate"
