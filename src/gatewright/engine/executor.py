"""Hands each step to the executor that is to perform it: this machine, or Temporal's workers."""

import threading
from typing import Protocol

from gatewright.core.briefing import Briefing
from gatewright.core.events import Replied, Report, StepFinished
from gatewright.core.jobs import Job, RunAgent, RunCheck, Worked
from gatewright.core.state import Step
from gatewright.engine import holds, local, temporal
from gatewright.engine.order import Order


class Executor(Protocol):
    """Both methods are called in the step's own thread, and end by recording its `StepFinished`."""

    def perform(self, order: Order, job: Job, briefing: Briefing | None) -> None: ...

    def recover(self, order: Order, step: Step) -> None:
        """Find out what became of a step whose engine died."""


class Executors:
    def __init__(self) -> None:
        self._temporal: temporal.TemporalExecutor | None = None
        self._mutex = threading.Lock()

    def perform(self, order: Order, job: Job, briefing: Briefing | None) -> None:
        if isinstance(job, RunAgent) and (held := holds.held_back(order.site, job.harness)):
            order.record(StepFinished(order.step, Worked(held)))
            return
        _note_usage_limits(order, job)
        # Commit hooks are in this machine's git directory, and no clone has them.
        suits_a_worker = isinstance(job, RunAgent) or (isinstance(job, RunCheck) and not job.check.is_hooks)
        goes_away = suits_a_worker and order.spec.config.executor == "temporal"
        self._executor(is_away=goes_away).perform(order, job, briefing)

    def recover(self, order: Order, step: Step) -> None:
        _note_usage_limits(order, step.job)
        self._executor(is_away=temporal.was_sent(order)).recover(order, step)

    def close(self) -> None:
        if self._temporal:
            self._temporal.close()

    def _executor(self, *, is_away: bool) -> Executor:
        if not is_away:
            return local
        with self._mutex:
            self._temporal = self._temporal or temporal.executor()
            return self._temporal


def _note_usage_limits(order: Order, job: Job) -> None:
    record = order.record

    def noting(report: Report) -> None:
        if isinstance(report, Replied) and isinstance(job, RunAgent):
            holds.note(order.site, job.harness, report.reply)
        record(report)

    order.record = noting
