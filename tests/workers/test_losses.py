"""Workers, the server and the coordinator are killed or frozen, for real."""

import json

import pytest

import gatewright
from tests.support.git import git, write
from tests.support.playing import driven
from tests.support.processes import alive, eventually
from tests.support.programs import Programs
from tests.support.project import FIX, Project, approved, asked, finished

pytestmark = pytest.mark.temporal


def kill(engine):
    engine.kill()
    engine.communicate()


def test_a_killed_workers_agent_dies_and_its_edits_reach_the_remote_when_it_is_back(project, fleet):
    fleet.configure()
    project.script("builder", "echo half > half.txt; usage 0.5; hold first", f"usage 0.25; {FIX}")
    project.script("critic", "usage 0; verdict pass")
    first = fleet.hire("one")
    with driven(run := project.start()):
        agents = project.held("first")
        eventually(lambda: project.status().spent.usd)
        first.kill()
        eventually(lambda: not alive(agents), 5)
        fleet.hire("two")
    assert run.status().spent.usd == 0.75
    assert approved(run).state == "succeeded"

    first.start()
    first.await_ready()
    (payload,) = fleet.payloads()
    assert payload in first.said("salvaged")[0]["message"]
    assert any(payload in entry.text for entry in run.log())
    assert git(fleet.remote, "show", f"{payload}^:half.txt") == "half"
    namesakes = "refs/gatewright-errands/fix/fix-1-0123456789abcdef/result"
    git(fleet.remote, "update-ref", namesakes, payload)
    gatewright.clean("fix", cwd=project.root)
    assert fleet.payloads() == [namesakes]


def test_a_frozen_workers_agent_dies_and_what_it_reports_on_waking_counts_for_nothing(project, fleet):
    fleet.configure()
    project.script("builder", "echo stale > stale.txt; hold first", f"hold second; {FIX}")
    first = fleet.hire("one", "--agents", "1", "--checks", "0")
    with driven(run := project.start()):
        agents = project.held("first")
        first.freeze()
        fleet.hire("two")
        project.held("second")
        assert not alive(agents)
        first.wake()
        eventually(lambda: first.said("stopped"))
        project.release("second")
    assert approved(run).state == "succeeded"
    assert project.files() == {"value.txt"}


@pytest.mark.parametrize("finishes_meanwhile", [True, False])
def test_a_restarted_coordinator_takes_up_its_remote_step_and_pays_once(project, fleet, finishes_meanwhile):
    fleet.configure()
    project.script("builder", f"usage 0.25; hold building; usage 0.25; {FIX}")
    project.script("critic", "usage 0; verdict pass")
    worker = fleet.hire("one")
    project.start()
    engine = project.spawn("resume", "fix")
    project.held("building")
    kill(engine)
    if finishes_meanwhile:
        project.release("building")
        eventually(lambda: worker.said("finished"))
    with driven(run := gatewright.get("fix", cwd=project.root)):
        eventually(lambda: project.status().spent.usd)
        project.release("building")
    assert asked(run) == "gate"
    assert project.calls == ["builder", "critic"]
    assert run.status().spent.usd == 0.5


def orphaned(project, **options):
    """A run whose engine was killed while its builder was at `hold building`."""
    run = project.start(**options)
    engine = project.spawn("resume", "fix")
    project.held("building")
    kill(engine)
    return run


def test_a_remote_step_is_followed_to_its_end_after_the_queue_is_renamed(project, fleet):
    fleet.configure()
    project.script("builder", f"hold building; {FIX}")
    fleet.hire("one")
    run = orphaned(project)
    fleet.queue += "-new"
    fleet.configure()
    fleet.hire("two")
    run.reload()
    (project.root / ".git/gatewright/runs/fix/1/action").unlink(missing_ok=True)

    with driven(run):
        eventually(lambda: any(each.action.startswith("on the worker ") for each in project.status().active))
        project.release("building")
        eventually(lambda: project.status().questions, 30)
    assert project.calls == ["builder", "critic"]


def test_a_budget_that_was_lifted_meanwhile_no_longer_stops_the_agent(project, fleet):
    fleet.configure()
    project.script("builder", f"hold building; usage 5; sleep 8; {FIX}", FIX)
    fleet.hire("one")
    run = orphaned(project, limits={"usd": 2})
    run.resume(limits={"usd": "unlimited"})
    project.release("building")

    run.drive()

    assert project.calls == ["builder", "critic"]


def on_pushes_of_results(fleet, hook, script):
    body = f'#!/bin/sh\nread old new ref\ncase "$new $ref" in 0000000*) ;; */result) {script} ;; esac\n'
    write(fleet.remote, {f"hooks/{hook}": body})
    (fleet.remote / "hooks" / hook).chmod(0o755)


def test_a_result_waits_for_a_remote_that_turns_it_away_for_a_while(project, fleet):
    fleet.configure()
    on_pushes_of_results(fleet, "pre-receive", "echo >> tries; [ $(wc -l < tries) -gt 4 ]")
    fleet.hire("one")

    assert asked(project.run()) == "gate"
    assert project.calls == ["builder", "critic"]


def test_a_result_that_was_deleted_from_the_remote_is_made_again(project, fleet):
    fleet.configure()
    on_pushes_of_results(fleet, "post-receive", 'case $ref in */fix-1-*) git update-ref -d "$ref" ;; esac')
    fleet.hire("one")

    assert asked(project.run()) == "gate"
    assert project.calls == ["builder", "builder", "critic"]


def test_a_result_is_not_paid_for_again_because_the_remote_cannot_be_asked(project, fleet, own_server):
    fleet.configure()
    project.script("builder", f"hold building; {FIX}")
    worker = fleet.hire("one")
    run = orphaned(project)
    project.release("building")
    eventually(lambda: worker.said("finished"))
    (payload,) = (ref for ref in fleet.payloads() if ref.endswith("/result"))
    assert own_server.ask("workflow", "terminate", "--workflow-id", payload.split("/")[-2]).returncode == 0
    away = fleet.remote.rename(fleet.remote.with_name("away"))

    with pytest.raises(gatewright.GatewrightError, match="Nothing is lost"):
        run.drive()
    away.rename(fleet.remote)
    run.drive()

    assert asked(run) == "gate"
    assert project.calls == ["builder", "critic"]


def test_an_agent_whose_work_cannot_be_saved_is_charged_all_that_it_spent(project, fleet):
    fleet.configure()
    project.script("builder", "usage 0.25; hold building; usage 3", f"usage 0; {FIX}")
    project.script("critic", "usage 0; verdict pass")
    worker = fleet.hire("one")
    with driven(run := project.start()):
        eventually(lambda: project.status().spent.usd)
        (remote_step,) = (worker.clone / ".git/gatewright/worker/errands").iterdir()
        (remote_step / "result").mkdir()  # where a file has to go
        project.release("building")
    assert worker.said("failed")
    assert run.status().spent.usd == 3.25


def test_agents_that_nobody_watches_stay_within_the_budget_together(project, fleet):
    fleet.configure()
    epic = Programs(project)
    # Each would be within its own task's limit.
    epic.builds(None, "hold ready; usage 3; hold spent")
    fleet.hire("one")
    epic.start("a", "b", limits={"usd": 5})
    engine = project.spawn("resume", "p")
    project.held("ready", 2)
    kill(engine)
    project.release("ready")
    agents = project.held("spent", 2)

    eventually(lambda: not alive(agents), 15)
    assert json.loads(project.cli("resume", "p", "--json", code=3).stdout)["spent"]["usd"] == 6


def test_a_run_can_be_cancelled_when_the_server_is_gone_for_good(project, fleet, own_server):
    fleet.configure(lease=3)
    project.script("builder", "echo half > value.txt; hold forever")
    worker = fleet.hire("one")
    project.start()
    engine = project.spawn("resume", "fix")
    agents = project.held("forever")
    kill(engine)
    own_server.kill()

    eventually(lambda: worker.said("stopped"))
    assert not alive(agents)
    assert gatewright.get("fix", cwd=project.root).cancel().state == "cancelled"
    assert project.show("value.txt", "gatewright/fix") == "half"


# One task of each wave waits, once, for something to be broken. The next wave needs it: two that waited at once could
# fill the last worker, or die with one that was killed for the other.
WAVES = {(): range(8), (3,): range(8, 16), (11,): range(16, 23), (18,): range(23, 30)}
TASKS = [
    {"id": f"t{n}", "needs": [f"t{need}" for need in sorted({*after, n - 10}) if need >= 0]}
    for after, wave in WAVES.items()
    for n in wave
]
# Its file shows what its workspace had of the task ten before it.
BUILD = """
case "$T.$K" in t3.1|t11.1|t18.1|t25.1) [ -z "$WORKER" ] || { echo "$WORKER" > "$STAGE/$T.at"; hold "$T"; } ;; esac
usage 0.01; { cat "t$((${T#t} - 10)).txt" 2>/dev/null; echo "$T"; } > "$T.txt"
"""


@pytest.mark.timeout(600)
def test_thirty_tasks_land_once_while_everything_is_broken_in_turn(project, fleet, own_server, tmp_path):
    fleet.configure("check_parallel = 3")
    epic = Programs(project)
    epic.builds(None, BUILD)
    for name in ("one", "two", "three"):
        fleet.hire(name)

    def holder(task):
        (agent,) = eventually(lambda: (project.stage / f"{task}.held").exists() and project.held(task), 180)
        assert alive([agent])
        return agent, fleet.workers[(project.stage / f"{task}.at").read_text().strip()]

    with (tmp_path / "engine.log").open("w") as log:
        engine = project.spawn("run", "--plan", epic.plan(*TASKS), "--name", "p", "--parallel", 5, "--land", stdout=log)
        agent, killed = holder("t3")
        killed.kill()
        eventually(lambda: not alive([agent]), 5)

        agent, frozen = holder("t11")
        frozen.freeze()
        eventually(lambda: epic.built.count("t11") == 2, 120)
        assert not alive([agent])
        frozen.wake()

        holder("t18")
        own_server.kill()
        own_server.start()
        project.release("t18")

        _, worker = holder("t25")
        kill(engine)
        project.release("t25")
        eventually(lambda: "p.t25" in [news["run"] for news in worker.said("finished")], 60)
        finished(project.spawn("resume", "p", stdout=log), 0)

    assert sorted(epic.landed()) == sorted(f"t{n}" for n in range(30))
    assert epic.built.count("t25") == 1
    assert list(epic.get().decisions())

    (tmp_path / "local").mkdir()
    local = Programs(Project(tmp_path / "local", {"gatewright.toml": (project.root / "gatewright.toml").read_text()}))
    local.configure()
    local.builds(None, BUILD)
    local.run(*TASKS, land=True)
    assert local.tip("main^{tree}") == epic.tip("main^{tree}")
