"""An executor performs steps. `LocalExecutor` does so on this machine."""

import time
from typing import Protocol

from gatewright.core.briefing import Briefing
from gatewright.core.state import Step
from gatewright.deadline import Interrupted
from gatewright.disk_full import is_full
from gatewright.engine import candidates, landing_step
from gatewright.engine.agent_step import Unsaved, recover_agent, run_agent
from gatewright.engine.check_step import run_check
from gatewright.engine.step import SetupFailed, StepContext, Stopped
from gatewright.errors import GatewrightError
from gatewright.events.events import StepFinished
from gatewright.events.jobs import (
    Abandoned,
    Blocked,
    Job,
    Land,
    Merge,
    Outcome,
    RunAgent,
    RunCheck,
    Seal,
    TakeEdits,
    Wait,
    Waited,
)
from gatewright.events.replies import Reply
from gatewright.text import printable


class Executor(Protocol):
    """An executor performs steps. `perform` and `recover` each end by recording the step's `StepFinished`."""

    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        """Do the job. This is called in the step's own thread."""

    def recover(self, context: StepContext, step: Step) -> None:
        """Find out what became of a step whose engine died."""

    def is_remote(self, context: StepContext) -> bool:
        """Return whether the step was sent to another machine, where it outlives its engine."""

    def close(self) -> None:
        """Free what is held for steps. More may be performed afterwards."""


class LocalExecutor:
    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        outcome: Outcome
        try:
            if isinstance(job, RunAgent):
                assert briefing
                run_agent(context, job, briefing)  # it records its own outcome, while it still holds its workspace
                return
            outcome = self.outcome_of(context, job)
        except (Stopped, Interrupted):
            outcome = Abandoned()
        except (GatewrightError, OSError) as error:
            _raise_if_disk_is_full(context, error)
            if isinstance(error, Unsaved) or isinstance(job, Land):
                raise  # it may have had an effect, and only recovery can tell
            problem = printable([str(error)])[0]
            if isinstance(error, SetupFailed):
                outcome = Blocked(problem, environment=True, refused_hosts=error.refused_hosts)
            else:
                outcome = Blocked(problem)
        context.record(StepFinished(context.step, outcome))

    def outcome_of(self, context: StepContext, job: Job) -> Outcome:
        """Perform any job but an agent's. A subclass adds those of the features."""
        match job:
            case RunCheck():
                return run_check(context, job)
            case TakeEdits():
                return candidates.take_edits(context, job)
            case Merge():
                return candidates.merge(context, job)
            case Seal():
                return landing_step.seal(context, job)
            case Land():
                return landing_step.land(context, job)
            case Wait():
                return _wait(context, job)
        raise NotImplementedError(f"This executor cannot perform {type(job).__name__}")

    def recover(self, context: StepContext, step: Step) -> None:
        """Save an agent's edits, or find out whether a landing took place. Any other step is simply done again."""
        match step.job:
            case RunAgent():
                recover_agent(context, step.reply or Reply("interrupted", step.usage, conversation=step.conversation))
            case Land():
                context.record(StepFinished(step.id, landing_step.recover_landing(context, step.job)))
            case _:
                context.record(StepFinished(step.id, Abandoned()))

    def is_remote(self, context: StepContext) -> bool:
        return False

    def close(self) -> None:
        pass


def _raise_if_disk_is_full(context: StepContext, error: Exception) -> None:
    """Stop the engine as a kill would, so that a full disk is never taken for a fault in the work."""
    cause = error.__cause__ if isinstance(error, Unsaved) else error
    if isinstance(cause, OSError) and is_full(cause):
        if not cause.filename:
            context.store.require_space()  # a failed write does not say where, and this does
        raise cause from None


def _wait(context: StepContext, job: Wait) -> Waited:
    until = max(time.time() + job.seconds, job.until or 0)
    # It waits in short stretches by the wall clock, since the reset comes whether or not the laptop is awake.
    while (left := until - time.time()) > 0:
        if context.stop.wait(min(left, 5)):
            raise Stopped
    return Waited()
