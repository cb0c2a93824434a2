"""Turns rules about paths into bubblewrap's mounts.

The rule for the deepest path decides, and of two for one path, the later. Every path is resolved first, since a mount
lands where a link leads.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from gatewright.agents.search_path import real

ROOT = Path("/")
MOST_ENTRIES = 300  # of a layered folder, each of which costs a mount
MOST_LINKS = 40

Access = Literal[
    "read",
    "write",
    "deny",
    "private",  # an empty folder in memory
    "replace",  # `source` in its place, writable
    "layer",  # what it holds is read-only, and what is added goes to a folder of its own in `source`
    "show",  # readable if a private or replaced folder would have covered it. This lifts no denial
    "guard",  # the same, and read-only within a writable folder
    "link",  # to `source`
]
COVERED = ("private", "replace")


@dataclass(frozen=True)
class Rule:
    access: Access
    path: Path
    source: Path | None = None


def each(access: Access, paths: Iterable[Path]) -> list[Rule]:
    return [Rule(access, path) for path in paths]


def stand_in_for(path: Path, stand_ins: Path) -> Path:
    """Return the folder in `stand_ins` that takes what a step writes at `path`."""
    return stand_ins / quote(os.fsencode(path), safe="")


def options(rules: Sequence[Rule], fixed: Sequence[Rule]) -> list[str]:
    """`fixed` come after `rules`, and within what they deny no other rule counts."""
    sealed = [real(rule.path) for rule in fixed if rule.access == "deny"]
    rules = [*(rule for rule in rules if not any(map(real(rule.path).is_relative_to, sealed))), *fixed]
    resolved = [Rule(rule.access, real(rule.path), rule.source) for rule in rules]
    table = _Table(rule for rule in resolved if os.path.exists(rule.path))  # noqa: PTH110 (never raises)
    table.close_sockets()
    table.keep_links(rule.path for rule in rules if rule.access not in ("deny", "private", "layer"))
    table.layer(rule for rule in resolved if rule.access == "layer")
    table.pin_parents()
    return list(table.options())


class _Table:
    def __init__(self, rules: Iterable[Rule]) -> None:
        rules = list(rules)
        self._rules = {ROOT: Rule("read", ROOT)}
        self._rules |= {rule.path: rule for rule in rules if rule.access not in ("show", "guard", "layer")}
        self._named = set(self._rules)
        for rule in _outermost_first(rule for rule in rules if rule.access in ("show", "guard")):
            access = self._at(rule.path).access
            if access in COVERED or (access, rule.access) == ("write", "guard"):
                self._add(Rule("read", rule.path))

    def close_sockets(self) -> None:
        """A read-only mount does not stop a connection. One stays open if a rule names it or its folder."""
        for path in map(real, _sockets()):
            if self._at(path).access == "read" and path.parent not in self._named:
                self._add(Rule("deny", path))

    def keep_links(self, paths: Iterable[Path]) -> None:
        """A path must lead to the same place inside, and go on doing so outside."""
        for link in dict.fromkeys(link for path in paths for link in _links_to(path)):
            access = self._at(link.parent).access
            if access == "write":
                # Nothing can be mounted on a link, so its folder is rebuilt in memory, where replacing it does no harm.
                self._rebuild(Rule("private", link.parent), "write")
            elif access in ("private", "deny") and self._at(real(link)).access != "deny":
                self._add(Rule("link", link, link.readlink()))

    def layer(self, rules: Iterable[Rule]) -> None:
        for rule in _outermost_first(rules):
            assert rule.source
            with suppress(OSError):
                if rule.path != ROOT and self._at(rule.path).access == "read":
                    names = {entry.name: _is_folder(entry) for entry in rule.path.iterdir()}
                    if len(names) <= MOST_ENTRIES:
                        added = stand_in_for(rule.path, rule.source)
                        _tidy(added, names)
                        self._rebuild(Rule("layer", rule.path, added), "read")

    def pin_parents(self) -> None:
        """A mount point cannot be renamed, but a folder above it can, and would take it along."""
        for path in list(self._rules):
            outer = self._at(path.parent)
            if outer.access == "write":
                for folder in path.parents[: len(path.parts) - len(outer.path.parts) - 1]:
                    self._add(Rule("write", folder))

    def options(self) -> Iterator[str]:
        closed = []
        for rule in _outermost_first(self._rules.values()):
            path, source = str(rule.path), str(rule.source)
            match rule.access:
                case "read":
                    yield from ("--ro-bind-try", path, path)
                case "write":
                    yield from ("--bind-try", path, path)
                case "replace" | "layer":
                    yield from ("--bind", source, path)
                case "link":
                    yield from ("--symlink", source, path)
                case "private":
                    yield from ("--tmpfs", path)
                case "deny" if self._at(rule.path.parent).access in ("deny", "replace"):
                    pass
                case "deny" if rule.path.is_dir():
                    yield from ("--tmpfs", path)
                    closed.append(path)
                case "deny":
                    yield from ("--ro-bind", os.devnull, path)  # which cannot be opened, as no such mount has devices
            if rule.path == ROOT:
                yield from ("--dev", "/dev", "--proc", "/proc")
        for path in closed:  # last, since what is allowed within them needs a place to be mounted
            yield from ("--remount-ro", path)

    def _at(self, path: Path) -> Rule:
        while path not in self._rules:
            path = path.parent
        return self._rules[path]

    def _add(self, rule: Rule) -> None:
        self._rules.setdefault(rule.path, rule)

    def _rebuild(self, folder: Rule, access: Access) -> None:
        for entry in folder.path.iterdir():
            self._add(Rule("link", entry, entry.readlink()) if entry.is_symlink() else Rule(access, entry))
        self._rules[folder.path] = folder


def _outermost_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: len(rule.path.parts))


def _links_to(path: Path) -> Iterator[Path]:
    """Every link that is followed on the way there."""
    at, ahead, followed = ROOT, list(path.parts), 0
    while ahead and followed < MOST_LINKS:
        step = Path(os.path.normpath(at / ahead.pop(0)))
        if os.path.islink(step):  # noqa: PTH114 (never raises)
            yield step
            ahead[:0] = step.readlink().parts
            followed += 1
        else:
            at = step


def _sockets() -> set[Path]:
    try:
        rows = [line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines()]
    except OSError:
        return set()
    paths = {os.fsdecode(row[7]) for row in rows if row[7:] and row[7].startswith(b"/")}
    return {Path(path) for path in paths if os.path.exists(path)}  # noqa: PTH110 (never raises)


def _tidy(added: Path, mounted: dict[str, bool]) -> None:
    """Keep the folders and links that earlier steps added, unless they are in the way of a mount.

    `mounted` says of each name whether it is a folder, which may simply cover another.
    """
    added.mkdir(parents=True, exist_ok=True)
    for entry in added.iterdir():
        if not _is_folder(entry):
            if entry.name in mounted or not entry.is_symlink():
                entry.unlink()
        elif entry.name not in mounted:
            with suppress(OSError):
                entry.rmdir()  # if it is empty, it may be left from a mount
        elif not mounted[entry.name]:
            shutil.rmtree(entry)


def _is_folder(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()
