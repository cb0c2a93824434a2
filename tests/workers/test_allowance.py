"""What agents may spend while their coordinator cannot be heard."""

import pytest

from gatewright.assembly.states import new_state
from gatewright.core.fold import apply
from gatewright.core.limits import fair_share
from gatewright.events import events as ev
from gatewright.events.config import Config, Limits
from gatewright.events.jobs import Candidate, RunAgent, Wait
from gatewright.events.program_records import TaskUsage
from gatewright.events.records import Arrival, Spec
from gatewright.events.replies import Usage
from gatewright.programs import budgets
from gatewright.programs.state import program_in
from gatewright.workers.protocol import is_within, renewed
from tests.support.graphs import budget, builder, cap, graph, grind

AGENT = RunAgent("scripted", 1, None)


def state_of(document, **limits):
    spec = Spec(name="r", goal="Do it", document=document, config=Config(), target="main", checkout="/nowhere")
    state = new_state(ev.RunStarted(spec, Candidate("commit", "tree", "commit", "tree")))
    apply(state, ev.LimitsSet(Limits(**limits)))
    apply(state, ev.Routed(None, "entry", tuple(map(Arrival, state.shape.entries))))
    return state


def running(*spent, **limits):
    """A run with an agent under way for each of these usages. Their steps are numbered from 1."""
    names = [f"n{number}" for number in range(len(spent))]
    state = state_of(graph([*map(builder, names)], [f"{name} done" for name in names]), **limits)
    for step, (name, usage) in enumerate(zip(names, spent, strict=True), 1):
        apply(state, ev.StepStarted(step, name, AGENT))
        apply(state, ev.Metered(step, usage))
    return state


def program(agents, spent, **limits):
    state = state_of(graph([builder("tasks", role="lead", gatewright={"tasks": True})], ["tasks done"]), **limits)
    program_in(state).usage, state.ledger.spent["usd"] = TaskUsage(agents=agents), spent
    return state


def test_the_shares_of_a_runs_agents_add_up_to_its_budget():
    state = running(Usage(usd=3), Usage(usd=1), Usage(), usd=10)

    assert [fair_share(state, step) for step in (1, 2, 3)] == [{"usd": 5}, {"usd": 3}, {"usd": 2}]


def test_only_what_is_bounded_has_a_share():
    state = running(Usage(usd=3, tokens=40, turns=1), usd="unlimited", tokens=100, minutes=5, dispatches=2)

    assert fair_share(state, 1) == {"tokens": 100}


def test_past_the_budget_a_share_is_what_has_been_spent():
    state = running(Usage(usd=7), Usage(usd=1), usd=5)

    assert [fair_share(state, step) for step in (1, 2)] == [{"usd": 7}, {"usd": 1}]


def test_a_loops_budget_binds_too():
    state = state_of(grind("true", cap(3), budget("tokens", 500)), usd=10)
    apply(state, ev.StepStarted(1, "builder", AGENT))

    assert fair_share(state, 1) == {"usd": 10, "tokens": 500}


def test_only_an_agent_under_way_has_a_share():
    state = state_of(grind("true", cap(3)))
    apply(state, ev.StepStarted(1, "builder", Wait(1)))

    assert fair_share(state, 1) == fair_share(state, 2) == {}


@pytest.mark.parametrize(("program_usd", "expected"), [(12, 3), (100, 10)])
def test_a_task_has_the_lesser_of_its_own_share_and_its_part_of_the_programs(program_usd, expected):
    head = program(agents=4, spent=4, usd=program_usd)

    assert budgets.fair_share(head, running(Usage(usd=1), usd=10), 1)["usd"] == expected


def test_half_of_what_is_left_of_a_share_is_granted():
    assert renewed({}, {"usd": 10, "tokens": 100}, Usage(usd=2)) == {"usd": 6, "tokens": 50}


@pytest.mark.parametrize(
    ("fair", "spent", "expected"),
    [
        ({"usd": 10}, 3, {"usd": 5}),
        ({"usd": 5}, 0, {"usd": 5}),
        ({"usd": 10}, 4, {"usd": 7}),  # nearly used up
        ({"usd": 10}, 6, {"usd": 8}),  # passed
        ({"usd": 4}, 0, {"usd": 2}),  # others have spent, or have started
        ({"usd": 40}, 0, {"usd": 20}),  # the budget was raised
        ({}, 0, {}),  # or lifted
        ({"usd": 10, "turns": 8}, 0, {"usd": 5, "turns": 4}),
    ],
)
def test_a_grant_stands_until_it_is_too_small_or_too_large(fair, spent, expected):
    assert renewed({"usd": 5}, fair, Usage(usd=spent)) == expected


def test_an_agent_that_lands_exactly_on_its_budget_may_finish():
    usage = Usage(usd=0.1 + 0.2)
    state = running(usage, usd=0.3)

    assert is_within(renewed({}, fair_share(state, 1), usage), usage)


def test_one_measure_past_its_grant_is_enough():
    granted = {"usd": 1, "tokens": 100}

    assert is_within(granted, Usage(usd=None, tokens=100, turns=9))
    assert not is_within(granted, Usage(usd=0.5, tokens=101))
    assert is_within({}, Usage(usd=1000))
