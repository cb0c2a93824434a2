"""A person may land a part of a program, and take the rest up later. These functions check what they ask for.

A part is closed under `needs`: a task is left out with those that need it, and taken up with those that it needs.

Say that A, B and C are on the program's branch, and that the person approves without B:

    TasksLeftOut(B, candidate=D)    D is the branch with B's change undone. The work is back at the lead
    RunCheck on D                   D's tree has no result yet
    Asked(gate about D)
    Answered(approve)               the person's answer, which counts for D and for no other commit
    Seal, Land                      the target gets the commits of A and C

Nothing of B is thrown away, so `TasksTakenUp` can put its change back without paying for it again.
"""

import shlex
from collections.abc import Iterable, Mapping, Sequence

from gatewright.core import concerns, questions
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.events.events import Answered
from gatewright.programs.state import ProgramState, program_in
from gatewright.text import did_you_mean, listed, shown, some

MOST_NAMED = 10


def command_to_land(name: str, without: Iterable[str]) -> str:
    return " ".join([f"gatewright approve {name}", *(f"--without {shlex.quote(task)}" for task in without)])


def command_to_take_up(name: str, tasks: Iterable[str]) -> str:
    return " ".join([f"gatewright resume {name}", *(f"--with {shlex.quote(task)}" for task in tasks)])


# Leaving out


def to_leave_out(state: State, named: Sequence[str]) -> tuple[str, ...]:
    """Return the named tasks and those that need them, apart from any that are left out already."""
    program, name = _program_with(state, named), state.spec.name
    if refusal := why_none_can_be_left_out(state, program):
        raise refusal
    for task in named:
        if program.tasks[task].is_past_leaving_out:
            message = f"Task {task} is already done on {state.spec.destination}, so it cannot be left out."
            raise GatewrightError(message, _how_to_look(state))
    reached = _reach(
        named, {task: each.dependants for task, each in program.tasks.items() if not each.is_past_leaving_out}
    )
    tasks = tuple(task for task, each in program.tasks.items() if task in reached and not each.skipped)
    if others := [task for task in holding_up(program) if task not in reached]:
        remedy = f"To land the rest: {command_to_land(name, [*named, *others])}"
        raise GatewrightError(f"These tasks of {name} are not done: {some(others, MOST_NAMED)}.", remedy)
    kept = set(program.series) - {program.status(task).landed for task in tasks}
    if tasks and not (kept or state.landing.history):
        message = f"Without {some(tasks, MOST_NAMED)}, nothing of {name} is left to land."
        raise GatewrightError(message, f"Leave out fewer tasks, or end it: gatewright cancel {name}")
    return tasks


def holding_up(program: ProgramState) -> list[str]:
    """Return the fewest tasks that have to be named for all the unfinished ones to be left out."""
    unfinished = program.unfinished
    return [
        task for task, each in program.tasks.items() if task in unfinished and unfinished.isdisjoint(each.task.needs)
    ]


def why_none_can_be_left_out(state: State, program: ProgramState) -> GatewrightError | None:
    name = state.spec.name
    if ending := state.ending or state.stopping:
        remedy = f"To take it up again: gatewright reopen {name} -m TEXT"
        return GatewrightError(f"Run {name} has ended: {ending.outcome}.", remedy)
    return _why_tasks_cannot_change(state, program)


def is_held_up(state: State, tasks: Iterable[State]) -> bool:
    """Return whether unfinished tasks keep a program from its gate, and nothing else asks for a yes or a no."""
    program = program_in(state)
    if not (program and program.begun and program.unfinished and (program.node, 0) in state.work.visits):
        return False
    asked = (questions.kind_of(own, each) for own in (state, *tasks) for each in own.owner.questions.values())
    return not any(kind.is_yes_or_no for kind in asked)


def answer_in_advance(state: State, program: ProgramState) -> Answered | None:
    """Return the yes that the person gave on leaving tasks out, once the gate asks about that very commit.

    If there is a concern that no gate has shown them, the gate is theirs to answer.
    """
    if not (given := program.approval):
        return None
    for question in state.owner.questions.values():
        is_that_gate = question.node == given.gate if given.gate else question.node in state.shape.landing_gates
        is_due = question.code == "gate" and not question.subject and question.candidate == given.candidate.commit
        yes = questions.approval(state, question)
        if is_that_gate and is_due and yes and not concerns.unseen(state, state.visit_of(question).candidate):
            return Answered(question.id, question.candidate, yes, given.by, given.note)
    return None


# Taking up


def to_take_up(state: State, named: Sequence[str]) -> tuple[str, ...]:
    """Return the named tasks, and those that they need and that are left out too."""
    program = _program_with(state, named)
    if refusal := why_none_can_be_taken_up(state, program):
        raise refusal
    skipped = {task: each.task.needs for task, each in program.tasks.items() if each.skipped}
    for task in named:
        if task not in skipped:
            raise GatewrightError(f"Task {task} has not been skipped or left out.", _how_to_look(state))
    reached = _reach(named, skipped)
    return tuple(task for task in program.tasks if task in reached)


def why_none_can_be_taken_up(state: State, program: ProgramState) -> GatewrightError | None:
    name, ending = state.spec.name, state.ending or state.stopping
    if ending and ending.outcome != "succeeded":
        remedy = f"Take the whole up first: gatewright reopen {name} -m TEXT"
        return GatewrightError(f"Run {name} has ended: {ending.outcome}.", remedy)
    if ending:
        return None
    if stopping := [task for task in program.open if program.task_state(task).skipped]:
        return GatewrightError(f"Task {stopping[0]} has yet to stop.", f"Let it: gatewright resume {name}")
    return _why_tasks_cannot_change(state, program)


# What both ask


def _program_with(state: State, named: Sequence[str]) -> ProgramState:
    if not (program := program_in(state)):
        member = state.spec.member
        remedy = f"Name its program, {member.program}." if member else "Only a program has tasks to name."
        raise GatewrightError(f"Run {state.spec.name} is not a program.", remedy)
    for task in named:
        if task not in program.tasks:
            remedy = (
                did_you_mean(task, program.tasks) or f"Its tasks are: {some([*program.tasks], MOST_NAMED) or 'none'}."
            )
            raise GatewrightError(f"The program {state.spec.name} has no task {shown(task)}.", remedy)
    return program


def _why_tasks_cannot_change(state: State, program: ProgramState) -> GatewrightError | None:
    name, visits = state.spec.name, list(state.work.visits.values())
    if not program.begun or any(visit.node in state.shape.planning for visit in visits):
        return GatewrightError(f"The program {name} has yet to build the tasks of its plan.", _how_to_look(state))
    if state.is_busy or state.landing.landed:
        remedy = f"Pause it, and wait for that to finish: gatewright pause {name}, then gatewright status {name}"
        return GatewrightError(f"Run {name} is in the middle of a step.", remedy)
    if len(visits) > 1 or len(visits[0].candidates) > 1:
        where = listed(dict.fromkeys(visit.node for visit in visits))
        return GatewrightError(f"The work of {name} is on parallel branches, at {where}.", _how_to_look(state))
    return None


def _reach(start: Iterable[str], links: Mapping[str, Sequence[str]]) -> set[str]:
    """Return the keys of `links` that can be reached from `start`."""
    reached, due = set(), list(start)
    while due:
        if (task := due.pop()) in links and task not in reached:
            reached.add(task)
            due += links[task]
    return reached


def _how_to_look(state: State) -> str:
    return f"See where it stands: gatewright status {state.spec.name}"
