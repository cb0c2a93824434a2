"""What a person says to a program, as its tasks are to hear it."""

from gatewright.core import events as ev
from gatewright.core.config import Limits

SHARED = ("rounds", "attempts", "dispatch_minutes", "silence_minutes", "snapshot_mb")
OF_EACH_TASK = {"task_usd": "usd", "task_minutes": "minutes", "task_tokens": "tokens"}


def for_tasks(event: ev.Event) -> ev.Event | None:
    match event:
        case ev.LimitsSet(limits):
            return ev.LimitsSet(each) if (each := task_limits(limits)) != Limits() else None
        case ev.Noted() | ev.Granted() | ev.Reconfigured() | ev.Hurried():
            return event
    return None


def task_limits(limits: Limits) -> Limits:
    """Of a program's limits, those that are not totals."""
    each = {key: getattr(limits, key) for key in SHARED} | {
        to: getattr(limits, key) for key, to in OF_EACH_TASK.items()
    }
    if limits.usd == "unlimited" and limits.task_usd is None:
        each["usd"] = "unlimited"
    return Limits(**each)
