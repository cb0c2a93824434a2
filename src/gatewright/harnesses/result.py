"""This module defines the request that every harness gets, and reads the result that an agent gives."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from gatewright.events.program_records import HelperAllowance
from gatewright.events.replies import Finding, Reply, Response
from gatewright.graph.document import Effort, Tier
from gatewright.text import shorten

LONGEST_TEXT = 20_000
LONGEST_FINDING = 4_000
LONGEST_NAME = 200
MOST_FINDINGS = 100
LARGEST_FIGURE = 10**15  # sums of these still fit in the journal
NOTHING = ("none", "n/a", "null", "no", "-")  # what a model puts in a field that it should have left out
SEVERITIES: dict[str, Literal["blocking", "minor"]] = {"blocking": "blocking", "minor": "minor"}
Json = dict[str, Any]
MOST_STARTS = 200  # lines that are tried as the beginning of the result


@dataclass(frozen=True, kw_only=True)
class Casting:
    """A casting is an agent's model, effort and capabilities. It is known before a run starts."""

    capabilities: frozenset[str]
    isolated: bool  # a critic, which must not take instructions from the repository under review
    tier: Tier | None
    pins: Mapping[str, str]
    model: str | None
    effort: Effort | None
    skills: tuple[str, ...]
    mcp: tuple[str, ...] = ()  # the names of the user's MCP servers that it may call
    reads_out: bool = True  # False if the prompt holds all that it may see

    @property
    def extras(self) -> list[str]:
        """Return its skills and MCP servers, in words for a person."""
        return [*(f"the skill {name}" for name in self.skills), *(f"the MCP server {name}" for name in self.mcp)]


@dataclass(frozen=True, kw_only=True)
class Request(Casting):
    prompt: str
    out: Path  # $GATEWRIGHT_OUT: readable with `reads_out`, and writable with `write-outputs` or `edit-files`
    verdicts: tuple[str, ...]
    verdict_required: bool
    budget_usd: float | None
    silence: float  # seconds
    lists_items: bool = False
    gives_score: bool = False
    remembered: bool = False  # a `shared` edge may continue this conversation
    ephemeral: bool = False  # nothing ever will, so it need not be saved
    continues: str | None = None  # an earlier reply's `conversation`, which must stay as it was
    wants_sandbox: bool = False  # the user has not turned the sandbox off, so use the harness's own where ours is not
    helpers: HelperAllowance | None = None  # None outside a task, where nothing limits them


# Reading an agent's structured result and its figures, without trusting their shape or size


def parse_object(line: str) -> Json | None:
    if not line.lstrip().startswith("{"):
        return None
    try:
        parsed: Json = json.loads(line, strict=False)
    except (ValueError, RecursionError):
        return None
    return parsed


def figure(value: object) -> float | None:
    """Return a count, a price or a time, or None for anything that cannot be one, NaN included."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value < math.inf:
        return None
    return float(min(value, LARGEST_FIGURE))


def count(value: object) -> int:
    return int(figure(value) or 0)


def read_result(result: Json) -> Reply:
    for key in ("verdict", "summary", "commit_message", "question", "test_changes"):
        if not isinstance(result.get(key), str | None):
            return unreadable(f"`{key}` is not a string")
    findings = result.get("findings") or []
    if not isinstance(findings, list) or not all(isinstance(item, str | dict) for item in findings):
        return unreadable("`findings` is not a list of objects or strings")
    responses = result.get("responses") or []
    if not isinstance(responses, list) or not all(isinstance(item, dict) for item in responses):
        return unreadable("`responses` is not a list of objects")
    items, scope = (result.get(key) or [] for key in ("items", "scope"))
    for key, texts in (("items", items), ("scope", scope)):
        if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
            return unreadable(f"`{key}` is not a list of strings")
    return Reply(
        "finished",
        items=tuple(shorten(item, LONGEST_FINDING) for item in items[:MOST_FINDINGS] if item.strip()),
        score=_score(result.get("score")),
        verdict=shorten(result.get("verdict") or "", LONGEST_NAME) or None,
        summary=shorten(result.get("summary") or "", LONGEST_TEXT),
        findings=tuple(_finding(number, item) for number, item in enumerate(findings[:MOST_FINDINGS], 1)),
        responses=tuple(map(_response, responses[:MOST_FINDINGS])),
        commit_message=shorten(result.get("commit_message") or "", LONGEST_TEXT),
        question=_unless_nothing(result.get("question")),
        test_changes=_unless_nothing(result.get("test_changes")),
        leaves_old_failures=result.get("leaves_old_failures") is True,
        scope=tuple(filter(None, map(_path, scope[:MOST_FINDINGS]))),
    )


def _unless_nothing(field: str | None) -> str:
    text = (field or "").strip()
    return "" if text.lower().rstrip(".") in NOTHING else shorten(text, LONGEST_FINDING)


def _path(text: str) -> str:
    """Return the path that an agent asks to change.

    A request is for the very file or folder that the person will read, never for a pattern.
    """
    path = re.sub(r"^(\./|/)+|(?<=/)[*/]+$", "", shorten(text, LONGEST_FINDING).strip())
    return path if path.isprintable() and not {".", ".."} & set(path.split("/")) else ""


def _score(value: object) -> float | None:
    """Return the score. A count of what is still wrong is given as a negative number."""
    if isinstance(value, int | float) and value < 0:
        return (size := figure(-value)) and -size
    return figure(value)


def unreadable(reason: str) -> Reply:
    return Reply("finished", problem=f"Its result could not be read: {reason}.")


def _finding(number: int, item: str | Json) -> Finding:
    fields = {"message": item} if isinstance(item, str) else item
    name = fields.get("id") or f"F{number}"
    message = fields.get("message") or json.dumps(fields, ensure_ascii=False)
    severity = SEVERITIES.get(str(fields.get("severity")).lower())
    place = shorten(str(fields.get("place") or ""), LONGEST_NAME)
    return Finding(shorten(str(name), LONGEST_NAME), shorten(str(message), LONGEST_FINDING), severity, place)


def _response(item: Json) -> Response:
    name, message = str(item.get("id") or ""), str(item.get("message") or "")
    return Response(shorten(name, LONGEST_NAME), shorten(message, LONGEST_FINDING), item.get("disputed") is True)


# Asking an agent for its structured result, and telling one from prose


def result_schema(request: Request) -> Json:
    text = {"type": "string"}
    finding = {"id": text, "message": text, "place": text, "severity": {"type": "string", "enum": list(SEVERITIES)}}
    response = {"id": text, "message": text, "disputed": {"type": "boolean"}}
    fields: Json = {
        "summary": {"type": "string", "description": "What you did or found, in a few sentences"},
        "findings": {
            "type": "array",
            "description": "Problems that remain, each with where it is",
            "items": {"type": "object", "properties": finding, "required": ["message"]},
        },
        "question": {"type": "string", "description": "Leave it out, unless you cannot go on without the owner"},
    }
    required = ["summary"]
    if request.verdicts:
        fields["verdict"] = {"type": "string", "enum": list(dict.fromkeys(request.verdicts))}
        required += ["verdict"] if request.verdict_required else []
    if "edit-files" in request.capabilities:
        fields["commit_message"] = {"type": "string", "description": "For the whole change, in the repository's style"}
        fields["scope"] = {"type": "array", "items": {"type": "string"}, "description": "Barred paths that you need"}
        fields["responses"] = {
            "type": "array",
            "description": "Your answer to each finding of a critic",
            "items": {"type": "object", "properties": response, "required": ["id", "message"]},
        }
        fields["test_changes"] = {
            "type": "string",
            "description": "Why you changed or removed existing tests, if you did",
        }
        fields["leaves_old_failures"] = {
            "type": "boolean",
            "description": "The goal does not cover the tests that already failed",
        }
    if request.lists_items:
        fields["items"] = {"type": "array", "items": {"type": "string"}, "description": "Each a whole brief by itself"}
    if request.gives_score:
        fields["score"] = {"type": "number", "description": "Higher is better"}
    return {"type": "object", "properties": fields, "required": required}


def asking_for_result(request: Request) -> str:
    """Return the prompt, for a harness that cannot be given a schema."""
    return (
        f"{request.prompt}\nYour last message is the structured result: one JSON object and nothing else, with this "
        f"schema.\n{json.dumps(result_schema(request))}\n"
    )


def read_last_message(text: str) -> Reply:
    """Read the result from an agent's last message.

    Only an object that begins a line and ends the message is a result. One that is quoted midway is prose.
    """
    body = text.strip().removesuffix("```").rstrip()
    starts = [match.start() for match in re.finditer(r"^[ \t]*\{", body, re.MULTILINE)] if body.endswith("}") else []
    for start in [*starts[:1], *starts[1:][-MOST_STARTS:]]:
        if (result := parse_object(body[start:])) and result.keys() & {"summary", "verdict"}:
            return read_result(result)
    return Reply("finished", summary=shorten(text.strip(), LONGEST_TEXT))
