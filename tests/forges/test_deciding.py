"""A pull request as its owner meets it away from a terminal: in notifications and in the web inbox."""

import json

import pytest

from gatewright.assembly.states import open_store
from tests.support.processes import eventually
from tests.support.programs import Programs
from tests.support.project import approved
from tests.web.serving import Server

pytestmark = pytest.mark.github


def test_a_pull_request_is_told_of_again_only_if_it_has_changed(project, github, monkeypatch):
    monkeypatch.setattr("gatewright.notify.notifier.PATIENCE", 60)  # so that each has arrived when `drive` returns
    notices = project.stage / "notices"
    project.configure(tables=f"[notify]\ncommand = {json.dumps(f'{{ cat; echo; }} >> {notices}')}")
    run = project.run(pr=True)
    approved(run)

    def told_after_a_look():
        run.resume()
        run.drive()
        return [json.loads(line)["message"] for line in notices.read_text().splitlines()[1:]]

    (waiting,) = told_after_a_look()
    assert "is waiting to be merged" in waiting
    for job in ("unit", "docs"):
        github.check(job, None)
        assert told_after_a_look() == [waiting]
    assert "2 more to finish" in run.status().questions[0].message
    github.push("gatewright/fix", {"theirs.txt": "1\n"})
    _, overtaken = told_after_a_look()
    assert "somebody else's commits" in overtaken
    assert told_after_a_look() == [waiting, overtaken]


def test_a_programs_pull_request_is_opened_and_followed_from_its_page(project, github):
    program = Programs(project).run("a", pr=True)

    def press(label):
        assert ui.answer(label, "p").status == 303
        eventually(lambda: not open_store(project.root).is_driven("p"))
        return ui.get("/runs/p")

    with Server(project.root) as ui:
        assert "Approving opens a pull request against origin/main" in ui.get("/runs/p").text
        first = press("Approve")
        assert "Pull request #1 (open)" in first.text
        assert ui.answer("Rework", "p").status == 422
        press("Retry")
        assert ui.answer("Rework", "p", page=first, note="Too late").status == 409
        merge = github.merge()
        assert "Pull request #1 (merged)" in press("Retry").text
    assert program.status().landed == merge
