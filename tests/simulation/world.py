"""One simulated run: the real core and its real history, with everything outside them left to chance."""

import random
import threading
from contextlib import nullcontext

import msgspec

from gatewright.assembly.states import new_state
from gatewright.core import commands
from gatewright.core.briefing import brief
from gatewright.core.decide import decide, is_awaited, must_stop
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.events.config import Config, HarnessConfig, Limits
from gatewright.events.jobs import RunAgent
from gatewright.events.records import Spec
from gatewright.journal.history import History
from gatewright.journal.store import Entry
from gatewright.views.observation import observe
from tests.simulation import owner
from tests.simulation.graphs import valid_graph
from tests.simulation.promises import Promises, require
from tests.simulation.repository import Repository
from tests.simulation.suites import Suites
from tests.simulation.workers import SECRET, Worker

MOST_MOVES = 5000
MOST_EVENTS = 1000  # before the owner gives up, or doubling a budget at each question would outlast the moves
MOST_DECISIONS = 200  # in a row, with no step and no answer between
_decode = msgspec.json.Decoder(ev.Event).decode


class Journal:
    """In memory, with each entry stamped by a clock that may be hours wrong either way."""

    def __init__(self, rng):
        self.mutex = threading.RLock()
        self.reading = self.transaction = nullcontext
        self.stored = []
        self._clock = random.Random(rng.random())

    def append(self, run, position, event):
        at = 1.8e9 + self._clock.uniform(-36_000, 36_000)
        self.stored.append(Entry(position, at, _decode(msgspec.json.encode(event))))
        return self.stored[-1]

    def stamp(self, run):
        return len(self.stored)

    def entries(self, run, after=0):
        return self.stored[after:]


class World:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.trouble = rng.choice([0, 0.3, 1, 2])
        self.patience = rng.choice([3, 10, 25])  # answers, before the owner gives up
        self.overlap = 0.4  # the chance that a rebase meets a change to the same file
        self.asleep = False
        self.crashes = 0
        self.repo, self.suites = Repository(), Suites(rng)
        self.journal = Journal(rng)
        self.workers = {}
        self.asked = []
        self.reported = []
        self._passes = {}
        self.journal.append(0, 1, self._start())
        self.history = History(self.journal, 0, new_state)
        self.promises = Promises(self)

    def _start(self):
        rng = self.rng
        document, commands = valid_graph(rng)
        limits = rng.choice([Limits(), Limits(), Limits(usd=rng.randint(1, 6)), Limits(dispatches=rng.randint(1, 12))])
        test = rng.choice(["make test", "make test", None])
        config = Config(
            harness="scripted",
            test=test,
            checks=rng.choice([{}, {}, {"lint": "make lint"}]),
            check_parallel=rng.randint(1, 2),
            limits=limits,
            protect=(SECRET,),
            harnesses={"scripted": HarnessConfig(fallback=rng.choice([None, "spare"]))},
        )
        land = rng.choice([None, None, True, True, False])
        spec = Spec(name="run", goal="Goal", document=document, config=config, target="main", checkout="/", land=land)
        return ev.RunStarted(
            msgspec.structs.replace(
                spec, commands=commands, has_hooks=rng.random() < 0.3, has_tests=rng.random() < 0.5
            ),
            self.repo.at_tip(),
        )

    @property
    def state(self):
        with self.history.reading() as state:
            return state

    @property
    def events(self):
        return [entry.event for entry in self.journal.stored]

    @property
    def log(self):
        return enumerate(self.events, 1)

    def figures(self):
        return {}

    def passes(self, check, tree):
        return self._passes.setdefault((check, tree), self.rng.random() < 0.75)

    def run(self):
        for _ in range(MOST_MOVES):
            self._mishap()
            if self.workers and self.rng.random() < 0.7:
                self._work()
            elif not self._drive() and not self._attend():
                self.promises.at_the_end()
                return self
        return require(False, "nothing hangs", "the run does not come to an end")

    # The engine

    def _record(self, event):
        self.promises.before(event)
        self.history.append(event)
        self.promises.after(event)
        for step in self.state.ledger.running.values():
            if step.id in self.workers and must_stop(self.state, step):
                self.workers[step.id].stopped = True

    def _drive(self):
        """Whether anything is under way afterwards."""
        for count in range(MOST_DECISIONS + 1):
            if not (event := decide(self.state)):
                break
            require(count < MOST_DECISIONS, "nothing hangs", "the core decides without end")
            self._record(event)
            if isinstance(event, ev.Asked):
                self.asked.append(event.question)
        for step in self.state.ledger.running.values():
            if step.id not in self.workers:
                if isinstance(step.job, RunAgent):
                    brief(self.state, step)
                self.workers[step.id] = Worker(self, step)
                self.workers[step.id].stopped = must_stop(self.state, step)
        return bool(self.workers)

    def _work(self):
        if self.rng.random() < 0.3:
            self._record(ev.Elapsed(round(self.rng.uniform(0, 60), 3)))
        if event := next(self.rng.choice(list(self.workers.values())).events):
            self._report(event)

    def _report(self, event):
        self.reported.append(event)
        if is_awaited(self.state, event):
            self._record(event)
        if isinstance(event, ev.StepFinished):
            self.workers.pop(event.step, None)

    def _crash(self):
        self.crashes += 1
        before = decide(self.state)
        self.history = History(self.journal, 0, new_state)
        require(decide(self.state) == before, "nothing is lost", "a new engine decides differently")
        for worker in list(self.workers.values()):
            self._report(ev.StepFinished(worker.step.id, worker.remains()))

    # Everything else

    def _mishap(self):
        roll = self.rng.random() / (self.trouble or 1e-9)
        self.asleep = roll < 0.01
        if 0.01 <= roll < 0.03:
            self._crash()
        elif 0.03 <= roll < 0.04:
            self.repo.push()
        elif 0.04 <= roll < 0.07:
            self._decide(owner.meddle(self))
        elif 0.09 <= roll < 0.12:
            observe(self.state)
        elif 0.07 <= roll < 0.09 and (late := [event for event in self.reported if event.step not in self.workers]):
            self._report(self.rng.choice(late))

    def _decide(self, decision):
        try:
            events = decision(self.state)
        except GatewrightError:
            return False
        for event in events:
            self._record(event)
        return bool(events)

    def _attend(self):
        """The run is at rest. Returns whether the owner has done something about it."""
        state = self.state
        self.promises.at_rest()
        observe(state)
        self.patience -= 1
        if state.ending:
            return self.patience > 0 and self.rng.random() < 0.6 and self._decide(owner.look_back(self))
        if self.patience < 0 or state.position > MOST_EVENTS:
            decision = commands.cancel
        elif state.owner.paused:
            decision = owner.resume(self)
        else:
            decision = owner.answer(self, self.rng.choice(list(state.owner.questions.values())))
        return require(self._decide(decision), "nothing hangs", "the way out that is offered is refused")
