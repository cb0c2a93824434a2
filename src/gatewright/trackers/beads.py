"""Reading an epic from Beads, and closing and reopening its tasks. `root` is the user's checkout, never a workspace."""

from functools import lru_cache
from pathlib import Path
from typing import Literal

from gatewright.core.program.backlog import Backlog, Source
from gatewright.errors import GatewrightError
from gatewright.trackers.bd import Bd, Shown, turn_at_bd
from gatewright.trackers.epic import backlog_of
from gatewright.trackers.issues import BLOCKS, FINISHED, PARENT, Issue, closed_in, parse_issues, with_issues_of

__all__ = ["FILE", "close", "closed_in", "read_epic", "reopen", "with_issues_of"]

Kind = Literal["bd", "beads-file"]

FILE = ".beads/issues.jsonl"
EXPORT = "bd export"
WITH_LAST_CHILD = "all steps complete"  # the reason that bd gives when it closes an epic unasked


def read_epic(root: Path, epic: str, kind: Kind | None = None) -> tuple[Source, Backlog]:
    """With no kind: through `bd` if it works, and else from the file."""
    if kind == "beads-file":
        return Source(kind, epic), _epic_in(_content(root), epic, root)
    kind, issues = (kind, _exported(root)) if kind else _either(root)
    return Source(kind, epic), backlog_of(issues, epic, EXPORT if kind == "bd" else str(root / FILE), root)


@lru_cache(maxsize=1)
def _epic_in(content: bytes, epic: str, root: Path) -> Backlog:
    """The file is read again after every landing, and seldom has changed."""
    return backlog_of(parse_issues(content, str(root / FILE)), epic, str(root / FILE), root)


def _either(root: Path) -> tuple[Kind, list[Issue]]:
    try:
        issues = _exported(root)
    except GatewrightError as error:
        if not (root / FILE).exists():
            raise GatewrightError(f"There is no {FILE} in {root}, and {error.message}", error.remedy) from None
        return "beads-file", _filed(root)
    # In a new clone, bd may have a database into which nothing has been imported.
    return ("bd", issues) if issues or not (root / FILE).exists() else ("beads-file", _filed(root))


def _exported(root: Path) -> list[Issue]:
    with turn_at_bd(root) as bd:
        return parse_issues(bd.run("export"), EXPORT)


def _filed(root: Path) -> list[Issue]:
    return parse_issues(_content(root), str(root / FILE))


def _content(root: Path) -> bytes:
    path = root / FILE
    try:
        return path.read_bytes()
    except OSError as error:
        remedy = f"Restore it from git, or write it with `bd export -o {FILE}`."
        raise GatewrightError(f"{path} cannot be read: {error.strerror}.", remedy) from None


def close(root: Path, task_id: str, reason: str) -> None:
    """A task that is finished already keeps its time and reason, which a second `bd close` would overwrite."""
    with turn_at_bd(root) as bd:
        if (task := bd.show(task_id)).status not in FINISHED:
            _close(bd, task, reason, {task_id})


def _close(bd: Bd, issue: Shown, reason: str, seen: set[str]) -> None:
    for link in issue.dependencies:
        if link.dependency_type in BLOCKS and link.status not in FINISHED:
            _close_if_complete(bd, link.id, seen)
    bd.run("close", issue.id, "--reason", reason, "--json")
    if (status := bd.show(issue.id).status) not in FINISHED:
        raise GatewrightError(f"{issue.id} is still {status} after `bd close`.", f"Close it: bd close {issue.id}")


def _close_if_complete(bd: Bd, name: str, seen: set[str]) -> None:
    """A parent whose children are all finished is no task, so nobody else closes it, and it blocks until then."""
    if name in seen:
        return
    seen.add(name)
    for child in bd.show(name).dependents:
        if child.dependency_type == PARENT and child.status not in FINISHED:
            _close_if_complete(bd, child.id, seen)
    parent = bd.show(name)
    children = [child for child in parent.dependents if child.dependency_type == PARENT]
    if parent.status not in FINISHED and children and all(child.status in FINISHED for child in children):
        _close(bd, parent, WITH_LAST_CHILD, seen)


def reopen(root: Path, task_id: str, reason: str) -> None:
    """The task, and whatever above it was closed only because its last child was."""
    with turn_at_bd(root) as bd:
        lineage = [task_id]
        for name in lineage:
            issue = bd.show(name)
            if issue.status == "closed" and (name == task_id or issue.close_reason == WITH_LAST_CHILD):
                bd.run("reopen", name, "--reason", reason, "--json")
                if bd.show(name).status == "closed":
                    raise GatewrightError(f"{name} is still closed after `bd reopen`.", f"Reopen it: bd reopen {name}")
            lineage += [up.id for up in issue.dependencies if up.dependency_type == PARENT and up.id not in lineage]
