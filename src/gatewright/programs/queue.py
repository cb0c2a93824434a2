"""The landing queue builds and checks each task on those ahead of it, as if they had landed already.

Say that tasks A, B and C have been accepted in that order, and the program's branch is at P.

    A is sealed on P as A', and checked
    B is sealed on A' as B', and checked meanwhile      its slot is *speculative*, since A' may never land
    C is sealed on B'

If all pass, they land one after another with no further check. If B fails on A', that may be A's fault. So B is
*stuck*: it stays where it is, and C is given a new slot on A'. Only when A has landed is B's failure known to be its
own, and then B goes back to its builder.

The program's side is `slots`, which says what each task is to be built on. The task's side is `QueueLanding`. They
exchange `Placed` and `Reported` events through `relay.py`.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from gatewright.core import checks, evidence, landing, questions
from gatewright.core.landing import DirectLanding
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.events import events as ev
from gatewright.events.events import Event
from gatewright.events.jobs import Candidate, Rebased
from gatewright.events.program_records import QueueSlot, QueueStatus
from gatewright.events.records import Spec
from gatewright.graph.shape import HOOKS
from gatewright.programs import teams
from gatewright.programs.state import ProgramState

# The program's side


def slots(state: State, program: ProgramState) -> Iterator[tuple[str, QueueSlot]]:
    """Yield each task that is to be built now, first to last, with its slot."""
    visit = state.work.visits.get((program.node, 0))
    if visit is None:
        return
    onto, ahead = visit.candidate.commit, 0
    # Conflicts in one file are mended one at a time, or each repair would be undone by the next to land.
    not_stuck = (task for task in program.leases if not _is_stuck(program, task))
    being_mended = {path for task in not_stuck for path in program.status(task).contested}
    for task in program.queue:
        status = program.status(task)
        if task not in program.leases or not status.in_queue:
            continue
        is_built = status.in_queue.onto == onto
        if is_built and status.in_queue.is_stuck:
            yield task, QueueSlot(onto, speculative=ahead > 0 or not being_mended.isdisjoint(status.contested))
            being_mended.update(status.contested)
            continue
        yield task, QueueSlot(onto, speculative=ahead > 0)
        # One more is built than can be checked at once, so that the next is ready when a check ends.
        if not (is_built and status.in_queue.sealed) or ahead >= state.spec.config.check_parallel:
            return
        onto, ahead = status.in_queue.sealed, ahead + 1


def _is_stuck(program: ProgramState, task: str) -> bool:
    in_queue = program.status(task).in_queue
    return in_queue is not None and in_queue.is_stuck


# The task's side


class QueueLanding(DirectLanding):
    """A task lands on its program's branch through the queue. This also keeps what else its program tells it."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.queued: Candidate | None = None  # the work as it joined the queue. Each slot is built from this
        self.slot: QueueSlot | None = None
        self.was_speculative = False  # of its latest slot, even if it has lost that since
        self.contested: tuple[str, ...] = ()  # the files in which it last conflicted
        self.told = 0  # how many of its program's orders it has heard
        self.launches = 0  # of agents
        self.replan = ""  # why a person has given it up for a new plan

    @property
    def is_queued(self) -> bool:
        return self.queued is not None

    def is_built_on_others(self, state: State) -> bool:
        if not (self.queued and self.was_speculative):
            return False
        (visit,) = state.work.visits.values()
        return state.shape.is_success(visit.node) and visit.candidate.base != self.queued.base

    # Deciding

    def propose(self, state: State, visit: Visit) -> Proposal:
        if step := self._step_in_queue(state, visit):
            return step
        return None if self.is_waiting(state) else super().propose(state, visit)

    def is_waiting(self, state: State) -> bool:
        """Return whether it has to wait for those ahead, before it can either land or go back to its builder."""
        return self.queued is not None and (self.slot is None or self.slot.speculative)

    def _step_in_queue(self, state: State, visit: Visit) -> Event | None:
        if not (self.queued and self.slot):
            return None
        candidate, seal = visit.candidate, landing.seal(state, visit, self.slot.onto)
        if candidate.base != self.slot.onto:
            return seal
        if _cannot_land(state, visit):
            return None
        missing = evidence.missing_checks(state, candidate)
        # It is sealed before it is tested, so that the next task can be built on it. The message needs the hooks first.
        if not state.evidence.of(candidate).sealed and HOOKS not in missing:
            return seal
        return checks.start_missing(state, visit, missing)

    def land(self, state: State, visit: Visit) -> Proposal:
        """Join the queue, and land from its front. The program asks about concerns, once for all its tasks."""
        if _has_nothing_to_land(state, visit):
            return landing.end_with_nothing_to_land(state, visit)
        if not state.consent(visit.candidate):
            return landing.end_without_consent(state, visit)
        if not self.queued:
            return ev.Queued(visit.candidate)
        return self.seal_and_deliver(state, visit)

    def status(self, state: State) -> QueueStatus | None:
        """Return what the program needs to know of the task's place in the queue, if it has one."""
        if not self.queued or state.stopping:
            return None
        (visit,) = state.work.visits.values()
        is_stuck = _cannot_land(state, visit)
        sealed = None if is_stuck else state.evidence.of(visit.candidate).sealed
        return QueueStatus(onto=visit.candidate.base, sealed=sealed, is_stuck=is_stuck)

    # Folding

    def before_event(self, state: State, event: Event) -> None:
        # The faults of the tasks ahead are not for this one's builder or critic.
        if isinstance(event, ev.Routed) and self.is_built_on_others(state):
            self._drop_others_work(state)

    def after_event(self, state: State, event: Event) -> None:
        match event:
            case ev.Queued(candidate):
                self.queued, self.has_begun, self.was_speculative = candidate, True, False
            case ev.Placed(slot):
                self._placed(state, slot)
            case ev.Routed(why="review-again" | "reviewed"):
                pass  # it keeps its place while a critic looks at it again
            case ev.Routed() | ev.Edited() | ev.Ended():
                self.queued = self.slot = None
            case ev.StepFinished(_, Rebased(candidate)) if candidate.conflicts:
                self.contested = candidate.conflicts
            case ev.Prepared():
                self.launches += 1
            case ev.Told():
                self.told += 1
            case ev.Retasked():
                _retasked(state, event)
            case ev.Answered(option="replan"):
                question = state.owner.asked[event.question].question
                if not questions.kind_of(state, question).has_graphs_options:
                    self.replan = f"{question.message}\n{event.note}".strip()
            case ev.Revived():
                state.ending, state.work.visits, self.replan = None, state.work.left_off, ""
            case ev.ReopenRequested():
                self.replan = ""
            case ev.Granted() | ev.Reconfigured():
                assert state.spec.member
                config = teams.cast(state.spec.config, state.spec.member.team, state.shape.graph)
                state.spec = replace(state.spec, config=config)
        is_at_rest = (state.owner.paused or state.stopping) and not state.ledger.running
        if is_at_rest and self.is_built_on_others(state):
            self._drop_others_work(state)  # so that it can be edited, or reopened

    def _placed(self, state: State, slot: QueueSlot | None) -> None:
        self.slot = slot
        if slot is None:
            return
        (visit,) = state.work.visits.values()
        if slot.onto != visit.candidate.base and not state.ledger.running:
            self._drop_others_work(state)
        self.was_speculative = slot.speculative

    def _drop_others_work(self, state: State) -> None:
        """Make the task's work what it was when it joined the queue."""
        assert self.queued
        (visit,) = state.work.visits.values()
        visit.candidates, visit.step = [self.queued], None
        state.work.latest, self.rebases = self.queued, 0


def landing_of(task: State) -> QueueLanding:
    assert isinstance(task.landing, QueueLanding)
    return task.landing


def _retasked(state: State, event: ev.Retasked) -> None:
    state.spec = replace(state.spec, goal=event.goal, allow=event.paths)
    state.owner.notes.append("The task has been rewritten since it began. The goal above is the new one.")
    state.owner.has_unheard_note = True
    for question in state.owner.questions.values():
        state.visit_of(question).retry = True
    for visit in state.work.visits.values():
        if state.shape.can_fix(visit.node):
            visit.step = None  # what its writer last said or asked was about the old goal


def _cannot_land(state: State, visit: Visit) -> bool:
    return bool(evidence.defects(state, visit.candidate)) or _has_nothing_to_land(state, visit)


def _has_nothing_to_land(state: State, visit: Visit) -> bool:
    """Return whether the change is empty. Its commit may yet have to close the task, which only sealing shows."""
    assert state.spec.member
    may_close_its_task = state.spec.member.closes_in_file and not state.evidence.of(visit.candidate).sealed
    return visit.candidate.is_empty and not may_close_its_task
