"""This module turns rules about paths into bubblewrap's mounts.

A path that no rule covers is absent. The rule for the deepest path decides, and of two for one path, the later. Every
path is resolved first, so that no link leads around a denial. The links on the way to it are then made again inside.

Say that ~/.local/bin/poetry is a link into ~/tools/poetry, and that both are shown:

    replace  /home/me               --bind    .../writer-0/home /home/me
    show     /home/me/.local/bin    --ro-bind /home/me/.local/bin ...
    show     /home/me/tools/poetry  --ro-bind /home/me/tools/poetry ...
    deny     /home/me/held-out      nothing, since it is absent already. But no `show` can bring it back
"""

# Every step has some hundred rules, and a Path is slow to make, compare and take apart. So within `Mounts` it is a str.
# ruff: noqa: PTH110, PTH115, PTH118

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from gatewright.process.environment import path_at

ROOT = "/"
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


class Rule(NamedTuple):
    access: Access
    path: Path
    source: Path | None = None
    text: str = ""


def each(access: Access, paths: Iterable[Path]) -> list[Rule]:
    return [Rule(access, path) for path in paths]


class Mounts:
    def __init__(self, rules: Sequence[Rule], fixed: Sequence[Rule]) -> None:
        """Make the mounts. `fixed` come after `rules`, and within what they deny no other rule counts."""
        self._links = _Links()
        self._sealed = tuple(_as_prefix(self._links.real(str(rule.path))) for rule in fixed if rule.access == "deny")
        placed = self._placed(reversed(dict.fromkeys(reversed(rules))))
        placed = [*((path, rule) for path, rule in placed if not self.is_sealed(path)), *self._placed(fixed)]

        self._rules = {ROOT: Rule("hide", Path(ROOT))}  # by the resolved path
        self._rules |= {path: rule for path, rule in placed if rule.access not in ("show", "guard")}
        self._show((path, rule) for path, rule in placed if rule.access in ("show", "guard"))
        self._close_sockets()
        self.exposed_links: dict[Path, Path] = {}  # which a step could replace, with their targets
        # A path that resolves to itself has no link on the way.
        linked = (rule for path, rule in placed if path != str(rule.path) and rule.access not in ("deny", "hide"))
        self._keep_links(rule.path.parent if rule.access == "text" else rule.path for rule in linked)
        self._pin_parents()

    def is_sealed(self, path: Path | str) -> bool:
        return _as_prefix(str(path)).startswith(self._sealed)

    def has(self, path: Path) -> bool:
        """Return whether a step finds something of the machine's at this resolved path."""
        is_above_a_rule = any(_as_prefix(each).startswith(_as_prefix(str(path))) for each in self._rules)
        return self._access(str(path)) in (*VISIBLE, "text") or is_above_a_rule

    def options(self, texts: Path, overlays: Mapping[Path, Path]) -> Iterator[str]:
        """Yield the options. The files of the `text` rules are written to the empty folder `texts`."""
        read_only = [ROOT]
        above_others = {folder for path in self._rules for folder in _parents(path)}
        yield from ("--dev", "/dev", "--proc", "/proc")
        for number, (path, rule) in enumerate(_outermost_first(self._rules.items())):
            outer_path = self._covering(_parent(path))
            source, outer = str(rule.source), self._rules[outer_path]
            if outer.access == "replace":
                assert outer.source
                for stand_in in filter(None, (outer.source, overlays.get(outer.source))):
                    _clear_the_way(stand_in, path.removeprefix(_as_prefix(outer_path)), rule)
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
                    yield from ("--ro-bind", f"{texts}/{number}", path)
                case _ if outer.access not in (*VISIBLE, *STAND_INS):
                    pass  # it is absent already
                case _ if outer.access in STAND_INS and path not in above_others:
                    pass  # the same, and no folder has to be made for what is mounted within it
                case _ if rule.path.is_dir():
                    yield from ("--tmpfs", path)
                    read_only.append(path)
                case _:
                    yield from ("--ro-bind", os.devnull, path)  # which cannot be opened, as no such mount has devices
        for folder in read_only:  # last, since what is allowed within them needs a place to be mounted
            yield from ("--remount-ro", folder)

    def _placed(self, rules: Iterable[Rule]) -> list[tuple[str, Rule]]:
        """Return the rules that can be mounted, each with its resolved path."""
        placed = []
        for rule in rules:
            path = str(rule.path)
            if rule.access == "text":
                placed.append((os.path.join(self._links.real(str(rule.path.parent)), rule.path.name), rule))
            elif rule.access == "replace" or os.path.exists(path):
                placed.append((self._links.real(path), rule))
        return placed

    def _show(self, placed: Iterable[tuple[str, Rule]]) -> None:
        for path, rule in _outermost_first(placed):
            access = self._access(path)
            if access in ("hide", *STAND_INS) or (access, rule.access) == ("write", "guard"):
                self._add("read", path)

    def _close_sockets(self) -> None:
        """Cover the sockets, since a read-only mount does not stop a connection.

        One stays open if a rule names it or its folder.
        """
        for path in map(self._links.real, _sockets()):
            if self._access(path) == "read" and _parent(path) not in self._rules:
                self._add("deny", path)

    def _pin_parents(self) -> None:
        """Make the folders above each mount into mount points.

        A mount point cannot be renamed, but a folder above it can, and would take it along.
        """
        for path in list(self._rules):
            if self._access(_parent(path)) == "write":
                for folder in list(takewhile(lambda folder: folder not in self._rules, _parents(path))):
                    self._add("write", folder)

    def _keep_links(self, paths: Iterable[Path]) -> None:
        """Recreate the links on the way to each path.

        A path must lead to the same place inside, and go on doing so outside.
        """
        mirrored = []
        for link in dict.fromkeys(link for path in paths for link in self._links.on_the_way_to(path)):
            access, target = self._access(_parent(link)), self._links.real(link)
            if access == "write":
                self.exposed_links[Path(link)] = Path(link).readlink()
                self._add("write", _parent(link))
            elif access == "read" or self._access(target) == "deny":
                continue
            elif access == "replace" and Path(target).is_dir() and self._access(target) == "hide":
                mirrored.append((link, _as_prefix(target)))
            else:
                self._add("link", link, os.path.normpath(os.path.join(_parent(link), os.readlink(link))))
        # If ~/.cargo leads to another disk, it has to stay a folder that cargo can write to, with `bin` inside.
        for link, prefix in mirrored:
            for path, rule in list(self._rules.items()):
                is_inside = path != ROOT and path.startswith(prefix)
                if is_inside and self._access(_parent(path)) == "hide" and rule.access != "deny":
                    self._add("link", f"{link}/{path.removeprefix(prefix)}", path)

    def _covering(self, path: str) -> str:
        """Return the path of the rule that decides about this one."""
        while path not in self._rules:
            path = _parent(path)
        return path

    def _access(self, path: str) -> Access:
        return self._rules[self._covering(path)].access

    def _add(self, access: Access, path: str, source: str | None = None) -> None:
        self._rules.setdefault(path, Rule(access, path_at(path), path_at(source) if source else None))


class _Links:
    """This class follows the links in a sandbox's paths. They share most of their folders, so it looks at each once."""

    def __init__(self) -> None:
        self._is_link = cache(os.path.islink)

    def real(self, path: str) -> str:
        is_plain = path.startswith(ROOT) and not path.startswith("//") and "/../" not in f"{path}/"
        return path if is_plain and not any(map(self._is_link, (path, *_parents(path)))) else os.path.realpath(path)

    def on_the_way_to(self, path: Path) -> Iterator[str]:
        """Yield every link that is followed on the way there."""
        at, ahead, followed = ROOT, list(path.parts), 0
        while ahead and followed < MOST_LINKS:
            step = os.path.normpath(os.path.join(at, ahead.pop(0)))
            if self._is_link(step):
                yield step
                ahead[:0] = path_at(os.readlink(step)).parts
                followed += 1
            else:
                at = step


def _as_prefix(path: str) -> str:
    """Return what the paths within a folder begin with."""
    return path if path == ROOT else f"{path}/"


def _parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def _parents(path: str) -> Iterator[str]:
    while path != ROOT:
        yield (path := _parent(path))


def _outermost_first(placed: Iterable[tuple[str, Rule]]) -> list[tuple[str, Rule]]:
    return sorted(placed, key=lambda each: _as_prefix(each[0]).count("/"))


def _clear_the_way(stand_in: Path, inside: str, rule: Rule) -> None:
    """Delete what an earlier step left where this rule's mount point goes. Bubblewrap would follow a link there."""
    place = stand_in
    *folders, name = inside.split("/")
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


def _sockets() -> set[str]:
    try:
        rows = [line.split(maxsplit=7) for line in Path("/proc/net/unix").read_bytes().splitlines()]
    except OSError:
        return set()
    paths = {os.fsdecode(row[7]) for row in rows if row[7:] and row[7].startswith(b"/")}
    return {str(Path(path)) for path in paths if os.path.exists(path)}
