"""In Chromium. Every test also fails on a console error, or a request to anywhere else."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support.git import write
from tests.support.playing import kill_at, result
from tests.support.programs import Programs
from tests.support.project import FIX, REWORK, asked
from tests.support.servers import Server
from tests.web.browsing import MARKUP, fits, press

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("width", [1280, 390])
def test_watch_reject_with_a_comment_and_approve(project, visit, width):
    first = f"echo Reading; hold one; echo Editing; hold two; printf 'a = 1\\nb = 2\\n' > code.py; {FIX}"
    project.script("builder", first, "hold three; printf 'a = 1\\nb = 3\\n' > code.py")
    page = visit(width=width, has_touch=width < 600)
    assert "token" not in page.url and page.evaluate("document.cookie") == ""
    expect(page.get_by_text("No runs yet")).to_be_visible()

    project.start().detach()
    project.held("one")
    page.get_by_role("link", name="builder is working").click()
    expect(page.locator(".output")).to_have_text("Reading")
    expect(page.locator(".graph .box.active ~ text").first).to_have_text("Builder")
    project.release("one")
    expect(page.locator(".output")).to_contain_text("Editing")
    assert fits(page)
    project.release("two")

    page.locator(".question").get_by_role("link", name="Review the change").click()
    page.locator(".add", has_text="b = 2").locator("i").last.click()
    page.get_by_label("Comment on code.py:2").fill("Make it three")
    assert fits(page)
    press(page, "Reject")

    expect(page.locator("#round-2")).to_contain_text("builder working")
    project.held("three")
    assert "code.py:2\n> b = 2\nMake it three" in project.prompt("builder", 2)
    project.release("three")
    page.locator(".question").get_by_role("link", name="Review the change").click()
    page.get_by_role("link", name="Since the last round").click()
    expect(page.locator(".del code, .add code")).to_have_text(["b = 2", "b = 3"])
    expect(page.locator(".comment")).to_have_count(0)
    press(page, "Approve and land")

    expect(page.locator("#ending")).to_contain_text("Landed on main")
    expect(page.locator("#about")).to_contain_text(project.tip()[:10])
    assert project.show("code.py") == "a = 1\nb = 3"
    assert fits(page)


@pytest.mark.parametrize("path", ["/runs/fix", "/runs/fix/change"])
def test_a_stale_tab_says_so_keeps_its_words_and_is_refused(project, visit, path):
    project.script("builder", REWORK)
    run = project.run()
    seen, page = run.status().candidate, visit(path, refused=[409])
    page.get_by_label("Note for the agents").fill("Half a thou")

    run.reject("Again")
    now = run.drive().candidate

    expect(page.get_by_role("alert")).to_contain_text(f"moved on to {now[:10]}. You are looking at {seen[:10]}")
    expect(page.locator(".question header")).to_contain_text(seen[:10])
    expect(page.get_by_label("Note for the agents")).to_have_value("Half a thou")
    press(page, "Approve and land")
    expect(page.get_by_role("heading", name="That page was out of date")).to_be_visible()
    assert asked(run) == "gate" and project.untouched
    page.get_by_role("link", name="See what changed").click()
    expect(page.locator(".add code")).to_have_text(["2"])
    expect(page.get_by_label("Note for the agents")).to_have_value("Half a thou")


def test_a_note_outlasts_live_updates_and_a_dead_engine_is_resumed(project, visit):
    project.script("builder", "hold dies", "hold one; echo More; hold two", FIX)
    project.start()
    kill_at(project, "dies")
    page = visit("/runs/fix")
    expect(page.get_by_text("Its engine is not running")).to_be_visible()
    press(page, "Resume")

    project.held("one")
    page.locator("#steer summary").click()
    page.get_by_label("Steer").press_sequentially("Use the ")
    project.release("one")
    expect(page.locator("#working .output")).to_contain_text("More")
    page.keyboard.type("other way")
    page.keyboard.press("Control+Enter")

    expect(page.locator(".question")).to_be_visible()
    assert "Use the other way" in project.prompt("builder", 3)


def test_the_keyboard_alone_reviews_and_comments_outlast_their_commit(project, visit):
    project.script("builder", REWORK)
    run, page = project.run(), visit()
    page.keyboard.press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Comment on the line")
    for key in ("Escape", "j", "Enter"):
        page.keyboard.press(key)
    page.locator(".commentable").wait_for()
    page.keyboard.type("njjkcWhy go?")
    expect(page.get_by_label("Comment on attempt.txt:1")).to_have_value("Why go?")
    page.keyboard.press("Escape")
    page.keyboard.type("jcKeep this")
    seen = run.status().candidate

    run.reject("Again")
    run.drive()
    expect(page.get_by_role("alert")).to_contain_text("moved on")
    expect(page.get_by_label("Comment on value.txt:1")).to_be_focused()
    page.get_by_role("link", name="Show it").click()
    expect(page.locator("#elsewhere .comment")).to_have_count(2)
    page.keyboard.press("r")
    page.keyboard.press("Control+Enter")

    expect(page.locator("#round-3")).to_contain_text("asked q3")
    told = f"value.txt:1 (a removed line, by its old number) (as of commit {seen[:10]})\n> bad\nKeep this"
    assert told in project.prompt("builder", 3)
    page.keyboard.type("gc")
    expect(page.get_by_role("heading", name="Cost", exact=True)).to_be_visible()


def test_markup_stays_text(project, visit, ui):
    project.script("builder", f"echo '{MARKUP}'; echo '</code>{MARKUP}' > '\"{MARKUP}.html'; {FIX}")
    verdict = result(verdict="pass", summary=f"`{MARKUP}`", findings=[{"id": "F1", "message": MARKUP}])
    project.script("critic", f"report REVIEW.md '{MARKUP}'; {verdict}")
    project.run(f"</title>{MARKUP}", test="true '<u>' '</svg>'")
    Programs(project).start({"id": "t", "goal": "</svg><u>"}).drive()
    page = visit()

    shown = {"/": 1, "/runs": 1, "/runs/fix": 4, "/runs/fix/change": 5, "/runs/fix/steps/1": 2}
    for path, times in {**shown, "/runs/fix/reports/REVIEW.md": 2, "/runs/p": 0}.items():
        page.goto(ui.origin + ui.base + path)
        assert page.locator("body").inner_text().count(MARKUP) >= times, path
        assert page.locator("img, u, [style], style, script:not([src])").count() == 0, path
    expect(page.locator("#task-picture")).to_contain_text("</svg><u>")
    page.goto(f"{ui.origin}{ui.base}/runs/fix")
    expect(page.locator("#graph-picture")).to_contain_text("<u>")


def test_another_site_can_link_here_and_do_no_more(project, visit, ui, browser, tmp_path):
    run = project.run()
    fields = "".join(f'<input name="{k}" value="{v}">' for k, v in ui.get("/runs/fix").form.items())
    form = (
        f'<form method="post" action="{ui.origin}/runs/fix/answer">{fields}<button name="option" value="0">Go</button>'
    )
    write(tmp_path, {"site/index.html": f'<a href="{ui.origin}/runs/fix">Link</a>{form}</form>'})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, browser.new_context() as context:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        page = context.new_page()
        assert page.goto(f"{ui.origin}/runs/fix").status == 401
        page.get_by_label("Link or token").fill(ui.link)
        press(page, "Sign in")
        expect(page).to_have_url(f"{ui.origin}{ui.base}/runs/fix")

        # To a cookie, the first is another site and the second is the same one.
        for host in ("localhost", "127.0.0.1"):
            page.goto(f"http://{host}:{site.server_port}/")
            press(page, "Go")
            expect(page.locator("body")).to_contain_text("did not come from")
            page.goto(f"http://{host}:{site.server_port}/")
            page.get_by_role("link").click()
            expect(page.locator(".question")).to_be_visible()
        site.shutdown()
    assert asked(run) == "gate"


def test_another_server_on_this_host_is_sent_nothing_that_gets_in(project, ui, browser):
    project.run()
    with Server() as other, browser.new_context() as context:
        page = context.new_page()
        page.goto(ui.link)
        for path in ("/", "/s/", "/runs/fix"):
            page.evaluate("address => location.assign(address)", other.url + path)
            page.wait_for_url(other.url + path)
            page.goto(f"{ui.origin}/runs/fix")
            expect(page.locator(".question")).to_be_visible()
        sent = "".join(str(headers) for _, _, headers in other.requests)
        assert not [secret for secret in (ui.token, ui.cookie, ui.base) if secret in sent]

        page.goto(f"{other.url}{ui.base}/")  # the control: one that knew the base would be sent the cookie
        assert any(headers["cookie"] == ui.cookie for _, _, headers in other.requests)


def test_a_gate_is_answered_without_javascript(project, visit, reaches):
    project.run()
    page = visit("/runs/fix/change", java_script_enabled=False)

    press(page, "Approve and land")

    expect(page).to_have_url(re.compile("done=answer"))
    assert reaches("succeeded").landed == project.tip()
