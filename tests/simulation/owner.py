"""The person, who may decide anything at any moment, on a view that may be out of date."""

from msgspec.structs import replace

from gatewright.core import commands
from gatewright.events.config import Limits
from gatewright.events.events import Granted
from tests.simulation.workers import SECRET

WHO = "Owner <owner@example.com>"


def answer(world, question):
    """Mostly the first option, so that runs get somewhere."""
    rng = world.rng
    options = [option for option in question.options if option != "cancel"]
    option = options[0] if rng.random() < 0.7 else rng.choice(options)
    note = "A note" if option == "reply" else rng.choice(["", "A note"])
    return lambda state: commands.answer(
        state, option, WHO, note=note, question_id=question.id, commit=question.candidate
    )


def resume(world):
    rng = world.rng
    limits = rng.choice([Limits(), Limits(), Limits(usd=rng.randint(1, 30)), Limits(dispatches=rng.randint(1, 50))])
    rounds = rng.choice([0, 0, 0, 1])
    return lambda state: commands.resume(state, WHO, limits=limits, rounds=rounds, note="")


def edit(world):
    def decide(state):
        before = state.candidate
        commands.edit_at(state, before.commit)
        mark = f"{state.spec.name}/by-hand{state.position}"
        world.promises.edited(mark)
        marks = {*world.repo.marks_of(before.commit), mark} - {SECRET}
        return commands.edit(state, world.repo.candidate(marks, before.base), ())

    return decide


def rewind(world):
    def decide(state):
        earlier = [each.candidate.commit for each in commands.earlier_candidates(state)]
        to = commands.rewind_to(state, world.rng.choice([*earlier, state.candidate.base]))
        marks = world.repo.marks_of(to.commit)
        world.promises.rewound(marks)
        copy = world.repo.commit(marks)
        return commands.rewind(state, replace(to, commit=copy), to.commit, world.rng.choice(["", "A note"]))

    return decide


def land(world):
    return lambda state: commands.land(state, WHO)


def grant(world):
    terms = [{"repairs": 2}, {"repairs": "unlimited"}, {"allow": (SECRET,)}, {"replacements": {"scripted": "other"}}]
    granted = Granted(WHO, **world.rng.choice(terms))
    return lambda state: commands.grant(state, granted)


def correct_setup(world):
    setup = world.rng.choice([None, "make install"])
    return lambda state: commands.reconfigure(state, replace(state.spec.config, setup=setup), (), None)


def look_back(world):
    """One of the things that can be done with a run that has ended."""
    if world.rng.random() < 0.5:
        world.repo.push()
    tip = world.repo.at_tip()
    return world.rng.choice(
        [land(world), lambda state: commands.verify(state, tip), lambda state: commands.reopen(state, WHO, "No", tip)]
    )


def meddle(world):
    """One decision out of the blue."""
    rng = world.rng
    choices = [
        (6, lambda: answer(world, rng.choice(world.asked)) if world.asked else resume(world)),
        (3, lambda: resume(world)),
        (2, lambda: commands.pause),
        (1, lambda: commands.hurry),
        (2, lambda: lambda state: commands.steer(state, "Another way")),
        (2, lambda: edit(world)),
        (1, lambda: rewind(world)),
        (1, lambda: lambda state: commands.amend(state, "Another goal", WHO, world.repo.at_tip())),
        (2, lambda: look_back(world)),
        (2, lambda: grant(world)),
        (0.5, lambda: correct_setup(world)),
        (0.3, lambda: commands.cancel),
    ]
    weights, makers = zip(*choices, strict=True)
    return rng.choices(makers, weights)[0]()
