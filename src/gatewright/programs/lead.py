"""`ProgramLead` decides what happens next for a program as a whole: read its source, ask, or hand its work on."""

import dataclasses
import zlib
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from gatewright.core import checks, evidence, loops, moves, old_failures, questions, routing
from gatewright.core.fold import test_command
from gatewright.core.moves import Proposal
from gatewright.core.questions import Option, QuestionKind
from gatewright.core.state import State, Visit
from gatewright.events.events import Event, RepairAdded
from gatewright.events.jobs import Checked, SyncProgram
from gatewright.events.program_records import Task
from gatewright.events.receipt import Concern
from gatewright.events.records import PROGRAM, REPAIR, Arrival, Feedback
from gatewright.graph.document import Gate, Measure
from gatewright.programs import budgets, fold, parts, planning, scheduler, slots
from gatewright.programs.state import EXPLANATIONS, ProgramState, the_program
from gatewright.run_name import RunName

MOST_NAMED = 20  # tasks in one question


# The questions that a program asks about its tasks


def _accept_red_base(state: State, answer: questions.Answer) -> None:
    the_program(state).accepts_red_base = True


def _check_target_again(state: State, answer: questions.Answer) -> None:
    program = the_program(state)
    program.stale = program.catch_up = True
    if answer.event.option == "allow":
        state.owner.allowed_hosts += answer.question.hosts


def _certify_again(state: State, answer: questions.Answer) -> None:
    program = the_program(state)
    program.stale = program.recertify = True


def _read_source_again(state: State, answer: questions.Answer) -> None:
    the_program(state).stale = True


def _ignore_problems(state: State, answer: questions.Answer) -> None:
    program = the_program(state)
    program.ignored.update(program.refusals, program.troubles)


def _retry_tasks(state: State, answer: questions.Answer) -> None:
    _read_source_again(state, answer)
    fold.revive(the_program(state))


def _skip_tasks(state: State, answer: questions.Answer) -> None:
    program = the_program(state)
    for task in program.unfinished:
        program.tasks[task].skipped = True
    fold.index(program)


def _want_new_plan(state: State, answer: questions.Answer) -> None:
    why = f"{answer.question.message}\n{answer.event.note}"
    the_program(state).replans.append(Feedback("The person wants a new plan", why))


def _retry(meaning: str, effect: questions.Effect) -> Option:
    return dataclasses.replace(questions.RETRY, meaning=meaning, effect=effect)


START_ANYWAY = Option("start the tasks all the same", _accept_red_base, "optional")
REPLAN = dataclasses.replace(questions.REPLAN, effect=_want_new_plan, cancels=False)
QUESTION_KINDS = {
    "base-red": QuestionKind(
        "The tests already fail",
        {"continue": START_ANYWAY, "retry": _retry("test the target again, as it is now", _check_target_again)},
    ),
    "known-failures": QuestionKind(
        questions.KINDS["known-failures"].title,
        {
            "accept": questions.ACCEPT_FAILURES,
            "retry": _retry("test the target again, as it is now", _check_target_again),
        },
    ),
    "environment": QuestionKind(
        questions.KINDS["environment"].title,
        {
            "continue": START_ANYWAY,
            "retry": _retry("check the target again, once you have fixed the cause", _check_target_again),
        },
    ),
    "network": QuestionKind(
        questions.KINDS["network"].title,
        {
            "allow": dataclasses.replace(questions.ALLOW_HOSTS, effect=_check_target_again),
            "retry": _retry("try again", _check_target_again),
            "continue": START_ANYWAY,
        },
    ),
    "certification": QuestionKind(
        "The program's set-up has changed", {"retry": _retry("accept what has changed, and go on", _certify_again)}
    ),
    "plan": QuestionKind(
        "Trouble with the plan",
        {
            "retry": _retry("read the tasks again, once you have fixed the cause", _read_source_again),
            "ignore": Option("go on with the tasks as they were", _ignore_problems),
            "replan": REPLAN,
        },
    ),
    "failed": QuestionKind(
        "Tasks cannot land",
        {
            "retry": _retry("try those that ended again, and reread the list of tasks", _retry_tasks),
            "skip": Option("go on without these tasks", _skip_tasks),
            "replan": REPLAN,
        },
    ),
}


class ProgramLead(ProgramState):
    question_kinds = QUESTION_KINDS

    def __init__(self, state: State) -> None:
        assert state.shape.lead
        super().__init__(state.shape.lead.id, test_command(state))

    def after_event(self, state: State, event: Event) -> None:
        fold.apply(state, self, event)

    def decide(self, state: State) -> Event | None:
        if state.stopping:
            return wind_up(state, self)
        return parts.answer_in_advance(state, self) or scheduler.next_lease(state, self)

    def decides_for(self, state: State, visit: Visit) -> bool:
        """Return whether the program, rather than the node, chooses the next event.

        It does at its own node, until the base passes, and at a gate when its source of tasks has changed.
        """
        if visit.node == self.node or self.found is None or scheduler.awaits_base(state, self):
            return True
        assert state.spec.source
        is_at_gate = isinstance(state.shape.nodes[visit.node], Gate) and len(state.work.visits) == 1
        may_get_more_tasks = state.spec.source.is_outside and self.begun and is_at_gate and not visit.answers
        return may_get_more_tasks and bool(self.stale or self.unfinished or _problems(self))

    def propose(self, state: State, visit: Visit) -> Proposal:
        if not self.is_synced(state):
            if self.usage.landing or state.ledger.running:
                return None  # while the branch is being moved, it could be found in either place
            job = SyncProgram(
                tuple(self.unclosed), tuple(self.to_reopen), recertify=self.recertify, catch_up=self.catch_up
            )
            return moves.start(state, visit, job)
        if scheduler.awaits_base(state, self):
            return _ask_to_certify(state, self, visit) or _check_base(state, visit)
        if visit.node != self.node:
            return routing.go(visit, "new-tasks", Arrival(self.node))
        if self.failures:
            return _ask_to_certify(state, self, visit)
        if scheduler.needs_repair(state, self):
            return RepairAdded(_repair(state, self, visit))
        return _out_of_budget(state, self, visit) or _conclude(state, self, visit)

    def limit(self, state: State, measure: Measure) -> float | None:
        return budgets.total_limit(state, self, measure)

    def seconds_until_due(self, state: State) -> float:
        return slots.seconds_to_gather(state, self)

    def concerns(self) -> Iterator[Concern]:
        for task in (task for task, each in self.tasks.items() if not each.skipped):
            yield from (replace(concern, task=task) for concern in self.status(task).concerns)

    def feedback(self, state: State, node: str) -> list[Feedback]:
        if self.begun and node in state.shape.planners:
            return planning.progress(self)
        return planning.left_out(self)


def wind_up(state: State, program: ProgramState) -> Event | None:
    """End the program, once its tasks have ended and those that it closed in vain have been reopened."""
    assert state.stopping
    if program.open:
        return None
    in_doubt = {*program.unclosed, *program.to_reopen}
    closed = tuple(task for task, each in program.tasks.items() if each.closed or task in in_doubt)
    if closed and not program.wound_up:
        return moves.start(state, next(iter(state.work.visits.values())), SyncProgram(reopen=closed, winds_up=True))
    troubles = program.troubles if program.wound_up else ()
    return replace(state.stopping, reason="\n".join([state.stopping.reason, *troubles]))


def _ask(
    state: State, visit: Visit, code: str, message: str, options: Sequence[str], hosts: tuple[str, ...] = ()
) -> Event:
    # With a checksum in its subject, a question is asked anew when it has something else to say.
    subject = f"{PROGRAM}/{zlib.crc32(message.encode()):x}"
    return moves.ask(state, visit, code, message, options, subject=subject, hosts=hosts)


def _ask_to_certify(state: State, program: ProgramState, visit: Visit) -> Event | None:
    if not program.failures:
        return None
    values = {"name": state.spec.name, "commit": visit.candidate.commit}
    reasons = [EXPLANATIONS[failure].format(**values) for failure in program.failures]
    return _ask(
        state,
        visit,
        "certification",
        "\n".join(["The program has stopped, since something that it relies on has changed.", *reasons]),
        ["retry"],
    )


def _check_base(state: State, visit: Visit) -> Proposal:
    """Run the checks of gatewright.toml before any task starts, and ask what to do if one fails."""
    if step := checks.gather(state, visit, state.shape.configured_checks):
        return step
    failed = evidence.failed_checks(state, visit.candidate, state.shape.configured_checks)
    for check, result in failed.items():
        if hosts := checks.refused_hosts(state, result):
            message = checks.describe_refusal(check.label, hosts, result.output)
            return _ask(state, visit, "network", message, ["allow", "retry", "continue"], hosts=hosts)
        if result.obstacles:
            message = checks.describe_obstacle(state, check, result, result.obstacles[0])
            return _ask(state, visit, "environment", message, ["retry", "continue"])
    if old_failures.are_all_that_fails(state, visit.candidate):
        message = old_failures.describe(state, visit.candidate)
        return _ask(state, visit, "known-failures", message, ["accept", "retry"])
    what = "tests" if state.shape.test in failed else "checks"
    headline = f"The {what} fail on {state.spec.target} before any task has begun, and no task can land while they do."
    message = moves.explain(headline, [Feedback(check.label, result.output) for check, result in failed.items()])
    return _ask(state, visit, "base-red", message, ["continue", "retry"])


def _repair(state: State, program: ProgramState, visit: Visit) -> Task:
    """Return one more task, for work that has come back to the program."""
    taken = {task.casefold() for task in (*program.tasks, *program.dropped)}
    names = (f"{REPAIR}{n}" for n in range(1, len(taken) + 2))
    reasons = [f"{item.title}:\n{_for_a_task(state, item)}".strip() for item in visit.feedback]
    opening = [f"Mend the work on: {program.title}", "Its tasks are done, and it has come back."]
    absent = [f"{item.title}:\n{item.text}" for item in planning.left_out(program)]
    goal = "\n\n".join([*opening, *(reasons or state.owner.notes[-1:]), *absent])
    return Task(id=next(name for name in names if name not in taken), goal=goal, title="Mend what came back")


def _for_a_task(state: State, item: Feedback) -> str:
    config, step = state.spec.config, state.ledger.steps.get(item.step or 0)
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    hides = config.hidden or any(table.hidden for table in tables)
    if hides and step and isinstance(step.outcome, Checked):
        return "Its output is withheld, since it could quote hidden files. Run it to see what fails without them."
    return item.text


def _out_of_budget(state: State, program: ProgramState, visit: Visit) -> Event | None:
    for task in program.leases:
        request = program.status(task).request
        if request and (bound := budgets.used_up(state, program, request)):
            return loops.at_limit(state, visit, bound)
    bound = slots.limit_holding_batch(state, program)  # its tasks request no step, since the program starts theirs
    return loops.at_limit(state, visit, bound) if bound else None


def _problems(program: ProgramState) -> list[str]:
    return [problem for problem in (*program.refusals, *program.troubles) if problem not in program.ignored]


def _conclude(state: State, program: ProgramState, visit: Visit) -> Proposal:
    """Wait while tasks can go on. Then hand the work on, or ask what to do about those that cannot land."""
    replan = ["replan"] if state.shape.replans else []
    if program.replans and not program.leases:
        return routing.follow(state, visit, "replan", program.replans)
    if problems := _problems(program):
        message = "\n".join(["The program has not taken up all of its source, or could not update it.", *problems])
        return _ask(state, visit, "plan", message, ["retry", "ignore", *replan])
    # The repair that would resolve the conflicts may have been given up.
    can_start = any(not scheduler.is_held_by_conflicts(state, program, each) for each in program.ready)
    if program.open or can_start or program.untold:
        return None
    if program.unfinished:
        return _ask(state, visit, "failed", _describe_unfinished(state, program), ["retry", "skip", *replan])
    return routing.follow(state, visit, "pass")


def _describe_unfinished(state: State, program: ProgramState) -> str:
    lines = []
    for task, each in program.tasks.items():
        if task not in program.unfinished:
            continue
        if each.status:
            lines.append(f"  {RunName(state.spec.name, task)} has ended: {each.status.stage}")
        elif blockers := program.blocked_by(each):
            lines.append(f"  {task} needs {', '.join(blockers)}")
        elif each in program.ready:
            lines.append(f"  {task} cannot start while the program's branch has conflicts")
        else:
            lines.append(f"  {task} is {each.task.status} in its source")
    if len(lines) > MOST_NAMED:
        lines[MOST_NAMED:] = [f"  and {len(lines) - MOST_NAMED} more"]
    return "\n".join(["These tasks cannot land as things stand.", *lines])
