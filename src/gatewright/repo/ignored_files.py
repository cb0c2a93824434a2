"""Decides what becomes of the new files that an ignore rule keeps out of a snapshot.

Those that the agent added with `git add -f` join the snapshot. Of the others, those that the change seems to need are
kept in a commit of their own, from which they are put back for the run's next editing step.
"""

import tempfile
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from gatewright.repo import disk
from gatewright.repo.agent_git import AgentGit
from gatewright.repo.checkout import MADE_BY_SETUP, Checkout
from gatewright.repo.git import GitError
from gatewright.repo.ignores import is_dropping, without_tool_output
from gatewright.repo.lender import Lender
from gatewright.repo.objects import Entries, Listing, contents, put_in_index, tree_entries, write_commit
from gatewright.repo.repository import Repository
from gatewright.repo.storing import TEMPORARY_INDEX, empty_index


@dataclass(frozen=True)
class IgnoredFiles:
    forced: Collection[str] = ()
    needed: Collection[str] = ()
    refused: Collection[str] = ()  # staged along with everything else, and not needed


def classify(
    checkout: Checkout,
    ignored: list[str],
    earlier: Collection[str],
    tracked: Listing,
    base: Listing,
    needs: Callable[[list[str], list[str]], list[str]],
) -> IgnoredFiles:
    """`earlier` are those that were needed before this step. They stay so until they are added or deleted."""
    if not ignored:
        return IgnoredFiles()
    made_by_setup = checkout.recall(MADE_BY_SETUP)
    written = set(checkout.written_since_reset(without_tool_output(ignored, tracked)))
    needed = set(earlier).intersection(ignored)
    if unjudged := written.difference(needed, made_by_setup):
        needed.update(needs(sorted(unjudged), made_by_setup))
    staged = {path for path in _staged(checkout) if path not in tracked}
    forced = staged.intersection(ignored)
    if forced and (forced - written or _has_junk(checkout, staged) or _lost_a_rule(checkout, base)):
        # It ran `git add -f .`, or `git add -A` without the rules. That says nothing about any one file.
        return IgnoredFiles(forced & needed, needed - forced, (forced & written) - needed)
    return IgnoredFiles(forced, needed - forced)


def _staged(checkout: Checkout) -> list[str]:
    """Return the paths in the agent's index, or none if it has not touched that."""
    index = AgentGit(checkout.path).read("index")
    if not index or index == disk.read_if_present(checkout.index):
        return []
    git = empty_index(checkout)
    (checkout.git_dir / TEMPORARY_INDEX).write_bytes(index)
    try:
        return git.fields("ls-files", "-z")
    except GitError:  # The agent has damaged it.
        return []


def _has_junk(checkout: Checkout, staged: Iterable[str]) -> bool:
    return any(is_dropping(path) or path.endswith(".env") or disk.is_within(path, checkout.spared) for path in staged)


def _lost_a_rule(checkout: Checkout, base: Listing) -> bool:
    files = contents(checkout.lender.git, base.named(".gitignore"))
    return any(set(old.split()) - set(disk.read_regular(checkout.path, path).split()) for path, old in files.items())


def commit_of(repo: Repository, files: Entries) -> str:
    """Return a commit that has only these files."""
    lender = Lender.of(repo)
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        lender.make_engine_dir(Path(scratch, "git"))
        git = lender.engine_git(Path(scratch, "git"), Path(scratch))
        put_in_index(git, files)
        return write_commit(repo.git, git.text("write-tree"), [], "New files that are ignored")


def put_back(checkout: Checkout, commit: str, paths: Iterable[str]) -> None:
    entries, git = tree_entries(checkout.lender.git, commit), empty_index(checkout)
    put_in_index(git, {path: entries[path] for path in paths})
    git.run("checkout-index", "--all", "--force")
