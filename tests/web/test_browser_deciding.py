"""Answering and guiding a run, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.git import write
from tests.support.playing import result
from tests.support.programs import Programs
from tests.support.project import FIX, REWORK, asked
from tests.web.browsing import MARKUP, fits, press

pytestmark = pytest.mark.browser

SPEC = f"""# Orders

1. Export as **FORMAT**

| Field | Width |
|---|--:|
| id | 8 |

{MARKUP} ![chart](http://localhost/chart.png)
"""


def dismissed(page):
    """Returns the list to which the words of each dialog are added."""
    words = []
    page.on("dialog", lambda dialog: (words.append(dialog.message), dialog.dismiss()))
    return words


def test_approving_warns_of_unsent_comments_and_a_key_leads_to_it(project, visit):
    run, page = project.run(), visit("/runs/fix/change")
    dialogs = dismissed(page)
    page.keyboard.press("a")
    expect(page.get_by_role("button", name="Approve and land")).to_be_focused()
    page.locator(".add i").last.click()
    page.get_by_label("Comment on value.txt:1").fill("Not this")

    press(page, "Approve and land")

    assert dialogs == ["This passes the work as it is, without acting on your line comments. Go on?"]
    expect(page.get_by_label("Comment on value.txt:1")).to_have_value("Not this")
    assert asked(run) == "gate"


def test_a_spec_is_read_and_revised_on_the_page_that_asks_about_it(project, visit, ui):
    write(project.stage, {"spec.1": SPEC.replace("FORMAT", "XML"), "spec.2": SPEC.replace("FORMAT", "CSV")})
    project.script("specifier", 'cp "$STAGE/spec.$N" "$GATEWRIGHT_OUT/SPEC.md"')
    project.run("# Export orders\n\nAs a file.", graph="spec-first")
    page = visit(width=390)
    expect(page.locator("#questions strong")).to_have_text("Export orders")
    page.locator("#questions a").click()

    spec = page.get_by_role("article", name="SPEC.md")
    expect(spec.get_by_role("heading", name="Orders")).to_be_visible()
    expect(spec.locator("ol strong")).to_have_text("XML")
    expect(spec.get_by_role("cell", name="8")).to_have_css("text-align", "right")
    expect(spec).to_contain_text(f"{MARKUP} [Picture: chart")
    assert page.locator("img, u, .revision").count() == 0 and fits(page)
    assert not [words for words in ("Nothing has changed", "has not run") if words in page.inner_text("main")]
    page.get_by_label("Note for the agents").fill("CSV, please")
    press(page, "Revise")

    expect(spec.locator("ol strong")).to_have_text("CSV")
    for path in ("", "/change", "/reports/SPEC.md"):
        page.goto(f"{ui.origin}{ui.base}/runs/fix{path}")
        expect(spec.locator(".del code, .add code")).to_have_text(["1. Export as **XML**", "1. Export as **CSV**"])
    page.get_by_role("link", name="As it was written").click()
    expect(spec.locator("pre")).to_contain_text("# Orders")
    page.get_by_role("link", name="Your decision").click()
    expect(page.get_by_role("button", name="Approve")).to_be_visible()


def test_each_tab_keeps_its_note_and_a_sent_one_does_not_come_back(project, visit):
    project.script("builder", REWORK)
    project.run()
    first = visit("/runs/fix/change")
    second = first.context.new_page()
    second.goto(first.url)
    second.get_by_label("Note for the agents").fill("Still thinking")
    first.get_by_label("Note for the agents").fill("Again")

    press(first, "Reject")
    expect(first.locator("#round-2")).to_contain_text("asked q2")
    first.go_back()
    second.get_by_role("link", name="Show it").click()

    for page, note in ((first, ""), (second, "Still thinking")):
        expect(page.locator(".commentable .add code").first).to_have_text("2")
        expect(page.get_by_label("Note for the agents")).to_have_value(note)


def test_a_pause_is_shown_and_undone_and_a_late_steer_is_explained(project, visit, reaches):
    project.script("builder", f"hold builder; {FIX}")
    project.start().detach()
    project.held("builder")
    page = visit("/runs/fix", refused=[422])

    press(page, "Pause")
    expect(page.get_by_role("heading", name="Pausing")).to_be_visible()
    expect(page.locator("#heading .state")).to_have_text("pausing")
    press(page, "Keep going")
    expect(page.locator("#heading .state")).to_have_text("running")

    page.locator("#steer summary").click()
    page.get_by_label("Steer").fill("Use tabs")
    project.release("builder")
    reaches("waiting")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".sheet .prose")).to_have_text("Run fix is waiting for an answer, so there is nobody to steer.")
    expect(page.get_by_label("What you wrote was not sent")).to_have_value("Use tabs")
    page.get_by_role("link", name="Go to its question").click()
    expect(page.get_by_role("button", name="Reject")).to_be_visible()


def test_raise_refuses_a_lower_total_and_an_empty_one_does_not_block_cancel(project, visit):
    project.script("builder", f"usage 1.5; {FIX}")
    project.run(limits={"usd": 1})
    page = visit("/runs/fix", refused=[422])

    page.locator("[name=total]").fill("0.5")
    press(page, "Raise")
    expect(page.locator(".sheet")).to_contain_text("Give a total above $1.50")
    page.get_by_role("link", name="Go to its question").click()

    page.locator("[name=total]").fill("")
    page.on("dialog", lambda dialog: dialog.accept())
    page.locator(".question").get_by_role("button", name="Cancel run").click()
    expect(page.locator("#ending")).to_contain_text("Cancelled")


def test_a_task_is_called_a_task_and_no_missing_button_is_named(project, visit):
    programs = Programs(project)
    programs.builds("a", "echo 1 > a.txt; " + result(question="Which one?"))
    programs.run("a")
    page = visit("/runs/p.a")
    dialogs = dismissed(page)

    expect(page.get_by_role("button", name="Cancel")).to_have_text(["Cancel task"] * 2)
    page.locator(".question").get_by_role("button", name="Cancel task").click()
    assert dialogs == ["End this task? Its work stays on its branch."]
    page.get_by_role("link", name="Review the change").click()
    page.locator(".add i").last.click()
    expect(page.locator(".comment footer")).to_contain_text("This is sent with your answer.")
    assert "reject" not in page.inner_text("main").lower()


def test_signing_in_leads_on_to_the_page_that_was_meant(project, visit, ui):
    run, page = project.run(), visit("/runs/fix/change", refused=[401])
    page.get_by_label("Note for the agents").fill("Again")
    link = project.json("ui", "--rotate-token")["url"]
    assert link.startswith(f"{ui.origin}/?token=")

    press(page, "Reject")
    expect(page.get_by_role("alert")).to_contain_text("What you sent was not recorded")
    page.get_by_label("Link or token").fill(link)
    press(page, "Sign in")
    expect(page.get_by_label("Note for the agents")).to_have_value("Again")
    assert asked(run) == "gate"

    page.context.clear_cookies()
    page.goto(f"{ui.origin}/runs?q=value&state=waiting")
    page.wait_for_url("**/s/**")
    for typed in ("wrong", link):
        page.get_by_label("Link or token").fill(typed)
        press(page, "Sign in")
    expect(page.get_by_role("searchbox")).to_have_value("value")
    expect(page.locator(".choices [aria-current]")).to_have_text("Waiting 1")


def test_a_run_is_started_from_the_form(project, visit, reaches):
    page = visit(width=390, refused=[422])
    page.get_by_role("link", name="Start a run").click()
    page.get_by_label("Goal").fill(f"Make the value good {MARKUP}")
    page.get_by_label("--name").fill("fix")
    page.get_by_label("--harness").fill("scripted")
    page.get_by_label("--budget-usd").fill("plenty")
    expect(page.get_by_label("list-command")).to_be_hidden()
    page.get_by_label("--graph").select_option("sweep")
    expect(page.get_by_label("list-command")).to_be_visible()
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("Which command prints the things to work on")
    page.get_by_label("--graph").select_option("grind")
    press(page, "Start")
    expect(page.get_by_role("alert")).to_contain_text("The limit usd")
    assert fits(page)

    page.get_by_label("--budget-usd").fill("7")
    page.get_by_label("--land").select_option("yes")
    press(page, "Start")

    expect(page.locator("#started")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_have_text(f"Make the value good {MARKUP}")
    expect(page.locator("#spend")).to_contain_text("of $7.00")
    assert reaches("succeeded").landed == project.tip() and project.calls == ["builder"]


@pytest.mark.parametrize("path", ["", "/change"])
def test_the_gate_has_the_builders_warning_and_a_commit_message_to_edit(project, visit, reaches, path):
    project.script("builder", f"{FIX}; {result(summary='Old tokens will stop working', commit_message='Add a line')}")
    project.run()
    page = visit(f"/runs/fix{path}", width=390)
    expect(page.locator(".question")).to_contain_text("Old tokens will stop working")
    expect(page.get_by_label("Commit message")).to_have_value("Add a line")
    page.get_by_label("Commit message").fill(f"Make the value good\n\n{MARKUP}")
    assert fits(page)

    press(page, "Approve and land")

    reaches("succeeded")
    assert project.git("log", "-1", "--format=%B", "main").startswith(f"Make the value good\n\n{MARKUP}\n")


def test_a_run_is_rewound_to_an_earlier_round(project, visit, reaches):
    project.script("builder", REWORK)
    run = project.run()
    run.reject("Try another way")
    run.drive()
    page = visit("/runs/fix")
    page.locator("#rewind summary").click()
    expect(page.get_by_label("Go back to").locator("option")).to_contain_text(["Round 1, builder", "The base"])

    press(page, "Rewind")

    assert reaches("waiting").questions[0].code == "gate"
    page.get_by_role("link", name="Change", exact=True).click()
    expect(page.locator("[data-path='attempt.txt'] .add code")).to_have_text("1")
