"""A program's pages in Chromium: reviewing it task by task, and landing a part of it."""

import pytest
from playwright.sync_api import expect

from tests.support.git import commit
from tests.support.programs import Programs

pytestmark = pytest.mark.browser


def row(page, task, within="#tasks"):
    return page.locator(f"{within} .task").filter(has=page.locator(".name").get_by_text(task, exact=True))


def test_the_last_gate_lists_the_tasks_takes_comments_on_each_and_can_leave_one_out(project, visit, reaches):
    epic = Programs(project)
    epic.builds("bad", "touch broken")
    program = epic.run("a", "b: a", {"id": "bad", "limits": {"rounds": 1}})
    program.task("bad").cancel()
    program.drive()
    program.answer("skip")
    program.drive()

    page = visit("/runs/p/change")
    expect(page.locator(".checklist .notice")).to_contain_text("skipped or left out: bad")
    expect(page.locator(".checklist .state")).to_have_text(["integrated", "integrated", "skipped"])
    row(page, "a", ".checklist").get_by_role("link").click()
    expect(page.locator("#neighbours")).to_contain_text("Task 1 of 3")
    page.get_by_role("link", name="Next task: b").click()
    expect(page.locator(".file .path")).to_have_text(["b.txt"])
    page.locator(".add i").last.click()
    page.get_by_label("Comment on b.txt:1").fill("Count from zero")
    page.get_by_role("link", name="Previous task: a").click()
    expect(page.locator("#neighbours")).to_contain_text("1 line comment")
    page.get_by_role("link", name="Back to p").click()
    page.get_by_role("button", name="Reject").click()
    page.wait_for_url("**/runs/p")
    reaches("waiting", "p")
    told = project.prompt("builder", 4)
    assert "b.txt:1" in told and "Count from zero" in told

    page = visit("/runs/p/change")
    page.get_by_label("Leave out b", exact=True).check()
    page.get_by_role("button", name="Approve and land").click()
    expect(page.locator("#ending")).to_contain_text("Landed on main")
    expect(row(page, "b").locator(".state")).to_have_text("left out")
    assert epic.landed() == ["a", "repair-1"]


def test_a_programs_page_tells_the_truth_and_lands_what_is_done(project, visit, reaches):
    epic = Programs(project)
    epic.builds("bad", "touch broken")
    project.test("[ ! -e broken ] || { echo 'rows are lost'; false; }")
    program = epic.run("a", "bad", "later: bad", limits={"rounds": 1})
    program.task("bad").cancel()
    built = program.drive().tasks[0].landed
    commit(project.root, {"other.txt": "x"})

    page = visit("/runs/p")
    expect(row(page, "a").locator(".state")).to_have_text("integrated")
    expect(row(page, "bad")).to_contain_text("test fails: rows are lost")
    expect(page.locator("#part .evidence")).to_contain_text("passed")
    expect(page.locator("main")).not_to_contain_text("has not run yet")
    expect(visit("/runs/p.bad").locator("#reopen")).to_be_visible()

    page.get_by_role("button", name="Approve without bad").click()
    expect(page.locator("#ending")).to_contain_text("Landed on main")
    reaches("succeeded", "p")
    expect(row(page, "a").locator(".state")).to_have_text("landed")
    expect(row(page, "a")).to_contain_text(project.tip()[:10])
    expect(row(page, "a")).not_to_contain_text(built[:10])
    of_task = visit("/runs/p.bad")
    expect(of_task.locator("#ending")).to_be_visible()
    expect(of_task.locator("#reopen")).to_have_count(0)

    page.get_by_role("button", name="Take up bad").click()
    expect(row(page, "bad").locator(".state")).to_have_text("waiting")
    expect(row(page, "later").locator(".state")).to_have_text("skipped")
