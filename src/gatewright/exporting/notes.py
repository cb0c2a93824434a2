"""This module retells a run's events as the format's run notes.

A note never depends on later events, so notes are only added.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from gatewright.core.limits import amount
from gatewright.core.state import Place, Step
from gatewright.events import events as ev, jobs
from gatewright.events.records import Question
from gatewright.graph.document import BarPassed, Loop, Stop, StopNode
from gatewright.journal.store import Entry
from gatewright.programs.state import FAILED, FINISHED, the_program
from gatewright.text import drawable
from gatewright.views.log import narrate
from gatewright.views.progress import NodeResult, Outcome, ProgressReader, RunRecord, edge_of, final_outcome

Note = dict[str, Any]
KEY_ORDER = ("started", "ended", "outcome", "verdict", "round", "stop", "evidence", "cost", "text")
FORMAT_WORDS = {"next": "pending", "waiting": "halted"}  # for the states that the format does not tell apart


def run_notes(entries: Sequence[Entry], run_id: str) -> list[Note]:
    teller = _Teller(entries[0], run_id)
    for entry in entries[1:]:
        teller.tell(entry)
    return teller.notes


class _Teller:
    def __init__(self, first: Entry, run_id: str) -> None:
        assert isinstance(first.event, ev.RunStarted)
        self.notes: list[Note] = []
        self._tracker = ProgressReader(first.event)
        self._state = self._tracker.state
        self._shape = self._state.shape
        self._run_id = run_id
        self._now = _time(first)
        self._started: dict[int, str] = {}
        self._rounds: dict[str, int] = {}  # as they were before the event that is being told
        self._passing: set[str] = set()  # the loops with a pass that has no note yet
        self._add("graph", started=self._now, text=first.event.spec.goal)

    def tell(self, entry: Entry) -> None:
        self._now = _time(entry)
        self._rounds = {loop: counters.round for loop, counters in self._state.work.loops.items()}
        if isinstance(entry.event, ev.Reported):
            self._reported(entry.event)
        results = self._tracker.follow(entry.event)
        told = narrate(self._state, entry)
        words = told.text if told else ""
        match event := entry.event:
            case ev.StepStarted():
                self._step_started(self._state.ledger.steps[event.step])
            case ev.StepFinished() if results:
                step = self._state.ledger.steps[event.step]
                self._dispatch_finished(step, results[step.place], words)
            case ev.Routed():
                self._undispatched(results)
                self._routed(event, words)
            case ev.Asked():
                self._asked(event.question)
            case ev.Answered():
                self._answered(event, results, words)
            case ev.Ended():
                self._undispatched(results)
                self._ended(event)
            case _ if words:
                at = f"node:{event.node}" if isinstance(event, ev.Repeated) else "graph"
                self._add(at, ended=self._now, text=words)

    def _reported(self, news: ev.Reported) -> None:
        """Note how a task has ended. The rest is in its own run's notes."""
        program, now = the_program(self._state), news.status
        if now.stage in (*FINISHED, *FAILED) and now.stage != program.status(news.task).stage:
            text = f"task {news.task}: {now.stage}{f' as {now.landed[:10]}' if now.landed else ''}"
            self._add(
                f"node:{program.node}", ended=self._now, cost={"measure": "usd", "amount": now.usage.usd}, text=text
            )

    def _step_started(self, step: Step) -> None:
        if jobs.is_dispatch(step.job):
            self._started[step.id] = self._now
            self._enter(step.node)
            self._at_step(step, "", started=self._now, outcome="started")

    def _dispatch_finished(self, step: Step, result: NodeResult, words: str) -> None:
        self._at_step(
            step,
            words,
            started=self._started[step.id],
            ended=self._now,
            outcome=result.outcome,
            verdict=step.reply and step.reply.verdict,
            evidence=[f"output of {step.job.check.command}"] if isinstance(step.job, jobs.RunCheck) else None,
            cost={"measure": "usd", "amount": step.spent["usd"]} if isinstance(step.job, jobs.RunAgent) else None,
        )

    def _at_step(self, step: Step, words: str, **fields: object) -> None:
        item = f"item {step.copy}: {', '.join(self._state.work.visits[step.place].items)}" if step.copy else ""
        in_round = step.round if self._shape.loops_of(step.node) else None
        self._add(f"node:{step.node}", round=in_round, text=f"{item}\n{words}".strip(), **fields)

    def _undispatched(self, results: Mapping[Place, NodeResult]) -> None:
        for (node, _), result in results.items():
            self._add(f"node:{node}", ended=self._now, outcome=result.outcome)

    def _routed(self, routed: ev.Routed, words: str) -> None:
        if words and routed.why != "edge":  # the graph does not show why the work went that way
            self._add("graph", ended=self._now, text=words)
        for loop in self._open_loops():
            self._end_pass(loop, routed)
        for arrival in routed.arrivals:
            self._enter(arrival.node)

    def _end_pass(self, loop: Loop, routed: ev.Routed) -> None:
        """Note the end of a loop's pass.

        A pass ends at a back edge, at a stop, or where the last of its branches leaves the loop.
        """
        if routed.stop and routed.stop[0] == loop.id:
            stop = loop.stops[routed.stop[1]]
            self._pass(loop.id, "pass" if isinstance(stop, BarPassed) else "fail", _kind(stop))
        elif loop.id in routed.rounds:
            self._pass(loop.id, "pass" if routed.result == "pass" else "fail")
        elif all(node not in loop.members for node, _ in self._state.work.visits):
            met = self._leaves_well(routed)
            bar = next((_kind(stop) for stop in loop.stops if met and isinstance(stop, BarPassed)), None)
            self._pass(loop.id, "pass" if met else "fail", bar)

    def _leaves_well(self, routed: ev.Routed) -> bool:
        targets = [self._shape.nodes[arrival.node] for arrival in routed.arrivals]
        if routed.source is None or any(isinstance(node, StopNode) and node.outcome == "halt" for node in targets):
            return False
        only_routes = routed.source in self._shape.checks and not self._shape.is_required(routed.source)
        result = self._tracker.results.get((routed.source, routed.copy), NodeResult("pass"))
        return routed.why != "sent-back" and (only_routes or result.outcome == "pass")

    def _asked(self, question: Question) -> None:
        if question.loop:
            self._pass(question.loop, "halt", question.code, question.message)
        else:
            self._add(self._place(question), started=self._now, outcome="halt", text=question.message)

    def _answered(self, answer: ev.Answered, results: Mapping[Place, NodeResult], words: str) -> None:
        question = self._state.owner.asked[answer.question].question
        outcome = next((result.outcome for result in results.values()), None)
        if edge_of(self._state, question):
            outcome = "fail" if answer.option in question.refusals else "pass"
        self._add(self._place(question), ended=self._now, outcome=outcome, verdict=answer.option, text=words)

    def _ended(self, ending: ev.Ended) -> None:
        outcome = final_outcome(ending)
        for loop in self._open_loops():
            self._pass(loop.id, outcome)
        self._add("graph", outcome="ending")
        self._add("graph", ended=self._now, outcome=outcome, text=f"{ending.outcome}. {ending.reason}")

    def _enter(self, node: str) -> None:
        self._passing.update(loop.id for loop in self._shape.loops_of(node))

    def _open_loops(self) -> list[Loop]:
        loops = (loop for loop in self._shape.graph.loops if loop.id in self._passing)
        return sorted(loops, key=lambda loop: len(loop.members))

    def _pass(self, loop: str, outcome: Outcome, stop: str | None = None, text: str = "") -> None:
        self._passing.discard(loop)
        self._add(f"loop:{loop}", ended=self._now, outcome=outcome, round=self._rounds[loop], stop=stop, text=text)

    def _place(self, question: Question) -> str:
        if edge := edge_of(self._state, question):
            return f"edge:{edge}"
        return f"loop:{question.loop}" if question.loop else f"node:{question.node}"

    def _add(self, at: str, **fields: object) -> None:
        given = {key: fields[key] for key in KEY_ORDER if fields.get(key) not in (None, "")}
        self.notes.append({"id": f"n-{len(self.notes) + 1:04}", "run": self._run_id, "at": at, **given})


def _time(entry: Entry) -> str:
    return datetime.fromtimestamp(entry.at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _kind(stop: Stop) -> str:
    return str(stop.__struct_config__.tag)


# PROGRESS.md, which tells a person where a run stands


def progress_page(record: RunRecord, notes: Sequence[Note], run_id: str) -> str:
    sections = {
        f"# Run {run_id}": _summary(record),
        "## Goal": _verbatim(record.status.goal),
        "## Nodes": _nodes(record),
        "## Loops": _loops(record, notes),
        "## Waiting for": _awaited(record),
        "## Ending": _verbatim(record.status.reason),
        "## Amendments": (),
    }
    return "\n".join("\n".join([title, "", *(list(lines) or ["None."]), ""]) for title, lines in sections.items())


def _summary(record: RunRecord) -> Iterator[str]:
    status, spent = record.status, record.status.spent
    yield f"- Name: `{status.name}`"
    yield f"- Graph: `{record.state.shape.graph.id}`"
    yield f"- State: {status.state}"
    yield f"- Round: {status.round}"
    yield f"- Dispatches: {spent.dispatches}"
    yield f"- Cost: {amount('usd', spent.usd)}{' (estimated)' if spent.estimated else ''}"
    yield f"- Candidate: `{status.candidate}`"
    yield f"- Landed: {f'`{status.landed}`' if status.landed else 'no'}"


def _nodes(record: RunRecord) -> Iterator[str]:
    yield from ("| Node | State | Dispatches |", "|---|---|---|")
    for name, node in record.progress.nodes.items():
        yield f"| `{name}` | {FORMAT_WORDS.get(node.state, node.state)} | {node.dispatches} |"


def _loops(record: RunRecord, notes: Sequence[Note]) -> Iterator[str]:
    last_pass = {note["at"]: note for note in notes if "round" in note}
    for loop, round_now in record.progress.rounds.items():
        note = last_pass.get(f"loop:{loop}")
        tested = f"after round {note['round']}, {note.get('stop', 'none')} was due" if note else "none yet"
        dispatches = amount("dispatches", record.state.work.loops[loop].spent["dispatches"])
        yield f"- `{loop}`: round {round_now}, {dispatches}. Last stop test: {tested}."


def _awaited(record: RunRecord) -> Iterator[str]:
    for index, question in enumerate(record.status.questions):
        yield from [""] if index else []
        yield from (f"Question {question.id} ({question.code}) at `{question.node}`:", "")
        yield from _verbatim("\n".join([question.message, "", *question.commands]))


def _verbatim(text: str) -> Iterable[str]:
    """Return the text as an indented block, in which nothing is markup and which no text can close."""
    return (f"    {drawable(line)}".rstrip() for line in text.splitlines())
