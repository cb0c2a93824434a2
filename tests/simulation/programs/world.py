"""One simulated program: the real relay over real histories, driven as in `engine/driver.py`."""

import random
from collections import defaultdict

from gatewright.assembly.states import new_state
from gatewright.core.briefing import brief
from gatewright.core.decide import is_awaited
from gatewright.errors import GatewrightError
from gatewright.events import events as ev, jobs, program_records
from gatewright.events.config import Config, HarnessConfig, Limits
from gatewright.events.program_records import KnownTasks
from gatewright.events.records import Spec
from gatewright.journal.history import History
from gatewright.programs import relay
from gatewright.programs.state import program_in
from tests.graph.documents import agent, loop
from tests.simulation.programs.owner import Owner
from tests.simulation.programs.parts import Parts
from tests.simulation.programs.promises import FENCED, ProgramPromises, RunPromises
from tests.simulation.programs.source import TEST, Source, Surveyor, pattern
from tests.simulation.promises import KEPT, LIVE, require
from tests.simulation.repository import Repository
from tests.simulation.suites import Suites
from tests.simulation.workers import SECRET, Worker
from tests.simulation.world import Journal
from tests.support.graphs import READS, bar, cap, critic, gate, graph

MOST_MOVES = 30_000
MOST_EVENTS = 600  # before the troubles end
MOST_DECISIONS = 1000  # in a row, with no step and no answer between
PLANNED = graph(
    [
        agent("planner", "planner", outputs=["PLAN.md"], allow=READS),
        gate("plan-gate"),
        agent("tasks", "lead", outputs=["a commit for each task"], gatewright={"tasks": "PLAN.md"}),
        critic("verifier"),
        gate(),
    ],
    [
        *("planner plan-gate", "plan-gate planner fail", "plan-gate tasks pass", "tasks planner replan"),
        *("tasks verifier pass", "verifier tasks fail", "verifier gate pass", "gate tasks fail", "gate done pass"),
    ],
    [
        loop(
            members=["planner", "plan-gate", "tasks", "verifier", "gate"],
            back=["plan-gate-planner", "tasks-planner", "verifier-tasks", "gate-tasks"],
            stops=[cap(5)],
            bar=bar("the diff"),
        )
    ],
)


class Run:
    """The program's own run or a task's, as the world that workers, the owner and the promises of any run know."""

    def __init__(self, program, task, started):
        self.program, self.task, self.rng, self.passes = program, task, program.rng, program.passes
        self.repo, self.suites = program.branch if task else program.repo, program.suites
        self.journal = Journal(self.rng)
        self.journal.append(0, 1, started)
        self.load()
        self.asked = []
        self.promises = RunPromises(self)

    def load(self):
        self.history = History(self.journal, 0, new_state)
        with self.history.reading() as self.state:
            pass

    trouble = property(lambda self: self.program.trouble)
    overlap = property(lambda self: self.program.overlap)
    asleep = property(lambda self: self.program.asleep)
    events = property(lambda self: [entry.event for entry in self.journal.stored])


class Program:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.trouble = rng.choice([0.3, 1, 1, 2])
        self.is_wide = seed % 3 == 2  # its tasks keep apart and run side by side, which makes for batches
        self.overlap = 0.05 if self.is_wide else 0.4
        self.asleep = False
        self.crashes = 0
        self.repo, self.suites = Repository(), Suites(rng)
        self.branch = self.repo.branch()
        self.source = Source(rng, rng.choice(["plan", "bd", "bd", "report"]), self.is_wide)
        self.kept = self.shown = self.branch.tip
        self.workers = {}  # by task and step, each with the epoch of its lease
        self.superseded = []
        self.unreported = []  # tasks for which the owner has decided something, and has yet to tell the program
        self.log = []
        self._passes = {}
        self._speeds = defaultdict(lambda: rng.choice([0.2, 1, 1]), done=rng.choice([0.02, 0.1, 1]))  # by node
        self.runs = {}
        self.owner, self.parts = Owner(self), Parts(self, seed)
        self.promises = ProgramPromises(self)
        chances = {
            self._crash: 0.005,
            self._stir_the_dead: 0.005,
            self._tell_program: 0.02,
            self._upgrade: 0.0005,
            self.repo.push: 0.004,
            self.branch.push: 0.001,
            self.source.change: 0.006 * (self.source.kind != "report"),
            **dict.fromkeys(self.owner.habits(), 0.005),
        }
        # Each program has much of a few troubles, which goes deeper than a little of all.
        self._mishaps = [(mishap, chance * rng.choice([0, 0, 1, 1, 8])) for mishap, chance in chances.items()]
        self._start()

    def _start(self):
        rng, kind = self.rng, self.source.kind
        land = rng.choice([None, None, True, True, False])
        gated = pattern("program" if land is None else "program-without-gate")
        config = Config(
            harness="scripted",
            test=TEST,
            checks=rng.choice([{}, {}, {"lint": "make lint"}]),
            check_parallel=rng.randint(1, 2 if self.is_wide else 4),
            protect=(SECRET,),
            harnesses={"scripted": HarnessConfig(fallback=rng.choice([None, "spare"]))},
        )
        spec = Spec(
            name="p",
            goal="Epic",
            document=PLANNED if kind == "report" else gated,
            config=config,
            target="main",
            checkout="/",
            land=land,
            has_hooks=rng.random() < 0.3,
            source=program_records.Source(kind),
        )
        self.record(None, ev.RunStarted(spec, self.repo.at_tip()))
        revision = None if kind == "report" else self.source.revision(KnownTasks())
        self.record(None, ev.Attached(self.source.attachment(), revision))
        most = {"usd": 12, "dispatches": 30, "minutes": 30, "threads": 3, "worktrees": 3, "actions": 60, "repairs": 3}
        most |= {"retries": 2, "attempts": 6, "task_usd": 4}
        limits = {key: rng.randint(1, top) for key, top in most.items() if rng.random() < 0.15}
        if self.is_wide and "actions" in limits:
            limits["actions"] += 20  # so that they may run out as a batch lands
        self.record(None, ev.LimitsSet(Limits(parallel=rng.randint(1, 5) + 4 * self.is_wide, **limits)))

    @property
    def state(self):
        return self.runs[None].state

    @property
    def events(self):
        return [event for _, event in self.log]

    @property
    def asked(self):
        return [question for run in self.runs.values() for question in run.asked]

    def figures(self):
        return {
            "tasks begun": len(self.runs) - 1,
            "tasks landed": len(self.promises.landed),
            "tasks sent back from the queue": self.promises.sent_back,
            "checks on top of unlanded tasks": self.promises.speculations,
            "batches landed": self.promises.batches,
            "times tasks were left out": sum(isinstance(event, ev.TasksLeftOut) for event in self.events),
            "times tasks were taken up": sum(isinstance(event, ev.TasksTakenUp) for event in self.events),
            "workers superseded": len(self.superseded),
        }

    def find(self, task):
        return self.runs[task].state if task in self.runs else None

    def passes(self, check, tree):
        """Each tree has its own luck, so tasks that pass alone may fail together."""
        return self._passes.setdefault((check, tree), self.rng.random() < 0.85)

    def run(self):
        self._take_over()
        for _ in range(MOST_MOVES):
            if len(self.log) > MOST_EVENTS:
                self.trouble = 0
            self._mishap()
            if self.workers and self.rng.random() < 0.7:
                self._work()
            elif not self._drive() and not self._tell_program():
                self.promises.at_rest()
                if not (self.parts.attend() or self.owner.attend()):
                    self.promises.at_the_end()
                    return self
                if self.rng.random() < 0.8:  # or else the engine had not quite gone
                    self._take_over()
        return require(False, LIVE, "the program does not come to an end")

    # Git and the tracker

    def is_ancestor(self, one, other):
        return self.repo.marks_of(one) - {SECRET} <= self.repo.marks_of(other)

    def keep(self, commit):
        """The branch follows the program, unless somebody else has moved it."""
        if self.branch.tip == self.kept or self.is_ancestor(self.branch.tip, commit):
            self.branch.tip = commit
        self.kept = commit

    def close(self, task):
        self.promises.closes(task)
        self.source.closed.add(task)

    # The engine

    def record(self, task, event):
        self.log.append((task, event))
        if isinstance(event, ev.RunStarted):
            self.runs[task] = Run(self, task, event)
        else:
            run = self.runs[task]
            run.promises.before(event)
            run.history.append(event)
            run.promises.after(event)
            if isinstance(event, ev.Asked):
                run.asked.append(event.question)
        self.promises.after(task, event)

    def _report(self, task):
        for move in relay.report(self.state, task, self.find) if task else ():
            self.record(*move)

    def _interrupt(self):
        for (task, step), (worker, _) in self.workers.items():
            own = self.find(task)
            worker.stopped |= relay.must_stop(self.state, own, own.ledger.running[step])

    def _show(self):
        if self.state.candidate.commit != self.shown and not self.state.landing.landed:
            self.shown = self.state.candidate.commit
            self.keep(self.shown)

    def _drive(self):
        """Whether anything is under way afterwards."""
        self._show()
        if self.workers and self.source.has_changed and self.source.kind != "report":
            self.source.has_changed = False
            self.record(None, ev.Nudged())
        for count, (task, event) in enumerate(relay.moves(self.state, self.find)):
            require(count < MOST_DECISIONS, LIVE, "the core decides without end")
            self.record(task, event)
        self._show()
        self.promises.after_deciding()
        for task, run in self.runs.items():
            for step in run.state.ledger.running.values():
                if (task, step.id) not in self.workers and not getattr(step.job, "is_carried", False):
                    self._launch(run, step)
        self._interrupt()
        return bool(self.workers)

    def _launch(self, run, step):
        if isinstance(step.job, jobs.RunAgent):
            brief(run.state, step)
        if step.node == "planner" and not run.task and program_in(self.state).begun:
            self.source.change()
        worker = (Surveyor if isinstance(step.job, jobs.SyncProgram) else Worker)(run, step)
        self.workers[run.task, step.id] = worker, run.task and program_in(self.state).leases[run.task]

    def _next_worker(self):
        speeds = [self._speeds[worker.step.node] for worker, _ in self.workers.values()]
        return self.rng.choices(list(self.workers.items()), speeds)[0]

    def _work(self):
        (task, step), (worker, epoch) = self._next_worker()
        if not (event := next(worker.events)):
            return
        require(not task or relay.holds_lease(self.state, task, epoch), KEPT, f"{task} lost its lease while it worked")
        if self.rng.random() < 0.1:
            for each in dict.fromkeys((None, task)):
                self.record(each, ev.Elapsed(round(self.rng.uniform(0, 60), 3)))
        if isinstance(event, ev.StepFinished):
            del self.workers[task, step]
        self.record(task, event)
        self._report(task)
        self._interrupt()

    def _take_over(self):
        if self.state.ending:
            return
        self.record(None, ev.Nudged(takes_over=True))
        self.shown, self.source.has_changed, dead, self.workers = None, False, self.workers, {}
        for task, task_state in list(program_in(self.state).tasks.items()):
            if task_state.status and not task_state.is_done:
                self._report(task)
        late = [(task, epoch, step) for (task, step), (_, epoch) in dead.items() if task]
        self.superseded += late
        for each in late:
            self._report_late(*each)
        for (task, step), (worker, _) in dead.items():
            require(not task or task in program_in(self.state).open, KEPT, f"nobody recovers the steps of {task}")
            self.record(task, ev.StepFinished(step, worker.remains()))
            self._report(task)

    def _report_late(self, task, epoch, step):
        """From the worker of an engine that was taken for dead."""
        event = ev.StepFinished(step, jobs.Abandoned())
        counts = relay.holds_lease(self.state, task, epoch) and is_awaited(self.find(task), event)
        require(not counts, FENCED, f"step {step} of {task} counts under epoch {epoch}")

    def _crash(self):
        self.crashes += 1
        before = next(relay.moves(self.state, self.find), None)
        for run in self.runs.values():
            run.load()
        require(next(relay.moves(self.state, self.find), None) == before, KEPT, "a new engine decides differently")
        self._take_over()

    # Everything else

    def decide(self, task, decision):
        """Whether the owner's decision has changed anything."""
        try:
            events = decision(self.find(task))
        except GatewrightError:
            return False
        for event in events:
            self.record(task, event)
        self.unreported += [task] * bool(task)
        if self.rng.random() < 0.8:
            self._tell_program()
        return bool(events)

    def _tell_program(self):
        tasks, self.unreported = self.unreported, []
        for task in tasks:
            self._report(task)
        return bool(tasks)

    def _mishap(self):
        self.asleep = self.rng.random() < 0.005 * self.trouble
        for mishap, chance in self._mishaps:
            if self.rng.random() < chance * self.trouble:
                mishap()

    def _upgrade(self):
        self.source.version += 1

    def _stir_the_dead(self):
        if self.superseded:
            self._report_late(*self.rng.choice(self.superseded))
