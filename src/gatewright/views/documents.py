"""This module finds a run's reports, such as specs and plans, each with the version that came before it."""

import re
from collections.abc import Iterator
from pathlib import Path

from gatewright.core.state import State, Step
from gatewright.engine.reports import files_of
from gatewright.engine.store import RunStore
from gatewright.events.jobs import Checked, Worked
from gatewright.repo.repository import Repository
from gatewright.text import printable
from gatewright.views.diff import FilePatch, read_patch
from gatewright.views.types import View


class Document(View, frozen=True, kw_only=True):
    """A document is the latest version of one file of a report."""

    name: str
    path: Path
    earlier: Path | None  # the older version that a person last decided on, or else the one before this
    is_new: bool  # no person has answered a question since it was written


def documents(store: RunStore, state: State) -> Iterator[Document]:
    answered = [each.position for each in state.owner.asked.values() if each.answer]
    for report, author in state.evidence.reports.items():
        folder, older = _folder(store, state, author), _older_version(state, report, author, answered)
        step = state.ledger.steps.get(author)  # None if a person wrote it
        for path in files_of(folder / report):
            name = path.relative_to(folder)
            earlier = _folder(store, state, older.id) / name if older else None
            yield Document(
                name=printable([str(name)])[0],
                path=path,
                earlier=earlier if earlier and earlier.is_file() else None,
                is_new=step is not None and (step.closed or 0) > max(answered, default=0),
            )


def _folder(store: RunStore, state: State, step: int) -> Path:
    return store.folder(state.spec.name, step) / "reports"


def _older_version(state: State, report: str, author: int, answered: list[int]) -> Step | None:
    """Return the step whose version to compare with. Agents may have made several since a person saw one."""
    finished = sorted((step for step in state.ledger.steps.values() if step.closed), key=lambda step: step.closed or 0)
    writers = [
        step for step in finished if isinstance(step.outcome, Worked | Checked) and report in step.outcome.reports
    ]
    for position in reversed(answered):
        before = [step for step in writers if (step.closed or 0) < position]
        if before and before[-1].id != author:
            return before[-1]
    return next((step for step in reversed(writers) if step.id != author), None)


def asked_about(found: list[Document], message: str, *, has_change: bool) -> list[Document]:
    """Return the documents that a question names. If it names none and has no change to show, return the new ones."""
    named = [each for each in found if re.search(rf"(?<![\w./-]){re.escape(each.name)}(?![\w/-])", message)]
    return named if named or has_change else [each for each in found if each.is_new]


def revision(repo: Repository, document: Document) -> FilePatch | None:
    """Return what has changed since the document's earlier version, or None if it has no such version."""
    if not document.earlier:
        return None
    options = "--no-index", "--no-ext-diff", "--no-textconv", "--no-color"
    paths = str(document.earlier), str(document.path)
    # A user's setting could otherwise leave out the sign of an empty line, by which lines are told apart.
    patch = repo.git.run("-c", "diff.suppressBlankEmpty=false", "diff", *options, "--", *paths, ok=(0, 1)).stdout
    # Git's heading has the two stored files' paths, which say nothing to a reader.
    return read_patch(b"diff --git a/report b/report\n" + patch.partition(b"\n")[2])[0]
