"""Replaying a change on a target that has moved, without touching any checkout."""

import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from gatewright.repo.git import Git
from gatewright.repo.lender import Lender
from gatewright.repo.objects import contents, tree_entries, write_commit
from gatewright.repo.repository import Repository

MERGE_SETTINGS = (
    "diff.algorithm=histogram",
    "merge.conflictStyle=merge",
    "merge.default=text",
    "merge.directoryRenames=false",
    "merge.renameLimit=7000",
    "merge.renames=true",
    "merge.renormalize=false",
    "user.email=gatewright@localhost",
    "user.name=Gatewright",
)

# Only our own labels count, so that a file may hold examples of conflict markers.
MARKER = re.compile(rb"^(<{3,} target|>{3,} candidate)\b", re.MULTILINE)


@dataclass(frozen=True)
class Rebased:
    tree: str
    conflicts: tuple[str, ...]
    overlap: bool
    """The target changed a file that the candidate changed too."""


def rebase(repo: Repository, base: str, candidate: str, tip: str) -> Rebased:
    """Replay the change from base to candidate on tip, however tip is related to base."""
    if tip == base:
        return Rebased(repo.tree(candidate), (), overlap=False)
    lender = Lender.of(repo)
    lender.fetch_files(base, candidate, tip)
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        git_dir, work_tree = Path(scratch, "git"), Path(scratch, "files")
        lender.make_engine_dir(git_dir)
        _write_attributes(repo.git, tip, work_tree)
        git = lender.engine_git(git_dir, work_tree).with_config(*MERGE_SETTINGS)
        # Git 2.38 cannot be told the merge base, so it is given a history that has no other.
        ancestor = write_commit(git, f"{base}^{{tree}}", [], "base")
        for label, commit in (("target", tip), ("candidate", candidate)):
            (git_dir / "refs/heads" / label).write_text(write_commit(git, f"{commit}^{{tree}}", [ancestor], label))
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        tree, *conflicts = git.fields("merge-tree", *options, "target", "candidate", ok=(0, 1))
    overlap = bool(_changed(repo.git, base, candidate) & _changed(repo.git, base, tip))
    return Rebased(tree, tuple(conflicts), overlap)


def still_conflicted(repo: Repository, commit: str, paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(path for path in paths if MARKER.search(repo.read(commit, path) or b""))


def _write_attributes(git: Git, commit: str, work_tree: Path) -> None:
    """Git looks on disk for attributes such as `merge=union`."""
    work_tree.mkdir()
    for path, content in contents(git, tree_entries(git, commit).named(".gitattributes")).items():
        if ".." not in path.split("/"):
            (work_tree / path).parent.mkdir(parents=True, exist_ok=True)
            (work_tree / path).write_bytes(content)


def _changed(git: Git, old: str, new: str) -> set[str]:
    return set(git.fields("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules=none", old, new, "--"))
