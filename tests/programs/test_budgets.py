"""A program's limits: what is used up stops it with a question, and a capacity only makes work wait."""

import pytest

import gatewright
from gatewright.events.events import Reported
from gatewright.inputs.config_file import check_limits
from tests.support.programs import OWN_FILE
from tests.support.project import asked, finished


def peak(program, key):
    """The most that its tasks held at once, by the journal."""
    held, most = {}, 0
    for event in (entry.event for entry in program._history.entries() if isinstance(entry.event, Reported)):
        held[event.task] = getattr(event.status.usage, key)
        most = max(most, sum(held.values()))
    return most


def test_eight_agents_cannot_jointly_pass_the_budget_by_more_than_a_response_each(epic):
    epic.configure(tables="[roles.builder]\nestimate_usd = 0.1")
    epic.builds(None, 'hold start; while :; do usage 0.05; echo >> "$STAGE/responses"; sleep 0.3; done')
    engine = epic.spawn("run", "--plan", epic.plan(*"abcdefgh"), "--name", "p", "--parallel", "8", "--budget-usd", "2")
    epic.held("start", 8)
    epic.release("start")
    finished(engine, 3)
    status = epic.get().status()
    assert [question.code for question in status.questions] == ["budget"] and len(epic.built) == 8
    assert 2 <= status.spent.usd <= 2 + 8 * 0.05
    assert len((epic.stage / "responses").read_text()) * 0.05 <= status.spent.usd + 1e-9


@pytest.mark.parametrize(
    ("key", "limit"),
    [("usd", 0.5), ("tokens", 200), ("turns", 2), ("dispatches", 2), ("actions", 3), ("repairs", 1), ("retries", 1)],
)
def test_what_is_used_up_asks_and_raising_it_goes_on(epic, key, limit):
    epic.builds("a", *["usage 0.25; exit 1", f"usage 0.25; {OWN_FILE}; touch broken"] * 2, "rm broken")
    program = epic.run("a", limits={key: limit}, land=True)
    (question,) = program.status().questions
    assert question.code == "budget" and "The program has no room" in question.message
    program.resume(limits={key: 10_000})
    assert program.drive().landed and len(epic.built) == 5


def test_minutes_stop_the_tasks_that_are_under_way(epic):
    epic.builds("a", "hold a")
    assert asked(epic.run("a", limits={"minutes": 0.04})) == "budget"


@pytest.mark.parametrize(("key", "limit"), [("attempts", 1), ("task_tokens", 50), ("task_minutes", 0.03)])
def test_a_tasks_budget_holds_up_that_task(epic, key, limit):
    epic.builds("a", f"usage 0.1 100; {OWN_FILE}; {'hold a' if key == 'task_minutes' else ''}", OWN_FILE)
    program = epic.run("a", limits={key: limit, "minutes": 100}, land=True)
    assert asked(epic.get("p.a")) == "budget" and "critic" not in epic.calls
    epic.release("a")  # The time may have run out before the first script started.
    program.resume(limits={key: 1000})
    assert program.drive().landed


@pytest.mark.parametrize(("key", "held"), [("threads", "agents"), ("worktrees", "worktrees"), ("parallel", "builders")])
def test_a_capacity_queues_work_and_asks_nothing(epic, key, held):
    program = epic.run(*"abc", limits={"parallel": 3, key: 2}, land=True)
    assert program.status().landed and (peak(program, held), peak(program, "checks")) == (2, 1)


def test_the_limits_scale_with_the_tasks(epic):
    plan = gatewright.dry_run(cwd=epic.root, plan=epic.plan("a", "b", {"id": "c", "limits": {"usd": 3}}))
    totals = {limit.measure: limit.limit for limit in plan.limits if not limit.loop}
    assert {key: totals[key] for key in ("usd", "dispatches", "minutes")} == {
        "usd": 43,
        "dispatches": 120,
        "minutes": 720,
    }


def test_budgets_can_be_named_as_the_decisions_name_them():
    named = {"costMilliUsd": "1500", "activeThreads": "3", "cpuMillis": 9, "task.wallClockMinutes": 5, "memoryMiB": 7}
    assert check_limits(named) == check_limits(
        {"usd": 1.5, "threads": 3, "cpu_ms": 9, "task_minutes": 5, "memory_mib": 7}
    )


def test_a_run_refuses_a_programs_limit(project):
    with pytest.raises(gatewright.GatewrightError, match="repairs is for a program"):
        project.start(limits={"repairs": 1})


@pytest.mark.crashes
def test_with_the_defaults_25_tasks_with_a_repair_each_need_no_question(epic):
    epic.builds(None, f"usage 1.5 200000; {OWN_FILE}")
    epic.script(
        "critic", 'usage 0.8 90000; if grep -qx 1 "$GATEWRIGHT_TASK.txt"; then finding Thin; else verdict pass; fi'
    )
    status = epic.run(*(f"t{n}: {f't{n // 3}' if n else ''}" for n in range(25)), land=True).status()
    assert (status.state, len(epic.landed()), len(epic.built), status.spent.usd) == ("succeeded", 25, 50, 115)


def test_the_raise_that_is_offered_is_more_than_has_been_used(epic):
    epic.builds("a", f"usage 0.1 1200; {OWN_FILE}")
    epic.run("a", limits={"task_tokens": 100})
    assert "--limit tokens=1300" in epic.get("p.a").status().questions[0].commands[0]
