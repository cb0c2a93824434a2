"""After a run has ended: `verify` and `reopen`."""

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import commit, write
from tests.support.graphs import builder, critic, gate, graph
from tests.support.playing import answered, halt, play
from tests.support.project import FIX, REWORK, approved, asked


@pytest.fixture
def landed(project):
    project.script("builder", REWORK)
    project.test('echo ran >> "$STAGE/tests"; echo "the value is $(cat value.txt)"; grep -qx good value.txt')
    run = project.run()
    approved(run)
    return run


def test_verify_reruns_the_checks_even_on_the_same_tree(project, landed):
    write(project.stage, {"tests": ""})
    report = project.json("verify", "fix")
    assert (report["passed"], report["status"]["verified"]) == (True, {"commit": project.tip(), "passed": True})
    assert (project.stage / "tests").read_text() == "ran\n"
    status = landed.status()
    assert (status.state, status.landed, status.spent.dispatches) == ("succeeded", project.tip(), 3)
    assert b"+good" in landed.diff()


def test_a_regression_reopens_the_run_with_the_failure_and_spends_nothing_yet(project, landed):
    first = project.tip()
    broken = commit(project.root, {"value.txt": "broken\n"})
    assert "reopened and paused" in project.cli("verify", "fix", code=1).stdout
    status = landed.status()
    assert (status.state, status.manager, status.landed, len(project.calls)) == ("paused", "REOPEN", None, 2)

    project.cli("resume", "fix", code=3)
    assert "has been reopened" in project.cli("verify", "fix", code=2).stderr
    prompt = project.prompt("builder", 2)
    assert "the value is broken" in prompt and "had landed" in prompt and "old ones" not in prompt
    assert project.tip() == broken, "the first approval does not cover the repair"
    assert approved(landed).landings == (first, project.tip())
    assert (project.tip("main~"), project.show("value.txt")) == (broken, "good")
    assert project.json("verify", "fix")["receipt"]["commit"] == project.tip()
    assert landed.replay().differences == ()


def test_a_check_that_cannot_start_verifies_nothing_and_reopens_nothing(project, landed):
    project.test("no-such-program")
    assert "could not be verified" in project.cli("verify", "fix", code=1).stdout
    assert (landed.status().state, landed.status().verified.passed) == ("succeeded", None)


def test_a_verification_that_is_killed_starts_again_on_the_tip_as_it_is_then(project, landed):
    project.test("hold test; grep -qx good value.txt")
    engine = project.spawn("verify", "fix")
    project.held("test")
    assert "still being landed or verified" in project.cli("verify", "fix", code=2).stderr
    engine.kill()
    engine.communicate()
    project.release("test")
    assert "gatewright verify fix" in project.cli("reopen", "fix", "-m", "No", code=2).stderr
    broken = commit(project.root, {"value.txt": "broken\n"})
    assert project.json("verify", "fix", code=1)["status"]["verified"] == {"commit": broken, "passed": False}


@pytest.mark.parametrize("cancelled", [False, True])
def test_a_regression_that_was_mended_by_hand_costs_nothing(project, landed, cancelled):
    first = project.tip()
    commit(project.root, {"value.txt": "broken\n"})
    project.cli("verify", "fix", code=1)
    project.cli("verify", "fix", code=1)
    if cancelled:
        landed.cancel()
    commit(project.root, {"value.txt": "good\n"})
    project.cli("verify", "fix")
    assert (landed.status().state, landed.status().landed, len(project.calls)) == ("succeeded", first, 2)


@pytest.mark.parametrize("rewrite", [["commit", "--amend", "-m", "Mine"], ["reset", "--hard", "HEAD~"]])
def test_work_that_is_no_longer_on_the_target_is_not_verified(project, landed, rewrite):
    project.test("true")
    project.git(*rewrite)
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now")
    assert "no longer has this commit" in project.cli("verify", "fix", code=1).stdout
    assert "+good" in project.cli("diff", "fix").stdout


def test_verify_works_after_clean_and_a_spent_budget(project):
    run = project.run(limits={"dispatches": 3})
    approved(run)
    gatewright.clean(cwd=project.root)
    project.cli("verify", "fix")
    assert project.git("branch", "--list", "gatewright/*") == ""


def test_only_landed_work_is_verified_and_only_an_ended_run_reopened(project):
    project.run()
    assert "has not landed" in project.cli("verify", "fix", code=2).stderr
    assert "gatewright reject fix" in project.cli("reopen", "fix", "-m", "No", code=2).stderr


def test_reopen_goes_on_from_the_targets_tip_with_the_owners_note(project, landed):
    tip = commit(project.root, {"other.txt": "later\n"})
    project.cli("reopen", "fix", "-m", "It must also log", code=3)
    assert all("It must also log" in project.prompt(node, 2) for node in ("builder", "critic"))
    assert (landed.status().base, [file.path for file in landed.change().files]) == (tip, ["attempt.txt"])
    assert approved(landed).landed == project.tip() and project.tip("main~") == tip


def test_reopening_gets_around_no_limit(project):
    run = project.run(limits={"rounds": 1})
    approved(run)
    run.reopen("More")
    run.drive()
    assert (asked(run), len(project.calls)) == ("max-iterations", 2)


def test_work_that_succeeded_without_landing_is_reopened_as_it_is(project):
    project.script("builder", FIX, "echo more > more.txt")
    run = project.run(land=False)
    approved(run)
    run.reopen("More")
    run.drive()
    approved(run)
    assert project.untouched and project.files("gatewright/fix") == {"value.txt", "more.txt"}


def test_cancelling_can_be_undone(project):
    project.script("builder", REWORK)
    run = project.run()
    run.cancel()
    assert gatewright.inbox(cwd=project.root) == []
    run.reopen("Go on after all")
    run.drive()
    assert "Go on after all" in project.prompt("builder", 2) and approved(run).landed == project.tip()


def test_a_halted_run_goes_back_to_its_writer(project):
    project.script("builder", REWORK)
    project.script("critic", "verdict fail", "verdict pass")
    edges = ["builder critic", "critic done pass", "critic give-up fail"]
    run = play(project, graph([builder(), critic(), halt()], edges), land=True)
    assert run.status().state == "halted"
    run.reopen("Try the other library")
    assert run.drive().landed == project.tip() and "Try the other library" in project.prompt("builder", 2)


def test_a_run_without_a_writer_cannot_be_reopened(project):
    run = play(project, graph([critic()], ["critic done pass"]), test="true")
    with pytest.raises(GatewrightError, match="made work that could go back"):
        run.reopen("Again")


def test_cancelling_and_reopening_is_no_way_around_a_cap(project):
    run = project.run(limits={"rounds": 1})
    run.cancel()
    run.reopen("Again")
    run.drive()
    assert (asked(run), project.calls) == ("max-iterations", ["builder", "critic"])


def test_land_does_not_cover_work_that_is_written_afterwards(project):
    project.script("builder", FIX, "echo unseen > unseen.txt")
    run = project.run(graph="grind")
    write(project.root, {"value.txt": "in the way\n"})
    run.land()
    run.drive()
    project.git("checkout", "value.txt")
    assert (answered(run, "landing-blocked", "rework").state, project.untouched) == ("succeeded", True)
    run.land()
    assert run.drive().landed == project.tip() and run.check_receipt().problems == ()


def test_a_refusal_that_halted_the_run_does_not_keep_the_next_approval_from_landing(project):
    project.script("builder", REWORK)
    run = play(project, graph([builder(), gate(), halt()], ["builder gate", "gate done pass", "gate give-up fail"]))
    assert answered(run, "gate", "reject", "No").state == "halted"
    run.reopen("Like this instead")
    run.drive()
    assert approved(run).landed == project.tip()
