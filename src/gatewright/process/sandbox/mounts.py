"""This module turns rules about paths into bubblewrap's mounts.

A path that no rule covers is absent. The rule for the deepest path decides, and of two for one path, the later. Every
path is resolved first, so that no link leads around a denial. The links on the way to it are then made again inside.

Say that ~/.local/bin/poetry is a link into ~/tools/poetry, and that both are shown:

    replace  /home/me               --bind    .../writer-0/home /home/me
    show     /home/me/.local/bin    --ro-bind /home/me/.local/bin ...
    show     /home/me/tools/poetry  --ro-bind /home/me/tools/poetry ...
    deny     /home/me/held-out      nothing, since it is absent already. But no `show` can bring it back
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Literal

from gatewright.process.environment import path_at, real

ROOT = Path("/")
MOST_LINKS = 40

Access = Literal[
    "read",
    "write",
    "deny",
    "hide",  # absent, unless something in it is shown
    "private",  # an empty folder in memory
    "replace",  # the folder `source` in its place, writable
    "text",  # a read-only file with `text` in its place, even if it is a link
    "show",  # readable. Unlike `read`, this lifts no denial and leaves a writable path writable
    "guard",  # the same, but read-only within a writable folder
    "link",  # to `source`
]
VISIBLE = ("read", "write")
STAND_INS = ("private", "replace")


@dataclass(frozen=True)
class Rule:
    access: Access
    path: Path
    source: Path | None = None
    text: str = ""


def each(access: Access, paths: Iterable[Path]) -> list[Rule]:
    return [Rule(access, path) for path in paths]


class Mounts:
    def __init__(self, rules: Sequence[Rule], fixed: Sequence[Rule]) -> None:
        """Make the mounts. `fixed` come after `rules`, and within what they deny no other rule counts."""
        self._sealed = {real(rule.path) for rule in fixed if rule.access == "deny"}
        resolved = [(rule, _resolved(rule)) for rule in filter(_can_be_mounted, dict.fromkeys(reversed(rules)))][::-1]
        resolved = [(named, rule) for named, rule in resolved if not self.is_sealed(rule.path)]
        resolved += [(rule, _resolved(rule)) for rule in filter(_can_be_mounted, fixed)]

        self._rules = {ROOT: Rule("hide", ROOT)}
        self._rules |= {rule.path: rule for _, rule in resolved if rule.access not in ("show", "guard")}
        self._show(rule for _, rule in resolved if rule.access in ("show", "guard"))
        self._close_sockets()
        self.exposed_links: dict[Path, Path] = {}  # which a step could replace, with their targets
        # A path that resolves to itself has no link on the way.
        linked = (named for named, rule in resolved if named.path != rule.path and rule.access not in ("deny", "hide"))
        self._keep_links(rule.path.parent if rule.access == "text" else rule.path for rule in linked)
        self._pin_parents()

    def is_sealed(self, path: Path) -> bool:
        return any(path.parts[: len(each.parts)] == each.parts for each in self._sealed)

    def has(self, path: Path) -> bool:
        """Return whether a step finds something of the machine's at this resolved path."""
        return self._at(path).access in (*VISIBLE, "text") or any(each.is_relative_to(path) for each in self._rules)

    def options(self, texts: Path, overlays: Mapping[Path, Path]) -> Iterator[str]:
        """Yield the options. The files of the `text` rules are written to the empty folder `texts`."""
        read_only = [ROOT]
        above_others = {folder for path in self._rules for folder in _parents(path)}
        yield from ("--dev", "/dev", "--proc", "/proc")
        for number, rule in enumerate(_outermost_first(self._rules.values())):
            path, source, outer = str(rule.path), str(rule.source), self._at(_parent(rule.path))
            if outer.access == "replace":
                _clear_the_way(outer, rule)
                if outer.source and outer.source in overlays:
                    _clear_the_way(replace(outer, source=overlays[outer.source]), rule)
            match rule.access:
                case "read" if outer.access == "read":
                    pass
                case "read":
                    yield from ("--ro-bind-try", path, path)
                case "write":
                    yield from ("--bind-try", path, path)
                case "replace":
                    yield from ("--bind", source, path)
                case "link":
                    yield from ("--symlink", source, path)
                case "private":
                    yield from ("--tmpfs", path)
                case "text":
                    (texts / str(number)).write_bytes(os.fsencode(rule.text))
                    yield from ("--ro-bind", str(texts / str(number)), path)
                case _ if outer.access not in (*VISIBLE, *STAND_INS):
                    pass  # it is absent already
                case _ if outer.access in STAND_INS and rule.path not in above_others:
                    pass  # the same, and no folder has to be made for what is mounted within it
                case _ if rule.path.is_dir():
                    yield from ("--tmpfs", path)
                    read_only.append(rule.path)
                case _:
                    yield from ("--ro-bind", os.devnull, path)  # which cannot be opened, as no such mount has devices
        for folder in read_only:  # last, since what is allowed within them needs a place to be mounted
            yield from ("--remount-ro", str(folder))

    def _show(self, rules: Iterable[Rule]) -> None:
        for rule in _outermost_first(rules):
            access = self._at(rule.path).access
            if access in ("hide", *STAND_INS) or (access, rule.access) == ("write", "guard"):
                self._add(Rule("read", rule.path))

    def _close_sockets(self) -> None:
        """Cover the sockets, since a read-only mount does not stop a connection.

        One stays open if a rule names it or its folder.
        """
        for path in map(real, _sockets()):
            if self._at(path).access == "read" and path.parent not in self._rules:
                self._add(Rule("deny", path))

    def _pin_parents(self) -> None:
        """Make the folders above each mount into mount points.

        A mount point cannot be renamed, but a folder above it can, and would take it along.
        """
        for path in list(self._rules):
            outer = self._at(_parent(path))
            if outer.access == "write":
                for folder in path.parents[: len(path.parts) - len(outer.path.parts) - 1]:
                    self._add(Rule("write", folder))

    def _keep_links(self, paths: Iterable[Path]) -> None:
        """Recreate the links on the way to each path.

        A path must lead to the same place inside, and go on doing so outside.
        """
        mirrored = []
        for link in dict.fromkeys(link for path in paths for link in _links_to(path)):
            access, target = self._at(link.parent).access, real(link)
            if access == "write":
                self.exposed_links[link] = link.readlink()
                self._add(Rule("write", link.parent))
            elif access == "read" or self._at(target).access == "deny":
                continue
            elif access == "replace" and target.is_dir() and self._at(target).access == "hide":
                mirrored.append((link, target))
            else:
                self._add(Rule("link", link, Path(os.path.normpath(link.parent / link.readlink()))))
        # If ~/.cargo leads to another disk, it has to stay a folder that cargo can write to, with `bin` inside.
        for link, target in mirrored:
            for path, rule in list(self._rules.items()):
                if target in path.parents and self._at(path.parent).access == "hide" and rule.access != "deny":
                    self._add(Rule("link", link / path.relative_to(target), path))

    def _at(self, path: Path) -> Rule:
        while path not in self._rules:
            path = _parent(path)
        return self._rules[path]

    def _add(self, rule: Rule) -> None:
        self._rules.setdefault(rule.path, rule)


@lru_cache(maxsize=4096)  # every step asks about the same paths, and making a Path is slow
def _parent(path: Path) -> Path:
    return path.parent


def _parents(path: Path) -> Iterator[Path]:
    while path != (path := _parent(path)):
        yield path


def _resolved(rule: Rule) -> Rule:
    path = real(rule.path.parent) / rule.path.name if rule.access == "text" else real(rule.path)
    return rule if path == rule.path else replace(rule, path=path)


def _can_be_mounted(rule: Rule) -> bool:
    return rule.access in ("replace", "text") or os.path.exists(rule.path)  # noqa: PTH110 (never raises)


def _outermost_first(rules: Iterable[Rule]) -> list[Rule]:
    return sorted(rules, key=lambda rule: len(rule.path.parts))


def _clear_the_way(outer: Rule, rule: Rule) -> None:
    """Delete what an earlier step left where this rule's mount point goes. Bubblewrap would follow a link there."""
    assert outer.source
    place = outer.source
    *folders, name = rule.path.relative_to(outer.path).parts
    for folder in folders:
        place.chmod(0o700)
        place /= folder
        if place.is_symlink() or not place.is_dir():
            place.unlink(missing_ok=True)
            return
    place.chmod(0o700)
    place /= name
    if place.is_symlink() or not place.is_dir():
        place.unlink(missing_ok=True)
    elif rule.access in ("link", "text") or rule.path.is_file():
        shutil.rmtree(place)


def _links_to(path: Path) -> Iterator[Path]:
    """Yield every link that is followed on the way there."""
    at, ahead, followed = ROOT, list(path.parts), 0
    while ahead and followed < MOST_LINKS:
        step = path_at(os.path.normpath(os.path.join(at, ahead.pop(0))))  # noqa: PTH118 (this makes no Path)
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
