"""The watcher polls the forge, and drives the runs that have something to do, each in a thread.

All that it knows is read again for each poll, from the forge, the journal and `starts.py`. So a watcher that has just
started does what one that had never stopped would do.

Before a run is driven it gets a share of the day's budget: what is left once today's spend and the shares of the other
runs in flight are taken off. The run's own engine enforces that like any budget.

A run at rest holds nothing, but a person may resume it. So it keeps its share only until another run needs that room.
"""

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

from gatewright import deadline
from gatewright.assembly.engine import FullStarter, drive
from gatewright.assembly.states import open_store
from gatewright.core import limits
from gatewright.engine.start import StartOptions
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.forges import forge_for
from gatewright.forges.base import Issue, Labelling, Unavailable, address_of
from gatewright.journal.database import Unreadable
from gatewright.patterns import PROGRAM_PATTERNS, SUFFIX
from gatewright.repo.remote import Remote, upstream_of
from gatewright.views.bill import bill
from gatewright.views.dry_run import plan
from gatewright.views.period import Period
from gatewright.views.run_index import RunIndex
from gatewright.views.types import ENDED
from gatewright.watching import rules
from gatewright.watching.runs import WatchedRun, issue_runs_since
from gatewright.watching.starts import Starts

WITHOUT_GATE = PROGRAM_PATTERNS / f"task{SUFFIX}"  # build, test and review
REQUESTS_PER_INTERVAL = 30  # A longer wait follows a poll that takes more, to leave the user most of their limit.
MOST_DOUBLINGS = 5  # of the wait before a run that keeps failing is tried again


@dataclass(frozen=True, kw_only=True)
class WatchOptions:
    label: str
    daily_usd: float
    parallel: int
    interval: float  # seconds
    gate: bool
    run: StartOptions  # what all runs have in common, with their target in `onto`


class News(NamedTuple):
    event: str
    issue: int | None
    run: str | None
    message: str


class Watcher:
    def __init__(
        self, store: RunStore, options: WatchOptions, stop: threading.Event, tell: Callable[[News], None]
    ) -> None:
        self.store, self.options, self.stop, self._tell = store, options, stop, tell
        self.has_had_trouble = False
        self.largest_estimate = 0.0
        self.driving: dict[str, Future[None]] = {}
        self.followed: set[str] = set()  # the runs whose end has yet to be told
        self.claimed_elsewhere: set[int] = set()  # labels
        self._pool = ThreadPoolExecutor(options.parallel)
        self._driven_at: dict[str, float] = {}
        self._retries: Counter[str] = Counter()  # in a row
        self._told: dict[object, News] = {}

    def run(self, *, once: bool) -> None:
        """Go on until `stop` is set, or with `once` until nothing is left to do for now."""
        with self._pool, suppress(deadline.Interrupted):
            try:
                while not self._rehearse():
                    if once:
                        return
                    self._wait(1)
                while True:
                    requests = 0
                    with self.reporting_failure("poll"):
                        requests = _Poll(self).run()
                    if once and not self.driving:
                        return
                    self._wait(max(requests / REQUESTS_PER_INTERVAL, 1))
            finally:
                self.stop.set()  # Leaving the pool waits for the runs, which stop their agents and save their edits.

    def _rehearse(self) -> bool:
        """Refuse a set-up in which no run could start. Return False if the forge cannot be asked yet."""
        options, store = self.options, self.store
        Starts(store)  # raises if the record of starts is damaged
        try:
            state = FullStarter(store, stop=self.stop).rehearse(
                replace(options.run, goal="An issue", graph=WITHOUT_GATE)
            )
        except Unavailable as error:
            self._tell_of("poll", error)
            return False
        self.largest_estimate = max(limits.estimate(state, node) for node in state.shape.dispatched_agents.values())
        assert state.spec.upstream
        budget = "no limit" if options.daily_usd == math.inf else limits.amount("usd", options.daily_usd)
        what = f"Issues of {state.spec.upstream.repository} with the label {options.label}"
        self.tell(News("watching", None, None, f"{what}, onto {state.spec.destination}, with {budget} a day."))
        self.tell(News("sandbox", None, None, plan(store.repo, state).sandbox))
        for warning in state.spec.warnings:
            self.tell(News("warning", None, None, warning))
        return True

    def _wait(self, intervals: float) -> None:
        """Wait for that long, or until a run has come to rest."""
        until = time.monotonic() + intervals * self.options.interval
        deadline.pause(0, self.stop)
        while time.monotonic() < until and not any(each.done() for each in self.driving.values()):
            deadline.pause(deadline.POLL_SECONDS, self.stop)
        for name in [name for name, each in self.driving.items() if each.done()]:
            with self.reporting_failure(("drive", name), run=name):
                self.driving.pop(name).result()

    # Driving

    @property
    def is_full(self) -> bool:
        return len(self.driving) >= self.options.parallel

    def is_due(self, name: str) -> bool:
        wait = self.options.interval * 2 ** min(max(self._retries[name] - 1, 0), MOST_DOUBLINGS)
        return name not in self._driven_at or time.monotonic() >= self._driven_at[name] + wait

    def launch(self, name: str, *, is_retry: bool = False) -> None:
        def work() -> None:
            store = open_store(self.options.run.cwd)  # with its own connection to the journal, like any engine
            with closing(store.journal):  # a watcher may run for months
                drive(store, store.history(name), self.stop, lambda: None)

        self._retries[name] = self._retries[name] + 1 if is_retry else 0
        self._driven_at[name], self.driving[name] = time.monotonic(), self._pool.submit(work)
        self.followed.add(name)

    # Telling

    def tell(self, news: News, about: object = None) -> None:
        """Pass the news on, unless it is the last that was told about the same thing."""
        if about is None or self._told.get(about) != news:
            self._told[about] = news
            self._tell(news)

    def _tell_of(self, about: object, error: Exception, issue: int | None = None, run: str | None = None) -> None:
        self.has_had_trouble = True
        self.tell(News("trouble", issue, run, str(error)), ("trouble", about))

    @contextmanager
    def reporting_failure(self, about: object, issue: int | None = None, run: str | None = None) -> Iterator[None]:
        """Tell of a failure and go on, so that it holds up nothing else. The next poll tries again."""
        try:
            yield
        except (GatewrightError, OSError) as error:
            if not self.stop.is_set():
                self._tell_of(about, error, issue, run)
        else:
            self._told.pop(("trouble", about), None)


class _Poll:
    """A poll is one look at the runs and the labelled issues. It has its own forge, so write access is asked anew."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher, self._options, self._store = watcher, watcher.options, watcher.store
        repo, target = self._store.repo, self._options.run.onto
        assert target
        self._remote = Remote(repo, upstream_of(repo, target)[0], watcher.stop)
        self._forge = forge_for(repo, address_of(self._remote), watcher.stop)
        self._starts = Starts(self._store)
        self._runs: list[WatchedRun] = []
        self._unreadable: list[str] = []
        self._may_have_room = True  # Once there is none, the bill is not added up again for each issue.

    def run(self) -> int:
        """Do what is due, with the runs that have begun before any new one. Return how many requests that took."""
        labelled, reporting_failure = None, self._watcher.reporting_failure
        with reporting_failure("forge"):
            labelled = self._forge.labelled(self._options.label)
        self._find_runs()
        for run in [*self._runs]:
            with reporting_failure(run.name, run.issues[0], run.name):
                self._follow(run, is_online=labelled is not None)
        for number in labelled or ():
            with reporting_failure(number, number):
                if reason := self._start(number):
                    self._watcher.tell(News("held", number, None, reason), number)
        return self._forge.requests_made

    def _find_runs(self) -> None:
        index, names = RunIndex(self._store), set(self._store.journal.names())
        for start in (start for start in self._starts.started.values() if start.run in names):
            try:
                summary = index.summary(start.run)
                is_of_interest = summary.state not in ENDED or start.run in self._watcher.followed
                if summary.started_at == start.started_at and is_of_interest:
                    self._runs.append(WatchedRun(self._store, start.run, start.issues))
            except Unreadable:
                self._unreadable.append(start.run)

    def _follow(self, run: WatchedRun, *, is_online: bool) -> None:
        watcher = self._watcher
        if run.name in watcher.driving:
            return
        status = run.status()
        if status.state in ("waiting", "paused", *ENDED):
            said = "\n".join(question.message for question in status.questions) or status.reason
            watcher.tell(News(status.state, run.issues[0], run.name, said), run.name)
        if status.state in ENDED:
            watcher.followed.discard(run.name)
            self._runs.remove(run)
            return
        watcher.followed.add(run.name)
        if status.state not in ("waiting", "interrupted") or watcher.is_full or not watcher.is_due(run.name):
            return
        is_blocked = is_online and run.is_blocked()
        must_look = is_blocked or (is_online and status.state == "waiting" and run.has_news(self._forge))
        is_stopped = status.state == "interrupted"
        if not (must_look or is_stopped or (run.wants_larger_share() and run.would_gain_from(self._room(run)))):
            return
        self._give_share(run)  # even if that is nothing, since it costs nothing to publish or to see a merge
        if must_look:
            run.look_again()
        watcher.tell(News("resumed", run.issues[0], run.name, ""), run.name)
        watcher.launch(run.name, is_retry=is_blocked or is_stopped)

    def _give_share(self, run: WatchedRun) -> None:
        """Give the run its share. First take back those of the runs at rest, unless there is room for them too."""
        in_flight = self._in_flight(apart_from=run)
        room = self._room_beside(in_flight)
        unused = {each: each.unused_share() for each in self._runs if each is not run and each not in in_flight}
        if run.would_take(room) + sum(unused.values()) > room:
            for each in (each for each, usd in unused.items() if usd):
                each.give(0)
        run.give(room)

    def _in_flight(self, apart_from: WatchedRun | None) -> list[WatchedRun]:
        others = (run for run in self._runs if run is not apart_from)
        return [run for run in others if run.name in self._watcher.driving or run.is_in_flight()]

    def _room(self, wanting: WatchedRun | None = None) -> float:
        """Return what the run, or a new one, may have of the day's budget."""
        return self._room_beside(self._in_flight(apart_from=wanting))

    def _room_beside(self, in_flight: list[WatchedRun]) -> float:
        # What is held is read first. What a run spends meanwhile then counts twice, and never not at all.
        held = sum(run.may_still_spend() for run in in_flight)
        names, today = {start.run for start in self._starts.started.values()}, date.today()
        costs = bill(self._store, Period.read(today, None), lambda _: None).runs
        spent = math.inf if self._unreadable else sum(cost.spent.usd for cost in costs if cost.name in names)
        return rules.room(self._options.daily_usd, spent, held, self._watcher.largest_estimate)

    def _start(self, number: int) -> str | None:
        """Start a run for the issue, or return why not, unless that is because its run is under way."""
        if any(run.issues[0] == number for run in self._runs):
            return None
        # The order matters: the label, then the text, then its changes. If none is as late as the label, then the text
        # that was read in between is the text that was labelled.
        labelling = self._forge.labelling(number, self._options.label)
        if not (labelling and labelling.by_writer):
            return rules.why_label_does_not_count(labelling)
        if reason := self._why_not_now(labelling):
            return reason
        issue = self._forge.issue(str(number))
        changes = self._forge.changes([*issue.open_issues()])
        if reason := rules.why_issue_must_wait(issue, labelling, changes, issue_runs_since(self._store, labelling.at)):
            return reason

        issues = rules.numbers_in(issue)
        start = self._starts.start_once(self._remote, labelling.key, issues, lambda name: self._record_run(issue, name))
        if start is None:
            self._watcher.claimed_elsewhere.add(labelling.key)
            return self._why_not_now(labelling)
        run = WatchedRun(self._store, start.run, issues)
        self._give_share(run)
        self._runs.append(run)
        self._watcher.tell(News("started", number, run.name, f"{issue.subject}, as {labelling.by} asked."), number)
        self._watcher.launch(run.name)
        return None

    def _why_not_now(self, labelling: Labelling) -> str | None:
        if self._unreadable:
            name = self._unreadable[0]
            return f"The run {name} cannot be read, so its cost is unknown. See: gatewright status {name}"
        if start := self._starts.started.get(labelling.key):
            return f"Its run {start.run} has ended. To start another, {rules.RELABEL}."
        if labelling.key in self._watcher.claimed_elsewhere:
            return f"A watcher in another clone has taken it. To start another run, {rules.RELABEL}."
        if self._watcher.is_full:
            return "It waits for another run to come to rest."
        self._may_have_room = self._may_have_room and self._room() > 0
        if not self._may_have_room:
            return "The day's budget is spent, or held by other runs. It waits for room."
        return None

    def _record_run(self, issue: Issue, name: str) -> None:
        options = replace(self._options.run, name=name, issue=str(issue.number))
        if not (self._options.gate or rules.needs_gate(issue)):
            options = replace(options, graph=WITHOUT_GATE, land=True)
        FullStarter(self._store, issue, self._watcher.stop).start(options)
