"""The executor that performs jobs on this machine."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import assert_never

from gatewright.core.briefing import Briefing
from gatewright.core.state import Step
from gatewright.deadline import Interrupted
from gatewright.disk_full import is_full
from gatewright.engine import candidates, landing_step
from gatewright.engine.agent_step import Unsaved, recover_agent, run_agent
from gatewright.engine.candidates import merge
from gatewright.engine.check_step import run_check
from gatewright.engine.step import SetupFailed, StepContext, Stopped
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import StepFinished
from gatewright.events.jobs import (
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
    SyncProgram,
    TakeEdits,
    Wait,
    Waited,
)
from gatewright.events.replies import Reply, failed
from gatewright.forges import steps
from gatewright.programs.sync_step import sync
from gatewright.repo import disk
from gatewright.text import printable


def perform(context: StepContext, job: Job, briefing: Briefing | None) -> None:
    outcome: Outcome
    try:
        match job:
            case RunAgent():
                assert briefing
                run_agent(context, job, briefing)
                return
            case RunCheck():
                outcome = run_check(context, job)
            case TakeEdits():
                outcome = candidates.take_edits(context, job)
            case Merge():
                outcome = merge(context, job)
            case Seal():
                outcome = landing_step.seal(context, job)
            case Land():
                outcome = landing_step.land(context, job)
            case Publish() | Follow() | Adopt():
                outcome = steps.perform(context, job)
            case SyncProgram():
                outcome = sync(context, job)
            case Wait():
                outcome = _wait(context, job)
            case _:
                assert_never(job)
    except (Stopped, Interrupted):
        outcome = Abandoned()
    except (GatewrightError, OSError) as error:
        _stop_if_full(context, error)
        if isinstance(error, Unsaved) or isinstance(job, Land):
            raise  # it may have had an effect, and only recovery can tell
        refused = error.refused_hosts if isinstance(error, SetupFailed) else ()
        outcome = Blocked(printable([str(error)])[0], isinstance(error, SetupFailed), refused)
    context.record(StepFinished(context.step, outcome))


def recover(context: StepContext, step: Step) -> None:
    match step.job:
        case RunAgent():
            recover_agent(context, step.reply or Reply("interrupted", step.usage, conversation=step.conversation))
        case Land():
            context.record(StepFinished(step.id, landing_step.recover_landing(context, step.job)))
        case _:
            context.record(StepFinished(step.id, Abandoned()))


def _stop_if_full(context: StepContext, error: Exception) -> None:
    cause = error.__cause__ if isinstance(error, Unsaved) else error
    if isinstance(cause, OSError) and is_full(cause):
        if not cause.filename:
            context.store.require_space()  # a failed write does not say where, and this does
        raise cause from None


def _wait(context: StepContext, job: Wait) -> Waited:
    until = max(time.time() + job.seconds, job.until or 0)
    # In short stretches by the wall clock, since the reset comes whether or not the laptop is awake.
    while (left := until - time.time()) > 0:
        if context.stop.wait(min(left, 5)):
            raise Stopped
    return Waited()


# Remembers that a harness is at its usage limit, so that the repository's other dispatches do not run into it too.


def note_usage_limit(store: RunStore, harness: str, reply: Reply) -> None:
    if reply.failure == "usage-limit" and reply.resets_at:
        _file(store, harness).parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # another dispatch is writing the same news
            disk.write_durably(_file(store, harness), repr(reply.resets_at).encode())


def held_back(store: RunStore, harness: str) -> Reply | None:
    """What the harness would answer, without the cost of asking it."""
    with suppress(ValueError):
        if (resets_at := float(disk.read_if_present(_file(store, harness)))) > time.time():
            return failed("usage-limit", f"Held back, since {harness} is at its usage limit.", resets_at=resets_at)
    return None


def forget_usage_limits(store: RunStore) -> None:
    shutil.rmtree(store.repo.state_dir / "holds", ignore_errors=True)


def _file(store: RunStore, harness: str) -> Path:
    return store.repo.state_dir / "holds" / hashlib.sha256(harness.encode()).hexdigest()[:16]
