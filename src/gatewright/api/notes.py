"""Retells a run's events as the format's run notes. A note never depends on later events, so notes are only added."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from gatewright.api.narration import narrate
from gatewright.api.progress import FAILURES, edge_of, final_result, gate_result, result_of, stops_reached
from gatewright.core import events as ev, jobs
from gatewright.core.state import State, Step
from gatewright.graph.document import Agent, BarPassed, Loop, Merge, Stop
from gatewright.journal.store import Entry

Note = dict[str, Any]

KEY_ORDER = ("started", "ended", "outcome", "verdict", "round", "stop", "evidence", "cost", "text")


def run_notes(state: State, entries: Sequence[Entry], run_id: str) -> list[Note]:
    teller = _Teller(state, run_id)
    for entry in entries:
        teller.tell(entry)
    return teller.notes


class _Teller:
    def __init__(self, state: State, run_id: str) -> None:
        self.notes: list[Note] = []
        self._state = state
        self._shape = state.shape
        self._run_id = run_id
        self._routes: list[ev.Routed] = []
        self._questions: dict[str, ev.Question] = {}
        self._started: dict[int, str] = {}
        self._rounds = dict.fromkeys(state.laps, 0)
        self._passing: set[str] = set()  # the loops with a pass that has no note yet

    def tell(self, entry: Entry) -> None:
        now = datetime.fromtimestamp(entry.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        match event := entry.event:
            case ev.RunStarted():
                self._add("graph", started=now, text=event.spec.goal)
            case ev.StepStarted():
                self._step_started(self._state.steps[event.step], now)
            case ev.StepFinished() if jobs.is_dispatch(self._state.steps[event.step].job):
                self._dispatch_finished(self._state.steps[event.step], now, self._words(entry))
            case ev.Routed():
                self._routed(event, now)
            case ev.Asked():
                self._asked(event.question, now)
            case ev.Answered():
                self._answered(event, now, self._words(entry))
            case ev.Ended():
                self._ended(event, now)
            case _ if words := self._words(entry):
                self._add("graph", ended=now, text=words)

    def _step_started(self, step: Step, now: str) -> None:
        self._started[step.id] = now
        if jobs.is_dispatch(step.job):
            self._enter(step.node)
            self._add(f"node:{step.node}", started=now, outcome="started", round=self._round_of(step))

    def _dispatch_finished(self, step: Step, now: str, words: str) -> None:
        is_agent = isinstance(step.job, jobs.RunAgent)
        self._add(
            f"node:{step.node}",
            started=self._started[step.id],
            ended=now,
            outcome=_outcome(result_of(self._state, step) or "halt"),
            verdict=step.reply and step.reply.verdict,
            round=self._round_of(step),
            evidence=[f"output of {step.job.check.command}"] if isinstance(step.job, jobs.RunCheck) else None,
            cost={"measure": "usd", "amount": step.spent["usd"]} if is_agent else None,
            text=words,
        )

    def _routed(self, routed: ev.Routed, now: str) -> None:
        self._routes.append(routed)
        node = self._shape.nodes.get(routed.source or "")
        undispatched = isinstance(node, Merge) or (isinstance(node, Agent) and node.by == "person")
        if undispatched and routed.why == "edge":
            self._add(f"node:{routed.source}", ended=now, outcome=_outcome(routed.result))
        for loop in sorted(self._shape.graph.loops, key=lambda loop: len(loop.members)):
            self._end_pass(loop, routed, now)
        for turned in routed.rounds:
            self._rounds[turned] += 1
            self._rounds.update({inner.id: 0 for inner in self._shape.loops_inside(turned)})
        for arrival in routed.arrivals:
            self._enter(arrival.node)

    def _end_pass(self, loop: Loop, routed: ev.Routed, now: str) -> None:
        """A pass ends at a back edge, at a stop, or where the work leaves the loop."""
        leaves = routed.source in loop.members and all(each.node not in loop.members for each in routed.arrivals)
        if routed.stop and routed.stop[0] == loop.id:
            stop = loop.stops[routed.stop[1]]
            self._pass(loop.id, now, "pass" if isinstance(stop, BarPassed) else "fail", _kind(stop))
        elif loop.id in self._passing and (leaves or loop.id in routed.rounds):
            outcome = "fail" if routed.why == "sent-back" else _outcome(routed.result)
            met = routed.why == "edge" and outcome == "pass" and not routed.rounds
            bar = next((_kind(stop) for stop in loop.stops if met and isinstance(stop, BarPassed)), None)
            self._pass(loop.id, now, outcome, bar)

    def _asked(self, question: ev.Question, now: str) -> None:
        self._questions[question.id] = question
        if question.loop:
            self._pass(question.loop, now, "halt", question.code, question.message)
        else:
            self._add(_place(question), started=now, outcome="halt", text=question.message)

    def _answered(self, answer: ev.Answered, now: str, words: str) -> None:
        question = self._questions[answer.question]
        approval = "fail" if answer.option == "reject" else "pass"
        result = approval if edge_of(question) else gate_result(self._state, question, answer.option)
        self._add(_place(question), ended=now, outcome=result and _outcome(result), verdict=answer.option, text=words)

    def _ended(self, ending: ev.Ended, now: str) -> None:
        outcome = final_result(ending)
        for loop in sorted(self._passing):
            self._pass(loop, now, outcome)
        for node in stops_reached(self._state, self._routes):
            self._add(f"node:{node}", ended=now, outcome=outcome)
        self._add("graph", outcome="ending")
        self._add("graph", ended=now, outcome=outcome, text=f"{ending.outcome}. {ending.reason}")

    def _enter(self, node: str) -> None:
        self._passing.update(loop.id for loop in self._shape.loops_of(node))

    def _pass(self, loop: str, now: str, outcome: str, stop: str | None = None, text: str = "") -> None:
        self._passing.discard(loop)
        self._add(f"loop:{loop}", ended=now, outcome=outcome, round=self._rounds[loop], stop=stop, text=text)

    def _round_of(self, step: Step) -> int | None:
        return step.round if self._shape.loops_of(step.node) else None

    def _words(self, entry: Entry) -> str:
        told = narrate(self._state, entry)
        return told.text if told else ""

    def _add(self, at: str, **fields: object) -> None:
        given = {key: fields[key] for key in KEY_ORDER if fields.get(key) not in (None, "")}
        self.notes.append({"id": f"n-{len(self.notes) + 1:04}", "run": self._run_id, "at": at, **given})


def _outcome(result: str) -> str:
    """A verdict of a node's own is no failure."""
    return result if result in FAILURES else "pass"


def _place(question: ev.Question) -> str:
    if edge := edge_of(question):
        return f"edge:{edge}"
    return f"loop:{question.loop}" if question.loop else f"node:{question.node}"


def _kind(stop: Stop) -> str:
    return str(stop.__struct_config__.tag)
