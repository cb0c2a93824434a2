"""This module writes the tools' replies. Each is short enough for a model's context, whatever the run holds."""

import json
from collections.abc import Sequence

import msgspec

from gatewright import Change, GatewrightError, LogEntry, Status, Summary
from gatewright.api.handing_over import Begun
from gatewright.text import shorten

LONGEST = 20_000  # characters of a reply
PART = LONGEST - 200  # which leaves room for the line about the rest
MOST_RUNS = 30
# Of `status --json`. The rest is about the engine, or is for a person's decision.
SHOWN = (
    *("name", "state", "reason", "goal", "target", "branch", "candidate", "landed", "round", "spent"),
    *("active", "checks", "reviews", "concerns", "account", "pull_request"),
)


def begun(started: Begun) -> str:
    run, plan = started.run, started.run.plan()
    return _json(
        {
            "name": run.name,
            "target": plan.target,
            "commands": plan.commands,
            "limits": [limit.text for limit in plan.limits],
            "sandbox": plan.sandbox,
            "warnings": started.warnings,
            "next": "It goes on in the background, even after this conversation. Tell the person its name.",
        }
    )


def status(now: Status) -> str:
    fields = {key: value for key, value in msgspec.to_builtins(now).items() if key in SHOWN}
    # Without the commands that answer them, which are not for the agent to run.
    questions = [{"code": each.code, "message": each.message, "task": each.task} for each in now.questions]
    tasks = [{"id": each.id, "state": each.state, "doing": each.doing} for each in now.tasks]
    fields |= {"questions": questions, "tasks": tasks}
    if now.state in ("waiting", "paused", "interrupted"):
        fields["next"] = f"Only the person can go on from here. Ask them to look at: gatewright status {now.name}"
    return _json({key: value for key, value in fields.items() if value not in (None, "", [], ())})


def listing(summaries: Sequence[Summary], unreadable: Sequence[GatewrightError]) -> str:
    runs = [{"name": each.name, "state": each.state, "title": each.title} for each in summaries if not each.program]
    earlier, problems = max(len(runs) - MOST_RUNS, 0), [error.message for error in unreadable]
    return _json({"runs": runs[earlier:][::-1], "earlier": earlier, "unreadable": problems})


def change(changed: Change, patch: bytes) -> str:
    files = "".join(f"{file.status} {file.path} +{file.added or 0} -{file.removed or 0}\n" for file in changed.files)
    return f"{files}\n{patch.decode(errors='replace')}" if files else "Nothing has changed."


def log(entries: Sequence[LogEntry]) -> str:
    def line(entry: LogEntry) -> str:
        who = " ".join(filter(None, [entry.task, entry.node, f"(step {entry.step})" if entry.step else None]))
        return f"{who}: {entry.text}" if who else entry.text

    return "\n".join(map(line, entries))


def part(text: str, offset: int | None) -> str:
    """Return as much of the text as fits, from the offset on, or else its end."""
    start = max(len(text) - PART, 0) if offset is None else min(offset, len(text))
    end = min(start + PART, len(text))
    if (start, end) == (0, len(text)):
        return text
    more = f" For the next part, give offset {end}." if end < len(text) else ""
    return f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}.{more}]"


def _json(fields: dict[str, object]) -> str:
    """Return JSON that fits, with long texts and lists cut short."""
    most = 4_000
    while len(text := json.dumps(_cut(fields, most), ensure_ascii=False)) > LONGEST:
        most //= 2
    return text


def _cut(value: object, most: int) -> object:
    """Cut each text to `most` characters, and each list to a fortieth as many items."""
    match value:
        case str():
            return shorten(value, max(most, 250))  # a name and the advice stay whole
        case dict():
            return {key: _cut(item, most) for key, item in value.items()}
        case list() | tuple():
            kept = [_cut(item, most) for item in value[: most // 40]]
            return [*kept, f"… and {len(value) - len(kept)} more"] if len(kept) < len(value) else kept
    return value
