"""What follows a dispatch that was cut short through no fault of the agent's."""

from gatewright.core import moves
from gatewright.core.events import Event
from gatewright.core.jobs import RunAgent, Wait
from gatewright.core.state import State, Visit

MOST_WAITS = 12  # within one visit


def wait(state: State, visit: Visit, resets_at: float | None) -> Event:
    assert visit.step and visit.step.reply
    if visit.outages >= MOST_WAITS:
        message = f"{visit.node} is still turned away after {MOST_WAITS} waits. {visit.step.reply.problem}"
        return moves.blocked(state, visit, "failed", message)
    # The back-off also covers a reset time that has already passed.
    back_off = (1 if resets_at else 30) * 2**visit.outages
    return moves.start(state, visit, Wait(min(back_off, 1800), resets_at))


def cut_short(visit: Visit, harness: str) -> str | None:
    """The conversation to resume. That of an agent which crashed may be what made it, so its retry starts anew."""
    step = visit.attempt
    if not (step and step.reply and isinstance(step.job, RunAgent)) or step.reply.ending in ("finished", "crashed"):
        return None
    return (step.reply.conversation or step.job.resumes) if step.job.harness == harness else None
