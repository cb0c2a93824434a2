"""The engine's own cost for a step: the real driver, threads and journal, around effects that do nothing."""

import itertools
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import gatewright
from benchmarks import rig
from gatewright.assembly import engine
from gatewright.assembly.states import new_state, open_store
from gatewright.core.decide import decide
from gatewright.core.fold import apply
from gatewright.core.state import State
from gatewright.engine.executor import LocalExecutor
from gatewright.engine.step import StepContext
from gatewright.events.events import Event, StepFinished, StepStarted
from gatewright.events.jobs import Candidate, Checked, Job, Outcome, RunCheck, Worked
from gatewright.events.replies import Finding, Reply, Usage
from gatewright.repo.repository import Repository

ROUNDS, SAMPLES = 100, 7
EARLY, LATE = 100, 10_000
REPEATS = 300
# The baseline has other internals, and its own copy of this module.
SOURCE = rig.RELEASED / "source"
AT_BASELINE = f"""
import pathlib, sys
from benchmarks import steps
print(steps.drive(pathlib.Path(sys.argv[1]), "run-" + sys.argv[2], {ROUNDS}))
"""


def outcome(context: StepContext, job: Job) -> Outcome:
    """A builder that changes something, tests that pass, and a critic that is never content."""
    if isinstance(job, RunCheck):
        return Checked(True, 0, "ok")
    if context.node == "critic":
        return Worked(Reply("finished", Usage(0.01, 100), "fail", findings=(Finding("F1", "Once more"),)))
    commit, before = f"{context.step:040}", context.candidate
    return Worked(Reply("finished", Usage(0.01, 100)), Candidate(commit, commit, before.base, before.base_tree))


def drive(root: Path, name: str, rounds: int) -> float:
    gatewright.start("Go round", cwd=root, name=name, limits={**rig.NO_LIMITS, "rounds": rounds})
    store = open_store(root)
    history = store.history(name)
    with (
        patch.object(
            LocalExecutor,
            "perform",
            lambda _, context, job, __: context.record(StepFinished(context.step, outcome(context, job))),
        ),
        patch.object(Repository, "keep"),  # moving the run's branch is a git effect
    ):
        began = time.perf_counter()
        engine.drive(store, history, threading.Event(), lambda: None)
        took = time.perf_counter() - began
    with history.reading() as state:
        assert state.ledger.spent["dispatches"] == 3 * rounds  # the check of the base is one more step
    return took


def durable_step(folder: Path) -> Iterator[rig.Figure]:
    root, names = rig.repository(folder / "repo", rig.settings("true", "true"), files=1), map(str, itertools.count())
    old = rig.repository(folder / "old", rig.settings("true", "true"), files=1)
    variants = {
        "ours": lambda: drive(root, f"run-{next(names)}", ROUNDS),
        "then": lambda: rig.printed(rig.RELEASED / "bin/python", "-c", AT_BASELINE, old, next(names), cwd=SOURCE),
        "peer": lambda: rig.printed(rig.LANGGRAPH, rig.HERE / "peer.py", "steps", folder / next(names), str(ROUNDS)),
    }
    ms = {name: 1000 * took / (3 * ROUNDS) for name, took in rig.interleaved(variants, SAMPLES).items()}
    detail = f"{ms['ours']:.2f} ms a step against {ms['peer']:.2f} ms. {rig.BASELINE}: {ms['then'] / ms['peer']:.2f}x"
    yield rig.Figure("Durable step", ms["ours"] / ms["peer"], "x LangGraph", most=0.8, detail=detail)


def decision(folder: Path) -> Iterator[rig.Figure]:
    root = rig.repository(folder / "repo", rig.settings("true", "true"), files=1)
    drive(root, "long", LATE // 8)
    events = [entry.event for entry in open_store(root).history("long").entries()]
    rounds = {at: _round_after(events, at) for at in (EARLY, LATE)}

    def deciding(states: list[State]) -> float:
        began = time.perf_counter()
        for state in states * REPEATS:
            state.derived.clear()  # as an event would
            decide(state)
        return (time.perf_counter() - began) / (REPEATS * len(states))

    took = rig.interleaved({str(at): lambda states=states: deciding(states) for at, states in rounds.items()}, 15)
    early, late = (1e6 * took[str(at)] for at in (EARLY, LATE))
    detail = f"{late:.0f} µs against {early:.0f} µs, over the decisions of one round"
    yield rig.Figure("One decision at event 10,000", late / early, "x one at event 100", most=1.2, detail=detail)


def _round_after(events: list[Event], position: int) -> list[State]:
    """The states before each step, and before the routing that led to it, of the next round."""
    starts = [at for at, event in enumerate(events) if at >= position and isinstance(event, StepStarted)][:3]
    assert len(starts) == 3
    states = []
    for end in (*starts, *(at - 1 for at in starts)):
        state = new_state(events[0])
        for event in events[1:end]:
            apply(state, event)
        assert decide(state) == events[end]
        states.append(state)
    return states
