"""This module checks that a value is a graph document at all, and defines the issues that validation reports."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

import msgspec
from msgspec import Struct

from gatewright.graph.document import Graph
from gatewright.graph.schema_errors import Document, Fault, find_faults, locate, plain

Severity = Literal["error", "warning"]
CEILINGS = {"nodes": 500, "edges": 2000, "loops": 200, "groups": 200}
SUMMED_CEILINGS = {("loops", "members"): 2000, ("groups", "members"): 2000, ("loops", "stops"): 2000}


class Issue(Struct, frozen=True):
    code: str
    severity: Severity
    message: str
    at: tuple[str, ...]
    remedy: str


def issue(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    """Return an issue under one of the format's codes, at the severity that the code's prefix gives it."""
    return (error if code.startswith("E_") else warning)(code, message, at, remedy)


def error(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    return Issue(code, "error", message, tuple(at), remedy)


def warning(code: str, message: str, at: Iterable[str], remedy: str) -> Issue:
    return Issue(code, "warning", message, tuple(at), remedy)


# Rule 0 of the format: is this a graph document at all?


def check_schema(document: object) -> list[Issue]:
    faults = list(_oversize(document))[:1] or [*find_faults(document, Graph), *_bad_expressions(document)]
    return [_as_issue(fault, document) for fault in faults]


def is_oversize(document: object) -> bool:
    return any(_oversize(document))


def to_graph(document: Document) -> Graph:
    """Return the graph of a document that passed `check_schema`."""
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
