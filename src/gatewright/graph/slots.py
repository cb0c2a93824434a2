"""Templates: finding and filling `{{slots}}`, and turning a template into a graph."""

import re
from collections.abc import Iterator, Mapping

from gatewright.errors import GatewrightError
from gatewright.graph.json_values import Document
from gatewright.graph.wording import did_you_mean, listed, shown

SLOT = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
NOT_SEARCHED = ("template", "notes", "layout")


def slots_in(document: Document) -> list[str]:
    """The distinct keys in use, in order of first use."""
    searched = [value for key, value in document.items() if key not in NOT_SEARCHED]
    return list(dict.fromkeys(key for text in _strings(searched) for key in SLOT.findall(text)))


def fill_slots(document: Document, values: Mapping[str, str]) -> Document:
    """One textual pass: a value is neither quoted nor searched, and a slot without a value stays."""
    declared = [slot["key"] for slot in document.get("template", {}).get("slots", ())]
    known = list(dict.fromkeys([*declared, *slots_in(document)]))
    for key in values:
        if key not in known:
            available = f"Its slots are {listed(known)}." if known else "It has none, so leave the value out."
            raise GatewrightError(
                f"The graph {document['id']} has no slot {shown(key)}.",
                f"{did_you_mean(key, known)} {available}".lstrip(),
            )
    return {key: value if key in NOT_SEARCHED else _filled(value, values) for key, value in document.items()}


def instantiate(document: Document) -> Document:
    """A template as a graph of its own. Fill its slots first, since their declarations go with the template block."""
    if "template" not in document:
        return document
    name = document["id"]
    if document["template"]["kind"] == "fragment":
        raise GatewrightError(
            f"{name} is a fragment, which is meant to be part of a graph and cannot run alone.",
            'Copy its nodes and edges into a graph, or choose a template whose kind is "graph".',
        )
    kept = {key: value for key, value in document.items() if key not in ("template", "notes")}
    return kept | {"version": 1, "lineage": {"pattern": name, "from": f"{name}@{int(document['version'])}"}}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _filled(value: object, values: Mapping[str, str]) -> object:
    match value:
        case str():
            return SLOT.sub(lambda slot: values.get(slot[1], slot[0]), value)
        case list():
            return [_filled(item, values) for item in value]
        case dict():
            return {key: _filled(item, values) for key, item in value.items()}
    return value
