"""An agent may ask a question, or for more scope. Only a person's answer grants anything."""

from gatewright.core import moves, scope
from gatewright.core.events import PETITION, Event, Feedback
from gatewright.core.reply import Reply
from gatewright.core.state import State, Visit


def hear(state: State, visit: Visit, reply: Reply) -> Event | None:
    answer = visit.answers.get(PETITION)
    if answer and answer.option == "proceed":
        return None
    if answer:
        said = {"allow": "Those paths may now be changed.", "deny": "Those paths must stay as they are."}
        asked = reply.question or f"to change {', '.join(reply.scope)}"
        told = f"You asked: {asked}\nThe person answered: {said.get(answer.option, '')} {answer.note}"
        return moves.repeat(visit, "answered", 0, told)
    why = [Feedback("It says", text) for text in [reply.question or reply.summary] if text]
    if paths := _wanted(state, visit, reply):
        message = moves.explain(f"{visit.node} asks to change {', '.join(paths)}.", why)
        return moves.ask(state, visit, "scope", message, ["allow", "deny"], subject=PETITION, paths=paths)
    if reply.question:
        message = f"{visit.node} has a question.\n{reply.question}"
        options = ["reply", "proceed", *moves.rework(state, visit)]
        return moves.ask(state, visit, "question", message, options, subject=PETITION)
    return None


def _wanted(state: State, visit: Visit, reply: Reply) -> tuple[str, ...]:
    """Nobody is asked for what is allowed already, or twice for the same."""
    if not (reply.scope and state.shape.edits(visit.node)):
        return ()
    barred = {*scope.out_of_scope(state.spec, reply.scope), *scope.trespasses(state.shape, visit.node, reply.scope)}
    return scope.ungranted(state.spec, state.granted, (path for path in reply.scope if path in barred - state.denied))
