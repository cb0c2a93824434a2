"""An epic as a backlog. Its tasks are the issues below it that have no children of their own."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Literal

import msgspec

from gatewright.core.program.backlog import Backlog, Task
from gatewright.errors import GatewrightError
from gatewright.graph.faults import Fault, find_faults
from gatewright.graph.json_values import KeyPath, plain
from gatewright.graph.topology import cycles, grouped, reach
from gatewright.graph.wording import did_you_mean, listed, shown
from gatewright.trackers.issue_fields import goal_of, written_settings
from gatewright.trackers.issues import BLOCKS, PARENT, WAITS, Issue
from gatewright.trackers.links import link_faults
from gatewright.trackers.problems import refuse_any, require_size
from gatewright.trackers.settings import Settings, setting_faults, task_fields

WORKABLE = ("open", "in_progress", "hooked")
SETTINGS_AT = ("metadata", "gatewright")
MOST_SUGGESTED = 10


def backlog_of(issues: list[Issue], epic: str, origin: str, root: Path) -> Backlog:
    return _Epic(issues, epic, origin, root).backlog()


class _Epic:
    """The path of each fault starts with an issue's id."""

    def __init__(self, issues: list[Issue], epic: str, origin: str, root: Path) -> None:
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
            for fault in find_faults(value, Settings)
        )
        unlinked = (
            Fault((self.leaves[int(fault.path[0])], *fault.path[1:]), fault.problem, fault.remedy)
            for fault in link_faults(list(needs.items()))
        )
        refuse_any(chain(self._shape_faults(), self._outside_faults(), unlinked, malformed), self._place)
        settings = {name: msgspec.convert(plain(value), Settings) for name, value in written.items()}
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

    def _task(self, name: str, needs: list[str], settings: dict[str, Settings]) -> Task:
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

    def _wanted(self, issue: Issue) -> Literal["yes", "done", "held"]:
        if issue.finished:
            return "done"
        lineage = (self.issues[name] for name in self._lineage(issue.id) if name != self.id)
        held = any(above.status not in WORKABLE and not above.finished for above in lineage)
        # A gate stands for something that is awaited, not for work.
        return "held" if held or issue.issue_type == "gate" else "yes"

    def _lineage(self, name: str) -> list[str]:
        """The issue and those above it within the epic, nearest first."""
        return list(reach(self.parents, [name]))

    def _leaves(self, name: str) -> list[str]:
        return [below for below in self.below(name) if below not in self.children]

    def _blockers(self, name: str) -> list[str]:
        """An epic that waits for its own children says nothing new."""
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
    """Puts e.2 before e.10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name
