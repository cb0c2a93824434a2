"""An agent may ask a question, or for more scope. Only a person's answer grants anything."""

from gatewright.core import moves, scope
from gatewright.core.events import Event, Repeated
from gatewright.core.records import PETITION, Feedback
from gatewright.core.reply import Reply
from gatewright.core.state import State, Visit

SAID = {"allow": "Those paths may now be changed.", "deny": "Those paths must stay as they are."}


def hear(state: State, visit: Visit, reply: Reply) -> Event | None:
    answer = visit.answers.get(PETITION)
    if answer and answer.option == "proceed":
        return None
    if answer:
        return _tell(visit, reply, f"{SAID.get(answer.option, '')} {answer.note}".strip())
    barred = _barred(state, visit, reply)
    why = [Feedback("It says", text) for text in [reply.question or reply.summary] if text]
    # Nobody is asked for what is allowed already, or twice for the same.
    if paths := scope.ungranted(state.spec, state.granted, barred):
        message = moves.explain(f"{visit.node} asks to change {', '.join(paths)}.", why)
        return moves.ask(state, visit, "scope", message, ["allow", "deny"], subject=PETITION, paths=paths)
    if barred and visit.step and visit.step.opened < state.granted_at:
        return _tell(visit, reply, SAID["allow"])  # it worked without knowing of the grant
    if reply.question:
        message = f"{visit.node} has a question.\n{reply.question}"
        options = ["reply", "proceed", *moves.rework(state, visit)]
        return moves.ask(state, visit, "question", message, options, subject=PETITION)
    return None


def _tell(visit: Visit, reply: Reply, said: str) -> Event:
    asked = reply.question or f"to change {', '.join(reply.scope)}"
    return Repeated(visit.node, "answered", f"You asked: {asked}\nThe person answered: {said}", visit.copy)


def _barred(state: State, visit: Visit, reply: Reply) -> list[str]:
    if not (reply.scope and state.shape.edits(visit.node)):
        return []
    barred = {*scope.out_of_scope(state.spec, reply.scope), *scope.trespasses(state.shape, visit.node, reply.scope)}
    return [path for path in reply.scope if path in barred - state.denied]
