"""Budgets in every measure, of a run and of a loop, against agents that really spend."""

import pytest

from tests.support import graphs
from tests.support.graphs import budget, grind
from tests.support.playing import play
from tests.support.project import FIX, asked

SPEND = 'usage 0.25 1000; echo "no $N" > value.txt'


@pytest.mark.parametrize("owner", ["loop", "run", "config"])
@pytest.mark.parametrize(("measure", "limit"), [("usd", 0.5), ("tokens", 2000), ("turns", 2), ("dispatches", 3)])
def test_nothing_is_dispatched_past_a_budget_until_it_is_raised(project, owner, measure, limit):
    project.script("builder", SPEND, SPEND, FIX)
    stops = [graphs.cap(9), *([graphs.budget(measure, limit)] if owner == "loop" else [])]
    project.configure(tables=f"[limits]\n{measure} = {limit}" if owner == "config" else "")
    graph = project.graph(graphs.grind(project.test_command, *stops))
    run = project.run(graph=graph, limits={measure: limit} if owner == "run" else None)
    run.resume()
    assert (run.drive().spent.dispatches, asked(run)) == (3, "budget")
    run.resume(limits={measure: limit * 10})
    assert run.drive().state == "succeeded"


@pytest.mark.parametrize("owner", ["loop", "run"])
def test_running_out_of_minutes_stops_the_agent(project, owner):
    project.script("builder", f"{FIX}; hold step")
    stops = [graphs.budget("minutes", 0.02) if owner == "loop" else graphs.cap(3)]
    graph = project.graph(graphs.grind(project.test_command, *stops))
    run = project.run(graph=graph, limits={"minutes": 0.02} if owner == "run" else None)
    assert asked(run) == "budget" and "0.02 minutes" in run.status().questions[0].message
    project.release("step")
    run.answer("raise")
    assert not run.status().questions
    run.resume(limits={"minutes": 100})  # The raised limit is only seconds, which a busy machine would use up.
    assert run.drive().state == "succeeded"


def test_an_unknown_cost_is_charged_at_its_estimate(project):
    project.configure(tables="[roles.critic]\nestimate_usd = 1.5")
    project.script("builder", f"usage 0.25; usage 0.5; {FIX}")
    cost = project.run().cost()
    assert [(each.spent.usd, each.spent.estimated) for each in cost.charges] == [(0.75, False), (0, False), (1.5, True)]
    assert (cost.spent.usd, cost.spent.tokens, cost.spent.estimated) == (2.25, 200, True)


def test_a_harness_that_reports_no_cost_starts_only_if_its_estimate_fits(project):
    run = project.run(limits={"usd": 1.2})
    assert (asked(run), project.calls) == ("budget", ["builder"])


def test_unlimited_still_meters(project):
    project.script("builder", f"usage 500; {FIX}")
    run = project.run(limits={"usd": "unlimited"})
    assert (asked(run), run.cost().flat_rate, run.cost().spent.usd) == ("gate", True, 500.5)


def test_a_dispatch_that_runs_too_long_is_retried_once(project):
    project.script("builder", "while :; do echo busy; sleep 0.05; done")
    run = project.run(limits={"dispatch_minutes": 0.01})
    assert (asked(run), run.status().spent.dispatches) == ("failed", 2)
    assert "timed out" in run.status().questions[0].message


def test_a_harness_that_cannot_start_costs_nothing(project):
    project.script("builder", "exit 127", FIX)
    run = project.run()
    assert (asked(run), run.status().spent.dispatches, run.status().spent.usd) == ("failed", 0, 0)
    run.resume("It is installed now")
    run.drive()
    assert asked(run) == "gate" and "It is installed now" in project.prompt("builder", 2)


def test_a_configured_number_of_rounds_that_changes_nothing_is_pointed_out(project):
    project.configure(tables="[limits]\nrounds = 9")
    assert any("own cap of 5" in warning for warning in project.start().plan().warnings)


def test_rounds_cap_a_loop_that_has_no_cap_of_its_own(project):
    project.script("builder", 'echo "no $N" > value.txt')
    run = play(project, grind(project.test_command, budget("dispatches", 30)), limits={"rounds": 2})
    assert (asked(run), project.calls) == ("max-iterations", ["builder"] * 2)
