"""`decisions`: every document is valid, follows the protocol, and says what git and the journal say."""

import hashlib
import json
import os
import shutil
from datetime import datetime
from pathlib import Path

import jsonschema_rs
import pytest

from gatewright import GatewrightError
from gatewright.programs.decision_log.documents import ProgramGraph
from tests.support import beads
from tests.support.git import commit, write
from tests.support.processes import eventually
from tests.support.programs import OWN_FILE, Programs
from tests.support.project import asked, finished
from tests.support.shared import PROJECT

SCHEMA = PROJECT.parent / "shared/mission/program-decision.schema.json"
UNTROUBLED = [
    "launch_phase_coordinator",
    "bind_prepared_worktree",
    "launch_owner_attempt",
    "acknowledge_owner_result",
    "bind_prepared_worktree",
    "launch_review_owner",
    "acknowledge_owner_result",
    "deliver_phase_callback",
    "acknowledge_phase_callback",
    "deliver_integration_admission_request",
    "admission_complete",
]
ISSUES = [beads.epic("e"), beads.issue("e.1", "e")]


def decided(epic):
    """The program's documents, each checked against the protocol, and against the schema if that is at hand."""
    documents = list(epic.get().decisions())
    assert [each["programRevision"] for each in documents] == [*range(len(documents))]
    for each in documents:
        code, action, state = each["decisionCode"], each["action"]["kind"], each["programState"]
        assert (each["kind"] == "effects") == (code == "mutable_phase")
        if code == "mutable_phase":
            assert action not in ("wait", "admission_complete", "admission_blocked")
        else:
            assert action == (code if code.startswith("admission") else "wait")
        assert (code == "recertification_required") == bool(each["certificationFailures"])
        if code in ("admission_blocked", "budget_exhausted", "recertification_required"):
            assert state == "attention_required" or (each["certificationFailures"] and state == "stopped")
    if SCHEMA.exists():
        validator = jsonschema_rs.validator_for(json.loads(SCHEMA.read_text()), validate_formats=True)
        for each in documents:
            validator.validate(each)
    return documents


def actions(documents, kind=None, task=None):
    found = (each["action"] for each in documents if each["action"]["kind"] != "wait")
    return [action for action in found if kind in (None, action["kind"]) and task in (None, action["phaseId"])]


def results(documents, task=None):
    return [action["ownerResult"] for action in actions(documents, "acknowledge_owner_result", task)]


def first(documents, code):
    return next(each for each in documents if code in (each["decisionCode"], each["action"]["kind"]))


def states(documents):
    return [*dict.fromkeys(each["programState"] for each in documents)]


def phases(document, key):
    return [phase[key] for phase in document["graph"]["phases"]]


def test_a_program_that_lands_is_told_as_git_and_its_agents_saw_it(epic):
    seen = 'echo "$(pwd -P) $(git rev-parse HEAD) $(git branch --show-current)" > "$STAGE/seen.$T"'
    epic.builds(None, f"{seen}; usage 0.25 700; {OWN_FILE}")
    limits = {"usd": 7.5, "dispatch_minutes": 2, "task_tokens": 5000, "attempts": 6}
    program = epic.run({"id": "a", "paths": ["a.txt"]}, "b: a", limits=limits)
    at_the_gate = decided(epic)
    receipt = json.loads(epic.git("notes", "--ref=gatewright", "show", "gatewright/p^"))
    program.approve()
    status = program.drive()
    documents = decided(epic)
    assert documents[: len(at_the_gate)] == at_the_gate
    assert [json.loads(line) for line in epic.cli("decisions", "p").stdout.splitlines()] == documents
    assert states(documents) == ["draft", "certifying", "ready", "running", "attention_required", "completed"]
    assert [action["kind"] for action in actions(documents)] == UNTROUBLED * 2
    assert {each["programState"] for each in documents if each["kind"] == "effects"} == {"running"}
    assert (phases(documents[0], "state"), phases(documents[0], "blockerPath")) == (
        ["ready", "blocked"],
        [[], ["b", "a"]],
    )
    assert phases(documents[0], "budgets")[1] == {
        "attempts": {"used": 0, "limit": 6},
        "wallClockMinutes": {"used": 0, "limit": 240},
        "tokens": {"used": 0, "limit": 5000},
    }

    for number, task in enumerate(status.tasks, 1):
        _, _, launch, built, _, review, judged, callback, _, request, complete = actions(documents, task=task.id)
        permit, parent = launch["permit"], epic.tip(f"{task.landed}^")
        workspace = (epic.stage / f"seen.{task.id}").read_text().split()
        assert [permit[key] for key in ("realPath", "startingCommit", "symbolicBranch")] == workspace
        assert (launch["prompt"], review["prompt"]) == (epic.prompt("builder", number), epic.prompt("critic", number))
        assert permit["expectedIntegrationHead"] == request["expectedParent"] == complete["expectedParent"] == parent
        assert complete["preparedCommit"] == task.landed
        assert review["candidateCommit"] == callback["candidateCommit"] == complete["candidateCommit"]
        assert epic.tip(f"{review['candidateCommit']}^{{tree}}") == epic.tip(f"{task.landed}^{{tree}}")
        assert callback["ownerResultIds"] == [each["ownerResult"]["ownerResultId"] for each in (built, judged)]
        assert request["phaseCallbackNonce"] == callback["nonce"] != request["integrationAdmissionNonce"]

    launch = first(documents, "launch_owner_attempt")
    permit, graph = launch["action"]["permit"], launch["graph"]
    allowed = datetime.fromisoformat(permit["expiresAt"]) - datetime.fromisoformat(graph["observedAt"])
    assert allowed.total_seconds() == pytest.approx(120, abs=5) and permit["declaredPaths"] == ["a.txt"]
    budgets = json.dumps(graph["phases"][0]["budgets"], sort_keys=True, separators=(",", ":"))
    assert permit["budgetIdentity"] == f"sha256:{hashlib.sha256(budgets.encode()).hexdigest()}"
    assert first(documents, "admission_complete")["graph"]["receipts"] == [receipt]

    graph = documents[-1]["graph"]
    assert graph["budgets"]["costMilliUsd"] == {"used": round(status.spent.usd * 1000), "limit": 7500}
    assert (graph["budgets"]["tokens"]["used"], phases(documents[-1], "state")) == (1400, ["integrated"] * 2)
    assert graph["sourceIdentity"]["sourceCommit"] == graph["repository"]["repositoryId"] == epic.base
    assert graph["repository"]["head"] == epic.tip("gatewright/p")
    assert Path(graph["repository"]["gitCommonDir"]).samefile(epic.root / ".git")


def test_ci_state_is_the_engines_and_a_review_after_a_repair_is_focused(epic):
    epic.builds("a", "touch broken", f"rm broken; {OWN_FILE}", OWN_FILE)
    claim = """echo '{"type": "result", "verdict": "pass", "ciState": "ci-green"}'"""
    epic.script("critic", "finding 'Too short'", claim)
    epic.run("a")
    reviews = [result["reviewDecision"] for result in results(decided(epic)) if result["ownerKind"] == "review"]
    assert [(each["reviewKind"], each["verdict"], each["ciState"], each["findings"]) for each in reviews] == [
        ("broad", "rejected", "ci-repaired-and-green", [{"id": "F1", "message": "Too short"}]),
        ("focused", "approved", "ci-repaired-and-green", []),
    ]


def test_the_tasks_of_a_batch_complete_in_order_and_name_the_check_that_they_share(epic):
    engine = epic.gather(*"ab")
    epic.release("critics")
    finished(engine, 3)
    _, carried, last = actions(decided(epic), "admission_complete")
    assert (last["expectedParent"], last["preparedCommit"]) == (carried["preparedCommit"], epic.tip("gatewright/p"))
    (shared,) = (each for each in carried["evidence"] if each["kind"] == "check")
    assert (shared["id"], shared["digest"]) == (f"p.{last['phaseId']}", epic.tip("gatewright/p^{tree}"))


def test_a_batch_that_is_blocked_is_not_said_to_have_found_its_branch_moved(epic):
    engine = epic.gather(*"ab")
    (epic.root / ".git/refs/heads/gatewright/p.lock").touch()
    epic.release("critics")
    finished(engine, 3)
    assert {each["finding"]["id"] for each in actions(decided(epic), "admission_blocked")} == {"landing_blocked"}


def test_a_conflict_a_failed_check_and_a_hook_each_block_an_admission(epic):
    write(epic.root, {".git/hooks/pre-commit": "#!/bin/sh\n[ ! -e untidy ] || [ ! -e a.txt ]\n"})
    (epic.root / ".git/hooks/pre-commit").chmod(0o755)
    epic.test("! { [ -e a.txt ] && [ -e c.txt ]; }")
    epic.builds("a", OWN_FILE)
    epic.builds("b", "hold others; echo b > a.txt", "echo both > a.txt")
    epic.builds("c", f"hold others; {OWN_FILE}", "mv c.txt mended.txt")
    epic.builds("d", "hold others; touch untidy", "mv untidy tidy")
    engine = epic.spawn("run", "--plan", epic.plan(*"abcd"), "--name", "p")
    epic.held("others", 3)
    eventually(lambda: epic.states()["a"] == "succeeded")
    epic.release("others")
    finished(engine, 3)
    documents = decided(epic)
    # Each task's first counts. Once mended, it may be the last of a batch that fails for another's fault.
    blocked = {action["phaseId"]: action for action in reversed(actions(documents, "admission_blocked"))}
    assert {task: action["finding"]["id"] for task, action in blocked.items()} == {
        "b": "conflict",
        "c": "check_failed",
        "d": "hook_refused",
    }
    assert (blocked["b"]["preparedCommit"], blocked["b"]["finding"]["evidence"]) == (None, {"paths": ["a.txt"]})
    assert {"a.txt", "c.txt"} <= epic.files(blocked["c"]["preparedCommit"]) and not blocked["c"]["refUpdated"]
    landed = [action["preparedCommit"] for action in actions(documents, "admission_complete")]
    assert landed == epic.git("rev-list", "--reverse", "main..gatewright/p").split()


def test_pausing_dying_and_stopping_and_a_command_that_is_refused(epic):
    epic.builds("a", "hold first", "hold second")
    engine = epic.spawn("run", "--plan", epic.plan("a"), "--name", "p")
    epic.held("first")
    assert actions(decided(epic))[-1]["kind"] == "launch_owner_attempt"
    program = epic.get()
    program.pause()
    engine.kill()
    engine.communicate()
    assert program.drive().state == "paused"
    engine = epic.spawn("resume", "p")
    epic.held("second")
    program.cancel()
    finished(engine, 1)
    before = decided(epic)
    assert states(before)[-4:] == ["pausing", "paused", "stopping", "stopped"]
    assert [each["terminalKind"] for each in results(before)] == ["t3_restart_interrupted", "cancelled"]
    assert [each["leaseEpoch"] for each in actions(before, "acknowledge_owner_result")] == [1, 2]
    (cancel,) = actions(before, "cancel_owner_attempt")
    assert cancel | {"kind": "launch_owner_attempt"} == actions(before, "launch_owner_attempt")[1]
    assert actions(before)[-1]["disposition"] == "cancelled"

    said = epic.cli("pause", "p", code=2).stderr
    *same, refused = decided(epic)
    answer = refused["operatorDecision"]
    assert (same, refused["programState"], refused["wakeConditions"]) == (before, "stopped", [])
    assert (answer["status"], answer["code"]) == ("rejected", "invalid_state") and answer["message"] in said
    commands = [each["operatorDecision"]["message"] for each in before]
    assert [each for each in commands if "No operator" not in each] == ["p: paused", "p: resumed", "p: cancelling"]
    assert program.replay().differences == ()


def test_a_budget_that_is_used_up_is_shown_so(epic):
    epic.builds("a", f"usage 0.1 900; {OWN_FILE}")
    assert asked(epic.run("a", limits={"tokens": 900})) == "budget"
    assert first(decided(epic), "budget_exhausted")["graph"]["budgets"]["tokens"] == {"used": 900, "limit": 900}


def test_what_ends_while_certification_fails_is_acknowledged_afterwards(epic):
    epic.builds("a", f"hold a; {OWN_FILE}")
    engine = epic.spawn("run", "--plan", epic.plan("a"), "--name", "p")
    epic.held("a")
    epic.git("switch", "gatewright/p")
    commit(epic.root, {"mine.txt": "by hand\n"})
    epic.git("switch", "main")
    moved = epic.tip("gatewright/p")
    epic.plan("a", title="Another title")
    eventually(lambda: epic.get().status().program.certification_failures)
    epic.release("a")
    finished(engine, 3)
    failing = decided(epic)
    assert (failing[-1]["certificationFailures"], results(failing)) == (["integration_ref_mismatch"], [])
    assert failing[-1]["graph"]["repository"]["head"] == moved
    epic.cli("resume", "p", code=3)
    documents = decided(epic)
    assert documents[: len(failing)] == failing and [each["kind"] for each in actions(documents)] == UNTROUBLED


def test_with_bd_an_admission_is_complete_only_once_its_task_is_closed(epic, tmp_path, monkeypatch):
    bd = beads.StandInBd(tmp_path / "bd", ISSUES)
    (epic.root / ".beads").mkdir()
    monkeypatch.setenv("PATH", bd.path)
    bd.fail("close")
    program = epic.run(beads="e")
    documents = decided(epic)
    blocked = actions(documents)[-1]
    assert (blocked["kind"], blocked["refUpdated"], blocked["beadsClosed"]) == ("admission_blocked", True, False)
    assert blocked["preparedCommit"] == epic.tip("gatewright/p") and "unreachable" in blocked["finding"]["message"]
    assert phases(documents[-1], "beadsStatus") == ["open"]
    bd.mend("close")
    program.resume()
    program.drive()
    documents = decided(epic)
    assert [each["admissionId"] for each in actions(documents, "admission_complete")] == [blocked["admissionId"]]
    assert phases(documents[-1], "beadsStatus") == ["closed"]
    program.cancel()
    assert phases(decided(epic)[-1], "beadsStatus") == [bd.statuses()["e.1"]] == ["open"]


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_beads_file_closes_a_task_only_if_it_is_committed(epic, is_committed):
    (commit if is_committed else write)(epic.root, {".beads/issues.jsonl": beads.jsonl(ISSUES)})
    epic.run(beads="e")
    admission = actions(decided(epic))[-1]
    assert (admission["refUpdated"], admission["beadsClosed"]) == (True, is_committed)


def refusal(epic, name="p"):
    with pytest.raises(GatewrightError) as caught:
        epic.get(name).decisions()
    return str(caught.value)


def test_a_flat_rate_has_the_ceiling_that_is_enforced(epic):
    *_, last = epic.start("a", limits={"usd": "unlimited"}).decisions()
    assert last["graph"]["budgets"]["costMilliUsd"] == {"used": 0, "limit": 10**15}


def test_a_limit_that_the_schema_cannot_hold_is_refused_before_anything_is_printed(epic):
    epic.start("a").resume(limits={"usd": 0})
    refused = epic.cli("decisions", "p", code=2)
    assert "a limit of 0 on usd" in refused.stderr and not refused.stdout


def test_a_sha256_repository_is_refused(make_project):
    epic = Programs(make_project(init=["--object-format=sha256"]))
    epic.start("a")
    assert "SHA-256" in refusal(epic)


def test_another_run_and_a_lost_prompt_are_refused(epic):
    epic.project.start()
    assert "not a program" in refusal(epic, "fix")
    epic.builds("a", "exit 1")
    epic.run("a")
    assert [result["terminalKind"] for result in results(decided(epic))] == ["failed", "failed"]
    assert "gatewright decisions p" in refusal(epic, "p.a")
    shutil.rmtree(epic.root / ".git/gatewright/runs/p.a/2")
    assert "prompt.md is gone" in refusal(epic)
    assert len([*epic.get().decisions(until=1)]) == 2
    with pytest.raises(GatewrightError, match=r"prompt\.md is gone"):
        [*epic.get().decisions(until=99)]


def test_a_range_is_a_part_of_the_whole_and_nothing_is_made_before_it_is_read(epic, monkeypatch):
    program = epic.run("a")
    whole = decided(epic)
    printed = epic.cli("decisions", "p", "--since", 3, "--until", 5).stdout
    assert [*map(json.loads, printed.splitlines())] == whole[3:6]
    assert [*program.decisions(since=len(whole) - 1, until=10**30)] == whole[-1:]
    assert [*program.decisions(since=len(whole))] == []
    for wrong in ({"since": -1}, {"since": 2, "until": 1}):
        with pytest.raises(GatewrightError, match="no revision"):
            program.decisions(**wrong)

    graphs, at = [], ProgramGraph.at
    monkeypatch.setattr(ProgramGraph, "at", lambda *args: graphs.append(at(*args)) or graphs[-1])
    assert next(program.decisions(since=4)) == whole[4] and len(graphs) == 1

    reader, writer = os.pipe()
    os.close(reader)
    assert epic.cli("decisions", "p", stdout=writer, code=1).stderr == ""
    os.close(writer)
