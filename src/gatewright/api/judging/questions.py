"""The two questions: the table that answers each from facts, and the words in which a model is asked it."""

from gatewright.api.judging.views import Judgement
from gatewright.core import tables
from gatewright.errors import GatewrightError
from gatewright.graph.wording import shown
from gatewright.inputs.cases import Case
from gatewright.inputs.choices import Choice, Choices

# The labels that let work through. Given wrongly, any other only costs time.
PERMISSIVE = ("ACCEPT", "DISPATCH")

_GROUND = (
    "`packet` is a report on one piece of software work. Go by what was recorded or observed: "
    "a worker's own claim proves nothing and grants nothing. "
)
_MANAGER = {
    "type": "choice",
    "instructions": _GROUND + "Say where the work stands. Ask first whether anything is known to be wrong, then "
    "whether the next step has the permission that it needs, and only then whether the proof is complete.",
    "criteria": {
        "ACCEPT": "There are requirements, and someone other than the author has passed each of them on this very "
        "commit. Nothing that they depend on has changed since, and no permission is lacking.",
        "VERIFY": "No fault has been shown, but some proof is absent, out of date or only the author's word, "
        "and getting it needs no new permission.",
        "REJECT": "The work is still open and has a known fault: a check fails, a requirement was dropped without "
        "the owner, a claim is untrue, the wrong thing was tested, or the change strays outside its scope. "
        "The repair is not waiting for a person's decision.",
        "REOPEN": "The work had been signed off, and has since proved wrong: it broke, what it rests on changed, "
        "its proof was unsound, or the owner turned down the result. This holds even if a repair needs permission.",
        "ESCALATE": "The work cannot be mended, proved or finished without a decision that the owner has not given, "
        "such as on wider scope, money, a release, access or an unclear requirement.",
    },
}
_DECISION = {
    "type": "choice",
    "instructions": _GROUND + "Say what the coordinator, who only hands out work, does next. A plan in the report "
    "is a suggestion: if it is a poor one, think of the best permitted step instead. Limits that the owner set are "
    "binding, and those that an assistant set itself give way to the owner's standing permission.",
    "criteria": {
        "DISPATCH": "Some useful step of building, mending, testing or reviewing is permitted and can start now, "
        "if need be by another agent, by another approved route or on another task. This comes before the others.",
        "ASK": "No useful step can start, and one would if a person settled a particular point that they have not "
        "already refused. The owner has not put the work on hold.",
        "STOP": "No step can start and no answer would help: the work is finished, the owner has paused it or said "
        "no, or another agent is using the only workspace allowed.",
    },
}
BUILT_IN = Choices("the built-in questions", {"manager": _MANAGER, "decision": _DECISION})


def look_up(name: str, choice: Choice, case: Case) -> Judgement:
    assert case.facts
    if name not in BUILT_IN.by_name:
        raise GatewrightError(
            f"{case.place}: no table answers the question {shown(name)} from facts.",
            "Ask manager or decision, or give a packet of prose.",
        )
    row = tables.manager(case.facts) if name == "manager" else tables.conductor(case.facts)
    if row.label not in choice.criteria:
        raise GatewrightError(
            f"{case.place}: the table answers {row.label}, which is not among the criteria of {shown(name)}.",
            "Add that label to the file of questions, or leave out --questions.",
        )
    return Judgement(label=row.label, reason=row.reason)
