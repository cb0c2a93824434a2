"""The engine's loop: observe, decide, record the intent, act, record the outcome.

Each step runs in a thread, and nothing it does counts until it is in the journal. So a driver can die at any moment:
the next one finds the steps that have an intent and no outcome, and asks the executor what became of them. People's
decisions arrive through the journal too, from any process, and are noticed at the next poll.

A program and its tasks have one driver. `task` is None for the program's own run, or for a run that is no program.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from gatewright import clock, workers
from gatewright.core import limits
from gatewright.core.briefing import brief
from gatewright.core.decide import is_awaited
from gatewright.core.state import State, Step
from gatewright.engine.executor import Executors
from gatewright.engine.group import RunGroup
from gatewright.engine.step import RecordEvent, StepContext, context_for
from gatewright.engine.store import Moved, RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import Elapsed, Nudged, StepEvent, StepFinished
from gatewright.events.jobs import PERSON, RunAgent
from gatewright.journal.history import History
from gatewright.notify.notifier import Notifier
from gatewright.programs import relay
from gatewright.programs.sources import SourceWatcher
from gatewright.repo.git import limit_git, seconds_in_step
from gatewright.workers import allowance

POLL_SECONDS = 0.1
TICK_SECONDS = 30  # the most working time that a crash can leave uncounted
LEAST_SECONDS = 0.005  # less is not worth an event of its own

Task = str | None


class Superseded(GatewrightError):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another engine has taken {name} over.", f"Follow it with: gatewright status {name}")


@dataclass
class RunningThread:
    context: StepContext
    thread: threading.Thread
    shown: str = ""


def drive(store: RunStore, history: History, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Go on until the run ends or waits, or `stop` is set. Returns at once if another process is driving it."""
    group = RunGroup(store, history)
    while lock := store.lock_run(group.name):
        with lock, limit_git(should_stop=stop.is_set):
            Driver(store, group, stop).run(watch)
        # A decision made while we still held the lock was left for us to act on.
        if stop.is_set() or group.next_move() is None:
            return


def settle(store: RunStore, history: History) -> None:
    """Save what a dead engine left unfinished, and start nothing."""
    stop = threading.Event()
    stop.set()
    drive(store, history, stop, lambda: None)


class Driver:
    def __init__(self, store: RunStore, group: RunGroup, stop: threading.Event) -> None:
        self._store = store
        self._group = group
        self._stop = stop
        self._attempts: dict[tuple[Task, int], RunningThread] = {}
        self._chores: list[Callable[[], None]] = []
        self._errors: list[BaseException] = []
        self._wake = threading.Event()
        self._ticked: dict[Task, float] = {}
        self._shown: dict[Task, str] = {}
        self._notifier = Notifier(store)
        self._executors = Executors()
        self._decided_at: object = None  # the core has no clock, so only a new event can give it more to decide
        self._engine = 0  # which of the program's this is
        with group.head.reading() as head:
            self._spec = head.spec
        self._watcher = SourceWatcher(self._spec)

    def run(self, watch: Callable[[], None]) -> None:
        try:
            self._recover()
            while True:
                self._wake.clear()
                self._advance()
                if not self._attempts:
                    return
                self._show_actions()
                watch()
                self._wake.wait(POLL_SECONDS)
        except (GatewrightError, OSError) as error:
            if self._store.has_moved:
                self._let_steps_end()
                raise Moved(self._store.repo.root, self._group.name) from error
            if not isinstance(error, Superseded):
                self._notifier.announce_failure(self._spec, error)
            raise
        finally:
            for attempt in self._attempts.values():
                attempt.context.stop.set()
            for attempt in self._attempts.values():
                if attempt.thread.is_alive():
                    attempt.thread.join()
            self._executors.close()
            self._notifier.wait()

    def _let_steps_end(self) -> None:
        """Wait for the running steps, within their limits. An agent's reply is paid for, and `resume` will use it."""
        while any(attempt.thread.is_alive() for attempt in self._attempts.values()):
            with self._group.head.reading() as head:
                self._count_time()
                self._interrupt(head)
            time.sleep(POLL_SECONDS)

    # Taking over

    def _recover(self) -> None:
        group = self._group
        with group.head.reading() as head:
            has_a_part = head.is_busy or not self._stop.is_set()  # settling leaves a program that is at rest as it is
            tasks = self._take_over() if head.board and not head.ending and has_a_part else []
            orphans = [
                (task, step, self._context(task, step, partial(self._append, task)))
                for task in (None, *tasks)
                for step in group.state(task).running.values()
            ]
        for task, step, context in orphans:
            if workers.was_sent(context):  # it has outlived its engine, and may have hours to go
                context.record = partial(self._record, task, None)
                self._attend(task, context, partial(self._executors.recover, context, step))
            else:
                with limit_git(seconds_in_step(context.timeout), partial(self._must_stop, task, step)):
                    self._executors.recover(context, step)
        for owner in self._store.pools.claims():
            run, _, step_id = owner.rpartition("/")
            # The outcome was recorded, and the engine died before it let the workspace go.
            if (
                run.partition(".")[0] == group.name
                and step_id.isdigit()
                and int(step_id) != PERSON
                and (workspace := self._store.pools.claimed(owner))
            ):
                with workspace:
                    workspace.release_claim()

    def _take_over(self) -> list[str]:
        """Void every lease, so that nothing that an earlier engine may still report counts. Returns the open tasks."""
        with self._group.writing() as head:
            board = head.board
            assert board
            self._group.append(None, Nudged(takes_over=True))
            self._engine = board.engines
            for task in [
                task for task, task_state in board.tasks.items() if task_state.status and not task_state.is_done
            ]:
                self._group.report(head, task)
            return [task for task in board.open if self._group.find(task)]

    def _append(self, task: Task, event: StepEvent) -> None:
        self._store.require_in_place()
        with self._group.writing() as head:
            if is_awaited(self._group.state(task), event):
                self._group.append(task, event)
                self._group.report(head, task)

    # Going on

    def _advance(self) -> None:
        """Git is slow, and every step needs the journal, so chores are done only after letting go of it."""
        group, is_up_to_date = self._group, False
        while not is_up_to_date:
            with group.head.reading() as head:
                self._observe(head)
                is_up_to_date = not self._chores
                if is_up_to_date and not self._stop.is_set():
                    if self._attempts and self._watcher.sees_a_change():
                        group.head.record(lambda _: [Nudged()])
                    if (stamp := self._store.journal.stamp()) != self._decided_at:
                        self._decided_at = stamp
                        # Deciding charges the time, and two engines would answer each other's events for ever.
                        if group.next_move():
                            self._decide()
            while self._chores:
                with limit_git(should_stop=self._must_stop):
                    self._chores.pop(0)()

    def _must_stop(self, task: Task = None, step: Step | None = None) -> bool:
        """Read the journal for a git call in the driver's own thread, which cannot poll while it waits for git."""
        with self._group.head.reading() as head:
            is_ending = relay.must_stop(head, self._group.state(task), step) if step else bool(head.stopping)
        return is_ending or self._stop.is_set()

    def _observe(self, head: State) -> None:
        if self._errors:
            raise self._errors[0]
        self._store.require_in_place()
        if self._engine and head.board and head.board.engines != self._engine:
            raise Superseded(self._group.name)
        states = {task: self._group.state(task) for task in (None, *(task for task, _ in self._attempts))}
        for task, step in [key for key in self._attempts if key[1] not in states[key[0]].running]:
            self._chores.append(self._attempts.pop((task, step)).thread.join)  # to free its workspace for the next
        self._interrupt(head)
        self._count_time()
        for task, state in states.items():
            self._show_candidate(task, state)

    def _count_time(self) -> None:
        for task in dict.fromkeys((None, *(task for task, _ in self._attempts))):
            state = self._group.state(task)
            uncounted = clock.now() - self._ticked.get(task, 0)
            if state.is_busy and uncounted > min(TICK_SECONDS, limits.seconds_left(state)):
                self._record(task, None, None)

    def _decide(self) -> None:
        group = self._group
        touched: dict[Task, None] = {None: None}
        made: list[relay.Move] = []
        with group.writing() as head:
            self._tick(None)  # now, since starting over between a task's step and its report would lose the report
            moves = relay.moves(head, group.find)
            while move := next(moves, None):
                task, event = move
                if task not in touched:
                    touched[task] = None
                    if self._tick(task):  # the time that has passed may change the decision
                        moves = relay.moves(head, group.find)
                        continue
                group.append(task, event)
                made.append(move)
            self._decided_at = self._store.journal.stamp()
        states = {task: group.state(task) for task in touched}
        for task, event in made:
            self._notifier.announce(states[task], event)
        for task, state in states.items():
            self._show_candidate(task, state)
        self._interrupt(head)
        for task, state in states.items():
            for step in state.running.values():
                if (task, step.id) not in self._attempts:
                    self._start(head, task, step)
            if task and state.ending:
                group.forget(task)

    def _start(self, head: State, task: Task, step: Step) -> None:
        epoch = head.board.leases[task] if head.board and task else None
        context = self._context(task, step, partial(self._record, task, epoch))
        briefing = brief(self._group.state(task), step) if isinstance(step.job, RunAgent) else None
        self._attend(task, context, partial(self._executors.perform, context, step.job, briefing))

    def _attend(self, task: Task, context: StepContext, work: Callable[[], None]) -> None:
        name = f"step {context.step}{f' of {task}' if task else ''}"
        thread = threading.Thread(target=self._work, args=(context, work), name=name)
        self._attempts[task, context.step] = RunningThread(context, thread)
        self._chores.append(thread.start)

    def _context(self, task: Task, step: Step, record: RecordEvent) -> StepContext:
        state, program = self._group.state(task), self._group.state(None) if task else None
        context = context_for(self._store, state, step.id, step.place, step.candidate, record, program)
        context.allowance = partial(self._allowance, task, step.id)
        return context

    def _allowance(self, task: Task, step: int) -> allowance.SpendingAllowance:
        with self._group.head.reading() as head:
            return allowance.share(head, self._group.state(task), step)

    def _work(self, context: StepContext, work: Callable[[], None]) -> None:
        try:
            with limit_git(seconds_in_step(context.timeout), context.stop.is_set):
                work()
        except BaseException as error:
            self._errors.append(error)
            self._wake.set()

    def _record(self, task: Task, epoch: int | None, event: StepEvent | None) -> None:
        """Called from a step's thread, so that usage which breaks a budget stops the agent before its next line."""
        group = self._group
        if isinstance(event, StepFinished):
            self._store.require_in_place()  # A failure may be due to the move. The step stays open for `resume`.
        with group.writing() as head:
            if task and epoch and not relay.holds_lease(head, task, epoch):
                raise Superseded(group.name)
            for each in dict.fromkeys((None, task)):
                self._tick(each)
            if event and is_awaited(group.state(task), event):
                group.append(task, event)
            group.report(head, task)
            self._interrupt(head)
        if isinstance(event, StepFinished):
            self._wake.set()

    def _tick(self, task: Task) -> bool:
        """Whether any time was charged."""
        now, state = clock.now(), self._group.find(task)
        since = self._ticked.setdefault(task, now)
        is_busy = bool(state and state.is_busy)
        if is_busy and now - since < LEAST_SECONDS:
            return False
        self._ticked[task] = now
        if not is_busy:
            return False
        self._group.append(task, Elapsed(round(now - since, 3)))
        return True

    def _interrupt(self, head: State) -> None:
        for (task, step_id), attempt in self._attempts.items():
            state = self._group.state(task) if task else head
            if (step := state.running.get(step_id)) and (self._stop.is_set() or relay.must_stop(head, state, step)):
                attempt.context.stop.set()

    # Showing

    def _show_candidate(self, task: Task, state: State) -> None:
        """The run's branch follows the journal. A landed run's may have been cleaned away."""
        if (commit := state.candidate.commit) != (last := self._shown.get(task)) and not state.landed:
            self._shown[task] = commit
            # A program's branch is moved by its tasks' landings too.
            self._chores.append(partial(self._store.repo.keep, state.spec.name, commit, None if state.board else last))

    def _show_actions(self) -> None:
        for attempt in self._attempts.values():
            if (action := attempt.context.action) != attempt.shown:
                attempt.shown = action
                attempt.context.folder.mkdir(parents=True, exist_ok=True)
                (attempt.context.folder / "action").write_text(action, encoding="utf-8", errors="replace")
