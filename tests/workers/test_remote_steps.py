"""A run's agents and checks on workers, when nothing goes wrong with the machines."""

import base64
import json
import os
import re
import signal
import sys
import threading
from pathlib import Path

import pytest

import gatewright
from gatewright.api.worker import work
from tests.programs.test_brief import BRIEF, ONE, plans, writes
from tests.support.git import git, write
from tests.support.playing import driven, question
from tests.support.processes import alive, eventually
from tests.support.programs import Programs
from tests.support.project import FIX, approved, asked
from tests.workers.fleet import free_port

pytestmark = pytest.mark.temporal

WHERE = 'echo "$GATEWRIGHT_NODE $WORKER" >> "$STAGE/where"'


def where(project):
    return (project.stage / "where").read_text().splitlines()


def test_a_loop_runs_on_workers_by_harness_and_lands_at_home(project, fleet):
    command = json.dumps(["sh", str(project.stage / "agent")])
    fleet.configure(tables=f'[harnesses.other]\ncommand = {command}\n[roles.critic]\nharness = "other"')
    project.script("builder", f"{WHERE}; usage 0.25; echo bad > a.txt", f"{WHERE}; usage 0.25; {FIX}")
    project.script("critic", f"{WHERE}; usage 0.5; report REVIEW.md 'Reads well'; verdict pass")
    project.test(f"GATEWRIGHT_NODE=tests; {WHERE}; echo what-the-test-printed; grep -qx good value.txt")
    fleet.hire("one", "--checks", "0")
    fleet.hire("two", harness="other")

    run = project.run()

    assert set(where(project)) == {"builder one", "tests two", "critic two"}
    assert "what-the-test-printed" in project.prompt("builder", 2)
    assert "+good" in project.prompt("critic")
    status = run.status()
    assert (status.spent.usd, status.spent.tokens, status.spent.estimated) == (1.0, 300, False)
    assert Path(status.reports["REVIEW.md"]).read_text() == "Reads well\n"
    assert "what-the-test-printed" in run.output(status.checks[0].step).read_text()
    assert approved(run).state == "succeeded"
    assert (project.show("value.txt"), project.show("a.txt")) == ("good", "bad")
    assert fleet.payloads() == []
    assert git(fleet.remote, "rev-parse", "main") == project.base
    assert not run.replay().differences


def test_an_attachment_travels_to_the_worker_of_a_task(project, fleet):
    fleet.configure()
    write(project.stage, {"notes.txt": "Attached"})
    epic = Programs(project)
    epic.builds("a", 'cp "$GATEWRIGHT_OUT/attached-files/notes.txt" copy.txt')
    fleet.hire("one")
    assert approved(epic.run("a", attach=[project.stage / "notes.txt"])).state == "succeeded"
    assert project.show("copy.txt") == "Attached"


def test_what_is_left_out_of_a_candidate_goes_home_and_on_to_another_worker(project, fleet):
    fleet.configure()
    left_out = "echo idea > idea.txt; git stash -qu; echo lib/ > .gitignore; mkdir -p src/lib; echo 1 > src/lib/a.js"
    project.script("builder", f"{left_out}; {FIX}", "true")
    first = fleet.hire("one")
    run = project.run()
    first.kill()
    project.git("gc", "--quiet", "--prune=now")
    stash = re.search(r"(\w+) -- PATH", project.prompt("builder", 2))[1]
    project.script("builder", f"git checkout {stash} -- idea.txt; git add -f src/lib/a.js")
    fleet.hire("two")
    run.reject("Add both")
    run.drive()
    approved(run)
    assert (project.show("idea.txt"), project.show("src/lib/a.js")) == ("idea", "1")


def test_a_review_reaches_the_builder_and_no_words_pass_through_temporal(project, fleet, server):
    fleet.configure()
    project.script("builder", f"usage 0.1; {FIX}", 'usage 0.1; cp "$GATEWRIGHT_OUT/REVIEW.md" heard.txt')
    project.script("critic", "report REVIEW.md zebra-report; finding zebra-finding", "report REVIEW.md; verdict pass")
    fleet.hire("one")

    run = project.run("Paint the zebra-goal", name="wordless")

    assert project.show("heard.txt", run.status().candidate) == "zebra-report"
    listed = json.loads(server.ask("workflow", "list", "--output", "json").stdout)
    ids = [name for each in listed if (name := each["execution"]["workflowId"]).startswith("wordless-")]
    histories = b"".join(
        server.ask("workflow", "show", "--workflow-id", name, "--output", "json").stdout for name in ids
    )
    payloads = b"".join(map(base64.b64decode, re.findall(rb'"data": *"([^"]*)"', histories)))
    assert len(ids) == 7  # the base's check, and two rounds of three steps
    assert b"wordless" in payloads
    assert b"zebra" not in payloads + histories


def test_a_worker_in_the_coordinators_own_checkout_can_insist_on_a_sandbox(project, fleet):
    command = json.dumps(["sh", "-c", f"touch {project.root}/escaped; {FIX}"])
    fleet.configure(tables=f"[harnesses.inline]\ncommand = {command}")
    run = project.start(harness="inline", test="grep -qx good value.txt", graph="grind")
    settings = project.root / "gatewright.toml"
    settings.write_text(settings.read_text().replace('sandbox = "off"', 'sandbox = "required"'))
    fleet.hire("one", harness="inline", clone=project.root)

    assert project.show("value.txt", run.drive().candidate) == "good"
    assert not (project.root / "escaped").exists()


def test_an_agent_on_a_worker_in_that_checkout_cannot_decide(project, fleet):
    fleet.configure()
    project.script("builder", f'{FIX}; cd {project.root}; {sys.executable} -m gatewright pause fix 2> "$STAGE/told"; :')
    fleet.hire("one", clone=project.root)

    assert asked(project.run()) == "gate"
    assert "inside a step" in (project.stage / "told").read_text()


def test_a_plan_is_judged_by_what_the_coordinator_has_and_not_its_writers_machine(project, fleet, monkeypatch):
    fleet.configure(tables='[harnesses.rare]\ncommand = ["rare-agent"]\n[roles.builder]\nharness = "rare"')
    fleet.hire("one")
    write(project.stage, {"bin/rare-agent": "#!/bin/sh\n", "brief.md": BRIEF})
    (project.stage / "bin/rare-agent").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.stage}/bin:{os.environ['PATH']}")
    epic = Programs(project)
    epic.script("analyst", writes("analyst"))
    plans(epic, "tasks: [{id: a, goal: Do a, needs: nothing}]", ONE)

    program = epic.run(brief=project.stage / "brief.md")
    approved(program)

    assert asked(program) == "gate", question(program).message
    assert "a: Do a" in question(program).message
    assert project.calls.count("architect") == 2


def test_a_budget_stops_an_agent_on_a_worker(project, fleet):
    fleet.configure()
    project.script("builder", "echo half > value.txt; usage 3; hold forever")
    fleet.hire("one")

    run = project.run(limits={"usd": 2})

    assert asked(run) == "budget"
    assert not alive(project.held("forever"))
    assert run.status().spent.usd == 3
    assert project.show("value.txt", "gatewright/fix") == "half"


def test_cancel_ends_the_agent_and_keeps_its_edits(project, fleet):
    fleet.configure()
    project.script("builder", "echo half > value.txt; usage 0.5; hold forever")
    fleet.hire("one")
    with driven(project.start()):
        agents = project.held("forever")
        eventually(lambda: project.status().spent.usd == 0.5)  # while it is still running
        assert eventually(lambda: project.status().active[0].action).startswith("on the worker ")
        assert gatewright.get("fix", cwd=project.root).cancel().state == "cancelled"
    assert not alive(agents)
    assert project.show("value.txt", "gatewright/fix") == "half"


def test_a_worker_that_is_told_to_stop_hands_its_work_to_another(project, fleet):
    fleet.configure()
    project.script("builder", "echo half > half.txt; hold first", FIX)
    first = fleet.hire("one")
    with driven(run := project.start()):
        project.held("first")
        fleet.hire("two")
        first.process.send_signal(signal.SIGTERM)
        assert first.process.wait(30) == 0
    assert approved(run).state == "succeeded"
    assert project.show("half.txt") == "half"


def test_with_no_worker_it_asks_and_has_spent_nothing(project, fleet):
    fleet.configure()

    run = project.run(limits={"dispatch_minutes": 0.02})

    assert asked(run) == "failed"
    assert f"{fleet.queue}.agent.scripted" in question(run).message
    assert "gatewright worker" in question(run).message
    assert (run.status().spent.usd, run.status().spent.dispatches) == (0, 0)
    fleet.hire("one").await_ready()
    run.resume(limits={"dispatch_minutes": 1})
    run.drive()
    assert asked(run) == "gate"


def test_a_worker_with_other_code_refuses(project, fleet, monkeypatch):
    fleet.configure()
    fleet.hire("one")
    monkeypatch.setattr("gatewright.version.as_loaded", lambda: "another")

    run = project.run()

    assert "version of Gatewright" in question(run).message
    assert project.calls == []


def test_a_worker_that_the_sdk_gives_up_on_exits(project, fleet, monkeypatch):
    async def run(_):
        raise RuntimeError("Activity worker failed") from RuntimeError('{ message: "The key has expired" }')

    fleet.configure()
    monkeypatch.chdir(project.root)
    monkeypatch.setattr("temporalio.worker.Worker.run", run)
    stop = threading.Event()
    (rescue := threading.Timer(15, stop.set)).start()

    with pytest.raises(gatewright.GatewrightError, match="The key has expired"):
        work(harnesses=["scripted"], agents=1, checks=1, stop=stop, tell=lambda _: None)

    rescue.cancel()
    assert not stop.is_set()


def test_a_wrong_address_or_remote_is_refused_before_a_run_exists(project, fleet, monkeypatch):
    fleet.configure()
    monkeypatch.setenv("TEMPORAL_ADDRESS", address := f"127.0.0.1:{free_port()}")
    for command in (["run", "Fix it"], ["worker", "--harness", "scripted"]):
        said = project.cli(*command, code=2).stderr
        assert address in said
        assert "TEMPORAL_ADDRESS" in said
    project.git("remote", "remove", "origin")
    assert "git remote add origin" in project.cli("run", "Fix it", code=2).stderr
    assert gatewright.runs(cwd=project.root) == []


def test_the_sdks_profiles_are_followed(project, fleet, server, monkeypatch, tmp_path):
    fleet.configure()
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    plain, secure = (f'[profile.{name}]\naddress = "{server.address}"\n' for name in ("plain", "secure"))
    (tmp_path / "temporal.toml").write_text(f'{plain}{secure}api_key = "made-up"\n')
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", str(tmp_path / "temporal.toml"))

    monkeypatch.setenv("TEMPORAL_PROFILE", "plain")
    project.cli("run", "Fix it", "--dry-run")
    # A key turns TLS on, which this server does not speak.
    monkeypatch.setenv("TEMPORAL_PROFILE", "secure")
    said = project.cli("run", "Fix it", "--dry-run", code=2).stderr
    assert server.address in said
    assert "made-up" not in said
