"""Which line of a TOML text sets a key. `tomllib` does not say."""

import re
from functools import lru_cache

from gatewright.graph.json_values import KeyPath

PART = r"""(?:"[^"]*"|'[^']*'|[\w-]+)"""
KEY = rf"{PART}(?:\s*\.\s*{PART})*"
HEADER = re.compile(rf"\s*\[+\s*({KEY})\s*\]+\s*(?:#.*)?$")
ASSIGNMENT = re.compile(rf"\s*({KEY})\s*=")
LONG_STRING = re.compile(r"(?s)=[ \t]*(\"{3}|'{3}).*?\1")


def line_of(path: KeyPath, text: str) -> int | None:
    """The line that sets this key, or else the nearest key or table around it."""
    lines = _lines_by_key(text)
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), None)


@lru_cache(maxsize=1)
def _lines_by_key(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    latest: dict[KeyPath, int] = {}  # the index reached in each top-level [[array]]
    text = LONG_STRING.sub(lambda string: "=" + "\n" * string[0].count("\n"), text)
    for number, line in enumerate(text.split("\n"), start=1):
        if header := HEADER.match(line):
            key = _parts(header[1])
            if len(key) == 1 and line.lstrip().startswith("[["):
                latest[key] = latest.get(key, -1) + 1
            key = table = (key[0], latest[key[:1]], *key[1:]) if key[:1] in latest else key
        elif assignment := ASSIGNMENT.match(line):
            key = (*table, *_parts(assignment[1]))
        else:
            continue
        for length in range(len(key)):
            lines.setdefault(key[: length + 1], number)
    return lines


def _parts(key: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(PART, key))
