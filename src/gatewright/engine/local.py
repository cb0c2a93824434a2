"""The executor that performs jobs on this machine."""

import time
from typing import assert_never

from gatewright.core.briefing import Briefing
from gatewright.core.events import StepFinished
from gatewright.core.jobs import (
    Abandoned,
    Adopt,
    Blocked,
    Follow,
    Job,
    Land,
    Merge,
    Outcome,
    Publish,
    RunAgent,
    RunCheck,
    Seal,
    Survey,
    TakeEdits,
    Wait,
    Waited,
)
from gatewright.core.reply import Reply
from gatewright.core.state import Step
from gatewright.deadline import Interrupted
from gatewright.engine import landing_step, pull_step
from gatewright.engine.agent_step import Unsaved, recover_agent, run_agent
from gatewright.engine.candidates import merge, printable
from gatewright.engine.checks import edits
from gatewright.engine.checks.step import run_check
from gatewright.engine.order import Order
from gatewright.engine.preparation import SetupFailed, Stopped
from gatewright.engine.survey_step import survey
from gatewright.errors import GatewrightError
from gatewright.room import is_full


def perform(order: Order, job: Job, briefing: Briefing | None) -> None:
    outcome: Outcome
    try:
        match job:
            case RunAgent():
                assert briefing
                run_agent(order, job, briefing)
                return
            case RunCheck():
                outcome = run_check(order, job)
            case TakeEdits():
                outcome = edits.take(order, job)
            case Merge():
                outcome = merge(order, job)
            case Seal():
                outcome = landing_step.seal(order, job)
            case Land():
                outcome = landing_step.land(order, job)
            case Publish() | Follow() | Adopt():
                outcome = pull_step.perform(order, job)
            case Survey():
                outcome = survey(order, job)
            case Wait():
                outcome = _wait(order, job)
            case _:
                assert_never(job)
    except (Stopped, Interrupted):
        outcome = Abandoned()
    except (GatewrightError, OSError) as error:
        _stop_if_full(order, error)
        if isinstance(error, Unsaved) or isinstance(job, Land):
            raise  # it may have had an effect, and only recovery can tell
        refused = error.refused_hosts if isinstance(error, SetupFailed) else ()
        outcome = Blocked(printable([str(error)])[0], isinstance(error, SetupFailed), refused)
    order.record(StepFinished(order.step, outcome))


def recover(order: Order, step: Step) -> None:
    match step.job:
        case RunAgent():
            recover_agent(order, step.reply or Reply("interrupted", step.usage, conversation=step.conversation))
        case Land():
            order.record(StepFinished(step.id, landing_step.recover_landing(order, step.job)))
        case _:
            order.record(StepFinished(step.id, Abandoned()))


def _stop_if_full(order: Order, error: Exception) -> None:
    cause = error.__cause__ if isinstance(error, Unsaved) else error
    if isinstance(cause, OSError) and is_full(cause):
        if not cause.filename:
            order.site.require_room()  # a failed write does not say where, and this does
        raise cause from None


def _wait(order: Order, job: Wait) -> Waited:
    until = max(time.time() + job.seconds, job.until or 0)
    # In short stretches by the wall clock, since the reset comes whether or not the laptop is awake.
    while (left := until - time.time()) > 0:
        if order.stop.wait(min(left, 5)):
            raise Stopped
    return Waited()
