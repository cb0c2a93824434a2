"""Reads a patch into files and numbered lines. Lines are read only on demand, since a page shows few of a large one."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from gatewright.engine.candidates import printable

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
FIELD = re.compile(rb"^(rename from|rename to|new file mode|deleted file mode|old mode|new mode|Binary) (.*)", re.M)
MODES = {b"100644": "not executable", b"100755": "executable", b"120000": "symbolic link", b"160000": "submodule"}


class Line(NamedTuple):
    sign: str  # +, - or a space; @ for the heading of a hunk, and \ for git's remark on the line before
    old: int
    new: int
    text: str


@dataclass(frozen=True)
class FilePatch:
    path: str
    old_path: str | None  # if it was renamed
    status: Literal["added", "modified", "deleted", "renamed"]
    mode: str  # in words, if it has changed or is unusual
    is_binary: bool
    added: int
    removed: int
    size: int  # in lines, with the unchanged ones
    hunks: bytes

    def lines(self) -> Iterator[Line]:
        old = new = 0
        for line in self.hunks.decode(errors="replace").split("\n")[1:]:
            sign = line[0]
            if sign == "@" and (start := HUNK.match(line)):
                old, new = int(start[1]), int(start[2])
                yield Line(sign, old, new, line)
            else:
                yield Line(sign, old, new, line[1:])
                old += sign in " -"
                new += sign in " +"


def read_patch(patch: bytes) -> list[FilePatch]:
    """Every line of a file's content has a sign in front, so none can pass for a heading."""
    return [_file(section) for section in (b"\n" + patch.removesuffix(b"\n")).split(b"\ndiff --git ")[1:]]


def _file(section: bytes) -> FilePatch:
    header, start, rest = section.partition(b"\n@@ ")
    names, _, details = header.partition(b"\n")
    fields, hunks = dict(FIELD.findall(details)), start + rest
    created, renamed = fields.get(b"new file mode"), fields.get(b"rename to")
    mode = fields.get(b"new mode") or (created if created != b"100644" else None)
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    return FilePatch(
        # Unless it was renamed, the heading has one name twice, whatever spaces are in it.
        path=_name(renamed) if renamed else _name(names[len(names) // 2 + 1 :], b"b/"),
        old_path=_name(fields[b"rename from"]) if renamed else None,
        status="renamed"
        if renamed
        else "added"
        if created
        else "deleted"
        if b"deleted file mode" in fields
        else "modified",
        mode=MODES.get(mode or b"", ""),
        is_binary=b"Binary" in fields,
        added=added,
        removed=removed,
        size=added + removed + hunks.count(b"\n "),
        hunks=hunks,
    )


def _name(spelled: bytes, prefix: bytes = b"") -> str:
    if spelled.startswith(b'"'):
        spelled = codecs.decode(spelled[1:-1], "unicode_escape").encode("latin-1")
    return printable([os.fsdecode(spelled.removeprefix(prefix))])[0]
