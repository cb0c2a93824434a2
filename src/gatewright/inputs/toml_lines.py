"""Which line of a TOML text sets a key. `tomllib` does not say."""

import re

from gatewright.graph.json_values import KeyPath

PART = r"""(?:"[^"]*"|'[^']*'|[\w-]+)"""
KEY = rf"{PART}(?:\s*\.\s*{PART})*"
HEADER = re.compile(rf"\s*\[+\s*({KEY})\s*\]+\s*(?:#.*)?$")
ASSIGNMENT = re.compile(rf"\s*({KEY})\s*=")


def line_of(path: KeyPath, text: str) -> int | None:
    """The line that sets this key, or else the nearest key or table around it."""
    lines = _lines_by_key(text)
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), None)


def _lines_by_key(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    for number, line in enumerate(text.split("\n"), start=1):
        if header := HEADER.match(line):
            key = table = _parts(header[1])
        elif assignment := ASSIGNMENT.match(line):
            key = (*table, *_parts(assignment[1]))
        else:
            continue
        for length in range(len(key)):
            lines.setdefault(key[: length + 1], number)
    return lines


def _parts(key: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(PART, key))
