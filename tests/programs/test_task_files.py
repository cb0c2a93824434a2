"""Programs from a checklist or another tool's JSON, whose commits mark their tasks in it."""

import json

import pytest

from tests.support.git import commit, write
from tests.support.project import approved, asked

LIST = "## 1. Store\r\n- [x] 1.1 Plan\r\n- [ ] 1.2 Save\r\n## 2. Show\r\n- [ ] 2.1 List\r\n- [ ] 2.2 Sort"
FIRST_DONE, ALL_DONE = LIST.replace("[ ]", "[x]", 1), LIST.replace("[ ]", "[x]")


def task_master(*statuses):
    tasks = [{"id": number, "title": f"Do {number}", "status": status} for number, status in enumerate(statuses, 1)]
    return json.dumps({"master": {"tasks": tasks}})


def test_a_checklist_lands_with_its_marks(epic):
    commit(epic.root, {"docs/tasks.md": LIST})
    write(epic.root, {"docs/design.md": "Rows are kept in order.", "docs/spec.md": "Held back from agents."})
    epic.configure('hidden = ["spec.md"]')
    shown = " ".join(epic.cli("run", "--plan", "docs/tasks.md", "--dry-run").stdout.split())
    assert "3 open and 1 finished items. Agents also get docs/design.md" in shown
    assert "2: Show (needs 1) - 2.1 List - 2.2 Sort" in shown
    assert epic.run(plan="docs/tasks.md", land=True).status().landed and epic.landed() == ["1", "2"]
    assert (epic.root / "docs/tasks.md").read_bytes() == ALL_DONE.encode()
    assert epic.show("docs/tasks.md", "main~").split() == FIRST_DONE.split()
    told = epic.prompt("builder", 1)
    assert "Rows are kept in order." in told and "1.1 Plan" not in told and "Held back" not in told


def test_tasks_side_by_side_are_marked_on_one_line_that_the_target_changes_too(epic):
    commit(epic.root, {"tasks.json": task_master("pending", "pending")})
    program = epic.run(plan="tasks.json")
    commit(epic.root, {"tasks.json": task_master("pending", "pending", "done")})
    program.drive()
    assert approved(program).landed and sorted(epic.landed()) == ["1", "2"]
    assert epic.show("tasks.json") == task_master("done", "done", "done")
    first = ["done" if name == epic.landed()[0] else "pending" for name in "12"]
    assert epic.show("tasks.json", "main~") == task_master(*first, "done")


@pytest.mark.programs
def test_a_part_marks_only_its_own_items_and_the_rest_can_follow(epic):
    commit(epic.root, {"tasks.md": LIST})
    program = epic.run(plan="tasks.md")
    program.approve(without=["2"])
    assert program.drive().landed and (epic.root / "tasks.md").read_bytes() == FIRST_DONE.encode()
    program.take_up(["2"])
    program.drive()
    assert approved(program).landed and epic.built == ["1", "2"]
    assert (epic.root / "tasks.md").read_bytes() == ALL_DONE.encode()


@pytest.mark.programs
def test_an_item_that_joins_a_built_task_is_asked_about_and_stays_open(epic):
    commit(epic.root, {"tasks.md": LIST})
    epic.builds("1", "echo a > a.txt; echo '- [x] Mine' >> tasks.md", "git checkout HEAD~1 -- tasks.md")
    program = epic.run(plan="tasks.md")
    assert "may not be changed" in epic.prompt("builder", 2)
    commit(epic.root, {"tasks.md": LIST + "\r\n- [ ] 2.3 Filter"})
    program.drive()
    assert asked(program) == "plan"
    program.answer("ignore")
    program.drive()
    assert approved(program).landed
    assert (epic.root / "tasks.md").read_bytes() == f"{ALL_DONE}\r\n- [ ] 2.3 Filter".encode()


@pytest.mark.programs
@pytest.mark.parametrize("name", ["untracked.md", "../outside.md"])
def test_a_file_that_is_not_committed_is_read_and_never_written(epic, name):
    (epic.root / name).write_bytes(LIST.encode())
    program = epic.run(plan=name, land=True)
    assert f"{name} is not committed, so no task will be closed in it." in program.plan().warnings
    assert program.status().landed and epic.landed() == ["1", "2"]
    assert (epic.root / name).read_bytes() == LIST.encode() and [*program.decisions()]


@pytest.mark.programs
def test_uncommitted_edits_are_built_and_marked_once_they_are_committed(epic):
    commit(epic.root, {"tasks.md": FIRST_DONE})
    edited = FIRST_DONE + "\r\n- [ ] 2.3 Filter"
    (epic.root / "tasks.md").write_bytes(edited.encode())
    program = epic.run(plan="tasks.md", land=True)
    assert "commit your changes" in " ".join(program.plan().warnings) and "2.3 Filter" in epic.prompt("builder", 1)
    assert not program.status().landed and (epic.root / "tasks.md").read_bytes() == edited.encode()
    epic.git("commit", "-am", "Add an item")
    program.resume()
    assert program.drive().landed
    assert (epic.root / "tasks.md").read_bytes() == edited.replace("[ ]", "[x]").encode()
