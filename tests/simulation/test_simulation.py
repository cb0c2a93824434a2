from itertools import pairwise

import pytest

from tests.simulation.__main__ import simulate
from tests.simulation.programs.world import Program
from tests.simulation.world import World

SLICE = 100


@pytest.mark.parametrize("first", range(0, 4 * SLICE, SLICE))
def test_every_run_keeps_the_promises(first):
    failures = [failure for _, failure in map(simulate, range(first, first + SLICE)) if failure]
    assert not failures, "To see one: python -m tests.simulation --show SEED"


def test_a_seed_gives_the_same_run_again():
    assert simulate(7) == simulate(7) != simulate(8)


@pytest.mark.parametrize("first", [0, 15])
def test_every_program_keeps_the_promises(first):
    failures = [failure for seed in range(first, first + 15) if (failure := simulate(seed, Program)[1])]
    assert not failures, "To see one: python -m tests.simulation --show-program SEED"


def test_a_seed_gives_the_same_program_again():
    assert simulate(0, Program) == simulate(0, Program) != simulate(1, Program)


def test_a_program_asks_when_its_repair_is_given_up_and_conflicts_keep_other_tasks_from_starting():
    asked = Program(362).run().asked
    assert any("cannot start while the program's branch has conflicts" in question.message for question in asked)


@pytest.mark.parametrize("seed", [1225, 11025])
def test_allowing_paths_at_the_cap_does_not_set_a_failing_check_aside(seed):
    world = World(seed).run()
    options = [question.options for question in world.asked if question.code == "max-iterations"]
    assert (("continue", "allow", "recheck", "cancel"), ("continue", "recheck", "cancel")) in pairwise(options)
