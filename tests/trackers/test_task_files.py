import json
from codecs import BOM_UTF16_BE

import pytest

from gatewright.errors import GatewrightError
from gatewright.trackers import tracker_for
from gatewright.trackers.task_files.tracker import read_tasks
from tests.support.git import commit, write

PLAIN = """\
# Things to do

Keep the API stable.

## Export
- [x] Add the table
- [ ] Add the route
  It streams.
  - [x] Choose a path
  - [ ] Send a header
* [ ] Add a changelog line
- [-] Support XML

## Import
1. [] Add a changelog line

```md
- [ ] An example
```
<!--
- [ ] A thought
-->
- [x](https://example.com) is a link
"""
SPEC_KIT = """\
# Tasks: Export

## Format: `[ID] [P?] Description`
- [P] can run in parallel

## Phase 1: Setup
- [X] T001 Create the package

##\xa0Phase\xa02: User Story 1 - Download test results
### Tests for User Story 1
> Ensure they FAIL before implementation
- [ ] T002 [P] [US1] Contract test for GET /exports
### Implementation for User Story 1
- [x] T003 [US1] Create the model
- [ ] **T004** [US1] Implement the route

## Phase 3: User Story 2 - Share
- [ ] T005 [US2] Add a link

## Dependencies
- T002 before T004
"""
TESTS_FIRST = """\
## Phase 3.1: Setup
- [ ] T001 Create the package
## Phase 3.2: Tests First (TDD)
- [ ] T002 Contract test for GET /exports
## Phase 3.3: Core (only after the tests are failing)
- [ ] T003 The model
## Phase 3.4: Integration
- [ ] T004 Connect the database
## Phase 3.5: Polish
- [ ] T005 Describe it
## Validation Checklist
- [ ] Every route has a test
"""
OPENSPEC = """\
## 1. Storage
- [x] 1.1 Add the table
- [ ] 1.2 Add its index
## 2. Tests
- [ ] 2.1 Cover the index
## 3. Routes
- [ ] 3.1 Add the route
- [ ] 3.2 Add paging
"""
KIRO = """\
# Implementation Plan

- [-] 1. Write bug condition exploration test
  - This test MUST FAIL on the code as it is
- [ ] 2. Write preservation tests
- [ ] 3. Fix the rounding
  - [ ] 3.1 Round half up
    - _Requirements: 1.1_
  - [ ]* 3.2 Write property tests
- [ ] 4. Checkpoint - Ensure all tests pass
- [ ] 5. Show the total
- [ ] 5.1 Add a column
- [ ]\\* 6. Add a chart
  - [ ] 6.1 Draw it
"""


def task(id, status="pending", dependencies=(), **fields):
    return {"id": id, "title": f"Do {id}", "status": status, "dependencies": dependencies, **fields}


TASKS = [
    task(1, "done", subtasks=[task(1)]),
    task(2, dependencies=[1.0], details='It says "status": "pending".', testStrategy="Call it", priority="low"),
    task(3, "in-progress", subtasks=[task(1, "done"), task(2, dependencies=[1, "2.1"]), task(3, "deferred")]),
    task(4, "deferred", ["3"]),
    task(5, "cancelled", [99]),
]
TASK_MASTER = json.dumps({"master": {"tasks": TASKS, "metadata": {}}}, indent=2)
STORIES = [
    {"id": "US-003", "title": "Show it", "priority": 10, "passes": False},
    {"id": "US-001", "title": "Store it", "acceptanceCriteria": ["Café is kept"], "priority": 1, "passes": False},
    {"passes": True, "id": "US-002", "title": "Load it", "priority": 2},
]
RALPH = json.dumps({"project": "Shop", "branchName": "ralph/export", "userStories": STORIES}, indent="\t")


@pytest.fixture
def read(root):
    def read(text, name="tasks.md"):
        write(root, {name: text})
        source, backlog = read_tasks(root / name, root)
        read.source, read.backlog, read.tracker = source, backlog, tracker_for(source, root)
        return {task.id: task for task in backlog.tasks}

    return read


def to_do(tasks):
    return [(name, len(task.items), *task.needs) for name, task in tasks.items() if task.wanted == "yes"]


@pytest.mark.parametrize(
    ("text", "counts", "expected"),
    [
        (
            PLAIN,
            "4 open and 2 finished items, 1 left",
            [
                ("add-the-route", 2),
                ("export-add-a-changelog-line", 1, "add-the-route"),
                ("import-add-a-changelog-line", 1, "export-add-a-changelog-line"),
            ],
        ),
        (SPEC_KIT, "3 open and 2 finished", [("phase-2", 2), ("phase-3", 1, "phase-2")]),
        (TESTS_FIRST, "6 open", [("phase-3.1", 1), ("phase-3.2", 3, "phase-3.1"), ("phase-3.5", 2, "phase-3.2")]),
        (OPENSPEC, "4 open and 1 finished", [("1", 1), ("2", 1, "1"), ("3", 2, "2")]),
        (KIRO, "7 open and 0 finished items, 3 left", [("1", 5), ("5", 2, "1")]),
        (TASK_MASTER, "3 open and 2 finished items, 4 left", [("3", 2, "2"), ("2", 1, "1")]),
        (RALPH, "2 open and 1 finished", [("US-001", 1), ("US-003", 1, "US-001")]),
    ],
    ids=["plain", "spec-kit", "tests first", "OpenSpec", "Kiro", "Task Master", "Ralph"],
)
def test_each_format_is_known_by_its_content_and_closed_by_its_marks_alone(read, text, counts, expected):
    tasks = read(text, "list")
    assert to_do(tasks) == expected and counts in read.source.reading
    tracker, closed = read.tracker, text
    for name, count, *_ in expected:
        before, closed = closed, tracker.with_task_closed(closed.encode(), tasks[name], "").decode()
        changed = [pair for pair in zip(before.split("\n"), closed.split("\n"), strict=True) if len(set(pair)) > 1]
        assert len(changed) == count
        assert tracker.with_tasks_of(closed.encode(), before.encode(), [name]) == before.encode()
    with pytest.raises(GatewrightError, match="nothing to do"):
        read(closed, "list")


@pytest.mark.parametrize(
    ("text", "name", "old", "new"),
    [
        (PLAIN, "import-add-a-changelog-line", "1. []", "1. [x]"),
        (RALPH, "US-003", '10,\n\t\t\t"passes": false', '10,\n\t\t\t"passes": true'),
        (TASK_MASTER, "2", '"Do 2",\n        "status": "pending"', '"Do 2",\n        "status": "done"'),
    ],
    ids=["checklist", "Ralph", "Task Master"],
)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 7).encode("utf-16"),
        lambda text: BOM_UTF16_BE + text.encode("utf-16-be"),
    ],
)
def test_no_other_byte_changes_however_the_file_was_saved(read, root, text, name, old, new, saved):
    tasks = read(text, "list")
    (root / "list").write_bytes(saved(text))
    assert read.tracker.read() == read.backlog and text.count(old) == 1
    assert read.tracker.with_task_closed(saved(text), tasks[name], "") == saved(text.replace(old, new))


def test_only_what_was_built_is_marked_in_a_file_that_has_changed(read):
    built = read(OPENSPEC)["3"]
    edited = "## 0. First\n- [ ] 3.1 Add the route\n" + OPENSPEC.replace("paging", "sorting") + "- [ ] 3.3 More\n"
    expected = edited.replace("Routes\n- [ ]", "Routes\n- [x]")
    assert read.tracker.with_task_closed(edited.encode(), built, "") == expected.encode()
    for unreadable in (b"\xff- [ ] 3.1", b'{"a": ', b"Gone"):
        assert read.tracker.with_task_closed(unreadable, built, "") == unreadable


def test_a_goal_has_what_is_left_to_do(read):
    goal = "Add the route\n\n- [ ] Add the route\n  It streams.\n  - [ ] Send a header\n\nListed under: Export"
    assert read(PLAIN)["add-the-route"].goal == goal
    assert read.backlog.title == "Things to do" and "Keep the API stable." in read.backlog.background
    goal = read(SPEC_KIT)["phase-2"].goal
    assert "T002" in goal and "Ensure they FAIL" in goal and "T003" not in goal
    assert "property tests" not in read(KIRO)["1"].goal
    tasks = read(TASK_MASTER, "tasks.json")
    assert tasks["2"].goal == 'Do 2\n\nDetails:\nIt says "status": "pending".\n\nTest strategy:\nCall it'
    assert tasks["3"].goal == "Do 3\n\n## Subtask 3.2: Do 2"
    assert [tasks[name].wanted for name in "145"] == ["done", "held", "done"]
    assert read(RALPH, "prd.json")["US-001"].goal == "Store it\n\nAcceptance criteria:\n- Café is kept"


@pytest.mark.parametrize(
    ("items", "sizes"),
    [
        ("Write a failing test; Round half up; Show the total", [2, 1]),
        ("Add a failing test for a; Add a failing test for b; Do a; Do b; Do c", [4, 1]),
        ("Set it up; Write tests for the parser; Implement the parser; Show the total", [1, 2, 1]),
        ("Implement the parser; Write tests for the parser; Speed the parser up", [1, 1, 1]),
        ("Fix the failing tests; Show the total", [1, 1]),
    ],
)
def test_tests_go_with_the_work_that_they_wait_for(read, items, sizes):
    tasks = read("".join(f"- [ ] {item}\n" for item in items.split("; ")))
    assert [len(task.items) for task in tasks.values()] == sizes


@pytest.mark.parametrize(
    ("second", "note", "sizes"),
    [
        ("(depends on T001, T004)", "", [1, 3, 1]),
        ("\n  **Dependencies**: T001 and T003", "", [1, 2, 1, 1]),
        ("", "T002 is blocked by T004, and T001 is not", [1, 3, 1]),
        ("", "T004 blocks T002", [1, 3, 1]),
        ("", "Show it (Phase 2): Depends on Phase 3", [1, 2, 1, 1]),
        ("(after T001, before T004)", "T004 depends on T002", [1, 1, 1, 1, 1]),
        ("(does not depend on T004, depends on T099)", "", [1, 1, 1, 1, 1]),
    ],
)
def test_a_task_goes_with_a_later_one_that_it_is_said_to_need(read, second, note, sizes):
    phases = (f"## Phase {n}\n- [ ] T00{n} Do it {second if n == 2 else ''}\n" for n in range(1, 6))
    tasks = read(f"{''.join(phases)}## Notes\n- {note}\n")
    assert [len(task.items) for task in tasks.values()] == sizes


def test_a_number_is_a_need_only_where_it_is_called_one(read):
    text = "- [ ] 1. Retry after 2 seconds\n  - _Requirements: 3.1_\n- [ ] 2. Show it\n  - _Depends: 3.1_\n"
    assert to_do(read(f"{text}- [ ] 3. Store it\n  - [ ] 3.1 Add a table\n")) == [("1", 1), ("2", 3, "1")]


def test_a_story_may_need_a_later_one_that_names_no_needs(read):
    stories = [{"id": name, "title": name, "passes": False} for name in "abcd"]
    stories[1]["dependsOn"] = ["d"]
    assert to_do(read(json.dumps(stories), "prd.json")) == [("a", 1), ("d", 1, "a"), ("b", 1, "d"), ("c", 1, "d", "b")]


def test_a_numbered_heading_is_one_task_and_its_boxes_are_its_steps(read):
    text = "## Phase 1\n### Task 1.1: Parse\n- [ ] Split\n- [ ] Trim\n### Task 1.2: Print\n<details>\n- [ ] Join\n"
    assert to_do(read(text)) == [("task-1.1", 2), ("task-1.2", 1, "task-1.1")]


def test_stories_may_name_their_needs_or_have_no_ids(read):
    stories = [{"description": name, "passes": False, "dependsOn": []} for name in "ab"]
    tasks = read(json.dumps([*stories, {"description": "c", "passes": False}]), "prd.json")
    assert to_do(tasks) == [("a", 1), ("b", 1), ("c", 1, "a", "b")]


def test_subtasks_that_need_each_others_tasks_make_no_cycle(read):
    tasks = [task(1, subtasks=[task(1, dependencies=["2.1"])]), task(2, dependencies=[1], subtasks=[task(1)])]
    assert to_do(read(json.dumps({"tasks": tasks}), "tasks.json")) == [("1", 2), ("2", 2, "1")]


def test_the_tag_in_use_at_the_start_is_kept(read, root):
    text = json.dumps({"master": {"tasks": [task(1)]}, "next": {"tasks": [task(1), task(2)]}})
    write(root, {".taskmaster/state.json": '{"currentTag": "next"}'})
    tasks = read(text, ".taskmaster/tasks/tasks.json")
    write(root, {".taskmaster/state.json": '{"currentTag": "master"}'})
    assert [each.id for each in read.tracker.read().tasks] == ["1", "2"]
    closed = json.loads(read.tracker.with_task_closed(text.encode(), tasks["1"], ""))
    assert [closed[tag]["tasks"][0]["status"] for tag in closed] == ["pending", "done"]


@pytest.mark.parametrize(
    ("name", "text", "given", "others"),
    [
        ("specs/1/tasks.md", SPEC_KIT, "specs/1/spec.md specs/1/plan.md specs/1/contracts/a.yaml", "specs/2/spec.md"),
        ("change/tasks.md", OPENSPEC, "change/proposal.md change/specs/export/spec.md", "change/notes.md"),
        (".kiro/a/tasks.md", KIRO, ".kiro/a/requirements.md .kiro/a/design.md", "design.md"),
        ("TODO.md", PLAIN, "SPEC.md PRD.md", "contracts/a.json tasks/prd-a.md"),
        (".taskmaster/tasks/tasks.json", TASK_MASTER, ".taskmaster/docs/prd.txt", ".taskmaster/docs/prd-old.txt"),
        ("ralph/prd.json", RALPH, "tasks/prd-export.md", "tasks/prd-import.md"),
    ],
    ids=["spec-kit", "OpenSpec", "Kiro", "plain", "Task Master", "Ralph"],
)
def test_the_documents_that_go_with_a_file_are_given(read, root, name, text, given, others):
    write(root, dict.fromkeys(others.split(), "Unrelated") | {each: f"In {each}" for each in given.split()})
    read(text, name)
    assert read.backlog.documents == {each: f"{each}:\n```\nIn {each}\n```" for each in given.split()}


def test_a_long_document_is_named_if_agents_can_open_it_and_a_link_is_not_followed(read, root):
    commit(root, {"spec.md": "committed " * 7000})
    write(root, {"plan.md": "untracked " * 7000, ".env": "KEY=private"})
    (root / "design.md").symlink_to(".env")
    read(PLAIN)
    told = str(read.backlog.documents)
    assert "Read spec.md" in told and "committed" not in told and told.count("untracked") == 7000
    assert "private" not in told


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("idea.md", "# An idea\n\ngoal: none\n```\n- [ ] An example\n```\n", "--brief"),
        ("package.json", '{"name": "a", "scripts": {}}', "--brief"),
        ("tasks.json", '{"tasks": [{"label": "build"}]}', "--brief"),
        ("tasks.md", "\n", "is empty"),
        ("compose.yaml", "services: {}", "--brief"),
        ("tasks.md", "### T001 A\n### T002 B\n### T003 C\n## Done\n- [ ] All pass", "tasks.md:1: T001 has no checkbox"),
        ("tasks.md", "- [ ] A\n\n```sh\nmake\n\n- [ ] B", "tasks.md:3: this code block is never closed"),
        ("prd.json", RALPH[:-1] + ",}", "trailing comma"),
        ("prd.json", '{"userStories": [\n{"title": "a"}]}', 'prd.json:2: userStories[0] has no usable "passes"'),
        ("tasks.json", json.dumps({"tasks": [task(1, dependencies=[7])]}), 'task "1": dependencies[0] is "7"'),
        ("tasks.json", json.dumps({"tasks": [task(1), task(1)]}), "an earlier task"),
        ("tasks.json", json.dumps({tag: {"tasks": [task(1)]} for tag in "ab"}), "task-master use-tag"),
        ("tasks.md", "- [ ] a\n" * 10_001, "at most 10,000"),
        ("prd.json", json.dumps([{"passes": False}] * 10_001), "at most 10,000"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, name, text, said):
    with pytest.raises(GatewrightError) as refusal:
        read(text, name)
    assert said in str(refusal.value)


def test_a_plan_stays_a_plan_whatever_its_goals_hold(read):
    for name, text in (("p.yaml", "- id: a\n  goal: |\n    - [ ] b\n"), ("p.json", '[{"id": "a", "goal": "- [ ] b"}]')):
        assert read(text, name)["a"].goal == "- [ ] b" and read.source.kind == "plan"
