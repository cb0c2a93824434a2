"""The engine's loop: observe, decide, record the intent, act, record the outcome.

Each step runs in a thread, and nothing it does counts until it is in the journal. So a driver can die at any moment:
the next one finds the steps that have an intent and no outcome, and asks the executor what became of them. People's
decisions arrive through the journal too, from any process, and are noticed at the next poll.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from gatewright.core import limits
from gatewright.core.briefing import Briefing, brief
from gatewright.core.decide import decide, is_awaited, must_stop
from gatewright.core.events import Elapsed, Report, StepFinished
from gatewright.core.jobs import PERSON, Job, RunAgent
from gatewright.core.state import State, Step
from gatewright.engine import executor
from gatewright.engine.order import Order, Record
from gatewright.engine.site import Site
from gatewright.journal.history import History

POLL_SECONDS = 0.1
TICK_SECONDS = 30  # the most working time that a crash can leave uncounted


@dataclass
class Worker:
    order: Order
    thread: threading.Thread
    shown: str = ""


def drive(site: Site, history: History, name: str, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Go on until the run ends or waits, or `stop` is set. Returns at once if another process is driving it."""
    while lock := site.take_wheel(name):
        with lock:
            Driver(site, history, stop).run(watch)
        # A decision made while we still held the lock was left for us to act on.
        with history.reading() as state:
            if stop.is_set() or decide(state) is None:
                return


def settle(site: Site, history: History, name: str) -> None:
    """Save what a dead engine left unfinished, and start nothing."""
    stop = threading.Event()
    stop.set()
    drive(site, history, name, stop, lambda: None)


class Driver:
    def __init__(self, site: Site, history: History, stop: threading.Event) -> None:
        self._site = site
        self._history = history
        self._stop = stop
        self._workers: dict[int, Worker] = {}
        self._errors: list[BaseException] = []
        self._wake = threading.Event()
        self._ticked = time.monotonic()
        self._shown: str | None = None

    def run(self, watch: Callable[[], None]) -> None:
        self._recover()
        try:
            while True:
                self._wake.clear()
                self._advance()
                if not self._workers:
                    return
                self._show_actions()
                watch()
                self._wake.wait(POLL_SECONDS)
        finally:
            for worker in self._workers.values():
                worker.order.stop.set()
            for worker in self._workers.values():
                worker.thread.join()

    def _recover(self) -> None:
        with self._history.reading() as state:
            name = state.spec.name
            orphans = [(self._order(state, step, self._append), step) for step in state.running.values()]
        for order, step in orphans:
            executor.recover(order, step)
        for owner in self._site.pools.claims():
            run, _, step_id = owner.rpartition("/")
            # The outcome was recorded, and the engine died before it let the workspace go.
            if (
                run == name
                and step_id.isdigit()
                and int(step_id) != PERSON
                and (workspace := self._site.pools.claimed(owner))
            ):
                with workspace:
                    workspace.release_claim()

    def _advance(self) -> None:
        with self._history.reading() as state:
            if self._errors:
                raise self._errors[0]
            for step in self._workers.keys() - state.running.keys():
                self._workers.pop(step).thread.join()  # so that the next step finds its workspace free
            self._interrupt(state)
            if time.monotonic() - self._ticked > min(TICK_SECONDS, limits.seconds_left(state)):
                self._record(None)
            self._show_candidate(state)
            if self._stop.is_set() or decide(state) is None:
                return
            with self._history.writing() as state:
                self._tick(state)
                while event := decide(state):
                    self._history.append(event)
            self._show_candidate(state)
            self._interrupt(state)
            for step in state.running.keys() - self._workers.keys():
                self._start(state, state.running[step])

    def _start(self, state: State, step: Step) -> None:
        order = self._order(state, step, self._record)
        briefing = brief(state, step) if isinstance(step.job, RunAgent) else None
        thread = threading.Thread(target=self._work, args=(order, step.job, briefing), name=f"step {step.id}")
        self._workers[step.id] = Worker(order, thread)
        thread.start()

    def _order(self, state: State, step: Step, record: Record) -> Order:
        return Order(self._site, state, step.id, step.place, step.candidate, record)

    def _append(self, event: Report) -> None:
        self._history.record(lambda state: [event] if is_awaited(state, event) else [])

    def _work(self, order: Order, job: Job, briefing: Briefing | None) -> None:
        try:
            executor.perform(order, job, briefing)
        except BaseException as error:
            self._errors.append(error)
            self._wake.set()

    def _record(self, event: Report | None) -> None:
        """Called from a step's thread, so that usage which breaks a budget stops the agent before its next line."""
        with self._history.writing() as state:
            self._tick(state)
            if event and is_awaited(state, event):
                self._history.append(event)
            self._interrupt(state)
        if isinstance(event, StepFinished):
            self._wake.set()

    def _tick(self, state: State) -> None:
        now = time.monotonic()
        if state.running:
            self._history.append(Elapsed(round(now - self._ticked, 3)))
        self._ticked = now

    def _interrupt(self, state: State) -> None:
        for step in state.running.values():
            if step.id in self._workers and (self._stop.is_set() or must_stop(state, step)):
                self._workers[step.id].order.stop.set()

    def _show_candidate(self, state: State) -> None:
        """The run's branch follows the journal. A landed run's may have been cleaned away."""
        if state.candidate.commit != self._shown and not state.landed:
            self._shown = state.candidate.commit
            self._site.repo.keep(state.spec.name, self._shown)

    def _show_actions(self) -> None:
        for worker in self._workers.values():
            if (action := worker.order.action) != worker.shown:
                worker.shown = action
                worker.order.folder.mkdir(parents=True, exist_ok=True)
                (worker.order.folder / "action").write_text(action, encoding="utf-8", errors="replace")
