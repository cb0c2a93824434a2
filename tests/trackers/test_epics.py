import json

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.config import Limits, Team
from gatewright.trackers.beads import FILE, read_epic
from gatewright.trackers.beads_closings import closed_in, with_issues_of
from gatewright.trackers.beads_issues import backlog_of, parse_issues
from tests.support.beads import epic, issue, jsonl
from tests.support.git import write
from tests.support.shared import shared


@pytest.fixture
def read(tmp_path):
    def tasks(*issues, name="e", more=""):
        write(tmp_path, {FILE: jsonl([epic("e"), *issues]) + more})
        return {task.id: task for task in read_epic(tmp_path, name, "beads-file")[1].tasks}

    return tasks


def needs_of(tasks):
    return {name: list(task.needs) for name, task in tasks.items()}


def test_membership_is_by_edges_and_order_by_priority_then_id(read):
    tasks = read(
        issue("e.10", "e"),
        issue("e.2", "e", description=None),
        issue("z", "e", priority=0.0),
        issue("e.3"),
        issue("e.4", "e", status="tombstone"),
        {"_type": "memory", "key": "k", "value": "v"},
    )
    assert list(tasks) == ["z", "e.2", "e.10"]


def test_nested_epics_flatten_with_their_needs(read):
    tasks = read(
        issue("first", "e"),
        epic("sub", parent="e", needs=["first", "a"]),
        issue("a", "sub"),
        epic("deep", parent="sub"),
        issue("b", "deep"),
        issue("last", "e", needs=["sub"]),
        issue("waiter", "e", links={"deep": "waits-for", "first": "waits-for"}),
    )
    assert needs_of(tasks) == {"a": ["first"], "b": ["first"], "first": [], "last": ["a", "b"], "waiter": ["b"]}


def test_only_blocking_edges_to_unfinished_or_own_issues_count(read):
    links = {"a": "conditional-blocks", "b": "blocked-by", "open": "related", "shut": "blocks", "pin": "blocks"}
    tasks = read(
        issue("a", "e", status="closed", needs=["open", "gone"]),
        issue("b", "e"),
        issue("c", "e", links=links),
        issue("open"),
        issue("shut", status="closed"),
        issue("pin", status="pinned"),
    )
    assert needs_of(tasks) == {"a": [], "b": [], "c": ["a"]}


def test_statuses(read):
    meanings = {"open": "yes", "in_progress": "yes", "hooked": "yes", "closed": "done", "pinned": "done"}
    meanings |= {"blocked": "held", "deferred": "held", "review": "held"}
    tasks = read(*(issue(status, "e", status=status) for status in meanings))
    assert {task.status: task.wanted for task in tasks.values()} == meanings
    tasks = read(epic("later", parent="e", status="deferred"), issue("a", "later"), issue("b", "e", issue_type="gate"))
    assert [task.wanted for task in tasks.values()] == ["held", "held"]


def test_the_goal_holds_the_definition_and_nothing_of_the_progress(read):
    gates = {"dirtyloop_phase": {"quality_gates": ["cargo test", "look at it"]}}
    defined = issue("a", "e", description="Why", design="How", acceptance_criteria="When", metadata=gates)
    task = read(defined)["a"]
    assert task.goal == (
        "Do a\n\nWhy\n\nDesign:\nHow\n\nAcceptance criteria:\nWhen\n\nQuality gates:\n- cargo test\n- look at it"
    )
    assert task.checks == ()
    progress = {"status": "closed", "notes": "n", "comments": [{"id": 1}], "updated_at": "later", "assignee": "me"}
    assert read(defined | progress)["a"].goal == task.goal


def test_settings_come_from_metadata(read):
    foreign = {"declaredPaths": ["a/"], "admissionChecks": ["make", {"kind": "x"}], "teamPolicy": {"kind": "solo"}}
    own = {"gatewright": {"paths": "b/", "graph": "grind", "limits": {"usd": 3}}}
    above = {"gatewright": {"harness": "mine", "limits": {"usd": 1, "rounds": 2}}}
    a, b, c = read(
        issue("a", "e", metadata=foreign),
        epic("sub", parent="e", metadata=above),
        issue("b", "sub", metadata=foreign | own),
        issue("c", "e", metadata="any JSON"),
    ).values()
    assert (a.paths, a.checks, a.team, c.team) == (("a/",), ("make",), Team(), None)
    assert (b.paths, b.graph, b.harness, b.limits) == (("b/",), "grind", "mine", Limits(usd=3, rounds=2))


@pytest.mark.parametrize(
    ("issues", "expected"),
    [
        ([issue("a", "e", needs=["x"]), issue("x")], '"x", which is open and outside e'),
        ([issue("a", "e", links={"x": "waits-for"}), issue("x"), issue("y", "x")], '"y", which is open and outside'),
        ([issue("a", "e", needs=["x"]), issue("x", status="tombstone")], '"x", which is not a known issue'),
        ([issue("a", "e", needs=["external:p:x"])], "not a known issue"),
        ([issue("a", "e", needs=["b"]), issue("b", "e", needs=["a"])], "a -> b -> a"),
        ([issue("a", "e", links={"b": "parent-child"}), issue("b", "a")], "a cycle of parents"),
        ([issue("a", "e"), issue("a", "e")], "is also at"),
        ([issue("a", "e", metadata={"gatewright": {"path": "x"}})], 'Did you mean "paths"?'),
        ([issue("a", "e", metadata={"teamPolicy": {"mode": "layered_hybrid"}})], "needs criteria"),
        ([issue("a", "e", priority="high")], "priority should be a whole number"),
        ([issue("a b", "e")], "its branch"),
    ],
)
def test_a_problem_is_named_with_its_line(read, issues, expected):
    with pytest.raises(GatewrightError, match=r"issues\.jsonl:[23]: ") as refusal:
        read(*issues)
    assert expected in str(refusal.value)


def test_a_wrong_epic_or_a_damaged_file_is_refused(read):
    with pytest.raises(GatewrightError, match='Did you mean "demo-px3"'):
        read(epic("demo-px3"), issue("a", "demo-px3"), name="px3")
    with pytest.raises(GatewrightError, match="e has no children"):
        read()
    with pytest.raises(GatewrightError, match=r"jsonl:3:1: .*\nResolve the merge conflict"):
        read(issue("a", "e"), more="<<<<<<< HEAD\n")


def test_closing_in_the_file_changes_that_line_alone():
    line = b'{"id":"a","title":"\\u003cb\\u003e \xc3\xa9","status":"open","metadata":{"status":"open","n":1.0}}'
    others = b'\r\n{"id": "a.1", "title": "a"}\r\n{"id":"t","status":"tombstone"}\n\nnot JSON \xff'
    content = b"\xef\xbb\xbf" + line + others
    closing = b',"updated_at":"1970-01-02T00:00:00Z","closed_at":"1970-01-02T00:00:00Z","close_reason":"Landed"}'
    closed = closed_in(content, "e", "a", "Landed", 86400.5)
    assert closed == b"\xef\xbb\xbf" + line.replace(b"open", b"closed", 1)[:-1] + closing + others
    assert [closed_in(closed, "e", name, "Again", 0) for name in ("a", "t", "absent")] == [closed] * 3


def test_an_epic_in_the_file_is_closed_exactly_while_its_children_are():
    def closed(content):
        return {each.id for each in parse_issues(content, "file") if each.finished}

    issues = [epic("top"), epic("e", parent="top"), epic("sub", parent="e"), issue("a", "sub"), issue("b", "e")]
    before = jsonl(issues).encode()
    only_a, only_b = (closed_in(before, "e", name, "Landed", 0) for name in "ab")
    both = closed_in(only_a, "e", "b", "Landed", 0)
    assert [*map(closed, (only_a, only_b, both))] == [{"a", "sub"}, {"b"}, {"a", "sub", "b", "e"}]
    assert with_issues_of(both, before, "e", ["a", "b"], 0) == before
    assert with_issues_of(both, before, "e", ["a"], 0) == only_b
    assert with_issues_of(before, both, "e", ["a"], 0) == only_a
    assert with_issues_of(only_a, only_b, "e", ["b"], 0) == both


def published(name):
    content = shared(f"data/beads/{name}.issues.jsonl").read_bytes()
    return content, parse_issues(content, name)


@pytest.mark.parametrize(("name", "count", "loading"), [("beads", 669, 25), ("dirtydash", 53, 3)])
def test_every_published_epic_loads_or_has_no_children(tmp_path, name, count, loading):
    _, issues = published(name)
    parents = {parent for each in issues for parent in each.targets("parent-child")}
    epics = {each.id for each in issues if each.issue_type == "epic"}
    assert (len(issues), len(epics & parents)) == (count, loading)
    assert all(backlog_of(issues, each, name, tmp_path).tasks for each in epics & parents)
    for each in epics - parents:
        with pytest.raises(GatewrightError, match="has no children"):
            backlog_of(issues, each, name, tmp_path)


def test_a_published_epic_is_a_chain_that_can_be_closed_in_its_file(tmp_path):
    content, issues = published("dirtydash")
    tasks = backlog_of(issues, "dirtydash-px3", "file", tmp_path).tasks
    names = [f"dirtydash-px3.{n}" for n in range(1, 8)]
    assert [(task.id, task.needs, task.wanted, task.checks) for task in tasks] == [
        (name, tuple(names[:n][-1:]), "yes", ()) for n, name in enumerate(names)
    ]
    closed = closed_in(content, "dirtydash-px3", names[0], "Landed", 0)
    assert [json.loads(line)["id"] for line in set(closed.splitlines()) - set(content.splitlines())] == names[:1]
    again = backlog_of(parse_issues(closed, "file"), "dirtydash-px3", "file", tmp_path).tasks
    assert (again[0].wanted, again[0].goal, again[1:]) == ("done", tasks[0].goal, tasks[1:])
