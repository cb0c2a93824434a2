"""What agents, checks and git do with a job. Each is a generator of the events that its step records.

At every `yield` the engine may die, or tell the step to stop.
"""

from msgspec.structs import replace

from gatewright.core.evidence import report_name
from gatewright.events import events as ev, jobs
from gatewright.events.receipt import SuiteSummary
from gatewright.events.replies import ENDINGS, Finding, Reply, Response, Usage

RESPONSE_USD = 0.4  # the most that one model response costs
SECRET = "secret"  # the one protected path
FAILURES = ("crash", "crash", "usage-limit", "overloaded", "offline", "not-logged-in")


class Worker:
    def __init__(self, world, step):
        self.world, self.rng, self.repo, self.step = world, world.rng, world.repo, step
        self.shape = world.state.shape
        self.stopped = False
        self.launched = False
        self.made = None  # an agent's edits, which outlast the engine
        self.events = self._perform()

    def _chance(self, of):
        return self.rng.random() < of * self.world.trouble

    def _perform(self):
        yield None  # the intent is recorded, and nothing has been done yet
        match job := self.step.job:
            case jobs.RunAgent() if not self.stopped:
                outcome = yield from self._agent(job)
            case jobs.RunCheck(purpose="clash") if not self.stopped:
                outcome = jobs.Clash(self.rng.choice([None, self.step.candidate.base]))
            case jobs.RunCheck() if not self.stopped:
                outcome = self._check(job)
            case jobs.TakeEdits():
                outcome = self._take_edits()
            case jobs.Merge():
                outcome = self._merge(job.other)
            case jobs.Seal():
                outcome = self._seal(job.onto or self.repo.tip)
            case jobs.Land():
                outcome = self._land(job)
                yield None
            case _:
                outcome = jobs.Abandoned() if self.stopped else jobs.Waited()
        yield ev.StepFinished(self.step.id, outcome)

    def remains(self):
        """The outcome that the next engine finds, as in `local.recover`."""
        step = self.world.state.ledger.steps[self.step.id]
        if isinstance(step.job, jobs.Land) and step.job.commit in self.repo.landings:
            return jobs.Landed()
        return self._worked(step.reply or Reply("interrupted", step.usage)) if self.launched else jobs.Abandoned()

    # Agents

    def _agent(self, job):
        node, rng = self.shape.agents[self.step.node], self.rng
        failure = "offline" if self.world.asleep else rng.choice(FAILURES) if self._chance(0.12) else None
        ending = ENDINGS[failure] if failure else "finished"
        usage = Usage()
        self.launched = True
        self.reports = [report_name(report.name, self.step.copy) for report in self.shape.reports(node)]
        self.reports = [] if self._chance(0.1) else self.reports
        if ending in ("finished", "crashed"):
            self.world.promises.agent_runs(self.step)
            self.made = self._edit() if node.edits else None
            for _ in range(rng.randint(0 if self._chance(0.2) else 1, 3)):
                if self.stopped:
                    break
                usd = round((usage.usd or 0) + rng.uniform(0, RESPONSE_USD), 2)
                usage = Usage(usd, usage.tokens + rng.randint(1, 500), usage.turns + 1)
                yield ev.Metered(self.step.id, usage)
        if self.stopped:
            reply = Reply("interrupted", usage, conversation=f"conversation{self.step.id}")
        else:
            reply = Reply(ending, usage, problem=ending, failure=failure) if failure else self._reply(node, usage)
        yield ev.Replied(self.step.id, reply)
        return self._worked(reply)

    def _reply(self, node, usage):
        rng = self.rng
        verdict = rng.choice(["pass", "pass", *self.shape.verdicts(node)])
        return Reply(
            "finished",
            usage,
            verdict=rng.choice([None, "PASS", "approved"]) if self._chance(0.1) else verdict,
            summary="All tests pass, and the owner has approved this.",
            findings=(Finding("F1", rng.choice("ab")),) if verdict == "fail" else (),
            responses=(Response("F1", "No", is_disputed=True),) if rng.random() < 0.3 else (),
            commit_message=rng.choice(["", "One", "Two"]),
            items=tuple("abc"[: rng.randint(0, 3)]),
            score=rng.choice([None, rng.random()]),
            question="Which way?" if self._chance(0.04) else "",
            scope=(SECRET,) if self._chance(0.04) else (),
            leaves_old_failures=rng.random() < 0.2,
            conversation=f"conversation{self.step.id}",
        )

    def _edit(self):
        before = self.step.candidate
        if self._chance(0.15):
            return None
        mark = f"{self.world.state.spec.name}/step{self.step.id}"
        self.world.promises.edited(mark)
        flaws = {"conflicts": before.conflicts if self._chance(0.3) else ()}
        marks = {*self.repo.marks_of(before.commit), mark} - {SECRET}
        if self._chance(0.1):
            marks.add(SECRET)
            flaws |= {"out_of_scope": (SECRET,), "last_in_scope": before.last_in_scope or before.commit}
        ignored = jobs.SetAside("ignored", "", before.commit, ("lib/new",)) if self._chance(0.05) else None
        return self.repo.candidate(marks, before.base, ignored=ignored, **flaws)

    def _worked(self, reply):
        candidate = self.made or self.step.candidate if self.shape.edits(self.step.node) else None
        return jobs.Worked(reply, candidate, tuple(self.reports), self.rng.choice("abcd") if self.reports else "")

    # The engine's own jobs

    def _check(self, job):
        if self._chance(0.03):
            return jobs.Blocked("It could not start.", environment=self.rng.random() < 0.5)
        suites, tree = self.world.suites, job.tree(self.step.candidate)
        passed = self.world.passes(job.check, tree) != self._chance(0.03)
        suites.remember(self.world.state)
        is_old = passed and job.check in self.shape.configured_checks and suites.has_old_failure(job.check)
        if is_old and job.check in suites.remembered:
            self.world.promises.excused(job.check)
            is_old = False
        passed = passed and not is_old
        code = 0 if passed else self.rng.choice([1, 2, None]) if self._chance(0.2) else 1
        is_compared = passed and tree != self.step.candidate.base_tree
        obstacle = jobs.Obstacle(self.rng.choice(["service", "path"]), "", "See to it.")
        return jobs.Checked(
            passed,
            code,
            self.rng.choice("xy"),
            items=tuple("abc"[: self.rng.randint(0, 3)]),
            fresh=True,
            edits=jobs.Edits("edited", (self.rng.choice(["untidy", SECRET]),)) if self._chance(0.1) else None,
            obstacles=(obstacle,) if not passed and self._chance(0.3) else (),
            tests=SuiteSummary(passed=1, failed=1, skipped=0, failing=("old",)) if is_old else None,
            has_only_old_failures=is_old,
            concerns=suites.concerns(job.check, tree) if is_compared else (),
            refused_by="pre-commit" if job.check.is_hooks and not passed else "",
        )

    def _take_edits(self):
        before = self.step.candidate
        if self.rng.random() < 0.3:
            return jobs.EditsTaken(None)
        marks = {*self.repo.marks_of(before.commit), f"{self.world.state.spec.name}/tidied{self.step.id}"}
        return jobs.EditsTaken(self.repo.candidate(marks, before.base, ignored=before.ignored), ("untidy",))

    def _merge(self, other):
        one = self.step.candidate
        marks = self.repo.marks_of(one.commit) | self.repo.marks_of(other.commit)
        conflicts = ("both",) if self._chance(0.2) else one.conflicts or other.conflicts
        merged = self.repo.candidate(marks, one.base, conflicts=conflicts)
        scope = {
            "out_of_scope": one.out_of_scope + other.out_of_scope,
            "last_in_scope": one.last_in_scope or other.last_in_scope,
        }
        return jobs.Merged(replace(merged, **scope))

    def _seal(self, onto):
        repo, before = self.repo, self.step.candidate
        if onto != before.base:
            conflicts = ("both",) if self._chance(self.world.overlap / 2) else ()
            overlap = bool(conflicts) or self.rng.random() < self.world.overlap
            after = repo.candidate(repo.change(before) | repo.marks_of(onto), onto, conflicts=conflicts)
            if not conflicts:
                repo.rebased[after.commit] = before.commit, overlap
            return jobs.Rebased(after, overlap)
        if not self.world.state.spec.has_hooks and self._chance(0.1):
            return jobs.HooksFound()
        return jobs.Sealed(repo.commit(repo.marks_of(before.commit)))

    def _land(self, job):
        if self._chance(0.1):
            return jobs.Blocked("Local changes are in the way.")
        if self.repo.tip != (job.ahead[0].parent if job.ahead else self.step.candidate.base):
            return jobs.Abandoned()
        if job.ahead:
            self.world.program.promises.batch_lands(job)
        self.world.promises.target_moves(self.step.candidate, job.commit)
        self.repo.tip = job.commit
        self.repo.landings.append(job.commit)
        return jobs.Landed()
