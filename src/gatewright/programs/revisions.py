"""This module turns what a program's source says into what the program takes up, with each new task's graph checked."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.state import State, shape_of
from gatewright.engine import hidden_files, preflight
from gatewright.engine.specify import RunRequest, require_no_ban, specify, validate, with_harness
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events import program_records
from gatewright.events.config import TEAM_BRIEFER, Config, Team
from gatewright.events.jobs import PERSON
from gatewright.events.program_records import GOAL, Backlog, Revision, Task, TaskTemplate
from gatewright.events.records import Spec
from gatewright.graph.document import Agent, CheckNode
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Shape
from gatewright.inputs.text_files import read_text
from gatewright.patterns import PROGRAM_PATTERNS, find_graph
from gatewright.programs import planning, team_graph, teams
from gatewright.programs.orders import task_config, template_key
from gatewright.programs.state import program_in
from gatewright.repo.repository import Repository
from gatewright.text import headline, printable, without_heading_mark
from gatewright.trackers.plan_file import plan_in

ANY_TASK = Task(id="", goal="")  # one that sets nothing for itself, as a repair does not


def revise(
    repo: Repository, program: Spec, tip: str, had: program_records.KnownTasks, backlog: Backlog, background: str = ""
) -> Revision | None:
    """Return how the source has changed, or None.

    A task whose graph or harness is unusable holds up the whole revision.
    """
    digest = hashlib.sha256(msgspec.json.encode([backlog, background])).hexdigest()
    if digest == had.digest:
        return None
    changed, removed, refusals = planning.differences(had, backlog)
    templates: dict[str, TaskTemplate] = {}
    for task in (ANY_TASK, *changed):
        if (key := template_key(task)) not in had.templates and key not in templates:
            try:
                spec = task_spec(repo, program, program.config, tip, task)
            except GatewrightError as error:
                raise GatewrightError(f"Task {task.id}: {error.message}", error.remedy) if task.id else error from None
            templates[key] = TaskTemplate(**{field: getattr(spec, field) for field in TaskTemplate.__struct_fields__})
    files = repo.files(tip) if any(task.checks for task in changed) else []
    about = [f"This is one task of a program: {backlog.title}", backlog.outcome != backlog.title and backlog.outcome]
    documents = visible_documents(repo, program.config, backlog)
    return Revision(
        digest=digest,
        title=backlog.title,
        outcome=backlog.outcome,
        context="\n\n".join(text for text in (*about, backlog.background, *documents.values(), background) if text),
        tasks=tuple(changed),
        removed=tuple(removed),
        templates=templates,
        guarded={task.id: preflight.guarded_scripts(task.checks, repo.root, files) for task in changed if task.checks},
        refusals=tuple(refusals),
    )


def visible_documents(repo: Repository, config: Config, backlog: Backlog) -> dict[str, str]:
    """Return the source's documents, apart from those that are hidden from any agent."""
    hides = scope.matcher(hidden_files.configured_patterns(config, repo.root))
    return {path: text for path, text in backlog.documents.items() if not hides(path)}


def task_spec(repo: Repository, program: Spec, config: Config, tip: str, task: Task, cwd: Path | None = None) -> Spec:
    """`cwd` is where the program is being started. The commands that are detected from there then stay in `config`."""
    request = RunRequest(
        cwd=cwd or repo.root,
        goal=GOAL,
        graph=task.graph or program.task_graph or PROGRAM_PATTERNS / "task.grooph.json",
        slots={} if task.graph else program.slots,
        is_for_task=True,
    )
    spec = specify(repo, request, replace(config, harness=task.harness or config.harness), tip)
    spec = _with_team(repo, find_graph(request.graph, request.cwd), spec, task.team or config.team, tip)
    made = to_graph(spec.document)
    if spec.source:
        raise GatewrightError(f"The graph {made.id} runs tasks, and a task cannot.", "Give it another graph.")
    if any(isinstance(node, CheckNode) and GOAL in (node.check.run or "") for node in made.nodes) or any(
        GOAL in command for command in spec.commands
    ):
        remedy = "Have the command read $GATEWRIGHT_TASK instead."
        raise GatewrightError(f"The graph {made.id} puts {{{{task}}}} in a command, where a goal would be run.", remedy)
    return spec


# The graphs and settings with which a program's tasks run


def _with_team(repo: Repository, path: Path, spec: Spec, team: Team, tip: str) -> Spec:
    """Return the spec with the team's nodes in its graph. Their warnings are dropped: the user did not write them."""
    document = team_graph.with_team(spec.document, shape_of(spec), team)
    if document == spec.document:
        return spec
    graph, _, _ = validate(path, document, repo.root, spec.config.test, repo.files(tip))
    config = teams.cast(spec.config, team, graph)
    agents = {node.id: node for node in graph.nodes if isinstance(node, Agent) and node.is_dispatched}
    with_harness(config, graph, repo.root)
    require_no_ban(config, agents.values())
    if team.mode == "cross_provider":
        own, other = (config.harness_of(agents[name]) for name in (TEAM_BRIEFER, teams.HELPER))
        if own == other:
            raise GatewrightError(
                f"A cross_provider team needs a harness for its helpers other than the builder's, {own}.",
                'Put harness = "NAME" under [roles.helper] in gatewright.toml, or add a table to [harnesses].',
            )
    return replace(spec, document=document)


@dataclass
class TaskSetUp:
    shape: Shape
    config: Config
    tasks: list[str] = field(default_factory=list)


def task_graphs(repo: Repository, state: State, config: Config) -> list[TaskSetUp]:
    """Return the tasks' graphs under this configuration.

    The first is for tasks that set nothing, and those yet to come.
    """
    if not (program := program_in(state)):
        return []
    found: dict[str, TaskSetUp] = {}
    unfinished = (task_state.task for task, task_state in program.tasks.items() if task in program.unfinished)
    for task in (ANY_TASK, *unfinished):
        if (key := template_key(task)) not in found:
            with suppress(GatewrightError):  # until there is a plan. The next sync will say what is wrong
                made = program.templates.get(key) or task_spec(repo, state.spec, config, state.work.latest.commit, task)
                stored = {"document": made.document, "commands": made.commands, "tracked": made.tracked}
                shape = shape_of(replace(state.spec, config=config, **stored))
                found[key] = TaskSetUp(shape, task_config(config, task))
        if task.id:
            found[key].tasks.append(task.id)
    return [*found.values()]


# Reading a plan that is one of the run's own reports
#
# It is read when it is handed in, and again when its tasks are to start.


def read_plan_report(context: StepContext, author: int | None) -> Backlog:
    """Read the plan as the step `author` wrote it."""
    name = context.shape.plan
    assert name
    if author is None:
        raise GatewrightError(f"No step has handed in {name}.")
    text = read_text(context.store.folder(context.spec.name, author) / "reports" / name)
    title = headline(without_heading_mark(context.spec.goal))
    return plan_in(text, name, Path(context.spec.checkout), by_agent=author != PERSON, untitled=title)


def examine_plan(context: StepContext, written: tuple[str, ...]) -> tuple[str, str]:
    """Return the outline of the plan among a step's reports, or else why the program could not take it up."""
    if context.shape.plan not in written:
        return "", ""
    try:
        backlog = read_plan_report(context, context.step)
        revision = revise(context.store.repo, context.spec, context.candidate.commit, context.program.known, backlog)
        faults = "\n".join(revision.refusals if revision else ())
    except GatewrightError as error:
        faults = str(error)
    return ("", printable([faults])[0]) if faults else (planning.outline(backlog, context.program.known), "")


def backlog_of_goal(goal: str) -> Backlog:
    """Return the one task of a program that has no other source."""
    title = goal.strip().partition("\n")[0].strip("# ")
    return Backlog(title=title, outcome=goal, tasks=(Task(id="task", goal=goal, title=title),))
