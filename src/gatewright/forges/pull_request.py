"""`PullRequestLanding` publishes a run's work, and then follows what becomes of it. It is pure, like the core.

Accepted work is sealed as for any landing, and pushed. From then on the run looks at its pull request whenever
something may have changed. Reviews that request changes and failures in CI send the work back to its writer. A merge
is the run's landing. Anything else is a question, since only a person can say what to do about it.
"""

import dataclasses
from collections.abc import Callable

from msgspec.structs import replace

from gatewright.core import account, evidence, fold, moves, questions, routing
from gatewright.core.landing import DirectLanding
from gatewright.core.moves import Proposal
from gatewright.core.questions import Option, QuestionKind
from gatewright.core.state import AskedQuestion, LandedCommit, State, Step, Visit
from gatewright.events import events as ev
from gatewright.events.events import Event
from gatewright.events.jobs import Adopt, Adopted, Candidate, Follow, Job, Outcome, Publish, Rebased, Seen
from gatewright.events.receipt import Receipt
from gatewright.events.records import Feedback, Lookup, PullRequestSnapshot, Question, Spec
from gatewright.text import listed


def _effect(change: Callable[["PullRequestLanding"], None]) -> questions.Effect:
    def effect(state: State, answer: questions.Answer) -> None:
        assert isinstance(state.landing, PullRequestLanding)
        state.landing.choice = answer.event.option
        change(state.landing)

    return effect


def _look_again(landing: "PullRequestLanding") -> None:
    landing.is_fresh = False


def _leave_behind(landing: "PullRequestLanding") -> None:
    """Be done with the pull request that was last seen, so that the next push opens another."""
    assert landing.seen
    landing.past.append(landing.seen.number)
    landing.published = None
    if landing.seen.merge:
        landing.absorbed.append(landing.seen.head)


_choose = _effect(lambda landing: None)
QUESTION_KINDS = {
    "pull-request": QuestionKind(
        "Pull request",
        {
            "retry": Option("look at the pull request again", _effect(_look_again), command="resume {run}"),
            "adopt": Option("add their changes to the work, whose next push replaces their commits", _choose),
            "another": Option("open another pull request", _effect(_leave_behind)),
            "done": Option("end the run with what was merged", _choose),
            "rework": dataclasses.replace(questions.REWORK, note="expected"),
            "cancel": dataclasses.replace(questions.CANCEL, meaning="end the run, and leave the pull request as it is"),
        },
        category="decision",
    )
}


class PullRequestLanding(DirectLanding):
    question_kinds = QUESTION_KINDS

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        # The candidate behind each commit that was to be pushed. It is taken from the intent and not the outcome, since
        # a push can outlive the engine that began it.
        self.offers: dict[str, Candidate] = {}
        self.published: str | None = None  # the offer that the pull request is known to show
        self.absorbed: list[str] = []  # other people's heads, which were adopted or merged
        self.merges: dict[str, str] = {}  # each merge commit, and the offer behind it
        self.past: list[int] = []  # the numbers of the pull requests that the run is done with
        self.seen: PullRequestSnapshot | None = None
        self.is_fresh = False  # nothing has happened since that calls for another look
        self.choice = ""  # a person's answer to what was seen
        self.heard: list[str] = []  # the keys of the objections that have gone to the writer
        self._asked_about: tuple[Question, PullRequestSnapshot | None] | None = None

    @property
    def current(self) -> PullRequestSnapshot | None:
        return self.seen if self.seen and self.seen.number not in self.past else None

    @property
    def has_looked_outside(self) -> bool:
        return self.is_fresh

    @property
    def left_behind(self) -> str:
        return f" Its pull request is left as it is: {self.current.url}" if self.current else ""

    @property
    def _lookup(self) -> Lookup:
        number = self.current.number if self.current else None
        return Lookup(number=number, ours=(*self.offers, *self.absorbed), past=tuple(self.past))

    def _offer_behind(self, head: str) -> str:
        """Return the offer that a head is, or else the last that was pushed, from which somebody else made it."""
        if head in self.offers:
            return head
        return self.published or next(reversed(self.offers))

    def look_at(self, candidate: Candidate) -> Follow:
        """Return the job that looks at the pull request. It reads reviews and CI only if that shows this candidate."""
        is_shown = self.published is not None and self.offers[self.published].commit == candidate.commit
        return Follow(self._lookup, self.published if is_shown else None, tuple(self.heard))

    # Deciding

    def land(self, state: State, visit: Visit) -> Proposal:
        return self._follow(state, visit) or super().land(state, visit)

    def delivery(self, state: State, visit: Visit, receipt: Receipt) -> Job:
        reviews = state.evidence.of(visit.candidate).reviews.values()
        summaries = {step.label: evidence.from_agent(step).text for step in reviews}
        return Publish(receipt, self._lookup, summaries, account.account(state), account.refused_calls(state))

    def _follow(self, state: State, visit: Visit) -> Proposal:
        """Act on what has become of the pull request. None means that the work is to be sealed and published."""
        if not self.offers:
            return None
        look = self.look_at(visit.candidate)
        if not self.is_fresh:
            return moves.start(state, visit, look)
        seen, is_shown = self.current, look.commit is not None
        if seen is None:
            return None
        if seen.merge:
            return self._after_merge(state, visit, seen, seen.merge)
        if seen.state == "closed":
            problem = "was closed without being merged. If you reopen it there, this run goes on following it."
            return _ask(state, visit, seen, problem, "retry", "another")
        if seen.head not in self._lookup.ours:
            return self._after_others_push(state, visit, seen)
        if is_shown and seen.objections:
            feedback = [Feedback(objection.title, objection.text) for objection in seen.objections]
            return routing.send_back(state, visit, "landing-blocked", feedback)
        if not is_shown or seen.conflicts:
            return None
        ci = f" Its CI has {seen.pending} more to finish." if seen.pending else ""
        if seen.unread:
            ci += f" Its CI may be failing: your token cannot read {listed(seen.unread, 'or')}. Look before you merge."
        options = ["retry", *moves.rework_option(state, visit)]
        return _ask(state, visit, seen, f"is waiting to be merged.{ci}", *options)

    def _after_merge(self, state: State, visit: Visit, seen: PullRequestSnapshot, merge: str) -> Event:
        offer, candidate = self._offer_behind(seen.head), visit.candidate
        is_whole = self.offers[offer].commit in (candidate.commit, *state.evidence.of(candidate).rebased_from)
        if is_whole or self.choice == "done":
            return ev.Delivered(visit.node, merge, offer)
        return _ask(state, visit, seen, "was merged before the latest changes reached it.", "another", "done")

    def _after_others_push(self, state: State, visit: Visit, seen: PullRequestSnapshot) -> Event:
        if self.choice == "adopt":
            return moves.start(state, visit, Adopt(self._offer_behind(seen.head)))
        problem = (
            f"has somebody else's commits, up to {seen.head[:10]}. It can be merged as it is. "
            "Nothing more is pushed to it, or heard from it, unless you adopt them."
        )
        options = ["retry", "adopt"] if state.evidence.of(visit.candidate).writer else ["retry"]
        return _ask(state, visit, seen, problem, *options)

    # Folding

    def after_event(self, state: State, event: Event) -> None:
        match event:
            case ev.StepStarted(step, job=Publish(receipt)):
                self.offers[receipt.commit], self.is_fresh = state.ledger.steps[step].candidate, False
            case ev.StepFinished(step, outcome):
                self._finished(state, state.ledger.steps[step], outcome)
            case ev.Asked(question):
                self._asked(state.owner.asked[question.id])
            case ev.Routed():
                self._hear_objections(state, event)
                self.is_fresh = False
            case ev.Edited() | ev.Resumed() | ev.Ended():
                self.is_fresh = False
            case ev.Delivered(node, commit, offer):
                self.merges[commit] = offer
                _leave_behind(self)
                fold.landed(state, LandedCommit(commit, self.offers[offer], node))

    def _finished(self, state: State, step: Step, outcome: Outcome) -> None:
        known = state.evidence.of(step.candidate)
        match outcome:
            case Seen(snapshot, pushed):
                self.seen, self.is_fresh, self.choice = snapshot, True, ""
                known.sealed = None  # the upstream may be far on by the time of the next push
                if snapshot and pushed:
                    self.published, self.rebases = snapshot.head, 0
            case Adopted(candidate, head):
                self.absorbed.append(head)
                self.is_fresh = False
                assert known.writer
                fold.edited(state, ev.Edited(candidate, known.writer, settles=True))
            case Rebased():
                self.is_fresh = False  # what it was rebased on may be its own merge

    def _asked(self, asked: AskedQuestion) -> None:
        """Mark a question as a repeat. Each look asks anew, and CI that only makes progress gives nothing to decide."""
        about: tuple[Question, PullRequestSnapshot | None] | None = None
        if asked.question.code in QUESTION_KINDS and self.seen:
            without_progress = replace(self.seen, pending=0, conflicts=False, objections=(), unread=())
            about = replace(asked.question, id="", message=""), without_progress
        elif asked.question.code == "landing-blocked":  # which `watch` retries by itself
            about = replace(asked.question, id=""), None
        asked.is_repeat = about is not None and about == self._asked_about
        self._asked_about = about

    def _hear_objections(self, state: State, event: ev.Routed) -> None:
        """Count an objection as heard once it has really gone back, which a cap may hold up."""
        carried = {feedback for arrival in event.arrivals for feedback in arrival.feedback}
        for objection in self.seen.objections if self.seen else ():
            if objection.key not in self.heard and Feedback(objection.title, objection.text) in carried:
                self.heard.append(objection.key)
                if objection.is_review:  # later rounds and the critics are told of it too
                    state.owner.notes.append(f"{objection.title}:\n{objection.text}")


def pull_request_of(state: State) -> PullRequestLanding | None:
    return state.landing if isinstance(state.landing, PullRequestLanding) else None


def _ask(state: State, visit: Visit, seen: PullRequestSnapshot, how: str, *options: str) -> Event:
    return moves.ask(state, visit, "pull-request", f"Pull request #{seen.number} {how}\n{seen.url}", options)
