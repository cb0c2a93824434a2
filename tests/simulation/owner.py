"""The person, who may decide anything at any moment, on a view that may be out of date."""

from gatewright.core import decisions
from gatewright.core.config import Limits

WHO = "Owner <owner@example.com>"


def answer(world, question):
    """Mostly the first option, so that runs get somewhere."""
    rng = world.rng
    options = [option for option in question.options if option != "cancel"]
    option = options[0] if rng.random() < 0.7 else rng.choice(options)
    note = rng.choice(["", "A note"])
    return lambda state: decisions.answer(
        state, option, WHO, note=note, question_id=question.id, commit=question.candidate
    )


def resume(world):
    rng = world.rng
    limits = rng.choice([Limits(), Limits(), Limits(usd=rng.randint(1, 30)), Limits(dispatches=rng.randint(1, 50))])
    rounds = rng.choice([0, 0, 0, 1])
    return lambda state: decisions.resume(state, WHO, limits=limits, rounds=rounds, note="")


def edit(world):
    def decide(state):
        before = state.candidate
        decisions.edit_at(state, before.commit)
        mark = f"by-hand{len(world.events)}"
        world.promises.edited(mark)
        return decisions.edit(state, world.repo.candidate({*world.repo.marks_of(before.commit), mark}, before.base), ())

    return decide


def land(world):
    return lambda state: decisions.land(state, WHO)


def meddle(world):
    """One decision out of the blue."""
    rng = world.rng
    choices = [
        (6, lambda: answer(world, rng.choice(world.asked)) if world.asked else resume(world)),
        (3, lambda: resume(world)),
        (2, lambda: decisions.pause),
        (2, lambda: lambda state: decisions.steer(state, "Another way")),
        (2, lambda: edit(world)),
        (1, lambda: land(world)),
        (0.3, lambda: decisions.cancel),
    ]
    weights, makers = zip(*choices, strict=True)
    return rng.choices(makers, weights)[0]()
