"""Each promise is broken on purpose in the core, to show that the simulator would notice."""

import random

import pytest
from msgspec.structs import replace

from gatewright.core import concerns, decide, evidence, fold, limits, results, visits
from tests.simulation import promises
from tests.simulation.world import World


def overlook_failed_checks(patch):
    patch(evidence, "failures", lambda *_: [])


def keep_reviews_after_an_edit(patch):
    def advance(state, visit, *candidates, honest=visits.advance):
        reviews = dict(state.evidence.of(visit.candidate).reviews)
        about_commit = honest(state, visit, *candidates)
        about_commit.reviews = reviews
        return about_commit

    patch(visits, "advance", advance)


def land_weakened_tests_unseen(patch):
    patch(concerns, "unseen", lambda *_: [])


def accept_old_failures_unasked(patch):
    def checked(state, visit, step, outcome, honest=results.checked):
        honest(state, visit, step, outcome)
        state.owner.accepted_failures += [step.id] * outcome.has_only_old_failures

    patch(results, "checked", checked)


def dispatch_past_a_budget(patch):
    patch(limits, "shortfall", lambda *_: None)


def drop_an_interrupted_agents_edits(patch):
    def worked(state, visit, step, outcome, honest=fold._worked):
        cut_short = outcome.reply.ending == "interrupted"
        honest(state, visit, step, replace(outcome, candidate=None) if cut_short else outcome)

    patch(fold, "_worked", worked)


def wait_without_asking(patch):
    patch(decide, "_is_asked_elsewhere", lambda *_: True)


def order_branches_by_a_clock(patch):
    clock = random.Random(0).random

    def urgency(proposal, honest=decide._urgency):
        return honest(proposal), clock()

    patch(decide, "_urgency", urgency)


def broken(seed):
    try:
        World(seed).run()
    except promises.Broken as error:
        return error.promise


@pytest.mark.parametrize(
    ("sabotage", "promise"),
    [
        (overlook_failed_checks, promises.CHECKED),
        (keep_reviews_after_an_edit, promises.BOUND),
        (land_weakened_tests_unseen, promises.BOUND),
        (accept_old_failures_unasked, promises.CHECKED),
        (dispatch_past_a_budget, promises.LIMITS),
        (drop_an_interrupted_agents_edits, promises.KEPT),
        (wait_without_asking, promises.LIVE),
        (order_branches_by_a_clock, promises.ORDER),
    ],
)
def test_a_broken_promise_is_caught(monkeypatch, sabotage, promise):
    sabotage(monkeypatch.setattr)
    assert promise in map(broken, range(400))
