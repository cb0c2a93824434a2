"""What needs no `gh`: the watcher's rules, and how a run keeps to its share of the daily budget."""

import math

import pytest

from gatewright.assembly.states import open_store
from gatewright.forges.base import Issue, IssueChange, Labelling
from gatewright.watching import rules
from gatewright.watching.runs import WatchedRun
from tests.support.project import FIX, asked


@pytest.mark.parametrize(
    ("daily", "spent", "held", "room"),
    [(50, 12, 20, 18), (50, 49.5, 0, 0), (50, 51, 0, 0), (0.5, 0, 0, 0.5), (0, 0, 0, 0), (50, 0, math.inf, 0)],
)
def test_room_is_what_is_left_if_a_dispatch_fits(daily, spent, held, room):
    assert rules.room(daily, spent, held, largest_estimate=1) == room


@pytest.mark.parametrize(("edited_at", "waits"), [(99, False), (100, True), (101, True)])
def test_an_edit_in_the_same_second_as_the_label_counts_as_later(edited_at, waits):
    issue = Issue(reference="#7", number=7, key="I", is_open=True, is_strangers=True, subject="", goal="")
    reason = rules.why_issue_must_wait(
        issue, Labelling(1, "olive", True, 100), [IssueChange("#7", "was edited", edited_at)], []
    )
    assert bool(reason) == waits


def test_a_share_binds_a_flat_rate_and_never_lifts_the_runs_own_budget(project):
    project.script("builder", f"{FIX}; usage 2")
    run = project.start(limits={"usd": "unlimited"})
    watched = WatchedRun(open_store(project.root), "fix", (7,))
    watched.give(2)
    assert (watched.may_still_spend(), watched.unused_share(), watched.is_in_flight()) == (2, 2, False)
    run.drive()
    assert asked(run) == "budget" and watched.wants_larger_share() and not watched.would_gain_from(0)

    run.resume(limits={"usd": 2})
    watched.give(10)
    run.drive()
    assert asked(run) == "budget" and not watched.wants_larger_share() and project.calls == ["builder"]
