"""Checks a landed commit against its receipt. That takes git alone, so it works in any clone."""

from pathlib import Path

import msgspec

from gatewright.api import views
from gatewright.core.receipt import TRAILER, Receipt, discrepancies
from gatewright.core.state import State
from gatewright.engine import targets
from gatewright.errors import GatewrightError
from gatewright.repo import notes
from gatewright.repo.repository import Repository

# By way of another ref, since two clones that have each landed something have notes that diverge.
FETCH = (
    "Receipts do not travel with a clone. Fetch them with: "
    f"git fetch origin +{notes.REF}:refs/notes/origin && git notes --ref gatewright merge refs/notes/origin"
)


def check_receipt(run_or_commit: str, *, cwd: str | Path = ".") -> views.ReceiptCheck:
    """For a run's name, its newest commit. Nothing that a receipt names is ever run."""
    repo = Repository.discover(Path(cwd).absolute())
    line = f"{TRAILER}: {run_or_commit}"
    commit = run_or_commit.isprintable() and (notes.with_line(repo, line) or notes.find_commit(repo, run_or_commit))
    if not commit:
        remedy = "Give the name of a run that has landed, or a commit. List the runs with: gatewright status"
        raise GatewrightError(f"No run named {run_or_commit!r} has landed in {repo.root}, nor is it a commit.", remedy)
    return _check(repo, commit)


def check_landing(repo: Repository, state: State) -> views.ReceiptCheck:
    name, target = state.spec.name, state.spec.target
    if not state.landings:
        raise GatewrightError(f"Run {name} has not landed.", f"See where it stands: gatewright status {name}")
    landed = state.landings[-1].commit
    # GitHub makes the merge, so the receipt is about the commit that was pushed.
    sealed = state.trail.merges[landed] if state.trail else landed
    if (commit := notes.find_commit(repo, sealed)) and targets.holds(repo, state.spec, landed):
        return _check(repo, commit)
    problem = f"{target} no longer has this commit. It was amended, rebased or dropped."
    return views.ReceiptCheck(commit=landed, receipt=None, problems=(problem,))


def _check(repo: Repository, commit: notes.Commit) -> views.ReceiptCheck:
    if (note := notes.read_note(repo, commit.id)) is None:
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(f"The commit has no receipt. {FETCH}",))
    try:
        receipt = msgspec.json.decode(note, type=Receipt)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = f"Its receipt is damaged, or from a newer Gatewright: {error}."
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(problem,))
    problems = tuple(discrepancies(receipt, commit.id, commit.tree, commit.parents, commit.message))
    return views.ReceiptCheck(commit=commit.id, receipt=receipt, problems=problems)
