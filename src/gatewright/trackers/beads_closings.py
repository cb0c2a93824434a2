"""This module closes issues in the Beads file, and works out which epics are finished along with them."""

from codecs import BOM_UTF8
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime

import msgspec
from msgspec import Raw, Struct

from gatewright.graph.topology import grouped, reach
from gatewright.trackers.beads_issues import DELETED, FINISHED, PARENT, BeadsIssue, IssueLink

WITH_LAST_CHILD = "all steps complete"  # the reason that bd gives when it closes an epic unasked


class _BareIssue(Struct):
    """This is as much of a line as closing needs, so that a fault elsewhere in the line does not matter."""

    id: str
    status: str | None = None
    kind: str = msgspec.field(name="_type", default="issue")
    dependencies: tuple[IssueLink, ...] | None = None


class IssueTree:
    """An issue tree knows the links between issues, and which of them are finished."""

    def __init__(self, issues: Iterable[BeadsIssue | _BareIssue]) -> None:
        known = {issue.id: issue for issue in issues}
        self._links = {name: issue.dependencies or () for name, issue in known.items()}
        self._parents = {name: self._targets(name, PARENT) for name in known}
        self.children = grouped((parent, name) for name, parents in self._parents.items() for parent in parents)
        self.finished = {name for name, issue in known.items() if issue.status in FINISHED}

    def above(self, name: str, epic: str) -> list[str]:
        """Return the issues above this one, nearest first, as far as the epic."""
        members = reach(self.children, [epic])
        return [parent for parent in reach(self._parents, [name]) if parent != name and parent in members]

    def linked(self, name: str, *types: str) -> list[str]:
        """Return the targets of the issue's links of these types, and of those that it inherits from above."""
        return [target for each in reach(self._parents, [name]) for target in self._targets(each, *types)]

    def is_complete(self, name: str) -> bool:
        return name in self.children and self.finished.issuperset(self.children[name])

    def _targets(self, name: str, *types: str) -> list[str]:
        return [link.depends_on_id for link in self._links.get(name, ()) if link.type in types]


def closed_in(content: bytes, epic: str, task_id: str, reason: str, at: float) -> bytes:
    """Return the file with the task closed, and the epics that it completes. A finished or absent one stays so."""
    file = _Lines(content)
    if task_id in file.places and task_id not in file.tree.finished:
        file.close(task_id, reason, at)
        file.settle_above(task_id, epic, _Lines(b""), at)
    return file.content


def with_issues_of(content: bytes, other: bytes, epic: str, ids: Collection[str], at: float) -> bytes:
    """Return the file with those issues as the other has them, and the epics above them to match.

    One that either file lacks is left as it is.
    """
    file, theirs = _Lines(content), _Lines(other)
    for name in (name for name in ids if name in file.places and name in theirs.places):
        was_finished = name in file.tree.finished
        file.take(name, theirs)
        if was_finished != (name in file.tree.finished):
            file.settle_above(name, epic, theirs, at)
    return file.content


class _Lines:
    """This is the Beads file, of which a line changes only if its issue does."""

    def __init__(self, content: bytes) -> None:
        self._lines = content.split(b"\n")
        issues = dict(self._bare_issues())
        self.places = {issue.id: index for index, issue in issues.items()}
        self.tree = IssueTree(issues.values())

    @property
    def content(self) -> bytes:
        return b"\n".join(self._lines)

    def close(self, name: str, reason: str, at: float) -> None:
        time = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        closing = {"status": "closed", "updated_at": time, "closed_at": time, "close_reason": reason}
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            # The values stay undecoded, so that they are written back with the same escapes.
            fields = msgspec.json.decode(self.body(name), type=dict[str, Raw])
            self._put(name, msgspec.json.encode({**fields, **closing}), is_finished=True)

    def take(self, name: str, other: "_Lines") -> None:
        self._put(name, other.body(name), is_finished=name in other.tree.finished)

    def settle_above(self, name: str, epic: str, other: "_Lines", at: float) -> None:
        """Have each epic above the issue finished if and only if its children are, with the other's line if it fits."""
        for parent in (each for each in self.tree.above(name, epic) if each in self.places):
            is_complete = self.tree.is_complete(parent)
            if is_complete == (parent in self.tree.finished):
                continue
            if parent in other.places and is_complete == (parent in other.tree.finished):
                self.take(parent, other)
            elif is_complete:
                self.close(parent, WITH_LAST_CHILD, at)

    def body(self, name: str) -> bytes:
        return _body(self._lines[self.places[name]])

    def _put(self, name: str, body: bytes, *, is_finished: bool) -> None:
        self._lines[self.places[name]] = self._lines[self.places[name]].replace(self.body(name), body)
        (self.tree.finished.add if is_finished else self.tree.finished.discard)(name)

    def _bare_issues(self) -> Iterator[tuple[int, _BareIssue]]:
        for index, line in enumerate(self._lines):
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                issue = msgspec.json.decode(_body(line), type=_BareIssue)
                if issue.kind == "issue" and issue.status != DELETED:
                    yield index, issue


def _body(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()
