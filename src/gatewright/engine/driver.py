"""The driver is the engine's loop: decide, record the intent, act, record the outcome.

Nothing counts until it is in the journal, and nothing is done until its intent is. For one step that goes:

    driver's thread   the core returns StepStarted(3), which is appended and synced
    driver's thread   starts a thread for step 3
    step's thread     runs the agent, and appends Metered(3) as each response is paid for
    step's thread     saves the agent's edits, and appends StepFinished(3)
    step's thread     asks the core again, appends StepStarted(4), and syncs both at once
    step's thread     lets its workspace go, and goes on with step 4

So a driver can die at any moment. The next one finds the steps that have an intent and no outcome, and asks the
executor what became of them. If step 3 had been cut short, its edits are still in its workspace and become the
candidate.

Any other step that is due with step 4 gets a new thread. The driver's own thread polls, and starts threads for whatever
becomes due in between. A thread holds `_advancing` while it acts on decisions, and takes that before the journal.

The driver takes no commands. A person's decision goes into the journal from any process, and the driver notices it at
its next poll. Then it asks the core what follows, and which running steps have to stop.

The core has no clock, so the driver also tells it how much time has passed, with `Elapsed` events.

Every thread needs the journal, and git is slow. So whatever takes time is put off until the journal has been let go.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

from gatewright import clock
from gatewright.core import limits
from gatewright.core.briefing import Briefing, brief
from gatewright.core.decide import is_awaited
from gatewright.core.limits import SpendingAllowance
from gatewright.core.state import State, Step
from gatewright.engine.executor import Executor
from gatewright.engine.group import Move, RunGroup, Superseded, TaskId
from gatewright.engine.step import StepContext, context_for
from gatewright.engine.store import Moved, note_usage_limit, reply_if_at_usage_limit
from gatewright.engine.turn import Turn
from gatewright.errors import GatewrightError
from gatewright.events.events import Asked, Elapsed, Ended, Event, Replied, StepEvent, StepFinished
from gatewright.events.jobs import PERSON, Job, Land, RunAgent, Seal, Worked
from gatewright.events.records import Spec
from gatewright.repo.batch import keeping_git_running
from gatewright.repo.git import limit_git, seconds_in_step
from gatewright.run_name import RunName

POLL_SECONDS = 0.1
TICK_SECONDS = 30  # the most working time that a crash can leave uncounted
LEAST_SECONDS = 0.005  # less is not worth an event of its own


class Listener:
    """A listener hears what the driver has decided, so that it can tell a person. This base class tells nobody."""

    def announce(self, state: State, event: Event) -> None:
        pass

    def announce_failure(self, spec: Spec, error: Exception) -> None:
        pass

    def wait(self) -> None:
        """Give messages that are on their way a moment, since the process is about to exit."""


@dataclass
class RunningStep:
    context: StepContext
    name: str
    work: Callable[[], None]
    is_over: threading.Event = field(default_factory=threading.Event)
    written_action: str = ""


def drive(
    group: RunGroup, executor: Executor, listener: Listener, stop: threading.Event, watch: Callable[[], None]
) -> None:
    """Go on until the run ends or waits, or `stop` is set. Return at once if another process is driving it."""
    while lock := group.store.lock_run(group.name):
        with lock, limit_git(should_stop=stop.is_set), keeping_git_running():
            Driver(group, executor, listener, stop).run(watch)
        # A person's decision that came while we still held the lock was left for us to act on.
        if stop.is_set() or group.next_move() is None:
            return


class Driver:
    def __init__(self, group: RunGroup, executor: Executor, listener: Listener, stop: threading.Event) -> None:
        self._group = group
        self._store = group.store
        self._executor = executor
        self._listener = listener
        self._stop = stop
        self._steps: dict[tuple[TaskId, int], RunningStep] = {}  # by run and step
        self._unstarted: list[RunningStep] = []
        self._threads: list[threading.Thread] = []
        self._advancing = threading.Lock()  # held by the thread that is acting on decisions
        self._put_off: list[Callable[[], object]] = []  # until the journal has been let go
        self._decided: list[Move] = []  # recorded, and not yet acted on
        self._is_leaving = False  # once set, nothing more is decided, since no new step would be started
        self._turn = Turn()
        self._errors: list[BaseException] = []  # from steps' threads
        self._wake = threading.Event()
        self._charged_until: dict[TaskId, float] = {}
        self._on_branch: dict[TaskId, str] = {}  # the commit that each run's branch was last moved to
        self._decided_at: object = None  # the journal's stamp. Only a new event can give the core more to decide
        with group.head.reading() as head:
            self._spec = head.spec

    def run(self, watch: Callable[[], None]) -> None:
        try:
            self._recover()
            while True:
                self._wake.clear()
                with self._advancing:
                    self._advance()
                    self._start_threads()
                    if not self._steps:
                        return
                    self._write_actions()
                watch()
                self._wake.wait(POLL_SECONDS)
        except (GatewrightError, OSError) as error:
            self._is_leaving = True
            if self._store.has_moved:
                self._let_steps_end()
                raise Moved(self._store.repo.root, self._group.name) from error
            if not isinstance(error, Superseded):
                self._listener.announce_failure(self._spec, error)
            raise
        finally:
            self._is_leaving = True
            self._stop_all()
            with self._advancing:  # Its holder may be waiting for git, and may then add a step.
                self._stop_all()
            for thread in self._threads:
                thread.join()
            self._turn.give_up()
            self._store.pools.spares.stop()
            self._executor.close()
            self._listener.wait()

    def _stop_all(self) -> None:
        for each in list(self._steps.values()):
            each.context.stop.set()

    def _let_steps_end(self) -> None:
        """Wait for the running steps, within their limits. An agent's reply is paid for, and `resume` will use it."""
        while any(thread.is_alive() for thread in self._threads):
            with self._group.head.reading() as head:
                self._charge_time_if_due()
                self._interrupt(head)
            time.sleep(POLL_SECONDS)

    # Taking over from an engine that died

    def _recover(self) -> None:
        """Give an outcome to each step that an earlier engine started and never finished."""
        group = self._group
        with group.head.reading():
            members = (None, *group.take_over(only_recover=self._stop.is_set()))
            unfinished = [(task, step) for task in members for step in _to_perform(group.state(task))]
            contexts = [self._context(task, step, is_recovered=True) for task, step in unfinished]
        for (task, step), context in zip(unfinished, contexts, strict=True):
            if self._executor.is_remote(context):  # it has outlived its engine, and may have hours to go
                self._add(task, context, partial(self._executor.recover, context, step))
            else:
                with limit_git(seconds_in_step(context.timeout), partial(self._must_stop, task, step)):
                    self._executor.recover(context, step)
        self._release_workspaces()
        with self._advancing:
            self._start_threads()

    def _release_workspaces(self) -> None:
        """Free the workspaces of steps whose engine died between recording their outcome and letting them go."""
        for owner in self._store.pools.claims():
            run, _, step = owner.rpartition("/")
            is_of_a_step = step.isdigit() and int(step) != PERSON
            if not is_of_a_step or RunName.parse(run).head != self._group.name:
                continue
            if workspace := self._store.pools.claimed(owner):
                with workspace:
                    workspace.release_claim()

    def _record_recovered(self, task: TaskId, event: StepEvent) -> None:
        self._store.require_in_place()
        with self._group.writing() as head:
            if is_awaited(self._group.state(task), event):
                self._group.append(task, event)
                self._group.report(head, task)

    # Deciding

    def _advance(self) -> None:
        """Catch up with the journal, and decide whatever there is to decide."""
        is_up_to_date = False
        while not is_up_to_date:
            with self._group.head.reading() as head:
                self._observe(head)
                is_up_to_date = not self._put_off
                if is_up_to_date:
                    self._decide_if_needed()
                    self._act(head)
                    self._turn.keep_while_landing(head)
            while self._put_off:
                with limit_git(should_stop=self._must_stop):
                    self._put_off.pop(0)()

    def _observe(self, head: State) -> None:
        """React to what other threads and processes have done since the last look."""
        if self._errors:
            raise self._errors[0]
        self._store.require_in_place()
        self._group.require_current(head)
        states = {task: self._group.state(task) for task in self._active_members()}
        for (task, step), each in list(self._steps.items()):
            if step not in states[task].ledger.running:
                del self._steps[task, step]
                if not each.is_over.is_set():
                    self._put_off.append(each.is_over.wait)  # to free its workspace for the next
        self._interrupt(head)
        self._charge_time_if_due()
        for task, state in states.items():
            self._move_branch(task, state)

    def _active_members(self) -> list[TaskId]:
        return list(dict.fromkeys((None, *(task for task, _ in self._steps))))

    def _decide_if_needed(self) -> None:
        if self._stop.is_set():
            return
        if self._steps:
            self._group.notice_changes()
        stamp = self._store.journal.stamp()
        if stamp == self._decided_at:
            return
        self._decided_at = stamp
        # Write only if a move is due. Each write adds an `Elapsed` event, which wakes every other engine on this
        # journal, so two engines that always wrote would keep each other busy for ever.
        if self._group.next_move():
            with self._writing() as head:
                decided = self._decide(head, may_rest=True)
            self._decided += decided

    def _decide(self, head: State, *, may_rest: bool) -> list[Move]:
        """Append every decision that is due. The caller has opened a transaction, and has charged the head's time.

        Unless it `may_rest`, it stops before a question or an end. Nobody need resume the run after one of those, so
        its branch has to be moved first.
        """
        if self._stop.is_set() or self._is_leaving or self._errors:
            return []
        group = self._group
        group.require_current(head)
        charged: set[TaskId] = {None}  # Charging the head here would restart `moves`, which could drop a task's report.
        decided: list[Move] = []
        moves = group.moves(head)
        while move := next(moves, None):
            task, event = move
            if isinstance(event, Asked | Ended) and not may_rest:
                group.report(head, task)
                return decided
            if task not in charged:
                charged.add(task)
                if self._charge_time(task):  # the time that has passed may change the decision
                    moves = group.moves(head)
                    continue
            group.append(task, event)
            decided.append(move)
        self._decided_at = self._store.journal.stamp()
        return decided

    def _act(self, head: State) -> None:
        """Start the steps that have been decided on, now that their intents are on disk."""
        if not self._decided:
            return
        group, decided, self._decided = self._group, self._decided, []
        states = {task: group.state(task) for task in (None, *(task for task, _ in decided))}
        for task, event in decided:
            self._listener.announce(states[task], event)
        for task, state in states.items():
            self._move_branch(task, state)
        for task, state in states.items():
            for step in _to_perform(state):
                if (task, step.id) not in self._steps:
                    self._start(task, step, group.epoch_of(head, task))
            if task and state.ending:
                group.forget(task)
        self._interrupt(head)

    # Running steps

    def _start(self, task: TaskId, step: Step, epoch: int | None) -> None:
        context = self._context(task, step, epoch=epoch)
        briefing = brief(self._group.state(task), step) if isinstance(step.job, RunAgent) else None
        self._add(task, context, partial(self._perform, context, step.job, briefing))

    def _context(
        self, task: TaskId, step: Step, *, epoch: int | None = None, is_recovered: bool = False
    ) -> StepContext:
        def record(event: StepEvent) -> None:
            if isinstance(event, Replied) and isinstance(step.job, RunAgent):
                note_usage_limit(self._store, step.job.harness, event.reply)
            if is_recovered and not self._executor.is_remote(context):
                self._record_recovered(task, event)  # it is not running, so no time is charged
            else:
                self._record(task, epoch, event)

        def allowance() -> SpendingAllowance:
            with self._group.head.reading() as head:
                return self._group.fair_share(head, task, step.id)

        context = context_for(self._store, self._group.state(task), step.id, step.place, step.candidate, record)
        context.allowance = allowance
        self._group.equip(task, context)
        return context

    def _perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        if isinstance(job, Seal):
            self._turn.wait_for(context)
        if isinstance(job, RunAgent) and (reply := reply_if_at_usage_limit(self._store, job.harness)):
            context.record(StepFinished(context.step, Worked(reply)))
        else:
            self._executor.perform(context, job, briefing)

    def _add(self, task: TaskId, context: StepContext, work: Callable[[], None]) -> None:
        step = RunningStep(context, f"step {context.step} of {task}" if task else f"step {context.step}", work)
        self._steps[task, context.step] = step
        self._unstarted.append(step)

    def _start_threads(self, apart_from: int = 0) -> None:
        """Give each new step a thread, apart from so many of the last."""
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        while len(self._unstarted) > apart_from:
            (thread := threading.Thread(target=self._work, args=[self._unstarted.pop(0)])).start()
            self._threads.append(thread)

    def _work(self, step: RunningStep | None) -> None:
        """Do a step, then the next that is due, and so on. Handing each to another thread would be slower."""
        while step:
            threading.current_thread().name = step.name
            with self._passing_errors_on(), limit_git(seconds_in_step(step.context.timeout), step.context.stop.is_set):
                step.work()
            step.is_over.set()
            threading.current_thread().name = "driver"
            step = self._next_step()
        # If it were woken more often, the driver's thread would take steps from threads that would go on with them.
        if self._errors or not self._steps:
            self._wake.set()

    def _next_step(self) -> RunningStep | None:
        with self._advancing, self._passing_errors_on():
            if not (self._is_leaving or self._errors):
                self._advance()
                self._start_threads(apart_from=1)
                return self._unstarted.pop() if self._unstarted else None
        return None

    @contextmanager
    def _passing_errors_on(self) -> Iterator[None]:
        """Leave an error for the driver's own thread to raise."""
        try:
            yield
        except BaseException as error:
            self._errors.append(error)

    def _record(self, task: TaskId, epoch: int | None, event: StepEvent) -> None:
        """Append a step's event and what follows from it, all in one write.

        Steps call this from their own threads. Usage that breaks a budget thus stops the agent at once, before its next
        line is read.
        """
        if is_outcome := isinstance(event, StepFinished):
            self._store.require_in_place()  # A failure may be due to the move. The step stays open for `resume`.
        with self._store.journal.mutex:
            with self._writing(task, epoch) as head:
                if is_awaited(self._group.state(task), event):
                    self._group.append(task, event)
                self._group.report(head, task)
                decided = self._decide(head, may_rest=False) if is_outcome else []
            self._decided += decided

    @contextmanager
    def _writing(self, task: TaskId = None, epoch: int | None = None) -> Iterator[State]:
        """Open a transaction that begins with the time that has passed, and yield the head's state."""
        with self._group.writing() as head:
            if epoch:
                self._group.require_current(head, task, epoch)
            for each in dict.fromkeys((None, task)):
                self._charge_time(each)
            yield head
            self._interrupt(head)

    def _interrupt(self, head: State) -> None:
        """Tell each running step that has to stop."""
        for (task, step_id), each in self._steps.items():
            state = self._group.state(task) if task else head
            step = state.ledger.running.get(step_id)
            if step and (self._stop.is_set() or self._group.must_stop(head, state, step)):
                each.context.stop.set()

    def _must_stop(self, task: TaskId = None, step: Step | None = None) -> bool:
        """Return whether to end a git call that the driver makes outside any step. It cannot poll while it waits."""
        with self._group.head.reading() as head:
            is_ending = self._group.must_stop(head, self._group.state(task), step) if step else bool(head.stopping)
        return is_ending or self._stop.is_set() or self._is_leaving

    # Time

    def _charge_time_if_due(self) -> None:
        for task in self._active_members():
            state = self._group.state(task)
            uncharged = clock.now() - self._charged_until.get(task, 0)
            if uncharged < LEAST_SECONDS or not state.is_busy:
                continue
            if uncharged > min(TICK_SECONDS, limits.seconds_left(state)):
                with self._writing(task) as head:
                    self._group.report(head, task)

    def _charge_time(self, task: TaskId) -> bool:
        """Record the time since the last charge if the run was busy, and return whether an event was added."""
        now, state = clock.now(), self._group.find(task)
        seconds = now - self._charged_until.setdefault(task, now)
        is_busy = state is not None and state.is_busy
        if is_busy and seconds < LEAST_SECONDS:
            return False
        self._charged_until[task] = now
        if is_busy:
            self._group.append(task, Elapsed(round(seconds, 3)))
        return is_busy

    # What people can watch

    def _move_branch(self, task: TaskId, state: State) -> None:
        """Have the run's branch follow its candidate."""
        commit, last = state.candidate.commit, self._on_branch.get(task)
        if commit == last or state.landing.landed:  # a landed run's branch may have been cleaned away
            return
        self._on_branch[task] = commit
        expected = None if state.lead else last  # a program's branch is moved by its tasks' landings too
        self._put_off.append(partial(self._store.repo.keep, state.spec.name, commit, expected))

    def _write_actions(self) -> None:
        """Write down what each step is doing, for `status` in other processes."""
        for each in self._steps.values():
            action = each.context.action
            if action != each.written_action:
                each.written_action = action
                each.context.folder.mkdir(parents=True, exist_ok=True)
                (each.context.folder / "action").write_text(action, encoding="utf-8", errors="replace")


def _to_perform(state: State) -> list[Step]:
    """Return the steps that need a thread. In a batch, only the last task's landing does: it lands all the others."""
    return [step for step in state.ledger.running.values() if not (isinstance(step.job, Land) and step.job.is_carried)]
