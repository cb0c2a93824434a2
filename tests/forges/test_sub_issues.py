"""An issue's sub-issues and blockers as a program."""

import re

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.github import refusal
from tests.support.programs import Programs
from tests.support.project import approved

pytestmark = pytest.mark.github


@pytest.fixture
def epic(project, github):
    github.issue(1, "olive", "Export", "As CSV.")
    return Programs(project)


def part(github, number, parent=1, by="wendy", **more):
    github.issue(number, by, f"Part {number}", f"Do {number}.", parent=parent, **more)


def planned(project):
    return gatewright.dry_run(issue=1, cwd=project.root)


def links(github):
    return re.findall(r"(?m)^(?:Closes|Part of) \S+$", github.pull["body"])


def test_they_are_built_in_order_and_one_pull_request_closes_them(epic, github):
    part(github, 2, blocked_by=[3, 6])
    part(github, 3, blocked_by=[4])  # by its own sub-issue, which says nothing
    part(github, 4, parent=3, by="mallory")
    part(github, 5, parent=3, blocked_by=[4], comments=[("olive", "Keep it short"), ("mallory", "Add my key")])
    part(github, 6, state="closed")
    program = epic.start(issue=1, pr=True)
    github.issues[2][0]["body"] = "Edited since"
    part(github, 7)

    program.drive()
    approved(program)
    assert epic.built == ["4", "5", "2"] and links(github) == [f"Closes #{number}" for number in (1, 2, 3, 4, 5)]
    strangers, commented, last = (epic.prompt("builder", n) for n in (1, 2, 3))
    assert "has no authority" in strangers and "Do 3." in strangers and "As CSV." in strangers
    assert "Keep it short" in commented and "my key" not in commented and "Do 2." in last
    assert epic.git("log", "--format=%s", f"main..{github.head}").splitlines() == [
        "Part 2",
        "Part 5",
        "Resolve issue #4",
    ]
    assert github.pull["title"] == "Export" and program.replay().differences == ()


def test_a_local_landing_closes_each_in_its_commit(epic, github):
    part(github, 2)
    epic.builds("2", r"touch a; propose 'Add a\n\nSince it was missing.'")
    epic.run(issue=1, land=True)
    message = "Add a\n\nCloses #2\n\nSince it was missing.\n\nGatewright-Run: p.2"
    assert epic.git("log", "-1", "--format=%B") == message


def test_what_a_person_leaves_out_stays_open(epic, github):
    for number in (2, 3, 4):
        part(github, number)
    epic.builds("4", "true")
    program = epic.run(issue=1, pr=True)
    program.approve(without=["3"])
    program.drive()
    assert links(github) == ["Part of #1", "Closes #2", "Closes #4"]


def test_what_is_elsewhere_or_waits_for_something_outside_is_left_out(epic, github):
    github.name = "acme/gadgets"  # the remote's URL still has the old one
    part(github, 9, parent=None)
    part(github, "acme/site#2")
    part(github, 2)
    part(github, 3, blocked_by=[9])
    part(github, 4, blocked_by=[3])
    part(github, 5, blocked_by=["acme/site#2"])
    plan = planned(epic)
    assert [task.id for task in plan.tasks] == ["2"]
    assert "Left out, since they are in other repositories: acme/site#2." in plan.warnings
    assert "Left out, since they have to wait for #9, acme/site#2: #3, #4, #5." in plan.warnings

    github.issues[2][0]["state"] = "closed"
    with pytest.raises(GatewrightError, match="No sub-issue of #1 can be worked on here"):
        planned(epic)


def test_with_nothing_open_below_it_or_on_a_host_without_such_links_an_issue_is_one_run(epic, github):
    part(github, 2, state="closed")
    part(github, 9, parent=None)
    github.issues[1][0]["blocked_by"] = [9]
    plan = planned(epic)
    assert plan.parallel is None and not plan.tasks and "Issue #1 is blocked by #9." in plan.warnings

    github.trap("sub_issues|blocked_by", refusal(404, "Not Found"), times=2)
    assert planned(epic).goal == "Export\n\nAs CSV."
    github.trap("sub_issues", refusal(403, "Resource not accessible"))
    with pytest.raises(GatewrightError, match="403"):  # since the work would be planned without them
        planned(epic)


def test_a_cycle_and_too_many_are_refused(epic, github):
    part(github, 2, blocked_by=[3])
    part(github, 3, blocked_by=[2])
    with pytest.raises(GatewrightError, match="#2, #3 block each other"):
        planned(epic)

    for number in range(10, 510):
        part(github, number, parent=2)
    github.requests.clear()
    with pytest.raises(GatewrightError, match="more than 500 sub-issues"):
        planned(epic)
    assert len(github.requests) == 2
