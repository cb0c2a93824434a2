"""What `judge` is asked about: facts, a packet of prose, or cases that hold either."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, cast, get_type_hints

import msgspec

from gatewright.core.tables import Facts
from gatewright.errors import GatewrightError
from gatewright.graph.faults import find_faults
from gatewright.graph.json_values import plain
from gatewright.graph.wording import listed
from gatewright.inputs.source import Source, refuse

FACTS = get_type_hints(Facts)
# An object or a list of them, even below a comment or in a Markdown fence.
_LIKE_JSON = re.compile(r"\s*(//.*\n\s*)*+(```(json)?\s*)?(\[\s*)?\{")
_OnlyFacts = msgspec.defstruct("OnlyFacts", list(FACTS.items()), forbid_unknown_fields=True)


class _Fields(msgspec.Struct):
    """Any other key of a case is its author's own note."""

    id: str | int | None = None
    question: str | None = None
    label: str | None = None
    labelled_by: str | None = None
    packet: Annotated[str, msgspec.Meta(pattern=r"\S", description="text that is not blank")] | None = None


@dataclass(frozen=True, kw_only=True)
class Case:
    place: str
    facts: Facts | None = None
    packet: str | None = None
    id: str | int | None = None
    question: str | None = None
    label: str | None = None
    labelled_by: str | None = None


def read_case(source: Source) -> Case:
    """What looks like JSON must be JSON, or a slip in a file of facts would send it to a model as prose."""
    if not source.text.strip():
        raise GatewrightError(f"{source.name} is empty.", "Give a JSON object of facts, or a packet of prose.")
    if "\0" in source.text:
        raise GatewrightError(f"{source.name} is not text.", "Save it as plain text in UTF-8.")
    if not source.name.lower().endswith((".json", ".jsonl")) and not _LIKE_JSON.match(source.text):
        return Case(place=source.name, packet=source.text.strip())
    if len(lines := source.lines()) > 1 and all(re.fullmatch(r"\{.*\}", line.text) for line in lines):
        raise GatewrightError(
            f"{source.name} holds {len(lines)} objects, one a line.", "Give one of them, or score them all with --eval."
        )
    return to_case(source.json(), source.name)


def read_cases(source: Source) -> list[Case]:
    """One JSON object a line, or a JSON list of them."""
    if source.text.lstrip().startswith("["):
        items = enumerate(cast(list[object], source.json()), 1)
        cases = [to_case(item, f"{source.name}, case {number}") for number, item in items]
    else:
        cases = [to_case(_one_line(line), f"{source.name}:{line.first_line}") for line in source.lines()]
    if not cases:
        raise GatewrightError(f"{source.name} holds no cases.", "Write one JSON object a line.")
    return cases


def to_case(value: object, place: str) -> Case:
    if not isinstance(value, Mapping) or not _is_case(value):
        return Case(place=place, facts=_facts(value, place))
    given = {key: item for key, item in value.items() if item is not None}
    refuse(place, find_faults(given, _Fields))
    fields = msgspec.structs.asdict(msgspec.convert(plain(given), _Fields))
    if "facts" not in given and "packet" not in given:
        raise GatewrightError(f"{place}: this case has neither facts nor a packet.", 'Add "facts" or "packet".')
    return Case(place=place, facts=_facts(given["facts"], place, "facts") if "facts" in given else None, **fields)


def _one_line(line: Source) -> object:
    try:
        return line.json()
    except GatewrightError as error:
        remedy = error.remedy.replace("The file ends", "The line ends")
        raise GatewrightError(error.message, f"{remedy} Each case is one JSON object on one line.") from None


def _is_case(value: Mapping[str, Any]) -> bool:
    return "facts" in value or (not value.keys() & FACTS and bool(value.keys() & _Fields.__struct_fields__))


def _facts(value: Any, place: str, *within: str) -> Facts:
    value = dict(value) if isinstance(value, Mapping) else value
    if isinstance(value, dict) and not value.keys() & FACTS:
        remedy = f'Give {listed(FACTS)}. For prose, give "packet" instead.'
        raise GatewrightError(f"{place}: this holds none of the facts.", remedy)
    refuse(place, find_faults(value, _OnlyFacts), within)
    return Facts(**value)
