"""Parsed JSON, and places within it."""

import re
import sys
from typing import Any

Document = dict[str, Any]
KeyPath = tuple[str | int, ...]

DEEPEST = 64
SURROGATE = re.compile("[\ud800-\udfff]")


def plain(value: object, depth: int = 0) -> Any:
    """The value as JSON means it: `1.0` is `1`, and what JSON cannot hold (NaN, a date, undecoded bytes) is null."""
    match value:
        case str() if value.isascii() or not SURROGATE.search(value):
            return value
        case dict() if depth < DEEPEST:
            return {SURROGATE.sub("?", str(key)): plain(item, depth + 1) for key, item in value.items()}
        case list() | tuple() if depth < DEEPEST:
            return [plain(item, depth + 1) for item in value]
        case bool():
            return value
        case int() | float() if abs(value) <= sys.float_info.max:
            return int(value) if value == int(value) else value
    return None


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def locate(document: Any, path: KeyPath) -> tuple[str, tuple[str, ...]]:
    """A place in a graph in plain words, such as `nodes[1] (critic): role`, and the id of what holds it."""
    if len(path) > 1 and isinstance(path[1], int) and (owner := _id_of(document[path[0]][path[1]])):
        head = f"{dotted(path[:2])} ({owner[0]})"
        return (f"{head}: {dotted(path[2:])}" if path[2:] else head), owner
    return dotted(path) or "the document", _id_of(document)


def _id_of(value: object) -> tuple[str, ...]:
    name = value.get("id") if isinstance(value, dict) else None
    return (name,) if isinstance(name, str) and name and name.isprintable() else ()
