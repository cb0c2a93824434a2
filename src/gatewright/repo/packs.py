"""Objects for a git directory that may not borrow any, since the lender's include the hidden files."""

import os
import shutil
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.git import Git

PLAIN_PACKS = ("pack.packSizeLimit=0", "pack.useBitmaps=false", "pack.writeReverseIndex=false")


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
