import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.program_records import Source
from gatewright.locks import try_lock
from gatewright.trackers import beads
from gatewright.trackers.beads import FILE, close, read_epic, reopen
from gatewright.trackers.beads_issues import records
from tests.support.beads import epic, issue, jsonl
from tests.support.git import write
from tests.support.processes import alive, written_pids
from tests.support.shared import shared

ISSUES = [epic("e"), issue("e.1", "e"), epic("e.2", parent="e"), issue("e.2.1", "e.2", needs=["e.1"])]
LINKS = ("dependencies", "dependents")


@pytest.fixture(autouse=True)
def with_issues(bd):
    bd.set(ISSUES)


def test_bd_is_preferred_and_the_file_stands_in_unless_a_kind_is_given(root, bd):
    bd.fail("export", "dolt is not installed")
    with pytest.raises(GatewrightError, match=r"There is no \.beads/issues\.jsonl .* dolt is not installed"):
        read_epic(root, "e")
    write(root, {FILE: jsonl(ISSUES)})
    source, backlog = read_epic(root, "e")
    assert source == Source("beads-file", "e")
    with pytest.raises(GatewrightError, match="dolt is not installed"):
        read_epic(root, "e", "bd")
    bd.mend("export")
    assert read_epic(root, "e") == (Source("bd", "e"), backlog)
    assert read_epic(root, "e", "beads-file") == (source, backlog)
    bd.set([])
    assert read_epic(root, "e") == (source, backlog)


def test_closing_reads_first_confirms_after_and_happens_once(root, bd):
    close(root, "e", "e.1", "Landed")
    close(root, "e", "e.1", "Again")
    show = ["show", "e.1", "--json"]
    assert bd.calls() == [show, ["export"], ["close", "e.1", "--reason", "Landed", "--json"], show, show, ["export"]]
    assert (bd.issues["e.1"]["close_reason"], bd.folders()) == ("Landed", {root})


@pytest.mark.parametrize(("name", "said"), [("e.2.1", "blocked by open"), ("2.1", "exactly that"), ("x", "no issue")])
def test_a_blocked_inexact_or_unknown_task_is_not_closed(root, bd, name, said):
    with pytest.raises(GatewrightError, match=said):
        close(root, "e", name, "Landed")
    assert set(bd.statuses().values()) == {"open"}


def test_success_is_not_taken_on_trust(root, bd):
    bd.fail("close", times=1, exit=0)
    with pytest.raises(GatewrightError, match="still open"):
        close(root, "e", "e.1", "Landed")
    close(root, "e", "e.1", "Landed")
    bd.fail("reopen", exit=0)
    with pytest.raises(GatewrightError, match="still closed"):
        reopen(root, "e.1", "Cancelled")


@pytest.mark.parametrize("is_current", [False, True])
def test_a_parent_that_bd_left_open_does_not_block_for_ever(root, bd, is_current):
    if is_current:
        bd.upgrade()
    done = [epic("sub", parent="e"), epic("inner", parent="sub"), issue("child", "inner", status="closed")]
    bd.set([epic("e"), *done, issue("after", "e", needs=["sub"])])
    close(root, "e", "after", "Why")
    assert set(bd.statuses().values()) == {"closed"}
    reopen(root, "after", "Why")
    reopen(root, "child", "Why")
    assert set(bd.statuses().values()) == {"open"}


def test_the_last_task_closes_its_epic_even_on_a_second_try_and_nothing_above_that(root, bd):
    bd.upgrade()
    bd.set([epic("top"), epic("e", parent="top"), issue("e.1", "e", status="closed")])
    close(root, "e", "e.1", "Landed")
    assert bd.statuses() == {"top": "open", "e": "closed", "e.1": "closed"}


def test_reopening_reaches_the_epics_that_bd_closed_even_on_a_second_try(root, bd):
    bd.set([*ISSUES, issue("e.3", "e", needs=["e.2"])])
    for name in ("e.1", "e.2.1", "e.3"):
        close(root, "e", name, "Landed")
    closed = bd.issues
    assert {each["status"] for each in closed.values()} == {"closed"}
    del closed["e.3"]
    bd.set((closed | {"e.2.1": ISSUES[3]}).values())
    reopen(root, "e.2.1", "Cancelled")
    assert bd.statuses() == {"e": "open", "e.1": "closed", "e.2": "open", "e.2.1": "open"}
    bd.set((closed | {"e": epic("e", status="closed", close_reason="Dropped")}).values())
    reopen(root, "e.2.1", "Cancelled")
    assert bd.statuses() == {"e": "closed", "e.1": "closed", "e.2": "open", "e.2.1": "open"}


def test_one_bd_runs_at_a_time(root, bd):
    held = bd.hold("close")
    with ThreadPoolExecutor() as pool:
        closings = [pool.submit(close, root, "e", "e.1", "Landed") for _ in range(3)]
        written_pids(held)
        free = try_lock(root / ".git/gatewright/locks/.bd")
        bd.release("close")
    assert (free, [closing.result() for closing in closings], len(bd.calls("close"))) == (None, [None] * 3, 1)


def test_a_busy_database_is_waited_for_but_a_hung_bd_is_ended(root, bd, monkeypatch):
    bd.fail("export", "Error: database is locked", times=1)
    assert read_epic(root, "e")[0].kind == "bd"
    monkeypatch.setattr(beads, "LONGEST_SECONDS", 2)
    held = bd.hold("show")
    with pytest.raises(GatewrightError, match="did not finish in 2 seconds"):
        close(root, "e", "e.1", "Landed")
    assert alive(written_pids(held)) == []


def test_objects_arrays_and_envelopes_are_the_same():
    one = {"id": "a", "schema_version": 1}
    forms = [one, [one], {"schema_version": 1, "data": one}, {"schema_version": 1, "data": [one]}]
    assert [records(form) for form in forms] == [[one]] * 4


@pytest.fixture
def transcript():
    return [json.loads(line) for line in shared("data/beads/bd-0.62.0-transcript.jsonl").read_text().splitlines()]


def test_the_calls_and_answers_are_those_recorded(root, transcript, monkeypatch):
    def recorded(*args):
        return next(call for call in transcript if call["argv"][1:] == list(args))

    closing = recorded("close", "demo-e.1", "--reason", "first", "--json")
    reopening = recorded("reopen", "demo-e.1", "--reason", "again", "--json")
    # No `show` of this issue was recorded, but these two print it in the same form.
    is_closed, is_open = (call | {"argv": ["bd", "show", "demo-e.1", "--json"]} for call in (closing, reopening))
    script = [recorded("export"), is_open, recorded("export"), closing, is_closed, is_closed, reopening, is_open]
    script += [recorded("show", name, "--json") for name in ("demo-e.2", "a10", "demo-nope")]

    def replay(self, args, seconds):
        call = script.pop(0)
        assert list(args) == call["argv"][1:]
        return call["exit"], call["stdout"].encode(), call["stderr"].encode()

    monkeypatch.setattr(beads.Bd, "_once", replay)
    assert [(task.id, task.needs, task.paths) for task in read_epic(root, "demo-e")[1].tasks] == [
        ("demo-e.1", (), ("src/a",)),
        ("demo-e.2", ("demo-e.1",), ()),
        ("demo-e.3", ("demo-e.2",), ()),
    ]
    close(root, "demo-e", "demo-e.1", "first")
    reopen(root, "demo-e.1", "again")
    links = beads.Bd("bd", root).show("demo-e.2").dependencies
    assert {link.id: link.dependency_type for link in links} == {"demo-e": "parent-child", "demo-e.1": "blocks"}
    for name, said in (("a10", "exactly that id"), ("demo-nope", 'no issue found matching "demo-nope"')):
        with pytest.raises(GatewrightError, match=said):
            close(root, "e", name, "Landed")
    assert script == []


def gist(output):
    if not output.lstrip().startswith(("[", "{")):
        return output.strip()
    return [
        [each.get(key) for key in ("error", "id", "status", "close_reason")]
        + [sorted((end["id"], end["dependency_type"]) for end in each.get(key, ())) for key in LINKS]
        for each in records(json.loads(output))
    ]


def test_the_stand_in_answers_as_recorded(bd, transcript):
    export = next(call for call in transcript if call["argv"] == ["bd", "export"])
    bd.set(map(json.loads, export["stdout"].splitlines()))
    calls = [call for call in transcript if call["argv"][1] in ("show", "close", "reopen")]
    before_several_ids = calls[: calls.index(next(c for c in calls if c["argv"][2:4] == ["demo-e.2", "demo-e.1"]))]
    compared = [call for call in before_several_ids if call["argv"][3].startswith("--")]
    for call in compared:
        done = subprocess.run(call["argv"], capture_output=True, text=True)
        answer = (done.returncode, gist(done.stdout), gist(done.stderr))
        assert answer == (call["exit"], gist(call["stdout"]), gist(call["stderr"])), call["argv"]
    assert len(compared) == 11
