"""Over plain HTTP, as a browser without JavaScript would."""

import json
import re

import gatewright
from tests.support.git import commit
from tests.support.playing import kill_at, result
from tests.support.programs import Programs
from tests.support.project import FIX, REWORK


def test_a_rejection_reaches_the_builder_and_a_stale_approval_is_refused(project, ui, reaches):
    project.script("builder", REWORK)
    run = project.run()
    first = ui.get("/runs/fix/change")
    comment = {"commit": first.form["commit"], "path": "value.txt", "line": 1, "removed": False, "text": "good"}

    assert ui.answer("Reject", page=first).status == 422
    assert ui.answer("Reject", page=first, comments="[{}]").status == 400
    assert ui.answer("Approve", page=first, commit="").status == 400
    assert ui.answer("Approve", page=first, commit=project.base).status == 409
    comments = json.dumps([comment | {"body": "Say it louder"}])
    assert ui.answer("Reject", page=first, note="Nearly.", comments=comments).status == 303

    second = reaches("waiting")
    assert "Nearly.\n\nvalue.txt:1\n> good\nSay it louder" in project.prompt("builder", 2)
    stale = ui.answer("Approve", page=first, note="my words")
    assert stale.status == 409
    assert all(words in stale.text for words in ("out of date", second.candidate[:10], "my words"))
    assert run.status().questions == second.questions

    def paths(query=""):
        return re.findall(r'data-path="(.*?)"', ui.get(f"/runs/fix/change{query}").html)

    assert (paths(), paths("?since=round")) == (["attempt.txt", "value.txt"], ["attempt.txt"])

    commit(project.root, {"theirs.txt": "x"})
    assert ui.answer("Approve").status == 303
    assert reaches("succeeded").landed == project.tip()
    assert (paths(), paths("?since=round")) == (["attempt.txt", "value.txt"], ["attempt.txt"])


def test_the_inbox_is_oldest_question_first_and_other_questions_can_be_answered(project, ui, reaches):
    project.script(
        "builder", f"usage 1.5; {FIX}", f"usage 0.25; {result(question='Tabs or spaces?')}", "usage 0; " + FIX
    )
    late = project.start(name="late")
    project.run(name="early", limits={"usd": 1})
    late.drive()

    inbox = ui.get("/").text
    assert inbox.index("Out of budget") < inbox.index("early") < inbox.index("Tabs or spaces?")
    assert "Today$1.75" in ui.get("/cost").text
    assert "early" not in ui.get("/runs?q=LATE").text
    assert [ui.get(path).status for path in ("/runs/nope", "/runs/late/steps/9", "/runs/late/reports/x")] == [404] * 3

    assert ui.answer("Raise", "early", total="plenty").status == 422
    assert ui.answer("Raise", "early", total="7.5").status == 303
    status = reaches("waiting", "early")
    assert (status.questions[0].code, [each.limit for each in status.limits if each.measure == "usd"]) == (
        "gate",
        [7.5],
    )

    assert ui.answer("Reply", "late").status == 422
    assert ui.answer("Reply", "late", note="Spaces").status == 303
    reaches("waiting", "late")
    assert "Spaces" in project.prompt("builder", 3)


def test_a_dead_engine_is_resumed_and_its_work_landed(project, ui, reaches):
    project.script("builder", f"{FIX}; hold builder")
    project.start(land=False)
    kill_at(project, "builder")

    assert "Stopped until you resume them" in ui.get("/").text
    assert "Its engine is not running" in ui.get("/runs/fix").text
    assert ui.post("/runs/fix/control", {"action": "restart"}).status == 303
    reaches("waiting")
    gatewright.get("fix", cwd=project.root).approve()
    status = gatewright.get("fix", cwd=project.root).drive()

    assert ui.post("/runs/fix/control", {"action": "land", "commit": project.base}).status == 422
    assert ui.post("/runs/fix/control", {"action": "land", "commit": status.candidate}).status == 303
    assert reaches("succeeded").landed == project.tip()

    reopen = {"action": "reopen", "note": "Once more"}
    assert ui.post("/runs/fix/control", reopen | {"commit": project.base}).status == 422
    assert ui.post("/runs/fix/control", reopen | ui.get("/runs/fix").form).status == 303


def test_resume_on_an_old_page_answers_no_question(project, ui, reaches):
    project.script("builder", "exit 1")
    run = project.run()
    (before,) = run.status().questions
    assert "retry" in before.options
    run.pause()

    assert ui.post("/runs/fix/control", {"action": "resume"}).status == 303
    assert reaches("waiting").questions == (before,)


def test_a_task_that_its_program_holds_up_is_not_taken_for_dead(project, ui, reaches):
    programs = Programs(project)
    programs.builds("a", "hold a; echo 1 > a.txt")
    program = programs.start("a")
    program.detach()
    project.held("a")
    assert "a · builder is working" in ui.get("/runs/p").text
    program.pause()
    project.release("a")
    reaches("paused", "p")

    page = ui.get("/runs/p.a").text
    assert "Its program is paused" in page and "Resume" not in page and "1,000,000,000" not in page
    assert "Today~$" in ui.get("/cost").text  # the builder did not say what it cost
    assert "nterrupted" not in ui.get("/runs").text
    assert ui.post("/runs/p/control", {"action": "resume"}).status == 303
    reaches("waiting", "p")
    assert re.findall(r"\ba (started|integrated)", ui.get("/runs/p").text.partition("Timeline")[2]) == [
        "integrated",
        "started",
    ]


def test_a_program_shows_its_tasks_its_queue_and_each_question_once(project, ui, reaches):
    programs = Programs(project)
    programs.builds("asks", "usage 0.5; " + result(question="Which one?"))
    programs.builds("slow", "usage 0.25; echo 1 > slow.txt")
    # Only in the queue is it checked together with the task that landed meanwhile.
    project.script("critic", 'usage 0; [ "$GATEWRIGHT_TASK" = quick ] || hold critic; verdict pass')
    project.test("[ ! -e slow.txt ] || [ ! -e quick.txt ] || hold queue")
    programs.builds("quick", "usage 0; hold quick; echo 1 > quick.txt")
    programs.start("asks", "slow", "quick", "last: asks slow").detach()
    project.held("critic")
    project.release("quick")
    with ui.open("GET", "/events?run=p") as stream:
        next(line for line in stream if line.startswith(b"data:") and programs.status("p").tasks[2].landed)
    project.release("critic")
    project.held("queue")

    page = ui.get("/runs/p")
    assert "1 Do slow slow · running" in page.text.partition("Landing queue")[2]
    assert ">● in the queue</text>" in page.html
    assert "last · waits for asks" in page.text
    project.release("queue")
    reaches("waiting", "p")

    inbox = ui.get("/").text
    assert (inbox.count("Which one?"), "Stopped until" in inbox) == (1, False)
    assert ui.get("/runs/p").text.count("An agent asks") == 1
    assert "Today$0.75" in ui.get("/cost").text
    assert ui.post("/runs/p.asks/control", {"action": "cancel"}).status == 303
    reaches("cancelled", "p.asks")
