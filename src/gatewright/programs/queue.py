"""A task lands on its program's branch through the landing queue. `slots.py` explains the queue, and is its other side.

The task does as its slot says. It builds its commit there, runs the checks that it does not defer, and then waits until
it is at the front or its batch has passed.
"""

from typing import Literal

from msgspec.structs import replace

from gatewright.core import checks, concerns, evidence, landing, moves, questions
from gatewright.core.landing import DirectLanding
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Visit
from gatewright.events import events as ev
from gatewright.events.events import Event
from gatewright.events.jobs import Blocked, Candidate, Job, Land, Landed, Rebased, RunCheck
from gatewright.events.program_records import QueueSlot, QueueStatus
from gatewright.events.receipt import Receipt
from gatewright.events.records import Spec
from gatewright.graph.shape import HOOKS, Check
from gatewright.programs import teams


class QueueLanding(DirectLanding):
    """A task lands on its program's branch through the queue. This also keeps what else its program tells it."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.queued: Candidate | None = None  # the work as it joined the queue. Each slot is built from this
        self.slot: QueueSlot | None = None
        self.was_speculative = False  # of its latest slot, even if it has lost that since
        self.lands_alone = False  # the landing of its batch has come to nothing, and any of the tasks may be the cause
        self.contested: tuple[str, ...] = ()  # the files in which it last conflicted
        self.told = 0  # how many of its program's orders it has heard
        self.launches = 0  # of agents
        self.replan = ""  # why a person has given it up for a new plan

    @property
    def is_queued(self) -> bool:
        return self.queued is not None

    def is_built_on_others(self, state: State) -> bool:
        if self.history or not (self.queued and self.was_speculative):
            return False
        (visit,) = state.work.visits.values()
        return state.shape.is_success(visit.node) and visit.candidate.base != self.queued.base

    # Deciding

    def propose(self, state: State, visit: Visit) -> Proposal:
        if step := self._step_in_queue(state, visit):
            return step
        if self.is_waiting(state):
            return None
        return self._find_clash(state, visit) or super().propose(state, visit)

    def is_waiting(self, state: State) -> bool:
        """Return whether it has to wait for other tasks, before it can either land or go back to its builder."""
        if self.queued is None or (self.slot and self.slot.batch):
            return False
        if self.slot is None or self.slot.speculative:
            return True
        (visit,) = state.work.visits.values()
        return bool(self._deferred(state, visit)) and not _cannot_land(state, visit)

    def _shared(self, state: State, visit: Visit) -> list[Check]:
        """Return the checks that a batch may run for it."""
        assert self.queued
        is_alone = self.lands_alone or _needs_own_run(state, self.queued)
        return [] if is_alone or evidence.missing_reviews(state, visit.candidate) else [*state.shape.configured_checks]

    def _deferred(self, state: State, visit: Visit) -> list[Check]:
        """Return the checks that have no result, and that it leaves to a task behind it."""
        shared = self._shared(state, visit) if self.slot and self.slot.defers else []
        return [check for check in shared if state.evidence.checked(check, visit.candidate.tree) is None]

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
        shared = self._shared(state, visit)
        if step := checks.start_missing(state, visit, [check for check in missing if check not in shared]):
            return step
        due = [] if self.slot.defers else missing
        return moves.start(state, visit, RunCheck(due[0], "evidence", since=self.slot.since)) if due else None

    def _find_clash(self, state: State, visit: Visit) -> Event | None:
        """Before work that has passed goes back for a failure, find the commit that it clashes with."""
        candidate = visit.candidate
        if not self.queued or self.queued.base == candidate.base or state.evidence.of(candidate).clash:
            return None
        for check, result in evidence.failed_required_checks(state, candidate).items():
            has_passed = state.evidence.checked(check, self.queued.tree) is not None  # under today's settings
            if has_passed and not (check.is_hooks or result.obstacles or result.has_only_old_failures):
                return moves.start(state, visit, RunCheck(check, "clash", passed_on=self.queued))
        return None

    def delivery(self, state: State, visit: Visit, receipt: Receipt) -> Job:
        return Land(receipt, self.slot.receipts if self.slot else ())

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
        shared = self._shared(state, visit)
        return QueueStatus(
            onto=visit.candidate.base,
            sealed=sealed,
            is_stuck=is_stuck,
            shares=tuple(check.command for check in shared),
            shared_checks=self._progress(state, visit),
            is_ready=bool(shared and sealed) and _lacks_only(state, visit, shared),
        )

    def _progress(self, state: State, visit: Visit) -> Literal["deferred", "due", "passed", "failed"]:
        if not self.slot or self.slot.onto != visit.candidate.base:
            return "deferred"
        results = [state.evidence.checked(check, visit.candidate.tree) for check in state.shape.configured_checks]
        if any(result and not result.passed for result in results):
            return "failed"
        return "passed" if all(results) else "deferred" if self.slot.defers else "due"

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
            case ev.StepFinished(step, outcome) if not isinstance(outcome, Landed):
                job = state.ledger.steps[step].job
                if isinstance(job, Land) and job.receipt.batch:
                    self._leave_batch(state)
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
        (visit,) = state.work.visits.values()
        state.evidence.of(visit.candidate).batch = slot.batch if slot else None
        if slot is None:
            return
        if slot.onto != visit.candidate.base and not state.ledger.running:
            self._drop_others_work(state)
        self.was_speculative = slot.speculative

    def _leave_batch(self, state: State) -> None:
        (visit,) = state.work.visits.values()
        self._placed(state, None)
        self.lands_alone = True
        if visit.step and isinstance(visit.step.outcome, Blocked):
            visit.step = None  # if the fault is its own, it will be blocked again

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


def _needs_own_run(state: State, queued: Candidate) -> bool:
    """Return whether only a run of its own would show the change's concerns, once it is built on other tasks.

    A batch is compared with the commit before it, so it would not notice one task weakening another's new tests.
    Nothing is known of a change whose results were voided by new settings, or are from an earlier version.
    """
    results = (state.evidence.checked(check, queued.tree) for check in state.shape.configured_checks)
    is_harmless = all(result and result.fresh and not result.may_weaken_tests for result in results)
    return not is_harmless or bool(concerns.concerns_of(state, queued))


def _lacks_only(state: State, visit: Visit, shared: list[Check]) -> bool:
    """Return whether the task's next decision would be to land, if these checks had passed."""
    owner, candidate = state.owner, visit.candidate
    if state.ledger.running or visit.step or visit.objection or not state.shape.is_success(visit.node):
        return False
    if owner.paused or owner.questions or owner.has_unheard_note or not state.consent(candidate):
        return False
    required = evidence.required_checks(state, candidate)
    results = {check: state.evidence.checked(check, candidate.tree) for check in required}
    return all(result.fresh if result else check in shared for check, result in results.items())


def _cannot_land(state: State, visit: Visit) -> bool:
    return bool(evidence.defects(state, visit.candidate)) or _has_nothing_to_land(state, visit)


def _has_nothing_to_land(state: State, visit: Visit) -> bool:
    """Return whether the change is empty. Its commit may yet have to close the task, which only sealing shows."""
    assert state.spec.member
    may_close_its_task = state.spec.member.closes_in_file and not state.evidence.of(visit.candidate).sealed
    return visit.candidate.is_empty and not may_close_its_task
