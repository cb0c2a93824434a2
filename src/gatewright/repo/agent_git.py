"""This module reads a `.git` folder that an agent has written to.

Git never runs in it, since its settings and hooks could run any program. Its refs are read as plain files, and no link
in it is followed: that would let an agent in the sandbox fetch what is outside.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from gatewright.repo import disk
from gatewright.repo.objects import is_id
from gatewright.repo.scanning import FolderReader, scan

_OBJECT_FILE = re.compile(r"[0-9a-f]{2}/[0-9a-f]+|pack/[^/]+\.(pack|idx)")
_LEFT_DETACHED = re.compile(r"^(\w+) (?!\1)\w+ [^\t\n]*\tcheckout: moving from [0-9a-f]{40,64} to ", re.MULTILINE)


class Tip(NamedTuple):
    kind: Literal["stash", "branch"]
    name: str
    commit: str


class Worktree(NamedTuple):
    path: Path
    head: str
    is_readable: bool


@dataclass(frozen=True)
class AgentGit:
    root: Path  # the folder that has the `.git`

    def read(self, path: str) -> bytes:
        return disk.read_regular(self.root, f".git/{path}")

    @cached_property
    def refs(self) -> dict[str, str]:
        loose = {path: self._text(path) for path in self._files("refs")}
        return {ref: id for ref, id in (packed_refs(self.read("packed-refs")) | loose).items() if is_id(id)}

    @property
    def head(self) -> str | None:
        return self._resolve("HEAD")

    def tips(self) -> Iterator[Tip]:
        """Yield every stash, branch and tag, and each commit at which a detached HEAD was left."""
        stashes = re.findall(r"^\w+ (\w+) ", self._text("logs/refs/stash"), re.MULTILINE)
        for number, commit in enumerate(filter(is_id, stashes[::-1] or [self.refs.get("refs/stash", "")])):
            yield Tip("stash", f"stash@{{{number}}}", commit)
        for ref, commit in sorted(self.refs.items()):
            if ref.startswith(("refs/heads/", "refs/tags/")):
                yield Tip("branch", ref.split("/", 2)[2], commit)
        for commit in filter(is_id, _LEFT_DETACHED.findall(self._text("logs/HEAD"))):
            yield Tip("branch", f"detached HEAD {commit[:10]}", commit)

    @cached_property
    def worktrees(self) -> list[Worktree]:
        found = []
        for file in self._files("worktrees"):
            folder, _, name = file.rpartition("/")
            if name == "gitdir" and (head := self._resolve(f"{folder}/HEAD")):
                record = self.root / ".git" / folder
                path = Path(os.path.realpath(record / self._text(file).replace("\0", ""))).parent
                # The agent can name any folder here. Only one that points back is a folder that it could write to.
                back = os.fsdecode(disk.read_regular(path, ".git")).strip().removeprefix("gitdir: ").replace("\0", "")
                found.append(Worktree(path, head, os.path.realpath(path / back) == os.path.realpath(record)))
        return found

    def link_objects(self, folder: Path, alternates: Iterable[Path]) -> None:
        """Make an object store that has this one's objects, and borrows only from `alternates`."""
        (folder / "info").mkdir(parents=True)
        (folder / "info/alternates").write_bytes(b"".join(os.fsencode(path) + b"\n" for path in alternates))
        for path in self._files("objects"):
            name = path.removeprefix("objects/")
            if _OBJECT_FILE.fullmatch(name) and not (source := self.root / ".git" / path).is_symlink():
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).symlink_to(source)

    def _resolve(self, file: str) -> str | None:
        text = self._text(file)
        return text if is_id(text) else self.refs.get(text.removeprefix("ref: "))

    def _text(self, path: str) -> str:
        return os.fsdecode(self.read(path)).strip()

    def _files(self, folder: str) -> list[str]:
        is_there = disk.is_folder(self.root / ".git") and disk.is_folder(self.root / ".git" / folder)
        return sorted(scan(FolderReader(self.root / ".git"), start=folder).files) if is_there else []


def packed_refs(content: bytes) -> dict[str, str]:
    return {ref: id for id, ref in re.findall(r"^(\w+) (refs/.+)$", os.fsdecode(content), re.MULTILINE)}
