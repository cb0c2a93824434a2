"""What a program promises beyond what each of its runs does, checked against what really happened."""

import math
from collections import Counter

from gatewright.events import events as ev, jobs
from gatewright.events.program_records import TaskUsage
from gatewright.programs import relay
from gatewright.programs.state import program_in
from gatewright.programs.waits import program_phase
from tests.simulation.promises import BOUND, CHECKED, KEPT, LIMITS, LIVE, Promises, audit, require
from tests.simulation.workers import SECRET

NEEDS = "a task lands after what it needs"
TRACKED = "the tracker says what has landed"
APART = "overlapping tasks never build together"
FENCED = "a superseded result never counts"
INDEXED = "the program's state is as if worked out afresh"
FAIR = "nobody is sent back for another's fault"
ENDED = ("landed", "unchanged", "halted", "cancelled")


class RunPromises(Promises):
    """The program's own ledger and limits hold its tasks' too, so `ProgramPromises` sees to those."""

    def __init__(self, run):
        super().__init__(run)
        self.carried_by = None  # the promises of its batch's last task, and that task's tree
        if not run.task:
            self.worst = dict.fromkeys(self.worst, math.inf)

    def before(self, event):
        super().before(event)
        if self.world.state.landing.is_queued and isinstance(event, ev.Routed) and event.why in ("sent-back", "edge"):
            self.world.program.promises.leaves_the_queue(self.world.task)

    def has_passed(self, check, tree):
        """A commit that is never the branch's tip may rest on the last of its batch, for the checks that all share."""
        if self.carried_by and check in self.shape.configured_checks:
            last, its_tree = self.carried_by
            return last.has_passed(check, its_tree)
        return super().has_passed(check, tree)

    def _audit(self):
        if self.world.task:
            super()._audit()

    def target_moves(self, candidate, commit):
        self.secret_allowed |= not self.world.task or SECRET in self.repo.marks_of(candidate.base)
        super().target_moves(candidate, commit)
        if self.world.task:
            self.world.program.promises.task_lands(self.world.task, candidate)
        else:
            self.world.program.promises.program_lands(commit)


class ProgramPromises:
    def __init__(self, program):
        self.program, self.repo = program, program.repo
        self.limits = {}  # as the owner has set them
        self.landed = {}  # each task's marks
        self.left_out = set()  # after they had passed
        self.done_elsewhere = set()
        self.paths = {}  # of each task, when it was last leased
        self.responses_too_many = Counter()
        self.bd_has_failed = False
        self.speculations = self.batches = 0
        self.sent_back = 0  # from the queue

    @property
    def program_state(self):
        return program_in(self.program.state)

    def _accounts(self):
        return [run.promises for run in self.program.runs.values()]

    def _is_finished(self, task):
        own = self.program.find(task)
        return task in self.landed or bool(own and own.ending and own.ending.outcome == "succeeded")

    # What the world does

    def batch_lands(self, job):
        self.batches += 1
        receipts = [*job.ahead, job.receipt]
        *others, last = (self.program.runs[receipt.run.removeprefix("p.")] for receipt in receipts)
        for run, receipt, following in zip(others, receipts, receipts[1:], strict=False):
            require(following.parent == receipt.commit, CHECKED, f"{run.task} is not under the rest of its batch")
            require(not run.promises.concerns(run.state.landing.queued.tree), BOUND, f"{run.task} drops a concern")
            run.promises.carried_by = last.promises, self.repo.trees[job.commit]
            run.promises.target_moves(run.state.candidate, receipt.commit)

    def task_lands(self, task, candidate):
        marks = self.repo.change(candidate) - {SECRET}
        require(task not in self.landed, KEPT, f"{task} lands twice")
        require(all(mark.startswith(f"p.{task}/") for mark in marks), CHECKED, f"{task} lands others' work: {marks}")
        require(task in self.program_state.tasks, KEPT, f"{task} lands after it was taken out of the plan")
        self._has_its_needs(task, candidate)
        self.landed[task] = marks
        self.program.runs[None].promises.marks |= marks

    def _has_its_needs(self, task, candidate):
        for need in (
            self.program_state.tasks[name]
            for name in self.program_state.task_state(task).task.needs
            if name in self.program_state.tasks
        ):
            name = need.task.id
            if need.task.wanted == "done":
                self.done_elsewhere.add(name)  # the source may take that back, too late for those that have begun
            require(self._is_finished(name) or name in self.done_elsewhere, NEEDS, f"{task} goes before {name}")
            require(self.landed.get(name, set()) <= self.repo.marks_of(candidate.commit), NEEDS, f"{task} lacks {name}")

    def program_lands(self, commit):
        marks, is_tracked = self.repo.marks_of(commit), not self.bd_has_failed
        for task in self.left_out:
            require(marks.isdisjoint(self.landed.get(task, ())), BOUND, f"{task} lands, though it was left out")
            require(not (is_tracked and task in self.program.source.closed), TRACKED, f"{task} is left out, and closed")
        for task in self.landed.keys() - self.left_out:
            needs = self.program_state.task_state(task).task.needs
            require(self.left_out.isdisjoint(needs), NEEDS, f"{task} lands without one of {needs}")

    def closes(self, task):
        require(task not in self.left_out, TRACKED, f"{task} is closed, though it was left out")
        require(self._is_finished(task), TRACKED, f"{task} is closed before it has landed")

    # What the journals record

    def after(self, task, event):
        match event:
            case ev.LimitsSet(limits) if not task:
                keys = limits.__struct_fields__
                self.limits |= {key: value for key in keys if (value := getattr(limits, key)) is not None}
            case ev.TasksLeftOut(tasks, gate=gate):
                self.program.suites.seen |= self.program.suites.of_landed_tasks if gate else set()
                self._set_left_out(self.left_out | set(filter(self._is_finished, tasks)))
            case ev.TasksTakenUp(tasks):
                self._set_left_out(self.left_out - set(tasks))
            case ev.Leased(leased):
                self._leased(leased)
            case ev.RunStarted(_, candidate) if task:
                self._has_its_needs(task, candidate)
            case ev.StepStarted(step):
                self._started(task, self.program.find(task).ledger.steps[step])
            case ev.Metered(step):
                self._metered(task, step)
            case ev.Routed(source, result="pass") if not task and source == self.program_state.node:
                tasks = self.program_state.tasks.items()
                due = [
                    name for name, task_state in tasks if task_state.task.wanted != "done" and not task_state.skipped
                ]
                require(all(map(self._is_finished, due)), KEPT, "it goes on with tasks left to do")
            case ev.Ended() if not task:
                self._ended(event)

    def _set_left_out(self, tasks):
        whole = self.program.runs[None].promises
        for task in tasks ^ self.left_out:
            whole.marks ^= self.landed.get(task, set())
        self.left_out = tasks
        kept = (self.program.runs[task] for task in self.landed.keys() - tasks)
        trees = ((run.promises, self.repo.trees[run.promises.landings[-1]]) for run in kept)
        self.program.suites.of_landed_tasks = {subject for own, tree in trees for subject in own.concerns(tree)}

    def leaves_the_queue(self, task):
        (visit,) = self.program.find(task).work.visits.values()
        self.sent_back += 1
        theirs = self._unlanded_under(visit.candidate)
        require(visit.objection or not theirs, FAIR, f"{task} is judged on top of {theirs}")

    def _unlanded_under(self, candidate):
        marks = self.repo.marks_of(candidate.base)
        return {mark.partition("/")[0][2:] for mark in marks if mark.startswith("p.")} - self.landed.keys()

    def _leased(self, task):
        self.paths[task] = self.program_state.tasks[task].task.paths
        queued = [each for each in self.program_state.leases if each in self.program_state.queue]
        most = self.limits["parallel"] + self.program.state.spec.config.check_parallel
        require(task in self.program.runs or len(queued) < most, LIMITS, f"{task} begins behind {queued}")

    def _started(self, task, step):
        program, job = self.program, step.job
        running = [(run.task, each.job) for run in program.runs.values() for each in run.state.ledger.running.values()]
        agents = [name for name, each in running if name and isinstance(each, jobs.RunAgent)]
        if jobs.is_dispatch(job):
            dispatches = sum(account.dispatches for account in self._accounts())
            require(dispatches <= self.limits.get("dispatches", math.inf), LIMITS, "the dispatches are used up")
            require(self._usd() < self.limits.get("usd", math.inf) + 1e-6, LIMITS, "no money is left")
        if isinstance(job, jobs.RunCheck):
            self.speculations += bool(self._unlanded_under(step.candidate))
            checks = sum(isinstance(each, jobs.RunCheck) for _, each in running)
            require(checks <= program.state.spec.config.check_parallel, LIMITS, f"{checks} checks run at once")
        if not task:
            return
        require(
            not (program.state.owner.paused or program.state.stopping or program.state.ending), LIVE, f"{task} goes on"
        )
        actions = sum(len(run.state.ledger.steps) for run in program.runs.values() if run.task)
        require(actions <= self.limits.get("actions", math.inf), LIMITS, f"{actions} actions have been taken")
        if isinstance(job, kinds := (jobs.RunAgent, jobs.RunCheck, jobs.Seal)):
            worktrees = sum(isinstance(each, kinds) for name, each in running if name)
            require(worktrees <= self.limits.get("worktrees", math.inf), LIMITS, f"{worktrees} worktrees are in use")
        if isinstance(job, jobs.RunAgent):
            require(len(agents) <= self.limits.get("threads", math.inf), LIMITS, f"{len(agents)} agents run at once")
            is_within = agents.count(task) > 1 or len(set(agents)) <= self.limits["parallel"]
            require(is_within, LIMITS, f"{agents} build at once")
            if program.find(task).shape.edits(step.node):
                self._builds(task, step)

    def _builds(self, task, step):
        theirs = self._unlanded_under(step.candidate)
        require(not theirs, FAIR, f"{task} is to mend its work on top of {theirs}")
        for run in self.program.runs.values():
            if run.task not in (None, task) and any(
                run.state.shape.edits(s.node) for s in run.state.ledger.running.values()
            ):
                # Paths may be changed under two tasks that are building already.
                now = [self.program_state.task_state(each).task.paths for each in (task, run.task)]
                clash = _overlap(self.paths[task], self.paths[run.task]) and _overlap(*now)
                require(not clash, APART, f"{task} and {run.task}")

    def _usd(self):
        return sum(account.usd.total() for account in self._accounts())

    def _metered(self, task, step):
        if self._usd() > self.limits.get("usd", math.inf) + 1e-6:
            key = task, step, self.limits["usd"]
            self.responses_too_many[key] += 1
            require(self.responses_too_many[key] <= 1, LIMITS, f"{task} goes on responding past the joint budget")

    def _ended(self, ending):
        program = self.program
        busy = [run.task for run in program.runs.values() if run.state.ledger.running]
        require(not busy, LIVE, f"it has ended, and {busy} are at work")
        if ending.outcome == "succeeded":
            tasks = self.program_state.tasks.items()
            to_close = {task for task, task_state in tasks if self._is_finished(task) and not task_state.is_repair}
            to_close -= self.left_out
            is_closed = program.source.kind != "bd" or self.bd_has_failed or to_close <= program.source.closed
            require(is_closed, TRACKED, f"{to_close - program.source.closed} are left open")
        elif "bd failed" not in ending.reason:
            on_target = self.repo.marks_of(self.repo.tip)
            in_vain = [task for task in program.source.closed if not self.landed.get(task, set()) <= on_target]
            require(not in_vain, TRACKED, f"{in_vain} stay closed, and never reached the target")

    # Between moves

    def after_deciding(self):
        program, state = self.program_state, self.program.state
        begun = {
            task: task_state.status
            for task, task_state in (program.tasks | program.dropped).items()
            if task_state.status
        }

        def is_ready(task, task_state):
            if task_state.status:
                return task_state.status.stage == "working" and task not in program.leases
            return task_state.task.wanted == "yes" and not (task_state.skipped or program.blocked_by(task_state))

        ready = sorted(
            (task_state for task, task_state in program.tasks.items() if is_ready(task, task_state)),
            key=lambda task_state: task_state.rank,
        )
        tabs = [task_status.usage for task_status in begun.values()]
        indexes = {
            "ready": (program.ready, ready),
            "unfinished": (
                program.unfinished,
                {t for t, task_state in program.tasks.items() if not (task_state.is_done or task_state.skipped)},
            ),
            "open": ({*program.open}, {task for task, task_status in begun.items() if task_status.stage not in ENDED}),
            "queue": ({*program.queue}, {task for task, task_status in begun.items() if task_status.in_queue}),
            "untold": (
                {*program.untold},
                {task for task, task_status in begun.items() if task_status.stage == "stopping"},
            ),
            "tab": (
                program.usage,
                TaskUsage(**{k: round(sum(getattr(t, k) for t in tabs), 9) for k in TaskUsage.__struct_fields__}),
            ),
        }
        for name, (kept, afresh) in indexes.items():
            require(kept == afresh, INDEXED, f"{name} is {kept}, and should be {afresh}")
        audit(state, self._accounts())
        program_phase(state, program)

    def at_rest(self):
        program = self.program
        for task in filter(None, program.runs):
            news = next(relay.report(program.state, task, program.find), None)
            require(not news, INDEXED, f"the program has not heard of {news}")
        state, program_state = program.state, self.program_state
        codes = {question.code for question in state.owner.questions.values()} - {"plan"}
        if (
            not (state.ending or state.owner.paused or codes or program_state.replans)
            and (program_state.node, 0) in state.work.visits
        ):
            is_mending = state.candidate.conflicts
            require(
                not program_state.leases and (is_mending or not program_state.ready),
                LIVE,
                "one task's question holds up others",
            )

    def at_the_end(self):
        for run in self.program.runs.values():
            require(run.state.ending, LIVE, f"{run.task} outlasts its program")
            run.promises.at_the_end()


def _overlap(one, other):
    return any(a.startswith(b) or b.startswith(a) for a in one for b in other)
