"""Each promise of a program is broken on purpose in the core, to show that the simulator would notice."""

import pytest

from gatewright.core import evidence
from gatewright.events.events import Placed
from gatewright.events.jobs import Seal
from gatewright.events.program_records import QueueSlot
from gatewright.programs import budgets, fold, lead, queue, relay, scheduler, slots
from gatewright.programs.state import ProgramState
from tests.simulation import promises
from tests.simulation.programs import promises as of_programs, source
from tests.simulation.programs.world import Program


def land_unchecked_from_the_queue(patch):
    def missing(state, *rest, honest=evidence.failures):
        return [] if state.landing.is_queued else honest(state, *rest)

    patch(evidence, "failures", missing)


def land_a_batch_up_to_a_task_that_deferred(patch):
    def batch_to_land(state, program):
        batch = next(slots._batches(list(slots._entries(state, program))), [])
        return [entry.task for entry in batch] if len(batch) > 1 and all(e.status.is_ready for e in batch) else []

    def start(state, program, runs, honest=relay._start_landing_batch):
        if tasks := batch_to_land(state, program):
            last = runs(tasks[-1])
            for check in last.shape.configured_checks:  # the result from before it was rebased
                old = last.evidence.checks[last.landing.queued.tree, check]
                last.evidence.checks.setdefault((last.candidate.tree, check), old)
        return honest(state, program, runs)

    patch(slots, "batch_to_land", batch_to_land)
    patch(relay, "_start_landing_batch", start)


def ignore_needs(patch):
    patch(ProgramState, "blocked_by", lambda *_: [])


def ignore_paths(patch):
    patch(scheduler, "rivals", lambda *_: [])


def ignore_capacities(patch):
    patch(budgets, "lacks", lambda *_: None)


def let_agents_overrun_the_joint_budget(patch):
    patch(budgets, "overrun", lambda *_, **__: False)


def accept_any_epoch(patch):
    patch(relay, "holds_lease", lambda *_: True)


def leave_tasks_closed(patch):
    patch(lead, "wind_up", lambda state, program: None if program.open else state.stopping)


def forget_to_index(patch):
    patch(fold.bisect, "insort", lambda *_, **__: None)


def judge_before_those_ahead_have_landed(patch):
    def is_waiting(landing, state, honest=queue.QueueLanding.is_waiting):
        return honest(landing, state) and not (state.landing.slot and evidence.defects(state, state.candidate))

    patch(queue.QueueLanding, "is_waiting", is_waiting)


def lease_a_queued_task_beside_its_rival(patch):
    def rivals(program, task_state, honest=scheduler.rivals):
        return [] if task_state.task.id in program.queue else honest(program, task_state)

    patch(scheduler, "rivals", rivals)
    patch(source, "PATHS", [("src/",)])  # or else only one program in several hundred would show it


def dismiss_a_task_only_once(patch):
    def reported(*arguments, honest=fold._reported):
        with pytest.MonkeyPatch.context() as inner:
            inner.setattr(fold, "_dismiss", lambda *_: None)
            honest(*arguments)

    patch(fold, "_reported", reported)


def never_ask_about_the_budget(patch):
    patch(lead, "_out_of_budget", lambda *_: None)


def broken(seed):
    try:
        Program(seed).run()
    except promises.Broken as error:
        return error.promise


# Each starts at a seed that shows it, to save time. If the core changes, it goes on to the next that does.
@pytest.mark.parametrize(
    ("sabotage", "promise", "seed"),
    [
        (land_unchecked_from_the_queue, promises.CHECKED, 18),
        (land_a_batch_up_to_a_task_that_deferred, promises.CHECKED, 2),
        (ignore_needs, of_programs.NEEDS, 0),
        (ignore_paths, of_programs.APART, 2),
        (ignore_capacities, promises.LIMITS, 12),
        (let_agents_overrun_the_joint_budget, promises.LIMITS, 2),
        (accept_any_epoch, of_programs.FENCED, 17),
        (leave_tasks_closed, of_programs.TRACKED, 35),
        (forget_to_index, of_programs.INDEXED, 0),
        (judge_before_those_ahead_have_landed, of_programs.FAIR, 7),
        (dismiss_a_task_only_once, promises.LIVE, 199),
        (lease_a_queued_task_beside_its_rival, of_programs.APART, 111),
        (never_ask_about_the_budget, promises.LIVE, 0),
    ],
)
def test_a_broken_promise_is_caught(monkeypatch, sabotage, promise, seed):
    sabotage(monkeypatch.setattr)
    assert promise in map(broken, range(seed, seed + 200))


def test_a_task_that_is_being_built_elsewhere_is_not_placed_at_its_old_base(monkeypatch):
    """The queue asks for this in under one program in a thousand, so the test asks whenever a task is being built."""
    answers = []

    def placed(own, slot, honest=relay._placed):
        is_being_built = own.landing.queued and any(isinstance(step.job, Seal) for step in own.ledger.running.values())
        if is_being_built and own.landing.slot and own.landing.slot.onto != own.candidate.base:
            answers.append(honest(own, QueueSlot(own.candidate.base, speculative=False)))
        return honest(own, slot)

    monkeypatch.setattr(relay, "_placed", placed)
    for seed in range(10):
        Program(seed).run()
    assert set(answers) == {Placed(None)}
