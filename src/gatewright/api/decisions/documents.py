"""Makes a document of each decision, and one more whenever the program has changed without any."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import replace

from gatewright.api.decisions.graph import Graph
from gatewright.api.decisions.terms import Code, Decision, Json
from gatewright.api.decisions.walk import Journals, Walk
from gatewright.api.narration import headline
from gatewright.core.program.phases import ProgramState, program_state

ENDED = ("stopped", "completed")
NO_COMMAND = "No operator command is behind this decision."


def documents(journals: Journals) -> Iterator[Json]:
    walk = Walk(journals)
    writer = Writer(walk)
    for entry in journals.program[1:]:
        for decision in walk.take(entry):
            if walk.board.attachment:  # the limits with which it was started come first, and are no command
                yield from writer.write(decision, entry.at)
        if walk.board.attachment and writer.has_news():
            yield from writer.write(Decision(writer.outlook()), entry.at)


class Writer:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._graph = Graph(walk)
        self._revision = 0
        self._shown: object = None
        self._withheld: list[Decision] = []

    def has_news(self) -> bool:
        return self._shown != self._view(self._state("graph_snapshot"))

    def outlook(self) -> str:
        state, board = self._walk.state, self._walk.board
        said = state.ending.reason if state.ending else next((q.message for q in state.questions.values()), "")
        done = sum(card.is_done for card in board.cards.values())
        word = program_state(state, board).replace("attention_required", "waiting for a person")
        word = "a draft" if word == "draft" else word
        return f"The program is {word}, with {done} of {len(board.cards)} tasks done. {headline(said)}".strip()

    def write(self, decision: Decision, at: float) -> Iterator[Json]:
        """The protocol allows no action while certification fails, so what ends meanwhile is acknowledged after it."""
        if failures := self._walk.board.failures:
            self._withheld += [decision] if decision.action else []
            reason = f"The program must be certified again: {', '.join(failures)}. {decision.reason}"
            waiting = replace(decision, reason=reason, code="recertification_required", action=None, receipt=None)
            yield self._document(waiting, at)
            return
        withheld, self._withheld = self._withheld, []
        for each in (*withheld, decision):
            yield self._document(each, at)

    def _document(self, decision: Decision, at: float) -> Json:
        state = self._state(decision.code)
        self._shown, self._revision = self._view(state), self._revision + 1
        return {
            "schemaVersion": 1,
            "kind": "effects" if decision.code == "mutable_phase" else "wait",
            "decisionCode": decision.code,
            "action": deepcopy(decision.action) or {"kind": "wait"},  # actions share parts, and a reader may change one
            "certificationFailures": list(self._walk.board.failures),
            "programRevision": self._revision - 1,
            "programState": state,
            "operatorDecision": _operator_decision(decision),
            "reason": decision.reason,
            "wakeConditions": self._wake_conditions(),
            "graph": self._graph.at(at, [decision.receipt] if decision.receipt else []),
        }

    def _state(self, code: Code) -> ProgramState:
        """The protocol ties three codes to one state, although here the other tasks go on."""
        state = program_state(self._walk.state, self._walk.board)
        needs_attention = self._walk.board.failures or code in ("admission_blocked", "budget_exhausted")
        return "attention_required" if needs_attention and state not in ENDED else state

    def _view(self, state: ProgramState) -> object:
        walk, board = self._walk, self._walk.board
        return state, board.failures, walk.source_digest, self._graph.head, len(board.cards), len(board.unfinished)

    def _wake_conditions(self) -> list[str]:
        walk = self._walk
        if (state := program_state(walk.state, walk.board)) in ENDED:
            return []
        if state in ("paused", "attention_required") and not walk.state.is_busy:
            return ["operator_intent"]
        is_watched = walk.source.kind in ("plan", "bd", "beads-file")
        return ["effect_receipt", "operator_intent", *["beads_changed"] * is_watched]


def _operator_decision(decision: Decision) -> Json:
    if decision.refusal:
        return {"status": "rejected", "code": "invalid_state", "message": decision.refusal.reason}
    return {"status": "accepted", "code": "accepted", "message": decision.reason if decision.is_command else NO_COMMAND}
