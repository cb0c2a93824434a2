"""An agent's structured result, and its figures, read without trusting their shape or size."""

import json
import math
import re
from typing import Any

from gatewright.agents.output import shorten
from gatewright.core.reply import Finding, Reply

LONGEST_TEXT = 20_000
LONGEST_FINDING = 4_000
LONGEST_NAME = 200
MOST_FINDINGS = 100
LARGEST_FIGURE = 10**15  # sums of these still fit in the journal
NOTHING = ("none", "n/a", "null", "no", "-")  # what a model puts in a field that it should have left out

Json = dict[str, Any]


def parse_object(line: str) -> Json | None:
    if not line.lstrip().startswith("{"):
        return None
    try:
        parsed: Json = json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed


def figure(value: object) -> float | None:
    """A count, price or time. None for anything that cannot be one, NaN included."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        return None
    return float(min(value, LARGEST_FIGURE))


def count(value: object) -> int:
    return int(figure(value) or 0)


def read_result(result: Json) -> Reply:
    for key in ("verdict", "summary", "commit_message", "question"):
        if not isinstance(result.get(key), str | None):
            return unreadable(f"`{key}` is not a string")
    findings = result.get("findings") or []
    if not isinstance(findings, list) or not all(isinstance(item, str | dict) for item in findings):
        return unreadable("`findings` is not a list of objects or strings")
    items, scope = (result.get(key) or [] for key in ("items", "scope"))
    for key, texts in (("items", items), ("scope", scope)):
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            return unreadable(f"`{key}` is not a list of strings")
    question = (result.get("question") or "").strip()
    return Reply(
        "finished",
        items=tuple(shorten(item, LONGEST_FINDING) for item in items[:MOST_FINDINGS] if item.strip()),
        score=_score(result.get("score")),
        verdict=shorten(result.get("verdict") or "", LONGEST_NAME) or None,
        summary=shorten(result.get("summary") or "", LONGEST_TEXT),
        findings=tuple(_finding(number, item) for number, item in enumerate(findings[:MOST_FINDINGS], 1)),
        commit_message=shorten(result.get("commit_message") or "", LONGEST_TEXT),
        question="" if question.lower().rstrip(".") in NOTHING else shorten(question, LONGEST_FINDING),
        scope=tuple(filter(None, map(_path, scope[:MOST_FINDINGS]))),
    )


def _path(text: str) -> str:
    """A request is for the very file or folder that the person will read, never for a pattern."""
    path = re.sub(r"^(\./|/)+|(?<=/)[*/]+$", "", shorten(text, LONGEST_FINDING).strip())
    return path if path.isprintable() and not {".", ".."} & set(path.split("/")) else ""


def _score(value: object) -> float | None:
    """A count of what is still wrong is given as a negative number."""
    if isinstance(value, int | float) and value < 0:
        return (size := figure(-value)) and -size
    return figure(value)


def unreadable(reason: str) -> Reply:
    return Reply("finished", problem=f"Its result could not be read: {reason}.")


def _finding(number: int, item: str | Json) -> Finding:
    fields = {"message": item} if isinstance(item, str) else item
    name = fields.get("id") or f"F{number}"
    message = fields.get("message") or json.dumps(fields, ensure_ascii=False)
    return Finding(shorten(str(name), LONGEST_NAME), shorten(str(message), LONGEST_FINDING))
