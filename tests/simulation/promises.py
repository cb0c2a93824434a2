"""The six promises, checked after every event against what really happened rather than what the core believes."""

from collections import Counter

from gatewright.assembly.states import new_state
from gatewright.core import limits
from gatewright.core.decide import replay
from gatewright.events import events as ev, jobs
from gatewright.graph.document import MaxIterations
from gatewright.graph.shape import HOOKS
from tests.simulation.workers import RESPONSE_USD, SECRET

CHECKED = "only checked work lands"
BOUND = "evidence is bound"
LIMITS = "limits hold"
KEPT = "nothing is lost"
LIVE = "nothing hangs"
ORDER = "order comes from the journal"


class Broken(AssertionError):
    def __init__(self, promise, how):
        super().__init__(f"{promise}: {how}")
        self.promise = promise


def require(condition, promise, how):
    if not condition:
        raise Broken(promise, how)
    return True


class Promises:
    def __init__(self, world):
        self.world, self.repo, self.shape = world, world.repo, world.state.shape
        self.worst = {measure: limits.worst_case(world.state, measure) for measure in ("dispatches", "usd")}
        self.set_by_owner = {}

        self.questions = {}
        self.open = {}
        self.cleared = set()  # what the owner has answered, with nothing done since
        self.steps = {}
        self.usd = Counter()
        self.unmetered = 0.0
        self.dispatches = 0
        self.in_flight = self.most_in_flight = 0
        self.rounds, self.rounds_added = Counter(), Counter()

        self.results = {}  # of a check on a tree
        self.reported_concerns = {}  # likewise
        self.has_old_failure = set()
        self.void = set()  # the steps that started under settings which have changed since
        self.verdicts = {}  # of a critic on a commit
        self.for_old_goal = set()  # the steps that were under way when the goal was replaced
        self.approved, self.requested = set(), set()
        self.yeses = 0
        self.irreversible_runs = Counter()
        self.marks = set()
        self.secret_allowed = False
        self.banned = set()
        self.may_land_again = True
        self.landings = []

    # What the world does

    def edited(self, mark):
        self.marks.add(mark)

    def rewound(self, marks):
        self.marks &= marks

    def agent_runs(self, step):
        if self.shape.is_irreversible(step.node):
            self.irreversible_runs[step.place] += 1
            require(self.irreversible_runs[step.place] <= self.yeses, BOUND, f"{step.node} ran without a yes")

    def excused(self, check):
        require(check in self.world.suites.accepted, CHECKED, f"nobody accepted the failure of `{check.command}`")

    def concerns(self, tree):
        """The subjects of those that the required checks have reported."""
        checks = [*self.shape.required_checks(), HOOKS]
        return {subject for check in checks for subject in self.reported_concerns.get((check, tree), ())}

    def has_passed(self, check, tree):
        return self.results.get((check, tree))

    def target_moves(self, candidate, commit):
        repo, tree = self.repo, self.repo.trees[commit]
        require(self.may_land_again, KEPT, "the run lands twice")
        self.may_land_again = False
        self.landings.append(commit)
        require(self.secret_allowed or SECRET not in repo.marks[tree], CHECKED, "a protected path has changed")
        require(not (candidate.conflicts or candidate.out_of_scope), CHECKED, "it has conflicts or is out of scope")
        has_hooks = self.world.state.spec.has_hooks and not candidate.is_empty
        for check in [*self.shape.required_checks(), *([HOOKS] if has_hooks else [])]:
            require(self.has_passed(check, tree), CHECKED, f"`{check.command}` has not passed on {tree}")
        for critic in self.shape.required_reviews():
            verdicts = (self.verdicts.get((critic, c)) for c in repo.forms_of(candidate.commit, despite_overlap=False))
            require(next(filter(None, verdicts), None) == "pass", BOUND, f"{critic} has not passed {candidate.commit}")
        suites = self.world.suites
        if self.world.state.spec.member:
            suites.of_landed_tasks |= self.concerns(tree)
        elif not candidate.is_empty:
            unseen = (self.concerns(tree) | suites.of_landed_tasks) - suites.seen
            require(not unseen, BOUND, f"weakened tests land unseen: {unseen}")
        forms = set(repo.forms_of(candidate.commit, despite_overlap=True))
        land = self.world.state.spec.land
        approved = forms & self.requested or (forms & self.approved and land is None)
        require(land or approved, BOUND, f"nobody approved {candidate.commit}")

    # What the journal records

    def before(self, event):
        if isinstance(event, ev.StepStarted):
            is_winding_up = getattr(event.job, "winds_up", False)
            require(is_winding_up or not self.world.state.owner.paused, LIVE, "a paused run goes on")
            require(getattr(event.job, "harness", None) not in self.banned, BOUND, "a banned harness is used")
        if isinstance(event, ev.Metered | ev.Replied | ev.StepFinished):
            require(event.step in self.steps, KEPT, f"step {event.step} is recorded again after its outcome")

    def after(self, event):
        match event:
            case ev.StepStarted():
                self._started(self.world.state.ledger.steps[event.step])
            case ev.Metered(step, usage):
                self.usd[step] = usage.usd
                self._within_dollars()
            case ev.StepFinished(step, outcome):
                self._finished(self.steps.pop(step), outcome)
            case ev.Routed():
                self._routed(event)
            case ev.Asked(question):
                require(_gist(question) not in self.cleared, LIVE, f"the answer to {question.code} does not clear it")
                self.questions[question.id] = self.open[question.id] = question
            case ev.Withdrawn(question):
                del self.open[question]
            case ev.Answered():
                self._answered(event)
            case ev.LimitsSet(new):
                self.set_by_owner |= {key: value for key in self.worst if (value := getattr(new, key)) is not None}
                self.cleared.clear()
            case ev.RoundsAdded(loops, rounds):
                self.rounds_added.update(dict.fromkeys(loops, rounds))
            case ev.LandRequested():
                self.requested.add(self.world.state.candidate.commit)
            case ev.Granted():
                self.secret_allowed |= bool(event.allow)
                self.banned.update(event.replacements)
                self.cleared.clear()
            case ev.Reopened() | ev.ReopenRequested():
                self._reopened()
            case ev.Reconfigured(voids_checks=True):
                self.results.clear()
                self.void.update(self.steps)
                self.cleared.clear()
            case ev.Amended():
                self.verdicts.clear()
                self.approved.clear()
                self.requested.clear()
                self.cleared.clear()
                self.for_old_goal = set(self.steps)
            case ev.Edited() | ev.Revived() | ev.Retasked() | ev.TasksLeftOut() | ev.TasksTakenUp():
                self.cleared.clear()
            case ev.Ended("succeeded"):
                self._succeeded()

    def _limit(self, measure):
        """What a dry run shows as the worst case, until the owner sets another total."""
        return self.set_by_owner.get(measure, self.worst[measure])

    def _started(self, step):
        self.cleared.clear()
        self.steps[step.id] = step
        if not jobs.is_dispatch(step.job):
            return
        self.dispatches += 1
        self.most_in_flight = max(self.most_in_flight, sum(jobs.is_dispatch(s.job) for s in self.steps.values()))
        require(self.dispatches <= self._limit("dispatches"), LIMITS, f"dispatch {self.dispatches} is past the limit")
        require(self.usd.total() + self.unmetered < self._limit("usd") + 1e-6, LIMITS, "no money is left for it")
        for policy in (each for each in self.shape.graph.policies if each.kind == "concurrency-cap"):
            require(self.most_in_flight <= policy.params["max"], LIMITS, "too many run at once")

    def _within_dollars(self):
        if "usd" not in self.set_by_owner:
            most = self.worst["usd"] + RESPONSE_USD * self.most_in_flight * max(1, len(self.shape.graph.loops))
            require(self.usd.total() <= most + 1e-6, LIMITS, f"${self.usd.total():.2f} is past ${self.worst['usd']}")

    def _finished(self, step, outcome):
        match step.job, outcome:
            case jobs.RunCheck(check) as job, jobs.Checked(passed):
                if job.purpose != "base" and step.id not in self.void:
                    self.results[check, step.candidate.tree] = passed
                    subjects = [subject for concern in outcome.concerns for subject in concern.subjects]
                    self.reported_concerns[check, step.candidate.tree] = subjects
                    if outcome.has_only_old_failures:
                        self.has_old_failure.add(check)
            case jobs.RunAgent() as job, jobs.Worked(reply) if reply.ending in ("finished", "crashed", "interrupted"):
                self.unmetered += job.estimate_usd if reply.usage.usd is None else 0
                if reply.ending == "finished" and step.id not in self.for_old_goal:
                    self.verdicts[step.node, step.candidate.commit] = reply.verdict
            case jobs.RunCheck(), jobs.Abandoned():
                pass
            case job, _ if jobs.is_dispatch(job):
                self.dispatches -= 1  # it never ran
        self._audit()

    def _audit(self):
        audit(self.world.state, [self])

    def _routed(self, event):
        self.cleared.clear()
        for loop in self.shape.graph.loops:
            if loop.id in event.rounds:
                self.rounds[loop.id] += 1
                caps = [stop.n + self.rounds_added[loop.id] for stop in loop.stops if isinstance(stop, MaxIterations)]
                require(all(self.rounds[loop.id] < cap for cap in caps), LIMITS, f"{loop.id} is past its cap")
        for loop in event.rounds:
            for inner in self.shape.loops_inside(loop):
                self.rounds[inner.id] = 0

    def _answered(self, event):
        require(event.question in self.open, ORDER, f"{event.question} is answered after it was closed")
        question = self.open.pop(event.question)
        self.cleared.add(_gist(question))
        self.secret_allowed |= event.option == "allow"
        said_yes = event.option not in (*question.refusals, "cancel")
        self.yeses += question.code == "human" or (question.code in ("gate", "irreversible") and said_yes)
        suites = self.world.suites
        if (question.code, event.option) == ("known-failures", "accept"):
            suites.accepted |= self.has_old_failure
        if (question.code == "gate" and said_yes) or (question.code, event.option) == ("concern", "accept"):
            tree = self.repo.trees[question.candidate]
            suites.seen |= set() if self.world.state.spec.member else self.concerns(tree) | suites.of_landed_tasks
        if question.code == "gate" and not said_yes:
            self.approved.discard(question.candidate)
        elif question.code == "gate" and not question.subject and question.node in self.shape.landing_gates:
            self.approved.add(question.candidate)

    def _reopened(self):
        self.cleared.clear()
        if self.world.state.landing.after_success:
            self.may_land_again, self.approved, self.requested = True, set(), set()

    def _succeeded(self):
        candidate = self.world.state.candidate
        lost = self.marks - self.repo.marks_of(candidate.commit)
        require(not lost, KEPT, f"the edits of {sorted(lost)} are not in the work that succeeded")
        for check in self.shape.required_checks():
            require(self.has_passed(check, candidate.tree), CHECKED, f"it succeeds without `{check.command}`")

    # When nothing is under way

    def at_rest(self):
        state = self.world.state
        require(state.ending or state.owner.paused or state.owner.questions, LIVE, "it waits, and asks for nothing")

    def at_the_end(self):
        recorded = [landing.commit for landing in self.world.state.landing.history]
        require(self.landings == recorded, KEPT, "the journal and the target differ on what has landed")
        differences = replay(self.world.events, new_state).differences
        require(not differences, ORDER, f"the journal alone leads to other decisions: {differences[:1]}")


def audit(state, accounts):
    if not any(account.steps for account in accounts):
        dispatches = sum(account.dispatches for account in accounts)
        usd = sum(account.usd.total() + account.unmetered for account in accounts)
        require(state.ledger.spent["dispatches"] == dispatches, LIMITS, "the ledger has lost count of dispatches")
        require(abs(state.ledger.spent["usd"] - usd) < 1e-6, LIMITS, "the ledger does not add up")


def _gist(question):
    """With other options it is another question: `allow` clears one fault, and the work may have two."""
    about = question.node, question.copy, question.loop, question.subject
    return question.code, *about, question.message, question.options
