"""`ProgramGroup` has one engine drive a program and the runs of its tasks."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from gatewright.core import limits
from gatewright.core.limits import SpendingAllowance
from gatewright.core.state import State, Step
from gatewright.engine.group import RunGroup, Superseded, TaskId
from gatewright.engine.store import RunStore
from gatewright.events.events import Event, Nudged, RunStarted, StepEvent, StepFinished
from gatewright.events.jobs import Worked
from gatewright.events.program_records import ProgramInput
from gatewright.events.records import Spec
from gatewright.journal.history import History
from gatewright.programs import budgets, planning, relay, scheduler, task_status, teams
from gatewright.programs.relay import Move
from gatewright.programs.state import the_program
from gatewright.run_name import RunName
from gatewright.trackers import tracker_for
from gatewright.trackers.base import CommittedTracker, Tracker

if TYPE_CHECKING:
    from gatewright.engine.step import StepContext


KEPT_AFTER_ENDING = 16  # tasks
LOOK_SECONDS = 0.5  # between looks at the source of tasks


class ProgramGroup(RunGroup):
    def __init__(self, store: RunStore, history: History) -> None:
        """`history` is that of the program, or of any of its tasks."""
        with history.reading() as state:
            member = state.spec.member
        super().__init__(store, store.history(member.program) if member else history)
        self._tasks = {member.task: history} if member else {}
        self._ended: dict[str, None] = {}
        self._engine = 0  # which of the program's engines this is, once it has taken over
        self._looked_at = 0.0
        self._fingerprint: object = None  # of the source, at that time

    @contextmanager
    def writing(self) -> Iterator[State]:
        try:
            with super().writing() as state:
                yield state
        except BaseException:
            for history in self._tasks.values():
                history.discard_state()
            self._tasks.clear()
            raise

    def history(self, task: TaskId) -> History | None:
        if task is None:
            return self.head
        name = str(RunName(self.name, task))
        if task not in self._tasks and self.store.journal.find(name) is not None:
            self._tasks[task] = self.store.history(name)
        return self._tasks.get(task)

    def append(self, task: TaskId, event: Event) -> None:
        if isinstance(event, RunStarted):
            journal = self.store.journal
            journal.append(journal.add_run(event.spec.name), 1, event)
        else:
            super().append(task, event)

    def forget(self, task: str) -> None:
        """Drop a finished task's cached state. The last few are kept, since the log still reads them."""
        self._ended[task] = None
        if len(self._ended) > KEPT_AFTER_ENDING:
            oldest = next(iter(self._ended))
            self._tasks.pop(oldest, None)
            del self._ended[oldest]

    def moves(self, head: State) -> Iterator[Move]:
        return relay.moves(head, self.find)

    def report(self, head: State, task: TaskId) -> None:
        for move in relay.report(head, task, self.find) if task else ():
            self.append(*move)

    def must_stop(self, head: State, own: State, step: Step) -> bool:
        return relay.must_stop(head, own, step)

    def take_over(self, *, only_recover: bool) -> list[str]:
        """Void every lease, so that nothing which an earlier engine may still report counts."""
        head = self.state(None)
        self._engine, self._looked_at, self._fingerprint = 0, time.monotonic(), _fingerprint(head.spec)
        if head.ending or (only_recover and not head.is_busy):
            return []
        with self.writing() as head:
            program = the_program(head)
            self.append(None, Nudged(takes_over=True))
            self._engine = program.engines
            for task in [task for task, each in program.tasks.items() if each.status and not each.is_done]:
                self.report(head, task)
            return [task for task in program.open if self.find(task)]

    def epoch_of(self, head: State, task: TaskId) -> int | None:
        return the_program(head).leases.get(task) if task else None

    def require_current(self, head: State, task: TaskId = None, epoch: int | None = None) -> None:
        if task and epoch:
            is_current = relay.holds_lease(head, task, epoch)
        else:
            is_current = self._engine in (0, the_program(head).engines)
        if not is_current:
            raise Superseded(self.name)

    def notice_changes(self) -> None:
        if time.monotonic() - self._looked_at < LOOK_SECONDS:
            return
        before, self._fingerprint = self._fingerprint, _fingerprint(self.state(None).spec)
        self._looked_at = time.monotonic()
        if self._fingerprint != before:
            self.head.record(lambda _: [Nudged()])

    def equip(self, task: TaskId, context: "StepContext") -> None:
        # These bring in the engine, which a command that only reads a program does not need.
        from gatewright.programs.closings import TrackerClosings
        from gatewright.programs.revisions import examine_plan

        head, record = self.state(None), context.record

        def record_with_plan(event: StepEvent) -> None:
            # Whether a plan can be taken up depends on this machine's graphs and harnesses, wherever it was written.
            if isinstance(event, StepFinished) and isinstance(event.outcome, Worked):
                outline, faults = examine_plan(context, event.outcome.reports)
                event = replace(event, outcome=replace(event.outcome, outline=outline, plan_faults=faults))
            record(event)

        context.record, context.is_gauged = record_with_plan, True
        if task:
            context.program = _input_of_task(head, self.state(task), context.node)
        else:
            program = the_program(head)
            context.program = ProgramInput(known=planning.known(program), plan=program.plan)
            context.series = tuple(program.series)
            if scheduler.awaits_base(head, program):
                context.first_tasks = min(len(program.ready), int(limits.step_limit(head, "parallel")))
        if isinstance(tracker := _tracker(head.spec), CommittedTracker):
            own = the_program(head).tasks.get(task or "")
            tasks = {own.task.id: own.task} if own else context.program.known.tasks
            context.closings = TrackerClosings(context, tracker, tasks)

    def fair_share(self, head: State, task: TaskId, step: int) -> SpendingAllowance:
        return budgets.fair_share(head, self.state(task), step)


def _tracker(spec: Spec) -> Tracker | None:
    assert spec.source
    return tracker_for(spec.source, Path(spec.checkout)) if spec.source.is_outside else None


def _fingerprint(spec: Spec) -> object:
    tracker = _tracker(spec)
    return tracker.fingerprint() if tracker else None


def _input_of_task(head: State, own: State, node: str) -> ProgramInput:
    program, helpers = the_program(head), None
    if node in own.shape.dispatched_agents:
        helpers = teams.allowance(own, task_status.helpers_of(own, node, budgets.most_helpers(head, program)))
    return ProgramInput(usd_left=budgets.usd_left(head, program), helpers=helpers)
