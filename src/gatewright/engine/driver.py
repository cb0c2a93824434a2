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

from gatewright import clock
from gatewright.core import leeway, limits
from gatewright.core.briefing import brief
from gatewright.core.decide import is_awaited
from gatewright.core.events import Elapsed, Nudged, Report, StepFinished
from gatewright.core.jobs import PERSON, RunAgent
from gatewright.core.program import relay
from gatewright.core.state import State, Step
from gatewright.engine import temporal
from gatewright.engine.executor import Executors
from gatewright.engine.family import Family
from gatewright.engine.notices import Herald
from gatewright.engine.order import Order, Record, order_for
from gatewright.engine.site import Moved, Site
from gatewright.engine.sources import Lookout
from gatewright.errors import GatewrightError
from gatewright.journal.history import History
from gatewright.repo.git_limits import limit_git, seconds_in_step

POLL_SECONDS = 0.1
TICK_SECONDS = 30  # the most working time that a crash can leave uncounted
LEAST_SECONDS = 0.005  # less is not worth an event of its own

Task = str | None


class Superseded(GatewrightError):
    def __init__(self, name: str) -> None:
        super().__init__(f"Another engine has taken {name} over.", f"Follow it with: gatewright status {name}")


@dataclass
class Attempt:
    order: Order
    thread: threading.Thread
    shown: str = ""


def drive(site: Site, history: History, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Go on until the run ends or waits, or `stop` is set. Returns at once if another process is driving it."""
    family = Family(site, history)
    while lock := site.take_wheel(family.name):
        with lock, limit_git(should_stop=stop.is_set):
            Driver(site, family, stop).run(watch)
        # A decision made while we still held the lock was left for us to act on.
        if stop.is_set() or family.next_move() is None:
            return


def settle(site: Site, history: History) -> None:
    """Save what a dead engine left unfinished, and start nothing."""
    stop = threading.Event()
    stop.set()
    drive(site, history, stop, lambda: None)


class Driver:
    def __init__(self, site: Site, family: Family, stop: threading.Event) -> None:
        self._site = site
        self._family = family
        self._stop = stop
        self._attempts: dict[tuple[Task, int], Attempt] = {}
        self._chores: list[Callable[[], None]] = []
        self._errors: list[BaseException] = []
        self._wake = threading.Event()
        self._ticked: dict[Task, float] = {}
        self._shown: dict[Task, str] = {}
        self._herald = Herald(site)
        self._executors = Executors()
        self._decided_at: object = None  # the core has no clock, so only a new event can give it more to decide
        self._engine = 0  # which of the program's this is
        with family.head.reading() as head:
            self._spec = head.spec
        self._lookout = Lookout(self._spec)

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
            if self._site.has_moved:
                self._let_steps_end()
                raise Moved(self._site.repo.root, self._family.name) from error
            if not isinstance(error, Superseded):
                self._herald.announce_failure(self._spec, error)
            raise
        finally:
            for attempt in self._attempts.values():
                attempt.order.stop.set()
            for attempt in self._attempts.values():
                if attempt.thread.is_alive():
                    attempt.thread.join()
            self._executors.close()
            self._herald.wait()

    def _let_steps_end(self) -> None:
        """Wait for the running steps, within their limits. An agent's reply is paid for, and `resume` will use it."""
        while any(attempt.thread.is_alive() for attempt in self._attempts.values()):
            with self._family.head.reading() as head:
                self._count_time()
                self._interrupt(head)
            time.sleep(POLL_SECONDS)

    # Taking over

    def _recover(self) -> None:
        family = self._family
        with family.head.reading() as head:
            has_a_part = head.is_busy or not self._stop.is_set()  # settling leaves a program that is at rest as it is
            tasks = self._take_over() if head.board and not head.ending and has_a_part else []
            orphans = [
                (task, step, self._order(task, step, partial(self._append, task)))
                for task in (None, *tasks)
                for step in family.state(task).running.values()
            ]
        for task, step, order in orphans:
            if temporal.was_sent(order):  # it has outlived its engine, and may have hours to go
                order.record = partial(self._record, task, None)
                self._attend(task, order, partial(self._executors.recover, order, step))
            else:
                with limit_git(seconds_in_step(order.timeout), partial(self._must_stop, task, step)):
                    self._executors.recover(order, step)
        for owner in self._site.pools.claims():
            run, _, step_id = owner.rpartition("/")
            # The outcome was recorded, and the engine died before it let the workspace go.
            if (
                run.partition(".")[0] == family.name
                and step_id.isdigit()
                and int(step_id) != PERSON
                and (workspace := self._site.pools.claimed(owner))
            ):
                with workspace:
                    workspace.release_claim()

    def _take_over(self) -> list[str]:
        """Void every lease, so that nothing that an earlier engine may still report counts. Returns the open tasks."""
        with self._family.writing() as head:
            board = head.board
            assert board
            self._family.append(None, Nudged(takes_over=True))
            self._engine = board.engines
            for task in [task for task, card in board.cards.items() if card.standing and not card.is_done]:
                self._family.report(head, task)
            return [task for task in board.open if self._family.find(task)]

    def _append(self, task: Task, event: Report) -> None:
        self._site.require_in_place()
        with self._family.writing() as head:
            if is_awaited(self._family.state(task), event):
                self._family.append(task, event)
                self._family.report(head, task)

    # Going on

    def _advance(self) -> None:
        """Git is slow, and every step needs the journal, so chores are done only after letting go of it."""
        family, is_up_to_date = self._family, False
        while not is_up_to_date:
            with family.head.reading() as head:
                self._observe(head)
                is_up_to_date = not self._chores
                if is_up_to_date and not self._stop.is_set():
                    if self._attempts and self._lookout.sees_a_change():
                        family.head.record(lambda _: [Nudged()])
                    if (stamp := self._site.journal.stamp()) != self._decided_at:
                        self._decided_at = stamp
                        # Deciding charges the time, and two engines would answer each other's events for ever.
                        if family.next_move():
                            self._decide()
            while self._chores:
                with limit_git(should_stop=self._must_stop):
                    self._chores.pop(0)()

    def _must_stop(self, task: Task = None, step: Step | None = None) -> bool:
        """Read the journal for a git call in the driver's own thread, which cannot poll while it waits for git."""
        with self._family.head.reading() as head:
            is_ending = relay.must_stop(head, self._family.state(task), step) if step else bool(head.stopping)
        return is_ending or self._stop.is_set()

    def _observe(self, head: State) -> None:
        if self._errors:
            raise self._errors[0]
        self._site.require_in_place()
        if self._engine and head.board and head.board.engines != self._engine:
            raise Superseded(self._family.name)
        states = {task: self._family.state(task) for task in (None, *(task for task, _ in self._attempts))}
        for task, step in [key for key in self._attempts if key[1] not in states[key[0]].running]:
            self._chores.append(self._attempts.pop((task, step)).thread.join)  # to free its workspace for the next
        self._interrupt(head)
        self._count_time()
        for task, state in states.items():
            self._show_candidate(task, state)

    def _count_time(self) -> None:
        for task in dict.fromkeys((None, *(task for task, _ in self._attempts))):
            state = self._family.state(task)
            uncounted = clock.now() - self._ticked.get(task, 0)
            if state.is_busy and uncounted > min(TICK_SECONDS, limits.seconds_left(state)):
                self._record(task, None, None)

    def _decide(self) -> None:
        family = self._family
        touched: dict[Task, None] = {None: None}
        made: list[relay.Move] = []
        with family.writing() as head:
            self._tick(None)  # now, since starting over between a task's step and its report would lose the report
            moves = relay.moves(head, family.find)
            while move := next(moves, None):
                task, event = move
                if task not in touched:
                    touched[task] = None
                    if self._tick(task):  # the time that has passed may change the decision
                        moves = relay.moves(head, family.find)
                        continue
                family.append(task, event)
                made.append(move)
            self._decided_at = self._site.journal.stamp()
        states = {task: family.state(task) for task in touched}
        for task, event in made:
            self._herald.announce(states[task], event)
        for task, state in states.items():
            self._show_candidate(task, state)
        self._interrupt(head)
        for task, state in states.items():
            for step in state.running.values():
                if (task, step.id) not in self._attempts:
                    self._start(head, task, step)
            if task and state.ending:
                family.forget(task)

    def _start(self, head: State, task: Task, step: Step) -> None:
        epoch = head.board.leases[task] if head.board and task else None
        order = self._order(task, step, partial(self._record, task, epoch))
        briefing = brief(self._family.state(task), step) if isinstance(step.job, RunAgent) else None
        self._attend(task, order, partial(self._executors.perform, order, step.job, briefing))

    def _attend(self, task: Task, order: Order, work: Callable[[], None]) -> None:
        name = f"step {order.step}{f' of {task}' if task else ''}"
        thread = threading.Thread(target=self._work, args=(order, work), name=name)
        self._attempts[task, order.step] = Attempt(order, thread)
        self._chores.append(thread.start)

    def _order(self, task: Task, step: Step, record: Record) -> Order:
        state, program = self._family.state(task), self._family.state(None) if task else None
        order = order_for(self._site, state, step.id, step.place, step.candidate, record, program)
        order.leeway = partial(self._leeway, task, step.id)
        return order

    def _leeway(self, task: Task, step: int) -> leeway.Leeway:
        with self._family.head.reading() as head:
            return leeway.share(head, self._family.state(task), step)

    def _work(self, order: Order, work: Callable[[], None]) -> None:
        try:
            with limit_git(seconds_in_step(order.timeout), order.stop.is_set):
                work()
        except BaseException as error:
            self._errors.append(error)
            self._wake.set()

    def _record(self, task: Task, epoch: int | None, event: Report | None) -> None:
        """Called from a step's thread, so that usage which breaks a budget stops the agent before its next line."""
        family = self._family
        if isinstance(event, StepFinished):
            self._site.require_in_place()  # A failure may be due to the move. The step stays open for `resume`.
        with family.writing() as head:
            if task and epoch and not relay.holds_lease(head, task, epoch):
                raise Superseded(family.name)
            for each in dict.fromkeys((None, task)):
                self._tick(each)
            if event and is_awaited(family.state(task), event):
                family.append(task, event)
            family.report(head, task)
            self._interrupt(head)
        if isinstance(event, StepFinished):
            self._wake.set()

    def _tick(self, task: Task) -> bool:
        """Whether any time was charged."""
        now, state = clock.now(), self._family.find(task)
        since = self._ticked.setdefault(task, now)
        is_busy = bool(state and state.is_busy)
        if is_busy and now - since < LEAST_SECONDS:
            return False
        self._ticked[task] = now
        if not is_busy:
            return False
        self._family.append(task, Elapsed(round(now - since, 3)))
        return True

    def _interrupt(self, head: State) -> None:
        for (task, step_id), attempt in self._attempts.items():
            state = self._family.state(task) if task else head
            if (step := state.running.get(step_id)) and (self._stop.is_set() or relay.must_stop(head, state, step)):
                attempt.order.stop.set()

    # Showing

    def _show_candidate(self, task: Task, state: State) -> None:
        """The run's branch follows the journal. A landed run's may have been cleaned away."""
        if (commit := state.candidate.commit) != (last := self._shown.get(task)) and not state.landed:
            self._shown[task] = commit
            # A program's branch is moved by its tasks' landings too.
            self._chores.append(partial(self._site.repo.keep, state.spec.name, commit, None if state.board else last))

    def _show_actions(self) -> None:
        for attempt in self._attempts.values():
            if (action := attempt.order.action) != attempt.shown:
                attempt.shown = action
                attempt.order.folder.mkdir(parents=True, exist_ok=True)
                (attempt.order.folder / "action").write_text(action, encoding="utf-8", errors="replace")
