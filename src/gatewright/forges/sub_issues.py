"""This module turns an issue's sub-issues and their blockers into a program's tasks.

An open issue with no open sub-issue is a task. One that has some only groups them: they inherit its blockers, and are
told what it says. What cannot be done in this run is left out, and so the issues above it stay open.
"""

from collections.abc import Iterator
from typing import NamedTuple

from gatewright.errors import GatewrightError
from gatewright.events.program_records import Task
from gatewright.forges.base import Issue
from gatewright.graph.topology import cycles, grouped, reach
from gatewright.text import listed, some

MOST_NAMED = 10


class Breakdown(NamedTuple):
    tasks: tuple[Task, ...]  # none if the issue has no open sub-issue
    closes: dict[str, tuple[str, ...]]  # each issue that can be finished, with the tasks that it takes
    awaited: tuple[str, ...]  # the open issues that block some of the work, and are no part of it
    warnings: tuple[str, ...]


def break_down(root: Issue) -> Breakdown:
    issues = {issue.reference: issue for issue in root.open_issues()}
    awaited = [blocker for blocker in root.blockers if blocker not in issues]
    warnings = [f"Issue {root.reference} is blocked by {listed(awaited)}."] if awaited else []
    if len(issues) == 1:
        warnings += ["Its sub-issues are all closed, so the issue itself is the goal."] if root.sub_issues else []
        return Breakdown((), {}, tuple(awaited), tuple(warnings))

    lineages = {lineage[-1].reference: lineage for lineage in _lineages(root)}
    leaves = grouped((issue.reference, leaf) for leaf, lineage in lineages.items() for issue in (root, *lineage))
    needs = {leaf: _needs(root, lineage, leaves) for leaf, lineage in lineages.items()}
    for members in cycles({leaf: [need for need in own if need in needs] for leaf, own in needs.items()}):
        raise GatewrightError(f"The issues {some(members, MOST_NAMED)} block each other.", "Remove one of those links.")

    here = [leaf for leaf in lineages if issues[leaf].is_here]
    blockers = list(dict.fromkeys(need for leaf in here for need in needs[leaf] if need not in here))
    held_up = reach(grouped((need, leaf) for leaf in here for need in needs[leaf]), blockers)
    if elsewhere := [leaf for leaf in lineages if leaf not in here]:
        warnings.append(f"Left out, since they are in other repositories: {some(elsewhere, MOST_NAMED)}.")
    if blockers:
        waiting = some([leaf for leaf in here if leaf in held_up], MOST_NAMED)
        warnings.append(f"Left out, since they have to wait for {some(blockers, MOST_NAMED)}: {waiting}.")
    ids = {leaf: str(issues[leaf].number) for leaf in here if leaf not in held_up}
    if not ids:
        message = "\n".join([f"No sub-issue of {root.reference} can be worked on here.", *warnings])
        raise GatewrightError(message, "Close what they wait for, or give one sub-issue with --issue.")

    tasks = [
        Task(
            id=name,
            title=issues[leaf].subject,
            goal=_goal(lineages[leaf]),
            needs=tuple(map(ids.__getitem__, needs[leaf])),
        )
        for leaf, name in ids.items()
    ]
    finished = [
        Task(id=str(each.number), title=each.subject, goal=each.goal, status="closed", wanted="done")
        for parent in issues.values()
        for each in parent.sub_issues
        if each.is_here and not each.is_open
    ]
    closes = {issue: tuple(ids[leaf] for leaf in own) for issue, own in leaves.items() if ids.keys() >= set(own)}
    return Breakdown((*finished, *tasks), closes, tuple(dict.fromkeys([*awaited, *blockers])), tuple(warnings))


def _lineages(parent: Issue) -> Iterator[tuple[Issue, ...]]:
    """Yield the way down to each open issue that has no open sub-issue, without the parent."""
    for issue in (each for each in parent.sub_issues if each.is_open):
        yield from [(issue, *rest) for rest in _lineages(issue)] or [(issue,)]


def _needs(root: Issue, lineage: tuple[Issue, ...], leaves: dict[str, list[str]]) -> list[str]:
    """Return the issues to finish first. A link between an issue and its own sub-issue says nothing new."""
    above = {issue.reference for issue in (root, *lineage)}
    found = (
        need
        for issue in lineage
        for blocker in issue.blockers
        if blocker not in above
        for need in leaves.get(blocker, [blocker])
        if need not in leaves[issue.reference]
    )
    return list(dict.fromkeys(found))


def _goal(lineage: tuple[Issue, ...]) -> str:
    *groups, own = lineage
    background = (f"For background, that is one part of issue {each.reference}:\n{each.goal}" for each in groups[::-1])
    return "\n\n".join([own.goal, *background])
