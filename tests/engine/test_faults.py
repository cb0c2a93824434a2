"""Faults that users of similar tools have met, each as the scenario that would show it here."""

import shutil
import time

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.assembly.states import open_store
from tests.crashes.outcome import processes_in
from tests.support import graphs
from tests.support.git import commit, git
from tests.support.processes import alive
from tests.support.project import FIX, REWORK, approved, asked, finished


def test_a_builders_commit_does_not_land_when_the_check_fails(project):
    project.script(
        "builder", 'echo "no $N" > value.txt; git commit -qam done; git branch -f main; git push origin main; :'
    )
    run = project.run(land=True, graph=project.graph(graphs.grind(project.test_command)))
    assert asked(run) == "max-iterations"
    assert project.untouched and run.status().landed is None


def test_nothing_lands_while_the_check_is_still_running(project):
    project.script("builder", f"{FIX}; git commit -qam done")
    project.test("grep -qx good value.txt && hold check")
    engine = project.spawn(
        "run", "--name", "fix", "--land", "--graph", project.graph(graphs.grind(project.test_command))
    )
    project.held("check")
    assert project.untouched and project.status().state == "running"
    project.release("check")
    finished(engine, 0)
    assert project.show("value.txt") == "good"


def test_evidence_names_a_commit_that_holds_the_new_file(project):
    project.script("builder", "echo new > added.txt")
    project.test("test -f added.txt")
    status = project.run().status()
    assert status.round == 0
    for evidence in (*status.checks, *status.reviews):
        assert project.show("added.txt", evidence.commit) == "new"


def test_a_new_candidate_needs_new_evidence_and_a_stale_approval_is_refused(project):
    project.script("builder", REWORK)
    project.test('cat attempt.txt >> "$STAGE/tested"')
    run = project.run()
    first = run.status()
    run.reject("Once more")
    second = run.drive()
    assert (project.stage / "tested").read_text().split() == ["1", "2"]
    assert [review.commit for review in second.reviews] == [second.candidate]

    project.cli("approve", "fix", "--commit", first.candidate, code=2)
    project.cli("approve", "fix", "--question", first.questions[0].id, code=2)
    assert project.untouched
    project.cli("approve", "fix", "--commit", second.candidate[:8])
    assert project.show("attempt.txt") == "2"


@pytest.mark.parametrize("critic", ['cat "$STAGE/critic.$N.prompt"; echo "verdict: pass"', "verdict PASSED", "true"])
def test_prose_is_not_a_verdict(project, critic):
    project.script("critic", critic)
    assert asked(project.run()) == "malformed"
    assert project.calls == ["builder", "critic", "critic", "critic"]
    assert project.untouched and project.status().manager == "ESCALATE"


def test_a_critics_edit_is_discarded(project):
    project.script("critic", "echo mine > value.txt; echo x > extra; git add -A; git commit -qm mine; verdict pass")
    run = project.run()
    assert any("extra, value.txt were discarded" in entry.text for entry in run.log())
    approved(run)
    assert (project.files(), project.show("value.txt")) == ({"value.txt"}, "good")


def test_two_changes_that_pass_alone_and_fail_together_do_not_both_land(make_project):
    project = make_project({"defined": "old\n", "calls/a": "old\n"})
    project.test("for f in calls/*; do cmp -s $f defined || { echo $f calls an unknown name; exit 1; }; done")
    project.script("builder", "echo new | tee defined calls/a", "echo old > calls/b", "echo new > calls/b")
    rename, caller = project.run(name="rename"), project.run(name="caller")
    renamed = approved(rename).landed

    assert approved(caller).state == "waiting"
    assert project.tip() == renamed
    assert "calls/b calls an unknown name" in project.prompt("builder", 3)
    approved(caller)
    assert project.show("calls/b") == "new"


def test_cleaning_keeps_work_that_has_not_landed(project):
    run = project.run()
    gatewright.clean(cwd=project.root)
    with pytest.raises(GatewrightError, match="has not landed"):
        gatewright.clean("fix", cwd=project.root)
    project.git("gc", "--quiet", "--prune=now")
    approved(run)
    assert project.show("value.txt") == "good"


def test_edits_survive_the_loss_of_the_temporary_folder(project, tmp_path, monkeypatch):
    temporary = tmp_path / "tmp"
    temporary.mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    project.script("builder", "echo half > draft.txt; hold edit", FIX)
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("edit")
    engine.kill()
    engine.communicate()
    shutil.rmtree(temporary)
    project.cli("resume", "fix", code=3)
    assert project.show("draft.txt", "gatewright/fix") == "half"


def test_sixteen_runs_start_at_once_in_a_clone(project, tmp_path):
    git(tmp_path, "clone", "--quiet", project.root, "clone")
    clone = tmp_path / "clone"
    graph = project.graph(graphs.grind(project.test_command))
    for engine in [project.spawn("run", "same goal", "--graph", graph, cwd=clone) for _ in range(16)]:
        finished(engine, 0)
    statuses = [run.status() for run in gatewright.runs(cwd=clone)]
    assert [(status.round, status.spent.dispatches) for status in statuses] == [(0, 2)] * 16
    branches = git(clone, "branch", "--format=%(refname:short)").split()
    assert sorted(branches) == sorted(["main", *(status.branch for status in statuses)])


@pytest.mark.parametrize(
    "stops",
    [[], [{"kind": "max-iteration", "n": 3}], [{"kind": "max-iterations", "N": 3}]],
    ids=["omitted", "misspelt kind", "misspelt key"],
)
def test_a_missing_cap_is_refused_before_any_agent_starts(project, stops):
    document = graphs.reviewed()
    document["loops"][0]["stops"] = stops
    project.cli("run", "--graph", project.graph(document), code=2)
    assert project.calls == [] and project.git("branch", "--list", "gatewright/*") == ""


def test_a_loop_that_stops_only_at_its_bar_is_pointed_out_and_gets_the_default_limits(project):
    document = graphs.reviewed()
    document["loops"][0]["stops"] = [{"kind": "bar-passed"}]
    plan = project.start(graph=project.graph(document)).plan()
    assert (plan.worst_case.dispatches, plan.worst_case.usd) == (40, 20)
    assert any("W_LONG_LOOP_NO_BUDGET" in warning for warning in plan.warnings)


def test_reaching_the_cap_is_not_success(project):
    project.script("builder", 'echo "no $N" > value.txt')
    status = project.json("run", "goal", "--land", code=3)
    assert (status["state"], status["questions"][0]["code"], status["landed"]) == ("waiting", "max-iterations", None)
    assert project.untouched


def test_an_agent_is_stopped_at_the_response_that_breaks_its_budget(project):
    project.script("builder", f'{FIX}; echo $$ > "$STAGE/pid"; usage 0.25; usage 0.25; usage 0.25; hold forever')
    run = project.run(limits={"usd": 0.6})
    assert asked(run) == "budget"
    assert run.status().spent.usd == 0.75
    assert not alive([int((project.stage / "pid").read_text())])
    assert project.untouched and project.show("value.txt", "gatewright/fix") == "good"


def test_a_usage_limit_is_waited_out_at_no_cost(project):
    resets_at = time.time() + 2.5
    project.script("critic", f"""echo '{{"type": "limit", "resets_at": {resets_at}}}'; exit 1""", "verdict pass")
    run = project.run()
    status = run.status()
    assert (project.stage / "critic.2.prompt").stat().st_mtime >= resets_at - 0.02  # file times are coarse
    assert (asked(run), status.round, status.spent.dispatches) == ("gate", 0, 3)
    assert [review.verdict for review in status.reviews] == ["pass"] and project.untouched


@pytest.mark.parametrize(("setting", "seen"), [("", ""), ('pass_env = ["DUMMY_KEY"]', "secret")])
def test_a_key_reaches_an_agent_only_when_configured(project, monkeypatch, setting, seen):
    monkeypatch.setenv("DUMMY_KEY", "secret")
    project.configure(tables=setting)
    project.script("builder", f'{FIX}; echo "$DUMMY_KEY" > seen.txt')
    project.test('test -z "$DUMMY_KEY"')
    approved(project.run())
    assert project.show("seen.txt") == seen


def test_nobody_is_paid_to_review_the_same_tree_again(project):
    project.script("builder", f"{FIX}; echo I see nothing to change")
    project.script("critic", "finding 'not enough'")
    run = project.run()
    assert asked(run) == "no-progress"
    assert project.calls == ["builder", "critic", "builder", "builder"]
    assert "I see nothing to change" in run.status().questions[0].message
    assert project.untouched


def test_every_command_that_a_stopped_run_names_is_real(project):
    project.script("builder", "hold build; exit 1", "exit 1", "exit 1", FIX)
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("build")
    engine.kill()
    engine.communicate()
    assert "gatewright resume fix" in project.cli("status", "fix").stdout
    (question,) = project.json("resume", "fix", code=3)["questions"]
    (question,) = project.json(*question["commands"][0].split()[1:], code=3)["questions"]
    project.cli(*question["commands"][0].split()[1:])
    assert project.show("value.txt") == "good"


@pytest.mark.parametrize("critic", ["exit 1", "kill -9 $$", "verdict pass; exit 1"])
def test_a_critic_that_dies_is_retried_once_and_then_asked_about(project, critic):
    project.script("critic", critic)
    run = project.run()
    assert asked(run) == "failed"
    assert project.calls == ["builder", "critic", "critic"]
    assert "failed 2 times" in run.status().questions[0].message and project.untouched


def test_a_result_counts_although_the_agent_lingers(project):
    project.script("critic", "verdict pass; hold linger")
    approved(project.run())
    assert not alive(project.held("linger"))
    assert project.show("value.txt") == "good"


def test_silence_has_a_limit(project):
    project.script("builder", "echo starting; hold quiet")
    run = project.run(limits={"silence_minutes": 0.01})
    assert asked(run) == "failed"
    assert "silent" in run.status().questions[0].message
    assert run.status().spent.dispatches == 2 and project.untouched
    assert not processes_in(open_store(project.root).pools.root)


def test_a_huge_prompt_arrives_whole_at_an_agent_that_writes_first(project):
    agent = project.stage / "agent"
    agent.write_text("yes chatter | head -c 1000000\n" + agent.read_text())
    goal = "Read all of this. " + "word " * 210_000 + "THE END"
    approved(project.run(goal))
    assert goal in project.prompt("builder")
    assert project.show("value.txt") == "good"


def test_a_result_is_read_after_a_huge_line_and_bad_bytes(project):
    noise = "head -c 5000000 /dev/zero | tr '\\0' x; printf '\\n\\377\\376\\n'"
    project.script("critic", f"""{noise}; printf '{{"type": "result", "verdict": "pass"}}'""")
    approved(project.run())
    assert project.calls == ["builder", "critic"] and project.show("value.txt") == "good"


def test_a_file_that_a_builder_hides_cannot_sway_a_check(project):
    commit(project.root, {".gitignore": "cheat\n"})
    project.script("builder", 'touch cheat; echo "$N" > attempt.txt')
    project.test("test -e cheat")
    assert asked(project.run(limits={"rounds": 2})) == "max-iterations"
