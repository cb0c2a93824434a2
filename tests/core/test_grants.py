"""Standing authority: for repairs, for more scope, and for one harness in another's place."""

import json

import pytest

from gatewright import GatewrightError
from tests.support.playing import answered, driven, question, result
from tests.support.processes import alive
from tests.support.project import FIX, REWORK, approved, asked


def with_spare(project, terms=""):
    command = json.dumps(["sh", str(project.stage / "agent")])
    project.configure(tables=f"{terms}\n[harnesses.spare]\ncommand = {command}")


def harnesses(run):
    return [charge.harness for charge in run.cost().charges if charge.harness]


@pytest.mark.parametrize(
    ("node", "scripts", "code"),
    [
        ("builder", ["exit 1"] * 3 + [FIX], "failed"),
        ("critic", ["true"] * 4 + ["verdict pass"], "malformed"),
        ("builder", ["echo worse > value.txt", "true", "true", "true", FIX], "no-progress"),
    ],
)
def test_a_grant_of_repairs_beats_the_engines_own_caps(project, node, scripts, code):
    project.script(node, *scripts)
    run = project.run()
    assert asked(run) == code
    project.cli("grant", "fix", "--repairs", code=3)
    assert (asked(run), project.calls.count(node)) == ("gate", len(scripts))
    assert "Test User granted: unlimited repairs" in project.cli("log", "fix").stdout


def test_a_number_of_repairs_is_a_cap_and_can_be_taken_back(project):
    project.script("builder", "exit 1")
    run = project.start()
    run.grant(repairs=2)
    run.drive()
    assert "failed 4 times" in question(run).message
    run.grant(repairs=0)
    answered(run, "failed", "retry")
    assert project.calls == ["builder"] * 6


@pytest.mark.parametrize(
    ("script", "limits", "code"),
    [("exit 1", {"dispatches": 3}, "budget"), ('echo "no $N" > value.txt', {"rounds": 3}, "max-iterations")],
)
def test_no_grant_beats_a_budget_or_a_stop(project, script, limits, code):
    project.script("builder", script)
    run = project.start(limits=limits)
    run.grant(repairs="unlimited")
    run.drive()
    assert (asked(run), project.calls) == (code, ["builder"] * 3)


def test_scope_that_is_granted_while_the_builder_works_counts(project):
    project.script("builder", f"hold builder; {FIX}")
    run = project.start(allow=["src/"])
    with driven(run):
        project.held("builder")
        run.grant(allow=["*.txt"])
        project.release("builder")
    assert (approved(run).landed, project.calls) == (project.tip(), ["builder", "critic"])


@pytest.mark.parametrize("early", [False, True])
def test_a_grant_answers_a_request_for_scope(project, early):
    project.test("true")
    project.script("builder", f"hold builder; {result(scope=['value.txt'])}", FIX)
    run = project.start(graph="grind", allow=["docs/"], land=True)
    with driven(run):
        project.held("builder")
        if early:
            run.grant(allow=["value.txt"])
        project.release("builder")
    if not early:
        run.grant(allow=["value.txt"])
    assert (run.drive().round, project.show("value.txt")) == (0, "good")


def test_a_wide_grant_does_not_open_a_protected_path(project):
    project.script("builder", f"{FIX}; echo '# mine' >> gatewright.toml", "true")
    run = project.run()
    run.grant(allow=["*"])
    assert run.drive().questions[0].code == "scope"
    project.cli("grant", "fix", "--allow", "gatewright.toml", code=3)
    assert asked(run) == "gate"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ([], "Nothing is granted"),
        (["--repairs", "many"], "not a number of repairs"),
        (["--repairs", "1.5"], "not a number of repairs"),
        (["--allow", "../x"], "can match nothing"),
        (["--replace", "scripted"], "KEY=VALUE"),
        (["--replace", "scripted=nowhere"], "nowhere"),
        (["--replace", "scripted=scripted"], "both banned and a replacement"),
        (["--replace", "other=scripted"], "Its agents use: scripted"),
    ],
)
def test_a_bad_grant_changes_nothing(project, options, words):
    run = project.start()
    assert words in project.cli("grant", "fix", *options, code=2).stderr
    assert run.status().observation.position == 1


def test_a_banned_harness_with_a_replacement_is_rerouted(project):
    with_spare(project, 'banned = true\nreplacement = "spare"')
    run = project.run()
    assert (asked(run), harnesses(run)) == ("gate", ["spare", "spare"])


def test_a_ban_without_a_replacement_is_refused_at_the_start(project):
    with_spare(project, "banned = true")
    with pytest.raises(GatewrightError, match="scripted is banned"):
        project.start()


def test_a_ban_in_mid_run_asks_for_a_replacement(project):
    project.script("builder", REWORK)
    run = project.run()
    with_spare(project, "banned = true")
    run.reload()
    run.reject("Again")
    assert (run.drive().conductor, list(question(run).options)) == ("ASK", ["spare", "cancel"])
    answered(run, "banned", "spare")
    assert harnesses(run) == ["scripted", "scripted", "spare", "spare"]


def test_replacing_a_harness_stops_its_agent_and_keeps_the_edits(project):
    with_spare(project)
    project.script("builder", "echo kept > draft.txt; hold builder", FIX)
    run = project.start()
    with driven(run):
        agent = project.held("builder")
        project.cli("grant", "fix", "--replace", "scripted=spare")
    assert not alive(agent) and harnesses(run) == ["scripted", "spare", "spare"]
    assert (approved(run).round, project.show("draft.txt")) == (0, "kept")
