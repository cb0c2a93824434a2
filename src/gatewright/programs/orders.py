"""This module makes the events with which a task starts. An order is a person's command that every task must get."""

import json

from msgspec import json as codec
from msgspec.structs import asdict, replace

from gatewright.core import old_failures
from gatewright.core.state import State
from gatewright.events import events as ev
from gatewright.events.config import Config, Limits
from gatewright.events.jobs import Candidate
from gatewright.events.program_records import GOAL, Task
from gatewright.events.records import IssueReference, Membership, Spec
from gatewright.graph.schema import to_graph
from gatewright.programs import teams
from gatewright.programs.state import ProgramState, TaskState
from gatewright.run_name import RunName

SHARED = ("rounds", "attempts", "dispatch_minutes", "silence_minutes", "snapshot_mb")
OF_EACH_TASK = {"task_usd": "usd", "task_minutes": "minutes", "task_tokens": "tokens"}
TASK_TOKENS = 10**9  # too wide to stop honest work
OF_ANY_RUN = ("usd", "dispatches", "minutes", "tokens", "turns", *SHARED)


def for_tasks(event: ev.Event) -> ev.Event | None:
    match event:
        case ev.LimitsSet(limits):
            return ev.LimitsSet(each) if (each := task_limits(limits)) != Limits() else None
        case ev.Noted() | ev.Granted() | ev.Reconfigured() | ev.Hurried():
            return event
    return None


def task_limits(limits: Limits) -> Limits:
    """Return those of a program's limits that are not totals."""
    each = {key: getattr(limits, key) for key in SHARED} | {
        to: getattr(limits, key) for key, to in OF_EACH_TASK.items()
    }
    if limits.usd == "unlimited" and limits.task_usd is None:
        each["usd"] = "unlimited"
    return Limits(**each)


# What a task's run starts with


def template_key(task: Task) -> str:
    """Return a key that is the same for tasks that can share a template."""
    return codec.encode([task.graph, task.harness, task.team]).decode()


def opening(state: State, program_state: ProgramState, task_state: TaskState, tip: Candidate) -> list[ev.Event]:
    """Return the first events of a task's run, which starts from the program's tip."""
    program, task, template = state.spec, task_state.task, program_state.templates[template_key(task_state.task)]
    document = json.dumps(template.document).replace(json.dumps(GOAL)[1:-1], json.dumps(task.goal)[1:-1])
    team = task.team or program.config.team
    assert program.source
    issue = program.issue if program.source.kind == "goal" and not task_state.is_repair else None
    if is_sub_issue := program.source.kind == "issue" and not task_state.is_repair:
        issue = IssueReference(reference=f"#{task.id}", subject=task.title)
    spec = Spec(
        name=str(RunName(program.name, task.id)),
        goal=template.goal.replace(GOAL, task.goal),
        document=json.loads(document),
        config=teams.cast(task_config(program.config, task), team, to_graph(template.document)),
        target=f"gatewright/{program.name}",
        checkout=program.checkout,
        owner=program.owner,
        writers=program.writers,
        attachments=program.attachments,
        land=True,
        allow=task.paths,
        guarded=(*program.guarded, *template.guarded, *task_state.guarded),
        commands=template.commands,
        tracked=template.tracked,
        issue=issue,
        member=Membership(
            program=program.name,
            task=task.id,
            context=_context(state, program_state, state.work.latest),
            checks=task.checks,
            within=program.allow,
            team=team,
            closes_in_file=program.source.closes == "commit" and not task_state.is_repair,
            may_replan=state.shape.replans,
            target=program.target,
            by_pull_request=program.upstream is not None,
            closes_issue=is_sub_issue,
        ),
        has_hooks=program.has_hooks,
    )
    start = Candidate(tip.commit, tip.tree, tip.commit, tip.tree, conflicts=tip.conflicts)
    return [ev.RunStarted(spec, start), *([ev.LimitsSet(task.limits)] if task.limits != Limits() else [])]


def _context(state: State, program_state: ProgramState, work: Candidate) -> str:
    """Return what every task is told beside its goal."""
    old = [f"{each.title}\n{each.text}" for each in old_failures.on_base(state, work)]
    return "\n\n".join(filter(None, [program_state.context, *old]))


def task_config(config: Config, task: Task) -> Config:
    """Return a task's configuration. The limits of gatewright.toml that any run has apply to each task."""
    limits = {key: getattr(config.limits, key) for key in OF_ANY_RUN}
    limits |= {key: value for key, value in asdict(task_limits(config.limits)).items() if value is not None}
    limits["tokens"] = TASK_TOKENS if limits["tokens"] is None else limits["tokens"]
    return replace(config, harness=task.harness or config.harness, limits=Limits(**limits))
