"""Rule 0 of the format: is this a graph document at all?"""

import re
from collections.abc import Iterator

import msgspec

from gatewright.graph.document import Graph
from gatewright.graph.faults import Fault, find_faults
from gatewright.graph.issues import Issue, issue
from gatewright.graph.json_values import Document, locate, plain

CEILINGS = {"nodes": 500, "edges": 2000, "loops": 200, "groups": 200}
SUMMED_CEILINGS = {("loops", "members"): 2000, ("groups", "members"): 2000, ("loops", "stops"): 2000}


def check_schema(document: object) -> list[Issue]:
    faults = list(_oversize(document))[:1] or [*find_faults(document, Graph), *_bad_expressions(document)]
    return [_as_issue(fault, document) for fault in faults]


def is_oversize(document: object) -> bool:
    return any(_oversize(document))


def to_graph(document: Document) -> Graph:
    """The graph of a document that passed `check_schema`."""
    return msgspec.convert(plain(document), Graph)


def _as_issue(fault: Fault, document: object) -> Issue:
    place, at = locate(document, fault.path)
    return issue("E_SCHEMA", f"{place} {fault.problem}", at, fault.remedy)


def _oversize(document: object) -> Iterator[Fault]:
    remedy = "Split the work into smaller graphs."
    for key, ceiling in CEILINGS.items():
        if (count := len(_items(document, key))) > ceiling:
            yield Fault((key,), f"has {count} items, and the format allows {ceiling}", remedy)
    for (key, inner), ceiling in SUMMED_CEILINGS.items():
        if (count := sum(len(_items(item, inner)) for item in _items(document, key))) > ceiling:
            yield Fault((key,), f"has {count} {inner} in all, and the format allows {ceiling}", remedy)


def _items(holder: object, key: str) -> list[object]:
    items = holder.get(key) if isinstance(holder, dict) else None
    return items if isinstance(items, list) else []


def _bad_expressions(document: object) -> Iterator[Fault]:
    for index, node in enumerate(_items(document, "nodes")):
        match node:
            case {"kind": "check", "gatewright": {"pass": dict(predicate)}}:
                for key in ("prints", "never_prints"):
                    if reason := _compile_error(predicate.get(key)):
                        yield Fault(
                            ("nodes", index, "gatewright", "pass", key),
                            f"is not a regular expression: {reason}",
                            r"Use Python's syntax. To match a character such as ( literally, write \\( in JSON.",
                        )


def _compile_error(expression: object) -> str:
    try:
        if isinstance(expression, str):
            re.compile(expression)
    except (re.error, OverflowError, RecursionError) as error:
        return str(error)
    return ""
