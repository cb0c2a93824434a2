"""The part of the fold that keeps a program's board."""

import bisect
import math
from collections.abc import Iterable
from graphlib import TopologicalSorter

from msgspec.structs import astuple, replace

from gatewright.core import events as ev, jobs, visits
from gatewright.core.program import orders
from gatewright.core.program.backlog import Task
from gatewright.core.program.board import AT_REST, FAILED, FINISHED, Board, Card
from gatewright.core.program.certification import failures
from gatewright.core.program.records import Revision, Standing, Tab
from gatewright.core.records import PROGRAM, Feedback, Question
from gatewright.core.state import State, Visit
from gatewright.graph.document import Measure

SPENT: tuple[Measure, ...] = ("usd", "tokens", "turns", "dispatches")


def apply(state: State, board: Board, event: ev.Event) -> None:
    """Called for every event, after the run's own bookkeeping."""
    match event:
        case ev.Attached(attachment, revision):
            board.attachment = attachment
            if revision:
                _revise(state, board, revision)
        case ev.Nudged(takes_over):
            board.stale = True
            if takes_over:
                board.engines += 1
                board.leases.clear()
                _index(board)
        case ev.RepairAdded(task):
            board.cards[task.id] = _new_card(board, task, is_repair=True)
            board.mended = state.visits[board.node, 0].opened
            _index(board)
        case ev.Leased(task, epoch):
            _leased(state, board, board.cards[task], epoch)
        case ev.Reported(task, _, standing):
            _reported(state, board, board.card(task), standing)
        case ev.Routed():
            _routed(state, board, event)
        case ev.Stopping() | ev.Ended():
            board.wound_up = False
            _dismiss(state, board, board.open)
        case ev.ReopenRequested():
            board.stale = True
            _revive(board)
        case ev.Recertified(build) if board.attachment:
            board.attachment, board.stale = replace(board.attachment, build=build), True
        case ev.Answered() if (question := state.asked[event.question].question).subject.startswith(PROGRAM):
            _answered(board, question, event)
        case ev.StepStarted(job=jobs.Survey()):
            board.stale = False
        case ev.StepFinished(step, outcome):
            job = state.steps[step].job
            board.stale |= isinstance(job, jobs.Survey) and not isinstance(outcome, jobs.Surveyed)
            if isinstance(outcome, jobs.Surveyed):
                assert isinstance(job, jobs.Survey)
                _surveyed(state, board, state.visits[state.steps[step].place], job, outcome)
            elif isinstance(outcome, jobs.Landed):
                _landed(board)
        case ev.Delivered():
            _landed(board)
    if order := orders.for_tasks(event):
        is_standing = not isinstance(order, ev.Hurried)
        board.orders += [order] * is_standing
        _tell(board, order, [task for task in board.cards if task in board.unfinished] if is_standing else board.open)
        # The tasks under way hear a note. If there are none, it is for a repair.
        state.unheard &= not board.open


def _landed(board: Board) -> None:
    board.series.clear()
    for card in board.cards.values():
        card.closed = False  # it has reached the target, and is never reopened


def _routed(state: State, board: Board, event: ev.Routed) -> None:
    if event.source == board.node:
        board.replans.clear()
    if any(arrival.node == board.node for arrival in event.arrivals):
        board.stale = True
        # Work that is sent back from the planner has not passed the plan's gate.
        if event.why in ("edge", "stop") and event.source in state.shape.planning:
            board.plan = state.reports.get(state.shape.plan or "")


def _tell(board: Board, order: ev.Event, tasks: Iterable[str]) -> None:
    for task in tasks:
        board.card(task).orders.append(order)
        if board.card(task).standing:
            board.untold[task] = None


def _dismiss(state: State, board: Board, tasks: Iterable[str]) -> None:
    for task in tasks:
        reason = (
            f"Its program, {state.spec.name}, has ended." if task in board.cards else "It was taken out of the plan."
        )
        _tell(board, ev.Stopping(ev.Ended("cancelled", reason)), [task])


def _revive(board: Board, tasks: list[str] | None = None) -> None:
    failed = [task for task in (board.cards if tasks is None else tasks) if board.cards[task].has_failed]
    _tell(board, ev.Revived(), [task for task in failed if not board.cards[task].skipped])


def _answered(board: Board, question: Question, event: ev.Answered) -> None:
    match question.code, event.option:
        case "base-red" | "environment" | "network", "continue":
            board.accepts_red_base = True
        case "base-red" | "environment" | "network", "retry" | "allow":
            board.stale = board.catch_up = True
        case "certification", "retry":
            board.stale = board.recertify = True
        case "plan", "retry":
            board.stale = True
        case "plan", "ignore":
            board.ignored.update(board.refusals, board.troubles)
        case "failed", "retry":
            board.stale = True
            _revive(board)
        case "failed", "skip":
            for task in board.unfinished:
                board.cards[task].skipped = True
            _index(board)
        case _, "replan":
            board.replans.append(Feedback("The person wants a new plan", f"{question.message}\n{event.note}"))


def _surveyed(state: State, board: Board, visit: Visit, job: jobs.Survey, outcome: jobs.Surveyed) -> None:
    for task in (*outcome.closed, *outcome.reopened):
        board.card(task).closed = task in outcome.closed
    board.unclosed = [*outcome.reopened, *(task for task in board.unclosed if task not in outcome.closed)]
    board.troubles, board.found, board.head = outcome.troubles, outcome.found, outcome.head
    board.wound_up = job.winds_up
    if outcome.revision:
        _revise(state, board, outcome.revision)
    if outcome.candidate:
        visits.advance(state, visit, outcome.candidate)
    for check in state.shape.names if job.catch_up else ():
        state.checks.pop((visit.candidate.tree, check), None)
    if job.recertify:
        board.attachment = outcome.found
    assert board.attachment
    board.recertify, board.catch_up = board.recertify and not job.recertify, board.catch_up and not job.catch_up
    board.failures = failures(board.attachment, outcome.found, is_in_place=outcome.head == visit.candidate.commit)


def _new_card(board: Board, task: Task, *, is_repair: bool = False) -> Card:
    return Card(task, is_repair=is_repair, orders=list(board.orders))


def _revise(state: State, board: Board, revision: Revision) -> None:
    board.digest, board.refusals = revision.digest, revision.refusals
    if not revision.digest:
        return
    board.title, board.outcome, board.context = revision.title, revision.outcome, revision.context
    board.moulds |= revision.moulds
    for task in revision.tasks:
        card = board.cards.get(task.id) or board.dropped.pop(task.id, None) or _new_card(board, task)
        before, card.task, card.guarded = card.task, task, revision.guarded.get(task.id, card.guarded)
        board.cards[task.id] = card
        if card.standing and not card.is_done and (before.goal, before.paths) != (task.goal, task.paths):
            card.skipped = False
            _revive(board, [task.id])
            _tell(board, ev.Retasked(task.goal, task.paths), [task.id])
    for name in revision.removed:
        if (card := board.cards.pop(name)).standing:
            board.dropped[name] = card
            _dismiss(state, board, [name])
    if revision.tasks or revision.removed:
        _revive(board, [name for name, card in board.cards.items() if card.standing and card.standing.replan])
    _index(board)


def _index(board: Board) -> None:
    """Work out afresh what is otherwise kept up to date task by task."""
    cards = board.cards
    for number, card in enumerate(cards.values()):
        card.number, card.height, card.dependants = number, 1, []
    needs = {name: [need for need in card.task.needs if need in cards] for name, card in cards.items()}
    for name in reversed([*TopologicalSorter(needs).static_order()]):
        for need in map(cards.__getitem__, needs[name]):
            need.dependants.append(name)
            need.height = max(need.height, cards[name].height + 1)
    board.unfinished = {name for name, card in cards.items() if not (card.is_done or card.skipped)}
    board.ready = sorted((card for card in cards.values() if _is_ready(board, card)), key=lambda card: card.rank)
    limits = [card.task.limits for card in cards.values() if card.standing or card.task.wanted != "done"]
    board.size = len(limits)
    for key in (*SPENT, "minutes"):
        own = [
            math.inf if limit == "unlimited" else limit for each in limits if (limit := getattr(each, key)) is not None
        ]
        board.own_limits[key] = len(own), sum(own)


def _is_ready(board: Board, card: Card) -> bool:
    if card.task.id in board.leases or card.task.id not in board.cards:
        return False
    if card.standing:
        return card.standing.stage == "working"
    return card.task.wanted == "yes" and not card.skipped and not board.blocked_by(card)


def _leased(state: State, board: Board, card: Card, epoch: int) -> None:
    board.ready.remove(card)
    board.leases[card.task.id] = card.epoch = epoch
    board.open[card.task.id] = None
    card.standing = card.standing or Standing()
    board.begun, state.unheard = True, False
    state.dispatched.add(board.node)


def _reported(state: State, board: Board, card: Card, standing: Standing) -> None:
    before, card.standing, task = board.standing(card.task.id), standing, card.task.id
    parts = zip(Tab.__struct_fields__, *map(astuple, (board.tab, standing.tab, before.tab)), strict=True)
    board.tab = Tab(**{key: round(total + now - was, 9) for key, total, now, was in parts})
    for key in SPENT:
        state.spent[key] = round(state.spent[key] + getattr(standing.tab, key) - getattr(before.tab, key), 9)
    board.peak_memory_mib = max(board.peak_memory_mib, board.tab.memory_mib)
    board.helper_depth = max(board.helper_depth, standing.helper_depth)
    # A landing that came to nothing may mean that somebody else has moved the branch.
    board.stale |= before.tab.landing > standing.tab.landing
    is_ending = standing.stage == "stopping" or standing.has_yet_to_end
    _mark(board.untold, task, standing.told < len(card.orders) or is_ending)
    _mark(board.queue, task, standing.ticket is not None)
    _mark(board.open, task, standing.stage not in (*FINISHED, *FAILED))
    if standing.replan and not before.replan:
        board.replans.append(Feedback(f"Task {task} needs a new plan", standing.replan))
    if standing.stage == before.stage:
        return
    if before.stage in FAILED and task in board.open and (state.stopping or state.ending or task in board.dropped):
        _dismiss(state, board, [task])  # a person has reopened it, and nothing would ever lease it
    if standing.stage in AT_REST:
        board.leases.pop(task, None)
    if standing.stage in FINISHED:
        _finished(state, board, card, standing)
    if standing.stage == "working" and card.skipped:
        card.skipped = False
        _index(board)
    for each in (card, *(map(board.cards.__getitem__, card.dependants) if card.is_done else ())):
        if each in board.ready:
            board.ready.remove(each)
        if _is_ready(board, each):
            bisect.insort(board.ready, each, key=lambda card: card.rank)


def _finished(state: State, board: Board, card: Card, standing: Standing) -> None:
    board.unfinished.discard(card.task.id)
    board.stale = True
    if state.spec.source and state.spec.source.kind == "bd" and not card.is_repair:
        board.unclosed.append(card.task.id)
    if standing.landed and standing.tree:
        visit = state.visits[board.node, 0]
        tip = jobs.Candidate(standing.landed, standing.tree, visit.candidate.base, visit.candidate.base_tree)
        before = visit.candidate
        tip = replace(tip, conflicts=() if card.is_repair else before.conflicts)
        visits.advance(state, visit, tip).writer = board.node
        visits.produced(state, before)
        board.series.append(standing.landed)


def _mark(members: dict[str, None], task: str, is_member: bool) -> None:
    if is_member:
        members.setdefault(task)
    else:
        members.pop(task, None)
