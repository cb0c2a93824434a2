"""A program stops when it no longer works on what it was attached to, and `resume` certifies it again."""

import json
import shutil
from pathlib import Path

import pytest

import gatewright
from tests.support.git import commit
from tests.support.programs import OWN_FILE, Programs
from tests.support.project import asked, finished


def failures(epic):
    return list(epic.get().status().program.certification_failures)


@pytest.fixture
def waiting(epic):
    """`a` has landed, and `b` has a question."""
    epic.builds("b", """echo '{"type": "result", "question": "Which way?"}'""", OWN_FILE)
    return epic


def on_the_branch(epic, files):
    epic.git("switch", "gatewright/p")
    commit(epic.root, files)
    epic.git("switch", "main")


def test_a_commit_on_its_branch_is_asked_about_and_then_taken_up(waiting):
    program = waiting.run("a", "b: a", land=True)
    on_the_branch(waiting, {"mine.txt": "by hand\n"})
    waiting.get("p.b").answer("reply", "Left")
    program.drive()
    assert (asked(program), failures(waiting), waiting.built) == (
        "certification",
        ["integration_ref_mismatch"],
        [*"ab"],
    )
    program.resume()
    assert program.drive().landed and {"a.txt", "b.txt", "mine.txt"} <= waiting.files()


def test_a_branch_that_has_lost_its_work_must_be_put_back(waiting):
    program = waiting.run("a", "b: a", land=True)
    waiting.git("branch", "-f", "gatewright/p", "main")
    on_the_branch(waiting, {"other.txt": "elsewhere\n"})
    waiting.get("p.b").answer("reply", "Left")
    for _ in range(2):
        program.resume()
        program.drive()
    assert asked(program) == "certification"
    waiting.git(*program.status().questions[0].message.rpartition(": git ")[2].split())
    assert program.drive().landed and waiting.landed() == ["a", "b"]


def test_a_repository_whose_history_is_replaced_is_another(waiting):
    program = waiting.run("a", "b: a")
    waiting.git("commit", "--amend", "-m", "Another beginning")
    program.drive()
    assert failures(waiting) == ["repository_identity_mismatch"]
    program.resume()
    program.drive()
    assert failures(waiting) == []


def test_an_upgrade_under_a_running_engine_stops_it_and_one_resume_goes_on(project, tmp_path, monkeypatch):
    installed = shutil.copytree(Path(gatewright.__file__).parent, tmp_path / "site/gatewright")
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    epic = Programs(project)
    epic.builds("a", f"hold a; {OWN_FILE}")
    engine = epic.spawn("run", "--plan", epic.plan("a", "b: a"), "--name", "p", "--land", "--json")
    epic.held("a")
    for name in ("errors.py", "harnesses/codex.py"):
        (installed / name).write_text((installed / name).read_text() + "# newer\n")
    epic.release("a")
    status = json.loads(finished(engine, 3).stdout)
    assert status["program"]["certification_failures"] == [
        "dirtyloops_generation_mismatch",
        "dirtyloops_adapter_mismatch",
        "source_parity_stale",
    ]
    assert epic.built == ["a"]
    epic.cli("resume", "p")
    assert epic.landed() == ["a", "b"]
