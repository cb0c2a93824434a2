"""This module reads trees, indexes and blobs, and writes commits."""

import io
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator, KeysView, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from gatewright.repo import batch, disk
from gatewright.repo.git import Git, GitError, nul_separated

EXECUTABLE = "100755"
SYMLINK = "120000"
SUBMODULE = "160000"
FOLDER = "040000"
OF_INDEX, OF_TREE = 1, 2  # which field of a row is the id
SCANS = 30  # for a path, after which taking it all apart would have been quicker
MOST_RECENT = 64
RECENT_CHARACTERS = 16_000_000  # parsed, a listing takes about four bytes for each
_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_RECENT: dict[tuple[Path, str], "Listing"] = {}
_MUTEX = threading.Lock()
PLAIN_PACKS = ("pack.packSizeLimit=0", "pack.useBitmaps=false", "pack.writeReverseIndex=false")


class TreeEntry(NamedTuple):
    mode: str
    id: str


Entries = Mapping[str, TreeEntry]


class Listing(Entries):
    """A listing is all of a tree or an index.

    A step looks at a few of its many entries, so each is taken apart only on demand.
    """

    def __init__(self, output: str, id_field: int) -> None:
        self._output = output
        self._id_field = id_field
        self._asked = 0
        self._parts: dict[str, Listing] = {}  # by a text in their rows. Each step of a round looks for the same

    @cached_property
    def _details(self) -> dict[str, str]:
        rows = map(str.partition, self._output.split("\0")[:-1], repeat("\t"))
        return {path: details for details, _, path in rows if not details.startswith(FOLDER)}

    @cached_property
    def folders(self) -> set[str]:
        if self._id_field == OF_INDEX:
            return disk.folders_of(self._details)
        return {row.partition("\t")[2] for row in self._rows_with(f"{FOLDER} ") if row.startswith(FOLDER)}

    def keys(self) -> KeysView[str]:
        return self._details.keys()

    def __getitem__(self, path: str) -> TreeEntry:
        fields = self._details[path].split()
        return TreeEntry(fields[0], fields[self._id_field])

    def __contains__(self, path: object) -> bool:
        self._asked += 1
        return path in self._details if self._asked > SCANS else path in self.at(str(path))

    def __iter__(self) -> Iterator[str]:
        return iter(self._details)

    def __len__(self) -> int:
        return len(self._details)

    def lacking_from(self, other: "Listing") -> list[str]:
        rows = set() if other is self else set(self._output.split("\0")).difference(other._output.split("\0"))
        return [path for path in self._part(rows - {""}) if path not in other]

    def at(self, name: str) -> list[str]:
        """Return the file at this path, or those in the folder there."""
        found = self._part_with(f"\t{name}")
        return [path for path in found if path == name or path.startswith(f"{name}/")]

    def mentioning(self, *texts: str) -> list[str]:
        """Return the files that have one of these texts in their path."""
        return sorted({path for text in texts for path in self._part_with(text) if text in path})

    def named(self, name: str) -> Entries:
        """Return the regular files with this name, in any folder."""
        found = self._part_with(f"{name}\0")
        return {
            path: found[path]
            for path in found
            if path.rpartition("/")[2] == name and found[path].mode not in (SYMLINK, SUBMODULE)
        }

    @cached_property
    def submodules(self) -> dict[str, str]:
        return {path: entry.id for path, entry in self._part_with(f"{SUBMODULE} ").items() if entry.mode == SUBMODULE}

    def _part_with(self, text: str) -> "Listing":
        if text not in self._parts:
            self._parts[text] = self._part(self._rows_with(text))
        return self._parts[text]

    def _part(self, rows: Iterable[str]) -> "Listing":
        return Listing("".join(f"{row}\0" for row in rows), self._id_field)

    def _rows_with(self, text: str) -> Iterator[str]:
        output, end = self._output, 0
        while (at := output.find(text, end)) >= 0:
            end = output.index("\0", at) + 1
            yield output[output.rfind("\0", 0, at) + 1 : end - 1]


def is_id(revision: str) -> bool:
    return _ID.fullmatch(revision) is not None


def tree_of(git: Git, revision: str) -> str:
    """Return the id of a commit's tree, or of a tree."""
    return (_tree_of_id if is_id(revision) else _find_tree)(git, revision)


def _find_tree(git: Git, revision: str) -> str:
    tree = os.fsdecode(batch.cat_file(git, "--batch-check=%(objectname)", [f"{revision}^{{tree}}"])).strip()
    if not is_id(tree):
        raise GitError("git cat-file", os.fsencode(f"there is no commit {revision}"))
    return tree


_tree_of_id = lru_cache(maxsize=1024)(_find_tree)


def tree_entries(git: Git, commit: str, *paths: str) -> Listing:
    if paths or not is_id(commit):
        return _list_tree(git, commit, *paths)
    # What an id names never changes, and the steps of a round ask about the same few again and again.
    key = git.cwd, tree_of(git, commit)
    with _MUTEX:
        known = _RECENT.pop(key, None)
    listing = _list_tree(git, commit) if known is None else known
    with _MUTEX:
        _RECENT[key] = listing
        while len(_RECENT) > 1 and (
            len(_RECENT) > MOST_RECENT or sum(len(each._output) for each in _RECENT.values()) > RECENT_CHARACTERS
        ):
            del _RECENT[next(iter(_RECENT))]
    return listing


def _list_tree(git: Git, commit: str, *paths: str) -> Listing:
    return Listing(
        os.fsdecode(git.run("ls-tree", "-r", "-t", "-z", "--full-tree", commit, "--", *paths).stdout), OF_TREE
    )


def index_entries(git: Git) -> Listing:
    return Listing(os.fsdecode(git.run("ls-files", "-z", "--stage").stdout), OF_INDEX)


def put_in_index(git: Git, entries: Entries) -> None:
    """Add entries to the index.

    The entries get no file times, so git will not take the files on disk to match them without looking.
    """
    rows = (f"{entry.mode} {entry.id}\t{path}" for path, entry in entries.items())
    git.run("update-index", "-z", "--index-info", stdin=nul_separated(rows))


def contents(git: Git, files: Entries) -> dict[str, bytes]:
    if not files:
        return {}
    output = io.BytesIO(batch.cat_file(git, "--batch=%(objectsize)", [entry.id for entry in files.values()]))
    return {path: output.read(int(output.readline()) + 1)[:-1] for path in files}


def total_size(git: Git, files: Entries) -> int:
    sizes = batch.cat_file(git, "--batch-check=%(objectsize)", [entry.id for entry in files.values()])
    return sum(int(size) for size in sizes.splitlines() if size.isdigit())


def write_commit(git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool = False) -> str:
    options = [word for parent in parents for word in ("-p", parent)]
    text = message.replace("\0", "").rstrip("\n") + "\n"
    signing = "--gpg-sign" if sign else "--no-gpg-sign"
    return git.text("commit-tree", signing, *options, tree, stdin=text.encode(errors="replace"))


def is_ancestor(git: Git, ancestor: str, descendant: str) -> bool:
    return git.succeeds("merge-base", "--is-ancestor", ancestor, descendant)


# Objects for a git directory that may not borrow any, since the lender's include the hidden files


def give_objects(git: Git, objects: Path, cache: Path, git_dir: Path, history: list[str]) -> None:
    """Copy in the commits of `history`, oldest first, with their files and nothing else.

    Each has a pack of what the one before lacks, which is kept in `cache`. So a base is packed once, and not each step.
    """
    cache.mkdir(exist_ok=True)
    for folder in cache.iterdir():
        if folder.name not in history:
            disk.remove(folder)
    for before, commit in zip([None, *history], history, strict=False):
        if not any((cache / commit).glob("*.idx")):
            _pack(
                git, objects, cache / commit, f"{commit}\n^{before}\n" if before else f"--shallow {commit}\n{commit}\n"
            )
        # Not links, through which an agent could spoil them for the next one.
        shutil.copytree(cache / commit, git_dir / "objects/pack", dirs_exist_ok=True)
    (git_dir / "shallow").write_text(f"{history[0]}\n")


def give_commit(git: Git, objects: Path, cache: Path, git_dir: Path, commit: str) -> None:
    """Copy in one more commit with its history. The caller has made sure that no hidden file is in that."""
    _pack(git, objects, cache / "extra", f"{commit}\n")
    shutil.copytree(cache / "extra", git_dir / "objects/pack", dirs_exist_ok=True)


def _pack(git: Git, objects: Path, folder: Path, revisions: str) -> None:
    # Git drafts a pack among the objects and then renames it, which fails if they are on another disk.
    draft = folder.with_name("draft")
    (draft / "info").mkdir(parents=True)
    (draft / "info/alternates").write_bytes(os.fsencode(objects) + b"\n")
    git = git.with_variables(GIT_OBJECT_DIRECTORY=draft).with_config(*PLAIN_PACKS)
    git.run("pack-objects", "--revs", "--quiet", "--window=0", str(draft / "pack/pack"), stdin=revisions.encode())
    disk.remove(folder)
    (draft / "pack").rename(folder)
    disk.remove(draft)
