"""This module finds what a change has that its diff does not make plain. Each such thing is a concern."""

import unicodedata
from collections.abc import Iterator

from gatewright.events.receipt import Concern
from gatewright.inputs.detect import is_manifest
from gatewright.repo import disk
from gatewright.repo.git import nul_separated
from gatewright.repo.objects import SUBMODULE, SYMLINK, contents, tree_entries
from gatewright.repo.rebase import index_of
from gatewright.repo.repository import FileChange, Repository
from gatewright.repo.text_diffs import is_text
from gatewright.text import printable

MOST_PATHS = 100
MOST_LINKS = 40  # in a row, as on Linux


def concerns(repo: Repository, base: str, commit: str) -> Iterator[Concern]:
    written = [change for change in repo.changes(base, commit) if change.status != "deleted"]
    links = [change.path for change in written if change.is_link]
    added = [change.path for change in written if change.status == "added"]
    called_binary = _text_called_binary(repo, commit, written)
    found = {
        "These links lead out of the repository": [path for path in links if _leads_out(repo, commit, path)],
        "These names differ only by case, so macOS and Windows cannot hold both": _clashes(repo, base, commit, added),
        "Git shows these text files as binary, which hides their changes on a forge": called_binary,
    }
    for message, paths in found.items():
        if paths:
            yield Concern(code="unreadable-change", message=message, subjects=printable(sorted(paths)[:MOST_PATHS]))


def _leads_out(repo: Repository, commit: str, link: str) -> bool:
    """Follow the link as the system would, through any others. The git directory counts as outside."""
    tree, ahead, followed = tree_entries(repo.git, commit), link.split("/"), 0
    place: list[str] = []
    while ahead and followed < MOST_LINKS:
        name = ahead.pop(0)
        path = "/".join([*place, name])
        if name.lower() == ".git" or (name == ".." and not place):
            return True
        if name == "..":
            place.pop()
        elif path in tree and tree[path].mode == SYMLINK:
            target = (repo.read(commit, path) or b"").decode(errors="surrogateescape")
            if target.startswith(("/", "~")):
                return True
            ahead, followed = [*target.split("/"), *ahead], followed + 1
        elif name not in ("", "."):
            place.append(name)
    return False


def _clashes(repo: Repository, base: str, commit: str, added: list[str]) -> set[str]:
    """Return each new file or folder that a file system which ignores case would take for another, and that other."""
    if not added:
        return set()
    before, after = (tree_entries(repo.git, each) for each in (base, commit))
    new = {*added, *(disk.folders_of(added) - before.folders)}
    spellings: dict[str, set[str]] = {_folded(path): set() for path in new}
    every = [*after, *after.folders]
    for path, folded in zip(every, _folded("\0".join(every)).split("\0"), strict=True):  # one call, for speed
        if folded in spellings:
            spellings[folded].add(path)
    return {path for paths in spellings.values() if len(paths) > 1 for path in paths}


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _text_called_binary(repo: Repository, commit: str, written: list[FileChange]) -> list[str]:
    """Return the text files that git calls binary. Many projects have always marked their lock files so."""
    called_binary = {change.path for change in written if change.added is None}
    has_new_attributes = any(change.path.endswith(".gitattributes") for change in written)
    if has_new_attributes:
        called_binary |= _marked(repo, commit, [change.path for change in written])
    if not called_binary:
        return []
    tree = tree_entries(repo.git, commit)
    files = contents(repo.git, {path: tree[path] for path in called_binary if tree[path].mode != SUBMODULE})
    texts = {path: content for path, content in files.items() if is_text(path, content)}
    return [path for path, content in texts.items() if has_new_attributes or b"\0" in content or not is_manifest(path)]


def _marked(repo: Repository, commit: str, paths: list[str]) -> set[str]:
    """Return those that the commit's own attributes mark. `changes` goes by those of the user's checkout."""
    with index_of(repo, commit) as git:
        output = git.text("check-attr", "-z", "--cached", "--stdin", "diff", stdin=nul_separated(paths))
    fields = output.split("\0")[:-1]
    return {path for path, value in zip(fields[::3], fields[2::3], strict=True) if value == "unset"}
