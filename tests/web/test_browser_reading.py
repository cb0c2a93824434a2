"""Finding runs, and reading their changes and costs, in Chromium."""

import pytest
from playwright.sync_api import expect

import gatewright
from tests.support.acme import SAID, build_with_acme, spent_on
from tests.support.programs import Programs
from tests.support.project import FIX
from tests.web.browsing import fits

pytestmark = pytest.mark.browser


def rows(card):
    return dict(row.split("\n") for row in card.locator(".meters > div").all_inner_texts())


def test_the_cost_page_has_every_figure_of_the_command_even_after_clean(project, visit, tmp_path, monkeypatch):
    build_with_acme(project, tmp_path, monkeypatch)
    models = ["gpt-5-pro", "o1-pro", "gpt-4", "o1", "o3", "gpt-4o", "gpt-4.1", "gpt-5", "gpt-5-mini"]
    project.script("builder", "; ".join([*(spent_on(model, model) for model in models), FIX, SAID]))
    project.run(graph="grind")
    gatewright.clean("fix", cwd=project.root, force=True)
    bill, page = project.json("cost"), visit("/cost")

    total = f"~${bill['usd']:.2f}"
    assert bill["usd"] > 0.1
    expect(page.locator("#total")).to_have_text(total)
    page.locator("#by-model").get_by_text("1 more").click()
    assert rows(page.locator("#by-model")) == {each["name"]: f"~${each['usd']:.2f}" for each in bill["by"]["model"]}
    assert set(rows(page.locator("#by-model"))) == set(models)
    assert list(rows(page.locator("#by-day")).values()) == [total]
    assert rows(page.locator("#by-run")) == {"fix (cleaned)": total}


def test_search_reads_whole_goals_keeps_its_filter_and_tells_what_has_landed(project, visit):
    goal = f"Make the value good {'really ' * 40}\n\nMind the zebra."
    project.run(goal, name="kept", graph="grind")
    project.run(name="merged", graph="grind", land=True)
    project.start(goal, name="later")
    page = visit("/runs")
    expect(page.locator(".row .state")).to_have_text(["interrupted", "landed", "not landed"])

    page.locator(".choices").get_by_role("link", name="Succeeded").click()
    page.get_by_role("searchbox").fill("ZEBRA")
    page.keyboard.press("Enter")

    expect(page.locator(".row .name")).to_have_text(["kept"])
    expect(page.locator(".choices a")).to_have_text(["All 2", "Interrupted 1", "Succeeded 1", "Not landed 1"])


def test_the_change_tab_says_when_the_engine_has_died(project, visit):
    project.script("builder", "hold builder")
    project.start()
    engine = project.spawn("resume", "fix")
    project.held("builder")
    page = visit("/runs/fix/change")
    expect(page.locator("#heading .state")).to_have_text("running")

    engine.kill()
    engine.communicate()

    expect(page.locator("#heading .state")).to_have_text("interrupted")
    expect(page.get_by_role("button", name="Resume")).to_be_visible()


def test_a_phone_shows_whole_names_has_room_for_a_finger_and_keeps_its_place(project, visit):
    stem = "test_the_export_of_orders_that_have_been_paid_for_and_sent_to"
    project.script("builder", f"for n in 1 2 3 4; do seq -f $n.%g 200 > {stem}_$n.txt; done; {FIX}")
    project.run()
    page = visit("/runs/fix/change", width=390, has_touch=True)

    name = page.locator(".files a > span").first
    assert name.evaluate("name => name.scrollWidth <= name.clientWidth") and fits(page)
    page.locator(".files a").nth(2).click()
    line = page.locator(".add", has_text="3.150")
    line.evaluate("line => line.scrollIntoView({block: 'center'})")
    expect(line).to_be_in_viewport()
    number = line.locator("i:visible").bounding_box()
    assert number["width"] >= 44 and number["height"] >= 24

    page.reload()

    expect(line).to_be_in_viewport()
    assert line.bounding_box()["y"] == pytest.approx(number["y"], abs=2)


def test_a_wide_graph_of_tasks_opens_on_a_task(project, visit):
    programs = Programs(project)
    programs.builds("root", "hold root")
    program = programs.start("root", "second: root", "third: second", *(f"task{n}: third" for n in range(9)))
    program.detach()
    project.held("root")
    program.cancel()  # so that no task is at work, for the picture to open on

    page = visit("/runs/p", width=390)

    expect(page.locator("#task-picture.wide")).to_be_visible()
    page.locator("#task-picture").evaluate("picture => picture.scrollIntoView()")
    expect(page.locator("#task-picture text", has_text="Do root")).to_be_in_viewport(ratio=1)
