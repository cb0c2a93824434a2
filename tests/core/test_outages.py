"""Usage limits, fallbacks and interruptions, and harnesses that are cast by node, role and tier."""

import json
import time
from importlib import import_module
from pathlib import Path

import pytest

import gatewright
from gatewright.events.replies import Usage
from tests.support.acme import SAID, build_with_acme, spent_on
from tests.support.graphs import builder, critic, graph
from tests.support.processes import eventually
from tests.support.project import FIX, asked, finished

LATER = int(time.time()) + 7200
LIMIT = f"""echo '{{"type": "limit", "resets_at": {LATER}}}'"""


def spare(project, name="spare"):
    command = json.dumps(["sh", str(project.stage / "agent")])
    return f'[harnesses.{name}]\ncommand = {command}\nenv = {{ WHO = "{name}" }}\n'


def harnesses(run):
    return [(charge.harness, charge.spent.dispatches) for charge in run.cost().charges if charge.harness]


def waiting(project, name="fix"):
    return eventually(lambda: next((a.doing for a in project.status(name).active if "waiting" in a.doing), None))


@pytest.fixture
def acme(project, tmp_path, monkeypatch):
    return build_with_acme(project, tmp_path, monkeypatch)


def test_a_usage_limit_holds_back_other_runs_until_a_person_says_now(project):
    project.script("builder", LIMIT, FIX)
    engines = [project.spawn("run", "One", "--name", "fix")]
    eventually(lambda: project.calls)
    assert time.strftime("%a %H:%M", time.localtime(LATER)) in waiting(project)
    project.start(name="other")
    engines.append(project.spawn("resume", "other"))
    assert "usage limit" in waiting(project, "other")
    assert project.calls == ["builder"] and project.status("other").spent.dispatches == 0

    for name, engine in zip(("fix", "other"), engines, strict=True):
        project.spawn("resume", name, "--now", "--no-resume").communicate()
        finished(engine, 3)
        assert (project.status(name).round, project.status(name).questions[0].code) == (0, "gate")


def test_a_fallback_takes_over_with_the_edits_and_without_the_model(project):
    project.configure(tables=f'fallback = "spare"\n{spare(project)}[roles.builder]\nmodel = "big"')
    project.script("builder", f"usage 0.5; echo half > half.txt; {LIMIT}", f'{FIX}; echo "$WHO$GATEWRIGHT_MODEL" > by')
    run = project.run()
    assert (asked(run), run.status().round) == ("gate", 0)
    assert harnesses(run) == [("scripted", 1), ("spare", 1), ("scripted", 0), ("spare", 1)]
    assert [project.show(path, "gatewright/fix") for path in ("half.txt", "by")] == ["half", "spare"]
    told = [(entry.tone, entry.text) for entry in run.log()]
    assert {("note", f"{work} with spare, in place of scripted") for work in ("working", "reviewing")} <= set(told)
    assert [tone for tone, text in told if "usage limit" in text] == ["note", "note"]
    assert run.replay().differences == ()


def test_when_the_fallback_is_limited_too_the_earlier_reset_is_waited_for(project):
    project.configure(tables='fallback = "spare"\n' + spare(project) + 'fallback = "scripted"')
    project.script("builder", LIMIT, LIMIT.replace(str(LATER), str(LATER - 3600)))
    project.start()
    project.spawn("resume", "fix")
    assert time.strftime("%a %H:%M", time.localtime(LATER - 3600)) in waiting(project)
    assert project.calls == ["builder", "builder"]


def test_a_fallback_that_does_not_exist_is_refused_at_the_start(project):
    project.configure(tables='fallback = "codx"')
    with pytest.raises(gatewright.GatewrightError, match="Did you mean codex"):
        project.start()


def test_an_interrupted_agent_resumes_its_conversation(acme):
    acme.script("builder", f"{spent_on('gpt-5')}; hold first", f'{FIX}; echo "$CONTINUES" > was; {SAID}')
    engine = acme.spawn("run", "Fix it", "--name", "fix")
    acme.held("first")
    eventually(lambda: acme.status().spent.tokens)
    engine.kill()
    acme.cli("resume", "fix", code=3)
    assert acme.show("was", "gatewright/fix") == "T1"


@pytest.mark.parametrize("lost", ["""echo '{"failure": "forgotten"}'""", "exit 1"])
def test_a_conversation_that_cannot_be_resumed_is_done_without(acme, lost):
    again = f'[ -z "$CONTINUES" ] || {{ {lost}; exit; }}; {FIX}; {SAID}'
    acme.script("builder", f"{spent_on('gpt-5')}; hold first", again)
    engine = acme.spawn("run", "Fix it", "--name", "fix", "--json")
    acme.held("first")
    eventually(lambda: acme.status().spent.tokens)
    acme.cli("steer", "fix", "-m", "Go on")
    assert json.loads(finished(engine, 3).stdout)["questions"][0]["code"] == "gate"
    assert acme.calls == ["builder"] * 3 + ["critic"] and "trying again" not in acme.cli("log", "fix").stdout


def test_a_crashed_agent_starts_a_new_conversation(acme):
    acme.script("builder", f"{spent_on('gpt-5')}; exit 1", f'{FIX}; echo "[$CONTINUES]" > was; {SAID}')
    assert asked(acme.run()) == "gate" and acme.show("was", "gatewright/fix") == "[]"


def test_cost_says_where_each_figure_is_from_and_adds_up_every_way(acme):
    listed = f"{spent_on('gpt-5')}; {spent_on('gpt-5-mini', 'r2')}; {FIX}; {SAID}"
    acme.script("builder", listed, f"{spent_on('unheard-of')}; echo more > more.txt; {SAID}")
    acme.script("critic", "usage 0.25; finding Thin", "usage 0.25; verdict pass")
    cost = acme.run().cost()
    agents = [(charge.basis, charge.spent.usd) for charge in cost.charges if charge.role]
    assert agents == [("prices", 0.00465), ("harness", 0.25), ("estimate", 1), ("harness", 0.25)]
    assert {by: {each.name: each.usd for each in subtotals} for by, subtotals in cost.by.items()} == {
        "role": {"builder": 1.00465, "critic": 0.5},
        "model": {"gpt-5": 0.003875, "gpt-5-mini": 0.000775, "scripted": 0.5, "unheard-of": 1},
        "round": {"1": 0.25465, "2": 1.25},
        "day": {cost.charges[0].date: 1.50465},
    }
    assert "builder ~$1.00, critic $0.50" in acme.cli("cost", "fix").stdout
    assert "15,000" in acme.cli("cost", "--by", "role").stdout
    assert acme.json("cost")["by"]["role"][0]["cache_read"] == 15_000


@pytest.mark.parametrize(("name", "problem"), [("odd", "is not a gatewright.harness"), ("gone", "could not be loaded")])
def test_a_broken_package_is_named(acme, name, problem):
    with pytest.raises(gatewright.GatewrightError, match=problem) as caught:
        acme.start(harness=name)
    assert "package acme" in caught.value.remedy


def invalid(*_):
    raise gatewright.GatewrightError("Its settings are invalid.", "Mend them.")


@pytest.mark.parametrize(
    ("part", "name", "fault", "reason", "dispatches"),
    [
        ("Acme", "invoke", invalid, "Its settings are invalid", 0),
        ("Acme", "invoke", lambda *_: 1 / 0, "ZeroDivisionError: division by zero (", 0),
        ("Acme", "footprint", lambda *_: Path("/nowhere").read_text(), "FileNotFoundError", 0),
        ("Acme", "__init__", lambda *_: 1 / 0, "could not be loaded", 0),
        ("Events", "handle", lambda *_: 1 / 0, "ZeroDivisionError", 2),
        ("Events", "poll", lambda self: setattr(self, "usage", Usage(usd="free")), "got `str`", 2),
        ("Events", "without_result", lambda _: None, "The harness 'acme' failed", 2),
    ],
)
def test_a_fault_in_a_harness_is_a_question(acme, monkeypatch, part, name, fault, reason, dispatches):
    acme.script("builder", spent_on("gpt-5"))
    run = acme.start()
    monkeypatch.setattr(getattr(import_module("acme_harness"), part), name, fault)
    status = run.drive()
    assert asked(run) == "failed" and reason in status.questions[0].message
    assert status.spent.dispatches == dispatches


def test_scratch_starts_empty_and_outlives_neither_its_dispatch_nor_a_kill(acme, home):
    note = f'ls -A "$SCRATCH" "$GATEWRIGHT_OUT" | grep token >> {acme.stage}/found; touch "$SCRATCH/token"'
    lost = """[ -z "$CONTINUES" ] || { echo '{"failure": "forgotten"}'; exit; }"""
    acme.script("builder", f"{note}; {spent_on('gpt-5')}; hold first", f"{note}; {lost}; {FIX}; {SAID}")
    engine = acme.spawn("run", "Fix it", "--name", "fix")
    acme.held("first")
    eventually(lambda: acme.status().spent.tokens)
    engine.kill()
    assert list(home.rglob("token"))
    acme.cli("resume", "fix", code=3)
    assert acme.calls == ["builder"] * 3 + ["critic"]
    assert ((acme.stage / "found").read_text(), list(home.rglob("token"))) == ("", [])


def test_the_most_particular_table_wins_and_a_model_stays_with_its_harness(project):
    fast = {"model": {"tier": "fast"}}
    nodes = [builder("a", **fast), builder("b", **fast, effort="max"), builder("c", **fast), critic(**fast)]
    tables = """
[tiers.fast]\nharness = "spare"\nmodel = "small"\neffort = "low"
[roles.critic]\nharness = "scripted"
[nodes.critic-2]\nmodel = "another graph's"
[nodes.c]\nmodel = "own"\neffort = "high"
"""
    project.configure(tables=spare(project) + tables)
    document = project.graph(graph(nodes, ["a b", "b c", "c critic", "critic done pass"]))
    plan = gatewright.dry_run("Fix it", cwd=project.root, graph=document)
    assert [(step.harness, step.model, step.effort) for step in plan.steps if step.harness] == [
        ("spare", "small", "low"),
        ("spare", "small", "max"),
        ("spare", "own", "high"),
        ("scripted", None, "low"),
    ]
