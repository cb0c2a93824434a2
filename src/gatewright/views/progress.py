"""This module follows a run's events to tell what each node came to, which the state forgets once the work has moved
on.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gatewright.assembly.states import group_of, new_state
from gatewright.core import evidence
from gatewright.core.fold import apply
from gatewright.core.state import Place, State, Step, Visit
from gatewright.drawing.scene import NodeProgress, NodeState, Progress
from gatewright.engine.store import RunStore
from gatewright.events import events as ev, jobs
from gatewright.events.events import RunStarted
from gatewright.events.records import Question
from gatewright.graph.document import Gate, StopNode
from gatewright.journal.store import Entry
from gatewright.programs.state import ProgramState, program_in
from gatewright.views.status import status
from gatewright.views.types import Status

Outcome = Literal["pass", "fail", "invalid-evidence", "halt"]
STATES: dict[Outcome, NodeState] = {"pass": "passed", "fail": "failed", "invalid-evidence": "failed", "halt": "halted"}
# Of a node's copies, the one whose state comes first here speaks for it.
URGENCY: tuple[NodeState, ...] = ("waiting", "running", "next", "halted", "failed", "passed")


class NodeResult(NamedTuple):
    outcome: Outcome
    label: str = ""  # a verdict or an answer other than pass and fail


class ProgressReader:
    def __init__(self, started: ev.RunStarted) -> None:
        self.state = new_state(started)
        self.results: dict[Place, NodeResult] = {}  # the latest
        self._decided: set[Visit] = set()
        self._gathered: list[Visit] = []  # at success stops, which share the run's ending
        self._items: dict[str, int] = {}
        self._edges: Counter[str] = Counter()
        self._reached: set[str] = set()
        self._stops: list[tuple[str, int]] = []

    def follow(self, event: ev.Event) -> dict[Place, NodeResult]:
        """Return the results that the event brought."""
        before = dict(self.state.work.visits)
        results = self._foreseen(event)
        apply(self.state, event)
        match event:
            case ev.Repeated():
                self._decided.discard(before[event.node, event.copy])
            case ev.StepFinished() if jobs.is_dispatch((step := self.state.ledger.steps[event.step]).job):
                results = {step.place: _of_dispatch(self.state, step)}
            case ev.Routed():
                self._routed(event, before)
        self.results |= results
        self._decided.update(before[place] for place in results if place in before and results[place].outcome != "halt")
        return results

    def _foreseen(self, event: ev.Event) -> dict[Place, NodeResult]:
        """Return the results that have to be read before the event takes their visit or their question away."""
        match event:
            case ev.Answered():
                question = self.state.owner.questions[event.question]
                if result := _of_answer(self.state, question, event):
                    return {(question.node, question.copy): result}
            case ev.Routed(source=str(source), why="edge" | "reviewed"):
                # A merge, a lead, or a step that a person has settled, has no result but that the work goes on.
                visit = self.state.work.visits[source, event.copy]
                if visit.settled or visit not in self._decided:
                    return {visit.place: NodeResult("pass")}
            case ev.Ended():
                return self._at_the_end(event)
        return {}

    def _at_the_end(self, ending: ev.Ended) -> dict[Place, NodeResult]:
        results = {}
        for visit in (*self._gathered, *self.state.work.visits.values()):
            is_told = visit in self._decided or self.results.get(visit.place) == NodeResult("halt")
            if isinstance(self.state.shape.nodes[visit.node], StopNode):
                results[visit.place] = NodeResult(final_outcome(ending))
            elif not is_told and (visit.begun or visit.node == ending.node):
                results[visit.place] = NodeResult("halt")
        return results

    def _routed(self, routed: ev.Routed, before: dict[Place, Visit]) -> None:
        self._reached.update(arrival.node for arrival in routed.arrivals)
        self._stops += [routed.stop] if routed.stop else []
        match routed.why, routed.source:
            # Work that moves for another reason also names edges, but only for the evidence that they bring.
            case "edge", _:
                self._edges.update(edge for arrival in routed.arrivals for edge in arrival.edges)
            case "items", str(source):
                self._forget(source)
                self._items[source] = len(routed.arrivals)
            case "gathered", str(source):
                self._gathered.append(before[source, routed.copy])
        for arrival in routed.arrivals:
            if not arrival.copy and self._items.pop(arrival.node, 0):
                self._forget(arrival.node)

    def _forget(self, node: str) -> None:
        """Drop a node's earlier results.

        The results of a node's items and those of the node as a whole take each other's place.
        """
        self.results = {place: result for place, result in self.results.items() if place[0] != node}

    def progress(self, run_state: str) -> Progress:
        state = self.state
        seen: dict[Place, tuple[NodeState, str]] = {
            place: (STATES[result.outcome], result.label) for place, result in self.results.items()
        }
        seen |= {place: ("next", "") for place, visit in state.work.visits.items() if visit not in self._decided}
        seen |= {
            step.place: ("running" if run_state == "running" else "next", "") for step in state.ledger.running.values()
        }
        edges = {question.id: edge_of(state, question) for question in state.owner.questions.values()}
        for question in (question for question in state.owner.questions.values() if not edges[question.id]):
            seen[question.node, question.copy] = "waiting", "" if question.code in ("gate", "step") else question.code
        dispatches = Counter(step.node for step in state.ledger.steps.values() if jobs.is_dispatch(step.job))
        copies: dict[str, list[tuple[NodeState, str]]] = {node: [] for node in state.shape.nodes}
        for (node, _), each in seen.items():
            copies[node].append(each)
        nodes = {node: _summed(each, dispatches[node], self._items.get(node, 0)) for node, each in copies.items()}
        if program := program_in(state):
            nodes[program.node] = _with_tasks(nodes[program.node], program, run_state)
        entered = [loop.id for loop in state.shape.graph.loops if self._reached.intersection(loop.members)]
        return Progress(
            run=state.spec.name,
            state=run_state,
            nodes=nodes,
            edges=dict(self._edges),
            awaited_edges=tuple(filter(None, edges.values())),
            rounds={loop: state.work.loops[loop].round for loop in entered},
            stops=tuple(dict.fromkeys(self._stops)),
        )


def final_outcome(ending: ev.Ended) -> Outcome:
    return "pass" if ending.outcome == "succeeded" else "halt"


def edge_of(state: State, question: Question) -> str | None:
    return question.subject if question.subject in state.shape.edges else None


def _summed(copies: list[tuple[NodeState, str]], dispatches: int, items: int) -> NodeProgress:
    if not copies:
        return NodeProgress(state="pending", dispatches=dispatches)
    state, detail = min(copies, key=lambda copy: URGENCY.index(copy[0]))
    done = sum(each in ("passed", "failed") for each, _ in copies) if items else 0
    return NodeProgress(state=state, detail=detail, dispatches=dispatches, items=items, items_done=done)


def _with_tasks(node: NodeProgress, program: ProgramState, run_state: str) -> NodeProgress:
    """Show a program's lead as its tasks stand."""
    state = node.state
    if program.open and state == "next":
        state = "running" if run_state == "running" else "waiting" if run_state == "waiting" else state
    done = sum(task_state.is_done for task_state in program.tasks.values())
    return replace(node, state=state, items=len(program.tasks), items_done=done)


def _of_dispatch(state: State, step: Step) -> NodeResult:
    match step.outcome:
        case jobs.Checked(passed=passed):
            return NodeResult("pass" if passed else "fail")
        case jobs.Worked(reply=reply, candidate=made) if reply.ending == "finished":
            if evidence.malformation(state, step) or (made and evidence.flaws(state.work.visits[step.place].candidate)):
                return NodeResult("fail")
            known = reply.verdict in state.shape.verdicts(state.shape.agents[step.node])
            return _of_verdict(
                state, state.work.visits[step.place], reply.verdict if reply.verdict and known else "pass"
            )
        case jobs.Worked(reply=reply) if reply.ending == "crashed":
            return NodeResult("fail")
    return NodeResult("halt")


def _of_answer(state: State, question: Question, answer: ev.Answered) -> NodeResult | None:
    node, option = state.shape.nodes[question.node], answer.option
    if question.code == "step":
        return _of_verdict(state, state.work.visits[node.id, question.copy], "pass" if option == "done" else option)
    if question.code != "gate" or question.subject or not isinstance(node, Gate):
        return None
    result = state.shape.options(node)[option]
    return NodeResult("fail" if option in question.refusals else "pass", "" if result in ("pass", "fail") else result)


def _of_verdict(state: State, visit: Visit, verdict: str) -> NodeResult:
    """Return a verdict's result. A bar's command overrules a critic's pass."""
    if verdict == "invalid-evidence":
        return NodeResult("invalid-evidence", verdict)
    bar = state.shape.bar_checks(visit.node) if state.shape.agents[visit.node].is_critic else ()
    if verdict == "fail" or (verdict == "pass" and evidence.failures(state, visit.candidate, bar)):
        return NodeResult("fail")
    return NodeResult("pass", "" if verdict == "pass" else verdict)


# Reading a run's events together with the state that they add up to, even while its engine goes on appending


@dataclass(frozen=True)
class RunRecord:
    entries: list[Entry]
    state: State
    status: Status
    progress: Progress


def read_record(store: RunStore, name: str) -> RunRecord:
    history = store.history(name)
    entries = history.entries()
    started, *events = (entry.event for entry in entries)
    assert isinstance(started, RunStarted)
    tracker = ProgressReader(started)
    for event in events:
        tracker.follow(event)
    now = status(store, group_of(store, history), history, started.spec.name)
    return RunRecord(entries, tracker.state, now, tracker.progress(now.state))
