"""This module keeps the work that an agent made and that its snapshot does not hold.

That is work in a stash, on another branch, at a detached HEAD, in another worktree, in a nested repository or in a
submodule. Each piece becomes one commit on top of the commit that the agent started from.
"""

import tempfile
from collections import ChainMap, Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from gatewright.events.jobs import SetAside
from gatewright.repo import disk
from gatewright.repo.agent_git import AgentGit, Tip, Worktree, packed_refs
from gatewright.repo.checkout import GIVEN_REFS, Checkout, empty_index, sizes_of, store, update_index
from gatewright.repo.disk import parents
from gatewright.repo.git import Git, GitError
from gatewright.repo.hidden_files import Hides
from gatewright.repo.ignores import is_dropping, without_tool_output
from gatewright.repo.objects import SUBMODULE, Entries, TreeEntry, contents, put_in_index, tree_entries, write_commit
from gatewright.repo.scanning import FolderReader, remove_what_blocks_git, scan

Kind = Literal["stash", "branch", "nested"]
Changes = dict[str, tuple[TreeEntry, TreeEntry]]  # each path's entry before and after
ABSENT = "000000"  # the mode of a file that is not there
RAW_DIFF = ("diff-tree", "-r", "-z", "--root", "--no-renames", "--no-commit-id")
MANY = 10


@dataclass
class Keeper:
    checkout: Checkout
    start: str  # the commit that the files were reset to
    tree: str  # of the snapshot
    ignored: Entries  # the files that are kept beside the snapshot
    bytes_left: int
    hides: Hides
    kept: list[SetAside] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)  # what is hidden, too large or unreadable

    def keep_other_work(self, own: AgentGit) -> None:
        """Keep what is in the workspace's own `.git`. This runs no git unless a ref is at a commit that is new."""
        known = _given(self.checkout) | {own.head or self.start}
        for tip in _new_tips(own, known):
            with self._reading(own, self.checkout, tip.name) as git:
                self._keep(git, tip.kind, tip.name, _changes(git, tip, known))
        for worktree in own.worktrees:
            name = f"worktree {worktree.path.name}"
            with self._reading(own, self.checkout, name) as git:
                tip = Tip("branch", name, self._with_uncommitted(git, worktree))
                self._keep(git, "branch", name, _changes(git, tip, known))

    def keep_nested(self, folder: str) -> None:
        nested = AgentGit(self.checkout.path / folder)
        # What a clone has fetched is not the agent's work.
        fetched = {id for ref, id in nested.refs.items() if ref.startswith(("refs/remotes/", "refs/tags/"))}
        known = fetched if b"[remote " in nested.read("config") else set()
        if (head := nested.head) and head not in known:
            with self._reading(nested, self.checkout, f"{folder}/.git") as git:
                commits = git.run("rev-list", "--topo-order", "--stdin", stdin=_range(head, known)).stdout
                versions = _parse(git.text(*RAW_DIFF, "--stdin", stdin=commits))
                unheld = [self._unheld(git, {f"{folder}/{path}": pair}) for path, pair in reversed(versions)]
                changes = {path: pair for each in unheld for path, pair in each.items() if pair[1].mode != ABSENT}
                self._keep(git, "nested", folder, changes, history=None if known else head)
        self._keep_tips(nested, self.checkout, folder, known | {head} if head else known)

    def keep_submodule(self, folder: str, inner: Checkout | None, edited: list[str]) -> None:
        """Keep the files that were edited in it, and its stashes and branches."""
        if sizes := sizes_of(self.checkout.path, edited):
            dropped, _ = oversized(sizes, self.bytes_left, ())
            files = store(self.checkout, [path for path in sizes if path not in dropped])
            changes = {path: (TreeEntry(ABSENT, ""), entry) for path, entry in files.items()}
            self._keep(self.checkout.git, "nested", folder, changes)
        if inner:
            own = AgentGit(inner.path)
            self._keep_tips(own, inner, folder, _given(inner) | ({own.head} if own.head else set()))

    def _keep_tips(self, source: AgentGit, borrower: Checkout, folder: str, known: set[str]) -> None:
        for tip in _new_tips(source, known):
            with self._reading(source, borrower, f"{folder} ({tip.name})") as git:
                changes = {f"{folder}/{path}": pair for path, pair in _changes(git, tip, known).items()}
                self._keep(git, "nested", folder, changes)

    @contextmanager
    def _reading(self, source: AgentGit, borrower: Checkout, name: str) -> Iterator[Git]:
        """Give the engine's git the agent's objects. A damaged `.git` must not cost the agent its snapshot."""
        with tempfile.TemporaryDirectory(dir=self.checkout.git_dir) as scratch:
            objects = Path(scratch, "objects")
            try:
                # The user's objects include the hidden files.
                source.link_objects(objects, [] if borrower.depth else [borrower.lender.objects])
                git = self.checkout.git.with_variables(GIT_OBJECT_DIRECTORY=objects, GIT_INDEX_FILE=f"{scratch}/index")
                shallow = Path(scratch, "shallow")
                shallow.write_bytes(source.read("shallow"))
                yield git.with_variables(GIT_SHALLOW_FILE=shallow)
            except GitError:
                self.lost.append(name)

    def _with_uncommitted(self, git: Git, worktree: Worktree) -> str:
        if not worktree.is_readable:
            return worktree.head
        self.lost += remove_what_blocks_git(worktree.path, scan(FolderReader(worktree.path)))
        git = replace(git, cwd=worktree.path).with_variables(GIT_WORK_TREE=worktree.path)
        git.run("read-tree", worktree.head)
        paths = git.fields("ls-files", "-z", "-m", "--others", "--exclude-standard", *self.checkout.exclusions)
        sizes = sizes_of(worktree.path, without_tool_output(paths, ()))
        dropped, names = oversized(sizes, self.bytes_left, ())
        self.lost += names
        update_index(git, [path for path in paths if not disk.look(worktree.path, path)], "--force-remove")
        update_index(git, [path for path in sizes if path not in dropped], "--add", "--replace")
        return write_commit(git, git.text("write-tree"), [worktree.head], "Uncommitted")

    def _keep(self, git: Git, kind: Kind, name: str, changes: Changes, history: str | None = None) -> None:
        files = {path: after for path, (_, after) in self._unheld(git, changes).items()}
        self.lost += filter(self.hides, files)
        files = {path: entry for path, entry in files.items() if not self.hides(path)}
        blobs = {path: entry.id for path, entry in files.items() if entry.mode != ABSENT}
        listed = git.text("cat-file", "--batch-check=%(objectsize)", stdin=_lines(blobs.values())).splitlines()
        sizes = {path: int(size) if size.isdigit() else 0 for path, size in zip(blobs, listed, strict=True)}
        dropped, names = oversized(sizes, self.bytes_left, ())
        self.lost += names
        if not (files := {path: entry for path, entry in files.items() if path not in dropped}):
            return
        self.bytes_left -= sum(size for path, size in sizes.items() if path not in dropped)
        self._import(git, (id for path, id in blobs.items() if path not in dropped))
        parents = [self.start, *([history] if history and self._import_history(git, name, history) else [])]
        ours = empty_index(self.checkout)
        ours.run("read-tree", self.start)
        put_in_index(ours, files)
        commit = write_commit(self.checkout.lender.git, ours.text("write-tree"), parents, f"Set aside: {name}")
        self.kept.append(SetAside(kind, name, commit, tuple(sorted(files))))

    def _import_history(self, git: Git, name: str, head: str) -> bool:
        objects = git.text("rev-list", "--objects", "--no-object-names", head).split()
        size = sum(map(int, git.text("cat-file", "--batch-check=%(objectsize)", stdin=_lines(objects)).split()))
        if size > self.bytes_left:
            self.lost.append(f"{name}/.git")
            return False
        self.bytes_left -= size
        self._import(git, objects)
        return True

    def _import(self, git: Git, objects: Iterable[str]) -> None:
        """Copy objects to the user's repository. Unpacking hashes and checks each, so none can pose as another."""
        pack = git.run("pack-objects", "--stdout", "--quiet", "--window=0", stdin=_lines(objects)).stdout
        self.checkout.git.run("unpack-objects", "-q", "--strict", stdin=pack)

    def _unheld(self, git: Git, changes: Changes) -> Changes:
        """Return the changes that are work, and that the snapshot does not have."""
        snapshot = tree_entries(self.checkout.lender.git, self.tree)
        held = ChainMap(dict(self.ignored), {path: snapshot[path] for path in changes if path in snapshot})
        unheld = {}
        for path in without_tool_output(list(changes), snapshot):
            before, after = changes[path]
            now = held.get(path)
            if SUBMODULE in (before.mode, after.mode) or disk.is_within(path, self.checkout.spared):
                continue
            if now is None:
                is_held = after.mode == ABSENT or is_dropping(path)
            else:
                is_held = now == after or (now.mode == after.mode and self._includes(git, before, after, now))
            if not is_held:
                unheld[path] = before, after
        return unheld

    def _includes(self, git: Git, before: TreeEntry, after: TreeEntry, now: TreeEntry) -> bool:
        """Say whether a file has a change and more, as it does after `stash apply` or `cherry-pick` and an edit."""
        old, new = _count_lines(git, before), _count_lines(git, after)
        current = _count_lines(self.checkout.git, now)
        return old != new and new - old <= current - old and old - new <= old - current


def _given(checkout: Checkout) -> set[str]:
    return set(packed_refs(disk.read_if_present(checkout.git_dir / GIVEN_REFS)).values())


def _new_tips(source: AgentGit, known: set[str]) -> Iterator[Tip]:
    seen = known | {worktree.head for worktree in source.worktrees}
    for tip in source.tips():
        if tip.commit not in seen:
            seen.add(tip.commit)
            yield tip


def _changes(git: Git, tip: Tip, known: set[str]) -> Changes:
    """Return what a stash holds, or what a branch has changed since it left the known commits."""
    if tip.kind == "stash":
        head, *others = git.text("rev-parse", f"{tip.commit}^@").split() or [tip.commit]
        staged, untracked = others[:1], others[1:]
        diffs = [*((head, each) for each in (*staged, tip.commit)), *((each,) for each in untracked)]
        return {path: pair for diff in diffs for path, pair in _parse(git.text(*RAW_DIFF, *diff))}
    listed = git.text("rev-list", "--ignore-missing", "--boundary", "--stdin", stdin=_range(tip.commit, known)).split()
    if not listed:
        git.run("cat-file", "-e", tip.commit)  # It is either behind a known commit or damaged.
        return {}
    forks = [line[1:] for line in listed if line.startswith("-")]
    fork = git.text("merge-base", tip.commit, *forks) if forks else git.text("mktree")
    return dict(_parse(git.text(*RAW_DIFF, fork, tip.commit)))


def _parse(raw_diff: str) -> list[tuple[str, tuple[TreeEntry, TreeEntry]]]:
    fields = raw_diff.split("\0")[:-1]
    rows = zip(fields[1::2], (details.removeprefix(":").split() for details in fields[::2]), strict=True)
    return [(path, (TreeEntry(row[0], row[2]), TreeEntry(row[1], row[3]))) for path, row in rows]


def _count_lines(git: Git, entry: TreeEntry) -> Counter[bytes]:
    return Counter(() if entry.mode == ABSENT else contents(git, {"": entry})[""].splitlines())


def _range(tip: str, known: Iterable[str]) -> bytes:
    return _lines([tip, *(f"^{commit}" for commit in known)])


def _lines(items: Iterable[str]) -> bytes:
    return "".join(f"{item}\n" for item in items).encode()


# Choosing what to leave out of a snapshot that is too large


def oversized(sizes: Mapping[str, int], limit: int, tracked_folders: Container[str]) -> tuple[set[str], list[str]]:
    """Return the files to leave out, and a short list that names them.

    A new folder is weighed whole, so that a build made of small files goes before a source file that is larger than
    any one of them.
    """
    groups = defaultdict(list)
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        groups[next((f"{folder}/" for folder in parents(path) if folder not in tracked_folders), path)].append(path)
    excess = sum(sizes.values()) - limit
    dropped: set[str] = set()
    names: list[str] = []
    for group, paths in sorted(groups.items(), key=lambda item: -sum(sizes[path] for path in item[1])):
        largest = _enough(paths, sizes, excess)
        leaving, naming = (paths, [group]) if len(largest) > MANY else (largest, largest)
        dropped.update(leaving)
        names += naming
        excess -= sum(sizes[path] for path in leaving)
    return dropped, _collapsed(names)


def _enough(paths: list[str], sizes: Mapping[str, int], excess: int) -> list[str]:
    for count, path in enumerate(paths):
        if excess <= 0:
            return paths[:count]
        excess -= sizes[path]
    return paths


def _collapsed(names: list[str]) -> list[str]:
    folders = {name: name[: name.rstrip("/").rfind("/") + 1] for name in names}
    counts = Counter(folders.values())
    return sorted({folder if folder and counts[folder] > MANY else name for name, folder in folders.items()})
