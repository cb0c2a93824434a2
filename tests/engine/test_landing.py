"""When work lands, as what commit, and what happens when the target does not stand still."""

import shutil
import subprocess

import pytest

from gatewright import GatewrightError
from tests.support import graphs
from tests.support.git import commit, write
from tests.support.project import FIX, REWORK, approved, asked

LINES = "".join(f"{n}\n" for n in range(20))


def test_one_commit_by_the_user_with_the_builders_message(project):
    project.script("builder", "echo no > value.txt", f"{FIX}; propose 'fix: the value\\n\\nIt was bad.\\n\\nRefs: 7'")
    status = approved(project.run())
    assert project.git("log", "-1", "--format=%P|%an <%ae>|%B") == (
        f"{project.base}|Test User <test@example.com>|fix: the value\n\nIt was bad.\n\nRefs: 7\nGatewright-Run: fix"
    )
    assert "Start the project" in project.prompt("builder")
    assert (status.manager, status.conductor) == ("ACCEPT", "STOP")


def test_without_a_gate_the_work_waits_for_land(project):
    run = project.run(graph=project.graph(graphs.grind(project.test_command)))
    assert (run.status().state, run.status().landed, project.untouched) == ("succeeded", None, True)
    for _ in range(2):
        assert project.json("land", "fix")["landed"] == project.tip()
    assert project.git("rev-list", "--count", "main") == "2"


def test_no_land_holds_even_when_approved(project):
    run = project.run(land=False)
    assert not run.status().lands_on_approval
    assert approved(run).state == "succeeded" and project.untouched


def test_land_does_not_get_around_a_gate(project):
    assert asked(project.run(land=True)) == "gate"
    project.cli("land", "fix", code=2)
    assert project.untouched


def test_onto_another_branch(project):
    project.git("branch", "release")
    project.git("checkout", "--quiet", "--detach")
    approved(project.run(onto="release"))
    assert project.untouched and project.show("value.txt", "release") == "good"


def test_an_empty_change_is_verified_and_lands_nothing(project):
    project.test("true")
    project.script("builder", "true")
    status = approved(project.run())
    assert project.calls == ["builder", "critic"]
    assert (status.state, status.landed, project.untouched) == ("succeeded", None, True)


def test_a_success_stop_with_a_failing_test_halts(project):
    project.script("builder", "echo no > value.txt")
    graph = project.graph(graphs.graph([graphs.builder()], ["builder done"]))
    status = project.json("run", "--graph", graph, "--name", "fix", "--land", code=1)
    assert (status["state"], status["manager"], project.untouched) == ("halted", "REJECT", True)
    project.cli("land", "fix", code=2)


def test_a_failing_test_that_is_no_node_keeps_the_gate_shut(project):
    project.script("builder", "echo no > value.txt", FIX)
    run = project.run(graph=project.graph(graphs.reviewed()))
    assert project.calls == ["builder", "critic"] * 2
    assert (run.status().questions[0].id, run.status().round) == ("q1", 1)


def test_an_approval_survives_a_clean_rebase_once_the_checks_pass_on_it(project):
    project.test('git write-tree >> "$STAGE/tested"')
    run = project.run()
    moved = commit(project.root, {"other.txt": ""})
    assert approved(run).state == "succeeded"
    assert project.calls == ["builder", "critic"]
    assert (project.tip("main~"), project.files()) == (moved, {"value.txt", "other.txt"})
    assert (project.stage / "tested").read_text().split()[-1] == project.tip("main^{tree}")


@pytest.mark.parametrize("second_look", ["pass", "fail"])
def test_the_critic_looks_again_when_the_target_changed_the_same_file(make_project, second_look):
    project = make_project({"shared.txt": LINES})
    project.script("builder", f"{FIX}; echo ours >> shared.txt", REWORK)
    project.script("critic", "verdict pass", f"verdict {second_look}", "verdict pass")
    run = project.run()
    moved = commit(project.root, {"shared.txt": f"theirs\n{LINES}"})
    status = approved(run)
    if second_look == "fail":
        assert (status.state, project.tip()) == ("waiting", moved)  # the builder's edit voided the approval
        approved(run)
    assert project.calls[:3] == ["builder", "critic", "critic"]
    assert project.show("shared.txt") == f"theirs\n{LINES}ours"


def test_a_conflict_goes_back_to_the_builder_and_its_markers_never_land(project):
    project.test("true")
    project.script("builder", FIX, "echo touched > other.txt", "grep -q theirs value.txt && echo both > value.txt")
    run = project.run()
    moved = commit(project.root, {"value.txt": "theirs\n"})
    approved(run)
    assert project.calls == ["builder", "critic", "builder", "builder", "critic"]
    assert project.tip() == moved and "conflict" in project.prompt("builder", 2)
    approved(run)
    assert (project.show("value.txt"), project.tip("main~")) == ("both", moved)


def test_a_target_that_moves_during_the_landing_is_not_overwritten(project):
    race = f'env -i PATH="$PATH" HOME="$HOME" git -C \'{project.root}\' commit -qn --allow-empty -m Racing'
    project.hook("pre-commit", f"[ -e '{project.stage}/raced' ] || {{ touch '{project.stage}/raced'; {race}; }}")
    approved(project.run())
    assert project.git("log", "--format=%s").splitlines() == ["Make the value good", "Racing", "Start the project"]


def test_a_rewound_target_does_not_get_its_old_commits_back(project):
    commit(project.root, {"regretted": ""})
    run = project.run()
    project.git("reset", "--quiet", "--hard", project.base)
    approved(run)
    assert (project.files(), project.tip("main~")) == ({"value.txt"}, project.base)


def test_local_changes_in_the_way_are_a_question(project):
    run = project.run()
    write(project.root, {"value.txt": "mine\n"})
    approved(run)
    assert asked(run) == "landing-blocked" and "value.txt" in run.status().questions[0].message
    assert project.untouched and (project.root / "value.txt").read_text() == "mine\n"
    project.git("stash", "--quiet")
    project.cli("resume", "fix")
    assert project.show("value.txt") == "good"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
def test_the_commit_is_signed_if_git_signs(project, tmp_path):
    key = tmp_path / "key"
    for setting in (("gpg.format", "ssh"), ("user.signingkey", key), ("commit.gpgsign", "true")):
        project.git("config", *setting)
    run = project.run()
    approved(run)
    assert asked(run) == "landing-blocked" and project.untouched  # there is no key yet

    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    write(tmp_path, {"signers": f"test@example.com {key.with_suffix('.pub').read_text()}"})
    run.resume()
    assert run.drive().landed == project.tip()
    project.git("-c", f"gpg.ssh.allowedSignersFile={tmp_path}/signers", "verify-commit", "main")


def test_a_cancelled_run_cannot_land(project):
    run = project.run()
    assert run.cancel().state == "cancelled"
    for decide in (run.approve, run.land):
        with pytest.raises(GatewrightError, match="has ended"):
            decide()
    assert project.untouched and project.show("value.txt", "gatewright/fix") == "good"
