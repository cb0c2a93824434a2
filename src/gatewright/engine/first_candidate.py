"""This module turns a commit that a person names into the first candidate of a run."""

from gatewright.core import scope
from gatewright.engine import candidates
from gatewright.engine.step import context_for
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import RunStarted
from gatewright.events.jobs import PERSON, Candidate
from gatewright.events.records import Spec
from gatewright.repo.git import GitError
from gatewright.repo.rebase import rebase
from gatewright.repo.repository import Repository, find_commit
from gatewright.text import printable, some


def first_candidate(store: RunStore, spec: Spec, tip: str, ref: str | None = None) -> Candidate:
    """Return the candidate that a run starts with: the target's tip, with the work of `ref` if one is given.

    That work is the change from their merge base to `ref`. It becomes one new commit on the tip, with any conflicts
    marked for a writer. Like an edit by hand, it may change any path. The caller pins it, once the run has a name.
    """
    repo, tree = store.repo, store.repo.tree(tip)
    empty = Candidate(tip, tree, tip, tree)
    if ref is None:
        return empty
    commit, fork = _commit_and_merge_base(repo, ref, tip, spec.destination)
    merged = rebase(repo, fork, commit, tip)
    if merged.tree == tree:
        remedy = "Commit the work, or name the branch that it is to land on with --onto BRANCH."
        raise GatewrightError(f"{ref} has no change that {spec.destination} lacks.", remedy)
    first = repo.commit(merged.tree, [tip], f"Start from the work of {commit}\n")

    state = store.new_state(RunStarted(spec, empty))
    context = context_for(store, state, PERSON, (state.shape.entries[0], 0), empty, record=lambda _: None)
    candidate = candidates.examined(
        context, Candidate(first, merged.tree, tip, tree, conflicts=printable(merged.conflicts))
    )
    if candidate.secrets:
        message = "\n".join(["The work adds a secret, which may not be part of a change.", *candidate.secrets])
        raise GatewrightError(message, "Take it out of the work, or have git ignore a new file. Then start again.")
    return candidate


def _commit_and_merge_base(repo: Repository, ref: str, tip: str, target: str) -> tuple[str, str]:
    if not (commit := find_commit(repo, ref)):
        remedy = "Name a branch, a tag or a commit. If it is on a remote, fetch it first."
        raise GatewrightError(f"There is no commit {ref!r} in {repo.root}.", remedy)
    try:
        return commit.id, repo.merge_base(tip, commit.id)
    except GitError:
        remedy = "Name another target with --onto BRANCH. In a shallow clone, try: git fetch --unshallow"
        raise GatewrightError(f"{ref} and {target} have no commit in common.", remedy) from None


def warnings(repo: Repository, spec: Spec, candidate: Candidate) -> list[str]:
    """Say what the work that a run starts with has that an agent's could not."""
    changed = () if candidate.is_empty else repo.changes(candidate.base, candidate.commit)
    barred = scope.out_of_scope(spec, printable(change.path for change in changed))
    work = "The work under review" if spec.is_review else "The work that the run starts from"
    found = []
    if candidate.conflicts:
        found.append(f"{work} conflicts with {spec.destination} in {some(candidate.conflicts, 8)}.")
    if barred:
        found.append(f"{work} changes {some(barred, 8)}. An agent would not be allowed to, so read that part yourself.")
    return found
