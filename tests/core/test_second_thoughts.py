"""`amend`, `rewind` and `diff --since`."""

import pytest

from gatewright import GatewrightError
from tests.support.git import commit, write
from tests.support.playing import driven, result
from tests.support.project import FIX, REWORK, approved, asked


def two_rounds(project):
    """Return the run at its second gate, and its first candidate."""
    project.script(
        "builder", *(f"{REWORK}; {result(summary=word, commit_message=word)}" for word in ("One", "Two", "Three"))
    )
    run = project.run()
    first = run.status().candidate
    run.reject("Again")
    run.drive()
    return run, first


def test_amend_at_a_gate_has_the_work_built_and_reviewed_for_the_new_goal(project):
    project.script("builder", REWORK)
    run = project.run()
    old = run.status()
    project.cli("amend", "fix", "-m", "Make it better", code=3)

    status = run.status()
    assert (status.goal, status.round, status.spent.dispatches) == ("Make it better", 1, 6)
    assert "Make the value good" not in project.prompt("builder", 2) + project.prompt("critic", 2)
    assert "focused review" not in project.prompt("critic", 2)
    with pytest.raises(GatewrightError):
        run.approve(commit=old.candidate)
    approved(run)
    assert project.git("log", "-1", "--format=%s") == "Make it better"


@pytest.mark.parametrize("node", ["builder", "critic"])
def test_amend_reaches_work_that_is_under_way(project, node):
    project.script("builder", REWORK)
    project.script(node, f"{FIX}; hold step; verdict pass", f"{REWORK}; verdict pass")
    run = project.start()
    with driven(run):
        project.held("step")
        run.amend("Make it better")
        project.release("step")

    assert asked(run) == "gate" and project.calls[-2:] == ["builder", "critic"]
    assert "Make it better" in project.prompt("builder", 2)


def test_amend_is_no_way_around_a_cap(project):
    run = project.run(limits={"rounds": 1})
    run.amend("Make it better")
    run.drive()
    assert (asked(run), project.calls) == ("max-iterations", ["builder", "critic"])


def test_amend_takes_up_a_run_that_has_landed(project):
    project.script("builder", REWORK)
    run = project.run()
    approved(run)
    run.amend("Count the attempts")
    run.drive()
    assert len(approved(run).landings) == 2 and "Count the attempts" in project.prompt("builder", 2)
    review = project.prompt("critic", 2)
    assert "outranks all that I said before" in review and "already landed" not in review


def test_amend_is_refused_where_a_spec_for_the_old_goal_would_stay(project):
    project.script("specifier", "report SPEC.md")
    run = project.run(graph="spec-first")
    with pytest.raises(GatewrightError, match="has not begun to build") as refusal:
        run.amend("A wholly new goal")
    assert "gatewright reject fix" in refusal.value.remedy


def test_rewind_goes_back_a_round_and_has_that_reviewed_and_approved_anew(project):
    run, first = two_rounds(project)
    second = run.status()
    assert [(each.commit, each.round) for each in second.earlier] == [(first, 0)]
    assert "-1\n+2\n" in project.cli("diff", "fix", "--since", first[:8]).stdout
    assert [file.path for file in run.change(first).files] == ["attempt.txt"]
    commit(project.root, {"other.txt": "moved\n"})

    project.cli("rewind", "fix", "--to", first[:8], code=3)
    status = run.status()
    assert project.calls[4:] == ["critic"] and status.spent.usd > second.spent.usd
    assert (status.account, status.commit_message) == ("One", "One")
    assert [each.commit for each in status.earlier] == [second.candidate]
    approved(run)
    assert (project.show("attempt.txt"), project.show("other.txt")) == ("1", "moved")


def test_rewind_with_a_note_has_the_builder_go_on_from_there(project):
    run, first = two_rounds(project)
    project.script("builder", f'cp attempt.txt "$STAGE/found"; {REWORK}')
    run.rewind(first, "Try another way")
    run.drive()

    assert asked(run) == "gate" and (project.stage / "found").read_text() == "1\n"
    prompt = project.prompt("builder", 3)
    assert "Try another way" in prompt and "Round 1: One" in prompt and "Round 2: Two" not in prompt
    assert run.status().round == 2


def test_rewind_is_no_way_around_a_cap(project):
    run = project.run(limits={"rounds": 1})
    for _ in range(2):
        run.rewind(project.base, "Again")
        run.drive()
        assert (asked(run), project.calls) == ("max-iterations", ["builder", "critic"])


def test_rewind_takes_the_persons_own_work(project):
    project.git("checkout", "--quiet", "-b", "mine")
    commit(project.root, {"value.txt": "good\n"})
    project.git("checkout", "--quiet", "main")
    project.script("builder", REWORK)
    run = project.run(from_ref="mine")
    write(run.edit(), {"notes.txt": "By hand\n"})
    run.finish_edit()
    run.drive()
    run.reject("Again")

    earlier = run.drive().earlier
    assert [each.node for each in earlier] == ["by hand", "builder", "by hand"]
    run.rewind(earlier[0].commit)
    assert [file.path for file in run.change().files] == ["value.txt"]


def test_rewind_names_the_commits_that_it_takes(project):
    run, first = two_rounds(project)
    other = commit(project.root, {"other.txt": "moved\n"})
    assert f"{first[:10]}  round 1, builder" in project.cli("rewind", "fix", "--to", other, code=2).stderr
    assert "no commit nonsense" in project.cli("diff", "fix", "--since", "nonsense", code=2).stderr
    approved(run)
    with pytest.raises(GatewrightError, match="has ended"):
        run.rewind(first)
