"""Hands each step to the executor that is to perform it: this machine, or Temporal's workers."""

import threading
from typing import Protocol

from gatewright import workers
from gatewright.core.briefing import Briefing
from gatewright.core.state import Step
from gatewright.engine import local
from gatewright.engine.step import StepContext
from gatewright.events.events import Replied, StepEvent, StepFinished
from gatewright.events.jobs import Job, RunAgent, RunCheck, Worked
from gatewright.workers import coordinator


class Executor(Protocol):
    """Both methods are called in the step's own thread, and end by recording its `StepFinished`."""

    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None: ...

    def recover(self, context: StepContext, step: Step) -> None:
        """Find out what became of a step whose engine died."""


class Executors:
    def __init__(self) -> None:
        self._temporal: coordinator.TemporalExecutor | None = None
        self._mutex = threading.Lock()

    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        if isinstance(job, RunAgent) and (held := local.held_back(context.store, job.harness)):
            context.record(StepFinished(context.step, Worked(held)))
            return
        _note_usage_limits(context, job)
        # Commit hooks are in this machine's git directory, and no clone has them.
        suits_a_worker = isinstance(job, RunAgent) or (isinstance(job, RunCheck) and not job.check.is_hooks)
        goes_away = suits_a_worker and context.spec.config.executor == "temporal"
        self._executor(is_away=goes_away).perform(context, job, briefing)

    def recover(self, context: StepContext, step: Step) -> None:
        _note_usage_limits(context, step.job)
        self._executor(is_away=workers.was_sent(context)).recover(context, step)

    def close(self) -> None:
        if self._temporal:
            self._temporal.close()

    def _executor(self, *, is_away: bool) -> Executor:
        if not is_away:
            return local
        with self._mutex:
            self._temporal = self._temporal or workers.executor()
            return self._temporal


def _note_usage_limits(context: StepContext, job: Job) -> None:
    record = context.record

    def noting(report: StepEvent) -> None:
        if isinstance(report, Replied) and isinstance(job, RunAgent):
            local.note_usage_limit(context.store, job.harness, report.reply)
        record(report)

    context.record = noting
