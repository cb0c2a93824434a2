"""A program's source and tracker, which change under it, and the survey that reads them."""

import json

from msgspec.structs import replace

from gatewright.events import events as ev, jobs
from gatewright.events.config import Limits
from gatewright.events.program_records import GOAL, Attachment, Backlog, Build, Revision, Task, TaskTemplate
from gatewright.patterns import PROGRAM_PATTERNS
from gatewright.programs import planning
from gatewright.programs.orders import template_key
from gatewright.programs.state import program_in
from tests.simulation.graphs import valid_graph
from tests.simulation.workers import Worker

TEST = "make test"
PATHS = [(), (), ("src/",), ("src/a.py",), ("src/b.py",), ("docs/", "src/b.py")]


def pattern(name):
    text = (PROGRAM_PATTERNS / f"{name}.grooph.json").read_text()
    return json.loads(text.replace("{{test-command}}", TEST).replace("{{task}}", GOAL))


USUAL = TaskTemplate(document=pattern("task"), goal=GOAL)


class Source:
    def __init__(self, rng, kind, is_wide):
        self.rng, self.kind, self.is_wide = rng, kind, is_wide
        self.tasks = {}
        self.made = 0
        self.templates = {None: USUAL}
        self.closed = set()
        self.is_readable = True
        self.has_changed = False
        self.version = 0  # of Gatewright
        if rng.random() < 0.4:
            document, commands = valid_graph(rng)
            self.templates["odd"] = TaskTemplate(document=document, goal=GOAL, commands=commands)
        for _ in range(rng.randint(5 if is_wide else 1, 7)):
            self._add()

    def _add(self):
        rng, self.made = self.rng, self.made + 1
        task = Task(
            id=f"t{self.made}",
            goal="Do it",
            needs=tuple(name for name in self.tasks if rng.random() < (0.03 if self.is_wide else 0.2)),
            paths=() if self.is_wide else rng.choice(PATHS),
            checks=("make own",) * (rng.random() < 0.2),
            graph=rng.choice([None, *self.templates]),
            limits=Limits(usd=rng.randint(1, 4)) if rng.random() < 0.1 else Limits(),
            wanted=rng.choices(["yes", "done", "held"], [30, 1, 1])[0],
        )
        self.tasks[task.id] = task

    def change(self):
        rng, self.has_changed = self.rng, True
        roll = rng.random()
        if roll < 0.3 or len(self.tasks) < 2:
            return self._add()
        task = rng.choice(list(self.tasks.values()))
        if roll < 0.4:
            self.is_readable = False
        elif roll < 0.6:
            del self.tasks[task.id]
            for other in self.tasks.values():
                self.tasks[other.id] = replace(other, needs=tuple(need for need in other.needs if need != task.id))
        else:
            earlier = list(self.tasks)[: list(self.tasks).index(task.id)]
            changes = [
                {"goal": f"{task.goal} again"},
                {"paths": rng.choice(PATHS)},
                {"needs": tuple(name for name in earlier if rng.random() < 0.5)},
                {"checks": ("make other",)},
                {"wanted": rng.choice(["yes", "yes", "held", "done"])},
            ]
            self.tasks[task.id] = replace(task, **rng.choice(changes))
        return None

    def revision(self, had):
        """As in `revisions.revise`."""
        if not self.is_readable:
            return Revision(refusals=("It cannot be read.",))
        closed = {"status": "closed", "wanted": "done"}
        tasks = tuple(replace(task, **closed) if task.id in self.closed else task for task in self.tasks.values())
        if (digest := repr(tasks)) == had.digest:
            return None
        changed, removed, refusals = planning.differences(had, Backlog(title="Epic", outcome="Epic", tasks=tasks))
        templates = {
            template_key(Task(id="", goal="", graph=graph)): template for graph, template in self.templates.items()
        }
        return Revision(
            digest=digest,
            title="Epic",
            tasks=tuple(changed),
            removed=tuple(removed),
            templates={key: template for key, template in templates.items() if key not in had.templates},
            refusals=tuple(refusals),
        )

    def attachment(self):
        build = Build(loaded="", on_disk="", engine=str(self.version), adapters="", events="")
        return Attachment(repository="first", common_dir="/", build=build)


class Surveyor(Worker):
    """As in `survey_step.py`."""

    def __init__(self, run, step):
        super().__init__(run, step)
        self.program, self.known = run.program, planning.known(program_in(run.state))

    def _perform(self):
        program, job, source = self.program, self.step.job, self.program.source
        troubles = []
        yield None
        closed = yield from self._each(job.close, program.close, troubles)
        reopened = yield from self._each(job.reopen[::-1], source.closed.discard, troubles)
        candidate = self._fresh_start() if job.catch_up else self._adopted() if job.recertify else None
        if candidate or job.recertify:
            program.keep((candidate or self.step.candidate).commit)
        head = program.branch.tip
        yield None
        reads = not job.winds_up and (source.kind != "report" or self.step.node == self.shape.lead.id)
        outcome = jobs.ProgramSynced(
            found=source.attachment(),
            head=head,
            revision=source.revision(self.known) if reads else None,
            closed=closed,
            reopened=reopened[::-1],
            troubles=tuple(troubles),
            candidate=candidate,
        )
        yield ev.StepFinished(self.step.id, jobs.Blocked("Git failed.") if self._chance(0.01) else outcome)

    def _each(self, tasks, change, troubles):
        for count, task in enumerate(tasks):
            if self._chance(0.1):
                troubles.append(f"bd failed on {task}.")
                self.program.promises.bd_has_failed = True
                return tasks[:count]
            change(task)
            yield None
        return tasks

    def _fresh_start(self):
        return None if self.repo.tip == self.step.candidate.commit else self.repo.at_tip()

    def _adopted(self):
        head, before = self.program.branch.tip, self.step.candidate
        if head == before.commit or not self.program.is_ancestor(before.commit, head):
            return None
        return jobs.Candidate(head, self.repo.trees[head], before.base, before.base_tree)
