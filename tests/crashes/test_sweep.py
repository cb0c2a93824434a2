"""A real SIGKILL at every point of a run, and then `resume`."""

import random
from collections import Counter

import pytest

from tests.crashes.sweep import assert_survived

SHARES = 8  # the points are known only once a run has been played, which is too late to make a test of each


def test_a_handful_of_kills(sweep):
    assert_survived(sweep.play, random.Random(4).sample(sorted(sweep.kills, key=str), 3))


@pytest.mark.crashes
def test_the_run_has_every_kind_of_point(sweep):
    def place(kill):
        return ("mover alone" if kill.spares_engine else "mover") if "by mover" in kill.point else kill.command

    counts = Counter((place(kill), kill.point.split()[1]) for kill in sweep.kills)
    print(f"{len(sweep.kills)} kills:", *(f"  {' '.join(key)}: {n}" for key, n in sorted(counts.items())), sep="\n")
    assert len(set(sweep.kills)) == len(sweep.kills)
    assert counts.keys() >= {("run", "journal"), ("run", "git"), ("approve", "journal"), ("mover", "git")}
    assert any("git merge-tree" in kill.point for kill in sweep.kills)
    assert sorted(sweep.starts) == ["builder 0", "builder 1", "builder 2", "critic 1", "critic 2"]
    assert sweep.project.files() == {"value.txt", "new/file.txt", "answered.txt", "other.txt"}
    assert sweep.project.show("answered.txt") == "Answer this"


@pytest.mark.crashes
@pytest.mark.timeout(900)
@pytest.mark.parametrize("share", range(SHARES))
def test_a_kill_at_every_point(sweep, share):
    assert_survived(sweep.play, sweep.chosen()[share::SHARES])
