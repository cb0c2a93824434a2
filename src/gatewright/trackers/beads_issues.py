"""This module reads Beads issues, one JSON object a line, as `bd export` prints them and the repository's file keeps
them.
"""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.events.program_records import Backlog, Task
from gatewright.graph.schema_errors import Fault, KeyPath, find_faults, plain
from gatewright.graph.topology import cycles, grouped, reach
from gatewright.inputs.json_file import TextSource, refuse
from gatewright.text import did_you_mean, listed, shown
from gatewright.trackers.task_settings import (
    TaskSettings,
    link_faults,
    refuse_any,
    require_size,
    respelt,
    setting_faults,
    task_fields,
)

FINISHED = ("closed", "pinned")
DELETED = "tombstone"
PARENT = "parent-child"
BLOCKS = ("blocks", "conditional-blocks")
WAITS = "waits-for"
# Quality gates mix commands with prose, so they are told to the agents and never run.
PHASE_HEADINGS = {
    "outcome": "Outcome",
    "scope_boundary": "Scope",
    "settled_decisions": "Settled decisions",
    "acceptance_evidence": "Evidence of acceptance",
    "quality_gates": "Quality gates",
}
WORKABLE = ("open", "in_progress", "hooked")
SETTINGS_AT = ("metadata", "gatewright")
MOST_SUGGESTED = 10


class IssueLink(Struct, frozen=True):
    depends_on_id: str
    type: str = "blocks"


class BeadsIssue(Struct, frozen=True):
    id: str
    title: str
    status: str = "open"
    priority: int = 2
    issue_type: str = "task"
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    spec_id: str = ""
    dependencies: tuple[IssueLink, ...] = ()
    metadata: Any = None
    place: str = ""  # where it was read, for messages

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    def targets(self, *types: str) -> list[str]:
        return [edge.depends_on_id for edge in self.dependencies if edge.type in types]


def parse_issues(content: bytes, origin: str) -> list[BeadsIssue]:
    """Return the issues, without the deleted ones and without the lines that hold something else."""
    issues = []
    for line in TextSource(origin, _decoded(content, origin)).lines():
        value, place = line.json(), f"{origin}:{line.first_line}"
        for record in records(value):
            if isinstance(record, dict):
                if record.get("_type", "issue") != "issue" or record.get("status") == DELETED:
                    continue
                record = {key: part for key, part in record.items() if part is not None} | {"place": place}
            try:
                issues.append(msgspec.convert(plain(record), BeadsIssue))
            except msgspec.ValidationError as error:
                refuse(place, find_faults(record, BeadsIssue))
                raise GatewrightError(f"{place}: this is not an issue: {error}.", "Export it again.") from None
    return issues


def records(value: object) -> list[Any]:
    """Return the records in `bd`'s output.

    Depending on its version and command, `bd` gives an object, an array, or either in an envelope.
    """
    if isinstance(value, dict) and "schema_version" in value and "data" in value:
        value = value["data"]
    return value if isinstance(value, list) else [value]


def _decoded(content: bytes, origin: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GatewrightError(f"{origin}:{line}: this is not UTF-8 text.", "Save it as UTF-8, as bd does.") from None


# What an issue asks for: its goal, and the settings in its metadata


def goal_of(issue: BeadsIssue) -> str:
    """Return the issue as a goal.

    Nothing in it changes as the work goes on, since a landed task must keep its definition.
    """
    headed = (f"{heading}:\n{text.strip()}" for heading, text in _sections(issue) if text.strip())
    return "\n\n".join(filter(None, (issue.title.strip(), issue.description.strip(), *headed))) or issue.id


def _sections(issue: BeadsIssue) -> Iterator[tuple[str, str]]:
    yield "Design", issue.design
    yield "Acceptance criteria", issue.acceptance_criteria
    yield "Specification", issue.spec_id
    phase = _table(_table(issue.metadata).get("dirtyloop_phase"))
    for key, heading in PHASE_HEADINGS.items():
        if isinstance(value := phase.get(key), str):
            yield heading, value
        elif isinstance(value, list):
            yield heading, "\n".join(f"- {item}" for item in value if isinstance(item, str))


def written_settings(issue: BeadsIssue) -> Any:
    """Return `metadata.gatewright`, over the keys that other tools use for the same things.

    It has yet to be checked.
    """
    metadata = _table(issue.metadata)
    team = metadata.get("teamPolicy")
    if isinstance(team, dict):
        team = {"mode" if key == "kind" else key: value for key, value in team.items()}
    checks = metadata.get("admissionChecks")
    if isinstance(checks, list):
        checks = [check for check in checks if isinstance(check, str)]
    others = {
        "paths": metadata.get("declaredPaths") or None,
        "checks": checks if checks and isinstance(checks, str | list) else None,
        "team": team,
    }
    own = respelt(metadata.get("gatewright") or {}, TaskSettings)
    return respelt(others, TaskSettings) | own if isinstance(own, dict) else own


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


# Making a backlog of an epic
#
# Its tasks are the issues below it that have no children of their own.


def backlog_of(issues: list[BeadsIssue], epic: str, origin: str, root: Path) -> Backlog:
    return _Epic(issues, epic, origin, root).backlog()


class _Epic:
    """This class makes tasks of an epic's issues. The path of each fault starts with an issue's id."""

    def __init__(self, issues: list[BeadsIssue], epic: str, origin: str, root: Path) -> None:
        self.all, self.id, self.root = issues, epic, root
        self.issues = {issue.id: issue for issue in issues}
        self.children = grouped((parent, issue.id) for issue in issues for parent in issue.targets(PARENT))
        self._require_epic(origin)
        self.below = cache(lambda name: reach(self.children, [name]))
        self.members = self.below(epic)
        self.parents = grouped((child, name) for name in self.members for child in self.children.get(name, ()))
        self.leaves = sorted(self._leaves(epic), key=lambda name: (self.issues[name].priority, _natural(name)))

    def backlog(self) -> Backlog:
        require_size(self.id, len(self.leaves))
        needs = self._needs()
        written = {name: value for name in self.members if (value := written_settings(self.issues[name]))}
        malformed = (
            Fault((name, *SETTINGS_AT, *fault.path), fault.problem, fault.remedy)
            for name, value in written.items()
            for fault in find_faults(value, TaskSettings)
        )
        unlinked = (
            Fault((self.leaves[int(fault.path[0])], *fault.path[1:]), fault.problem, fault.remedy)
            for fault in link_faults(list(needs.items()))
        )
        refuse_any(chain(self._shape_faults(), self._outside_faults(), unlinked, malformed), self._place)
        settings = {name: msgspec.convert(plain(value), TaskSettings) for name, value in written.items()}
        unusable = (setting_faults(own, self.root, (name, *SETTINGS_AT)) for name, own in settings.items())
        refuse_any(chain.from_iterable(unusable), self._place)
        epic = self.issues[self.id]
        tasks = tuple(self._task(name, needs[name], settings) for name in self.leaves)
        return Backlog(title=epic.title, outcome=goal_of(epic), tasks=tasks)

    def _require_epic(self, origin: str) -> None:
        if self.id in self.issues and self.id in self.children:
            return
        if self.id in self.issues:
            remedy = f"Name an epic, or add tasks to this one: bd create TITLE --parent {self.id}"
            raise GatewrightError(f"{self.issues[self.id].place}: {self.id} has no children to work on.", remedy)
        epics = [issue for issue in self.issues.values() if issue.id in self.children]
        unfinished = [issue.id for issue in epics if not issue.finished][:MOST_SUGGESTED]
        names = [issue.id for issue in epics]
        near = did_you_mean(next((name for name in names if name.endswith(f"-{self.id}")), self.id), names)
        others = f"Open epics include {listed(unfinished)}." if unfinished else "It has no open epic with children."
        raise GatewrightError(f"There is no issue {shown(self.id)} in {origin}.", f"{near} {others}".lstrip())

    def _task(self, name: str, needs: list[str], settings: dict[str, TaskSettings]) -> Task:
        issue = self.issues[name]
        layers = [settings[above] for above in reversed(self._lineage(name)) if above in settings]
        return Task(
            id=name,
            goal=goal_of(issue),
            title=issue.title,
            needs=tuple(needs),
            status=issue.status,
            wanted=self._wanted(issue),
            **task_fields(layers, self.root),
        )

    def _wanted(self, issue: BeadsIssue) -> Literal["yes", "done", "held"]:
        if issue.finished:
            return "done"
        lineage = (self.issues[name] for name in self._lineage(issue.id) if name != self.id)
        held = any(above.status not in WORKABLE and not above.finished for above in lineage)
        # A gate stands for something that is awaited, not for work.
        return "held" if held or issue.issue_type == "gate" else "yes"

    def _lineage(self, name: str) -> list[str]:
        """Return the issue and those above it within the epic, nearest first."""
        return list(reach(self.parents, [name]))

    def _leaves(self, name: str) -> list[str]:
        return [below for below in self.below(name) if below not in self.children]

    def _blockers(self, name: str) -> list[str]:
        """Return what the issue waits for. An epic that waits for its own children says nothing new."""
        issue = self.issues[name]
        awaited = (self.children.get(other, ()) if other in self.issues else [other] for other in issue.targets(WAITS))
        own = self.below(name) if name in self.children else ()
        return [other for other in chain(issue.targets(*BLOCKS), *awaited) if other not in own]

    def _needs(self) -> dict[str, list[str]]:
        @cache
        def declared(name: str) -> set[str]:
            return {leaf for other in self._blockers(name) if other in self.members for leaf in self._leaves(other)}

        needs, weight = {}, 0
        for name in self.leaves:
            needs[name] = sorted(set().union(*map(declared, self._lineage(name))), key=_natural)
            weight += sum(map(len, needs[name]))
            require_size(self.id, len(self.leaves), weight)
        return needs

    def _shape_faults(self) -> Iterator[Fault]:
        for issue in self.all:
            if issue.id in self.members and self.issues[issue.id] is not issue:
                yield Fault((issue.id, "id"), f"is also at {issue.place}", "Keep the line that is up to date.")
        parent_first = {name: self.children.get(name, ()) for name in self.members}
        for members in cycles(parent_first):
            problem = f"make a cycle of parents among {listed(members[:MOST_SUGGESTED])}"
            yield Fault((members[0], "dependencies"), problem, "Remove one with `bd dep remove`.")

    def _outside_faults(self) -> Iterator[Fault]:
        for name in self.members:
            outside = [other for other in self._blockers(name) if other not in self.members]
            if not outside or all(self.issues[leaf].finished for leaf in self._leaves(name)):
                continue
            for other in outside:
                if other not in self.issues:
                    problem = f"include {shown(other)}, which is not a known issue"
                    yield Fault((name, "dependencies"), problem, f"Remove the link: bd dep remove {name} {other}")
                elif not self.issues[other].finished:
                    problem = f"include {shown(other)}, which is {self.issues[other].status} and outside {self.id}"
                    yield Fault(
                        (name, "dependencies"), problem, "Finish it, move it into the epic, or remove the link."
                    )

    def _place(self, path: KeyPath) -> tuple[str, KeyPath]:
        return f"{self.issues[str(path[0])].place}: issue {shown(path[0])}: ", path[1:]


def _natural(name: str) -> tuple[str, str]:
    """Return a key that sorts e.2 before e.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
