"""What comes next for a program as a whole: look at its source, ask, or hand the finished tasks on."""

import zlib
from collections.abc import Sequence

from gatewright.core import evidence, moves, network, routing, stops
from gatewright.core.checks import base, gathering
from gatewright.core.events import Ended, Event, RepairAdded
from gatewright.core.jobs import Checked, Survey
from gatewright.core.moves import Proposal
from gatewright.core.program import budgets, scheduling, specs
from gatewright.core.program.backlog import Task
from gatewright.core.program.board import Board
from gatewright.core.program.certification import EXPLANATIONS
from gatewright.core.records import PROGRAM, REPAIR, Arrival, Feedback, QuestionCode
from gatewright.core.state import State, Visit
from gatewright.graph.document import Gate

MOST_NAMED = 20


def has_a_say(state: State, board: Board, visit: Visit) -> bool:
    """At its own node, before anything has been spent, and at a gate for as long as more tasks may turn up."""
    if visit.node == board.node or board.found is None or scheduling.awaits_base(state, board):
        return True
    assert state.spec.source
    is_outside = state.spec.source.kind in ("plan", "bd", "beads-file")
    at_gate = isinstance(state.shape.nodes[visit.node], Gate) and not visit.answers and len(state.visits) == 1
    has_news = board.stale or board.unfinished or _problems(board)
    return bool(is_outside and at_gate and board.begun and has_news)


def propose(state: State, board: Board, visit: Visit) -> Proposal:
    if not scheduling.is_surveyed(state):
        # Not while the branch is being moved, when it could be found in either place.
        return None if board.tab.landing or state.running else _survey(state, board, visit)
    if scheduling.awaits_base(state, board):
        return _certify(state, board, visit) or _check_base(state, visit)
    if visit.node != board.node:
        return routing.go(visit, "new-tasks", Arrival(board.node))
    if scheduling.needs_repair(state, board) and not board.failures:
        return RepairAdded(_repair(state, board, visit))
    return _certify(state, board, visit) or _out_of_budget(state, board, visit) or _conclude(state, board, visit)


def wind_up(state: State, board: Board) -> Event | None:
    """A program ends after its tasks, and after what it closed in vain has been reopened."""
    assert state.stopping
    if board.open:
        return None
    closed = tuple(task for task, card in board.cards.items() if card.closed or task in board.unclosed)
    if closed and not board.wound_up:
        return moves.start(state, next(iter(state.visits.values())), Survey(reopen=closed, winds_up=True))
    ending = state.stopping
    troubles = board.troubles if board.wound_up else ()
    return Ended(ending.outcome, "\n".join([ending.reason, *troubles]), ending.node, ending.copy)


def _survey(state: State, board: Board, visit: Visit) -> Event:
    survey = Survey(close=tuple(board.unclosed), recertify=board.recertify, catch_up=board.catch_up)
    return moves.start(state, visit, survey)


def _ask(
    state: State, visit: Visit, code: QuestionCode, message: str, options: Sequence[str], hosts: tuple[str, ...] = ()
) -> Event:
    subject = f"{PROGRAM}/{zlib.crc32(message.encode()):x}"
    return moves.ask(state, visit, code, message, options, subject=subject, hosts=hosts)


def _certify(state: State, board: Board, visit: Visit) -> Event | None:
    if not board.failures:
        return None
    reasons = [
        EXPLANATIONS[each].format(name=state.spec.name, commit=visit.candidate.commit) for each in board.failures
    ]
    return _ask(state, visit, "certification", "\n".join(["The program must be certified again.", *reasons]), ["retry"])


def _check_base(state: State, visit: Visit) -> Proposal:
    if step := gathering.gather(state, visit, state.shape.names):
        return step
    failed = evidence.failed_checks(state, visit.candidate, state.shape.names)
    for check, result in failed.items():
        if hosts := network.refused_to_check(state, result):
            message = network.describe(check.label, hosts, result.output)
            return _ask(state, visit, "network", message, ["allow", "retry", "continue"], hosts=hosts)
        if result.obstacles:
            message = base.describe(state, check, result, result.obstacles[0])
            return _ask(state, visit, "environment", message, ["retry", "continue"])
    what = "tests" if state.shape.test in failed else "checks"
    headline = f"The {what} fail on {state.spec.target} before any task has begun, and no task can land while they do."
    message = moves.explain(headline, [Feedback(check.label, result.output) for check, result in failed.items()])
    return _ask(state, visit, "base-red", message, ["continue", "retry"])


def _repair(state: State, board: Board, visit: Visit) -> Task:
    """Work that comes back to a program is one more task."""
    taken = {task.casefold() for task in (*board.cards, *board.dropped)}
    name = next(name for n in range(1, len(taken) + 2) if (name := f"{REPAIR}{n}") not in taken)
    reasons = [f"{item.title}:\n{_for_a_task(state, item)}".strip() for item in visit.feedback] or state.notes[-1:]
    goal = "\n\n".join([f"Mend the work on: {board.title}", "Its tasks are done, and it has come back.", *reasons])
    return Task(id=name, goal=goal, title="Mend what came back")


def _for_a_task(state: State, item: Feedback) -> str:
    config, step = state.spec.config, state.steps.get(item.step) if item.step else None
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    hides = config.hidden or any(table.hidden for table in tables)
    if hides and step and isinstance(step.outcome, Checked):
        return "Its output is withheld, since it could quote hidden files. Run it to see what fails without them."
    return item.text


def _out_of_budget(state: State, board: Board, visit: Visit) -> Event | None:
    wants = (want for task in board.leases if (want := board.standing(task).wants))
    bound = next(filter(None, (budgets.used_up(state, board, want) for want in wants)), None)
    return stops.at_limit(state, visit, bound) if bound else None


def _problems(board: Board) -> list[str]:
    return [problem for problem in (*board.refusals, *board.troubles) if problem not in board.ignored]


def _conclude(state: State, board: Board, visit: Visit) -> Proposal:
    replan = ["replan"] * state.shape.replans
    if board.replans and not board.leases:
        return routing.follow(state, visit, "replan", board.replans)
    if problems := _problems(board):
        message = "\n".join(["The program has not taken up all of its source, or could not update it.", *problems])
        return _ask(state, visit, "plan", message, ["retry", "ignore", *replan])
    if board.open or board.ready or board.untold:
        return None
    if board.unfinished:
        return _ask(state, visit, "failed", _stalled(state, board), ["retry", "skip", *replan])
    return routing.follow(state, visit, "pass")


def _stalled(state: State, board: Board) -> str:
    lines = []
    for card in (card for task, card in board.cards.items() if task in board.unfinished):
        if card.standing:
            lines.append(f"  {specs.run_name(state.spec.name, card.task.id)} has ended: {card.standing.stage}")
        elif blockers := board.blocked_by(card):
            lines.append(f"  {card.task.id} needs {', '.join(blockers)}")
        else:
            lines.append(f"  {card.task.id} is {card.task.status} in its source")
    more = [f"  and {len(lines) - MOST_NAMED} more"] * (len(lines) > MOST_NAMED)
    return "\n".join(["These tasks cannot land as things stand.", *lines[:MOST_NAMED], *more])
