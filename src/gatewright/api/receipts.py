"""Checks a landed commit against its receipt. That takes git alone, so it works in any clone."""

from pathlib import Path

import msgspec

from gatewright.api import views
from gatewright.core.receipt import TRAILER, Receipt, discrepancies
from gatewright.errors import GatewrightError
from gatewright.repo import notes
from gatewright.repo.repository import Repository

FETCH = f"Receipts do not travel with a clone. Fetch them with: git fetch origin {notes.REF}:{notes.REF}"


def check_receipt(run_or_commit: str, *, cwd: str | Path = ".") -> views.ReceiptCheck:
    """For a run's name, its newest commit. Nothing that a receipt names is ever run."""
    repo = Repository.discover(Path(cwd).absolute())
    line = f"{TRAILER}: {run_or_commit}"
    commit = run_or_commit.isprintable() and (notes.with_line(repo, line) or notes.find_commit(repo, run_or_commit))
    if not commit:
        remedy = "Give the name of a run that has landed, or a commit. List the runs with: gatewright status"
        raise GatewrightError(f"No run named {run_or_commit!r} has landed in {repo.root}, nor is it a commit.", remedy)
    if (note := notes.read_note(repo, commit.id)) is None:
        hint = "" if repo.git.refs(notes.REF) else f" {FETCH}"
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(f"The commit has no receipt.{hint}",))
    try:
        receipt = msgspec.json.decode(note, type=Receipt)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        problem = f"Its receipt is damaged, or from a newer Gatewright: {error}."
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(problem,))
    problems = tuple(discrepancies(receipt, commit.id, commit.tree, commit.parents, commit.message))
    return views.ReceiptCheck(commit=commit.id, receipt=receipt, problems=problems)
