"""These functions give the engine its features: programs, forges, workers and notifications."""

import threading
from collections.abc import Callable

from gatewright import workers
from gatewright.assembly.states import group_of
from gatewright.engine import driver
from gatewright.engine.executor import LocalExecutor
from gatewright.engine.start import Origin, Starter, StartOptions
from gatewright.engine.step import StepContext
from gatewright.engine.store import RunStore
from gatewright.events.config import Config
from gatewright.events.events import Event
from gatewright.events.jobs import Job, Outcome, PullJob, SyncProgram
from gatewright.events.records import Spec
from gatewright.forges import start, steps
from gatewright.forges.base import Issue
from gatewright.journal.history import History
from gatewright.notify import notifier
from gatewright.programs import sync_step
from gatewright.programs.start import prepare, runs_tasks


class FullStarter(Starter):
    def __init__(self, store: RunStore, issue: Issue | None = None, stop: threading.Event | None = None) -> None:
        """Whoever has vetted an issue passes it in, since another reading could find other words."""
        super().__init__(store)
        self._issue, self._stop = issue, stop or threading.Event()

    def find_origin(self, options: StartOptions, config: Config, target: str) -> Origin:
        return start.find_origin(self.store.repo, options, config, target, self._stop, self._issue)

    def specify(self, options: StartOptions, config: Config, base: str) -> tuple[Spec, list[Event]]:
        if options.names_a_source or runs_tasks(options):
            spec, attached = prepare(self.store.repo, options, config, base)
            return spec, [attached]
        return super().specify(options, config, base)

    def examine_services(self, config: Config) -> list[str]:
        workers.require_ready(self.store.repo, config)
        return list(notifier.warnings(config.notify))


class FullExecutor(LocalExecutor):
    def outcome_of(self, context: StepContext, job: Job) -> Outcome:
        if isinstance(job, SyncProgram):
            return sync_step.sync(context, job)
        if isinstance(job, PullJob):
            return steps.perform(context, job)
        return super().outcome_of(context, job)


def drive(store: RunStore, history: History, stop: threading.Event, watch: Callable[[], None]) -> None:
    """Drive the run, or the program that it is a task of."""
    executor = workers.WorkerExecutor(FullExecutor())
    driver.drive(group_of(store, history), executor, notifier.Notifier(store), stop, watch)


def settle(store: RunStore, history: History) -> None:
    """Save what a dead engine left unfinished, and start nothing."""
    stop = threading.Event()
    stop.set()
    drive(store, history, stop, lambda: None)
