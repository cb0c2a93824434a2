"""These pure rules say whether a labelled issue may start, and how much of the day's budget a run gets.

A label is the only authority: a person with write access has read the issue and asks for it. So it covers only what
could be read when it was added.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from gatewright.forges.base import Issue, IssueChange, Labelling
from gatewright.forges.sub_issues import MOST_NAMED, break_down
from gatewright.text import some

RELABEL = "have someone with write access remove the label and add it again"


class IssueRun(NamedTuple):
    """This is a run that has taken some issues on, whether a watcher or a person started it."""

    run: str
    issues: frozenset[str]  # their references
    is_done: bool


def why_label_does_not_count(labelling: Labelling | None) -> str:
    who = f"{labelling.by}, who has no write access" if labelling else "somebody whom its history does not name"
    return f"It was labelled by {who}. To start it, {RELABEL}."


def why_issue_must_wait(
    issue: Issue, labelling: Labelling, changes: Iterable[IssueChange], others: Iterable[IssueRun]
) -> str | None:
    """`others` are the runs that are under way, or have succeeded since the label was added."""
    if not (issue.is_open and issue.is_here):
        return "It has been closed or moved."
    # The forge's times are in whole seconds, so a change in the same second as the label may have come after it.
    if late := [f"{change.issue} {change.what}" for change in changes if change.at >= labelling.at]:
        return f"After it was labelled, {some(late, MOST_NAMED)}. Read it again. To start it, {RELABEL}."
    references = [each.reference for each in issue.open_issues()]
    for other in others:
        if taken := some([each for each in references if each in other.issues], MOST_NAMED):
            # An issue stays open after its work has landed locally, or on another branch than the default one.
            if other.is_done:
                return f"The run {other.run} has done {taken}. To start it all the same, {RELABEL}."
            return f"The run {other.run} is working on {taken}. This waits until that has ended."
    if awaited := break_down(issue).awaited:
        return f"It is blocked by {some(awaited, MOST_NAMED)}, and starts once that is closed."
    return None


def numbers_in(issue: Issue) -> tuple[int, ...]:
    """Return the issues that a run for this one works on."""
    return tuple(each.number for each in issue.open_issues() if each.is_here)


def needs_gate(issue: Issue) -> bool:
    """Return whether a person has to see the work before it is pushed.

    A branch of the repository runs in CI with the repository's secrets, and an agent can be talked round.
    """
    return any(each.is_strangers for each in issue.open_issues())


def room(daily_usd: float, spent_today: float, held: float, largest_estimate: float) -> float:
    """Return the dollars that one more run may be given. `held` is what the runs in flight may still spend.

    Less than one dispatch's estimate counts as none, since a harness that reports no cost cannot be stopped short.
    """
    if daily_usd == math.inf:
        return math.inf
    left = round(daily_usd - spent_today - held, 6)
    return left if left >= min(largest_estimate, daily_usd) else 0
