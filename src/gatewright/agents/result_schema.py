"""How an agent is asked for its structured result, and how one is told from prose."""

import json
import re

from gatewright.agents.output import shorten
from gatewright.agents.request import Request
from gatewright.agents.result import LONGEST_TEXT, Json, parse_object, read_result
from gatewright.core.reply import Reply

MOST_STARTS = 200  # lines that are tried as the beginning of the result


def result_schema(request: Request) -> Json:
    finding = {"id": {"type": "string"}, "message": {"type": "string"}}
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
    if request.lists_items:
        fields["items"] = {"type": "array", "items": {"type": "string"}, "description": "Each a whole brief by itself"}
    if request.gives_score:
        fields["score"] = {"type": "number", "description": "Higher is better"}
    return {"type": "object", "properties": fields, "required": required}


def asking_for_result(request: Request) -> str:
    """The prompt, for a harness that cannot be given a schema."""
    return (
        f"{request.prompt}\nYour last message is the structured result: one JSON object and nothing else, with this "
        f"schema.\n{json.dumps(result_schema(request))}\n"
    )


def read_last_message(text: str) -> Reply:
    """Only an object that begins a line and ends the message is a result. One that is quoted midway is prose."""
    body = text.strip().removesuffix("```").rstrip()
    starts = [match.start() for match in re.finditer(r"^[ \t]*\{", body, re.MULTILINE)] if body.endswith("}") else []
    for start in [*starts[:1], *starts[1:][-MOST_STARTS:]]:
        if (result := parse_object(body[start:])) and result.keys() & {"summary", "verdict"}:
            return read_result(result)
    return Reply("finished", summary=shorten(text.strip(), LONGEST_TEXT))
