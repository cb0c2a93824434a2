"""These functions return the events with which a person lands a part of a program, or takes up the rest."""

from collections.abc import Sequence

from gatewright.core import commands
from gatewright.core.state import State
from gatewright.engine.group import RunGroup
from gatewright.errors import GatewrightError
from gatewright.events.events import Event, TasksLeftOut, TasksTakenUp
from gatewright.events.jobs import Candidate
from gatewright.programs import part_commits, parts, relay
from gatewright.programs.commands import Decisions
from gatewright.programs.state import the_program
from gatewright.repo.repository import Repository


def approve_without(
    repo: Repository, state: State, named: Sequence[str], *, note: str, commit: str | None, question: str | None
) -> list[Event]:
    by, tasks = repo.identity(), parts.to_leave_out(state, named)
    if not tasks:
        return commands.approve_or_reject(state, True, by, note=note, question_id=question, commit=commit)
    if question is not None and question not in state.owner.questions:
        remedy = f"See where it stands: gatewright status {state.spec.name}"
        raise GatewrightError(f"Run {state.spec.name} has no open question {question} of its own.", remedy)
    if commit is not None:
        commands.require_commit(state, state.candidate.commit, commit)
    gate = next((each.node for each in state.owner.questions.values() if each.code == "gate"), None)
    return [TasksLeftOut(tasks, by, part_commits.without(repo, state, tasks), gate, note)]


def take_up(group: RunGroup, state: State, named: Sequence[str], tip: Candidate) -> Decisions:
    """Return the events for the program and its tasks. `tip` is the target's, from which one that has landed goes on.

    Tasks that had ended are revived at once, so that the rounds which the same command adds can reach them.
    """
    repo = group.store.repo
    by, tasks = repo.identity(), parts.to_take_up(state, named)
    reopening = commands.reopen(state, by, f"Take up these tasks: {', '.join(tasks)}", tip) if state.ending else []
    work = part_commits.restored(repo, state, tip if state.landing.landed else state.candidate, tasks)
    ended = {task: own for task in tasks if the_program(state).tasks[task].has_failed and (own := group.find(task))}
    revivals = [(task, relay.revival(state, own)) for task, own in ended.items()]
    return [(None, [*reopening, TasksTakenUp(tasks, by, work)]), *revivals]
