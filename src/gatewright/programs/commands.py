"""This module turns a person's command to a program into events for it and its tasks."""

from collections.abc import Iterable, Mapping

from gatewright import version
from gatewright.core import commands
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.config import Limits
from gatewright.programs import parts
from gatewright.programs.state import program_in

Runs = Mapping[str | None, State]  # the run that was named, first, and then its open tasks if it has any
Decisions = Iterable[tuple[str | None, list[ev.Event]]]


def question_id(task: str | None, question: str) -> str:
    """Return the id under which a program lists its task's question."""
    return f"{task}/{question}" if task else question


def addressee(runs: Runs, question: str | None) -> tuple[str | None, str | None]:
    """Return the task that has the question, and its own id for it.

    What cannot be found is left for the run to refuse.
    """
    named, state = next(iter(runs.items()))
    if not state.lead:
        return named, question and question.removeprefix(f"{named}/")
    asked = {question_id(task, each): (task, each) for task, own in runs.items() for each in own.owner.questions}
    if question is None and len(asked) > 1:
        message = f"Run {state.spec.name} has several open questions: {', '.join(asked)}."
        raise GatewrightError(message, "Choose one with --question ID.")
    return asked.get(next(iter(asked), "") if question is None else question, (None, question))


def resume(head: State, runs: Runs, by: str, *, limits: Limits, rounds: int, note: str) -> Decisions:
    """Return the events that resume a program.

    Limits and notes reach the tasks as the program's orders. Rounds go to those that lack them, or else to all.
    """
    named = next(iter(runs))
    going = {task: own for task, own in runs.items() if task == named or not (own.stopping or own.landing.history)}
    asked = [(task, question) for task, own in going.items() for question in own.owner.questions.values()]
    stopped = {task for task, question in asked if question.loop and question.code != "budget"} or going.keys()
    hearer = asked[0][0] if len(asked) == 1 and asked[0][1].code == "question" else named
    for task, own in going.items():
        totals, more = limits if task == named else Limits(), rounds * (task in stopped)
        yield task, commands.resume(own, by, limits=totals, rounds=more, note=note * (task == hearer))
    program = program_in(head)
    attached = program.attachment if program and not head.ending else None
    if attached and attached.build != (installed := version.current()):
        yield None, [ev.Recertified(installed)]


def require_on_target(head: State, task: str) -> None:
    """Refuse to land a task that has passed. Only its program can take it further."""
    program, name = program_in(head), head.spec.name
    task_state = program.tasks.get(task) if program else None
    if not (program and task_state and program.status(task).landed) or task_state.on_target:
        return
    if task_state.skipped:
        remedy = f"Take it up with: {parts.command_to_take_up(name, [task])}"
        raise GatewrightError(f"Task {task} was left out of {name}.", remedy)
    command = f"gatewright land {name}" if head.ending else parts.command_to_land(name, parts.holding_up(program))
    message = f"Task {task} is on gatewright/{name}, and lands on {head.spec.destination} with its program."
    raise GatewrightError(message, f"To land all that is done: {command}")


def require_running_tasks(head: State, task: str | None) -> None:
    """Refuse to revive a task unless its program would still run it."""
    if not (task and (program := program_in(head)) and (source := head.spec.source)):
        return
    name = head.spec.name
    if task not in program.tasks:
        raise GatewrightError(f"Task {task} has been taken out of the plan of {name}.", "Put it back to have it go on.")
    is_past = (program.node, 0) not in head.work.visits and not source.is_outside
    is_over = bool(head.ending or head.stopping or head.landing.landed or is_past)
    task_state = program.tasks[task]
    if task_state.skipped and (is_over or program.skipped_needs(task_state)):
        remedy = f"Take it up with: {parts.command_to_take_up(name, [task])}"
        raise GatewrightError(f"The program {name} has gone on without task {task}.", remedy)
    if is_over:
        how = "reopen" if head.ending or head.stopping or head.landing.landed else "reject"
        remedy = f"Send the whole back: gatewright {how} {name} -m TEXT"
        raise GatewrightError(f"The program {name} is no longer running its tasks.", remedy)
