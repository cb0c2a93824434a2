"""Says what each answer to a question does, and how to give it from a shell."""

import shlex

from msgspec import to_builtins

from gatewright.api import pull_requests, views
from gatewright.core import limits
from gatewright.core.decisions import approval, edit_at
from gatewright.core.records import PROGRAM, Question
from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.graph.document import Gate, StopNode
from gatewright.graph.shape import Shape

MEANINGS = {
    "retry": "try again",
    "afresh": "start it without the earlier conversation",
    "recheck": "run the failed checks again on the work as it stands",
    "review": "have the work reviewed again as it stands",
    "rework": "send the work back to its writer",
    "allow": "let this run change those paths",
    "deny": "have it do without them",
    "reply": "answer it",
    "proceed": "go on with what it has handed in",
    "run": "run the step",
    "done": "it has been done: go on without running it",
    "replan": "have a new plan made",
    "accept": "go on with the work as it is",
    "stop": "leave the loop",
    "cancel": "end the run, and keep its work on its branch",
}
OF_A_PROGRAM = {
    ("base-red", "continue"): "start the tasks all the same",
    ("base-red", "retry"): "test the target again, as it is now",
    ("environment", "continue"): "start the tasks all the same",
    ("environment", "retry"): "check the target again, once you have seen to it",
    ("network", "continue"): "start the tasks all the same",
    ("certification", "retry"): "accept what has changed, and go on",
    ("plan", "retry"): "look again, once you have mended it",
    ("plan", "ignore"): "go on with the tasks as they were",
    ("failed", "retry"): "take up those that ended, and read the source again",
    ("failed", "skip"): "go on without these tasks",
}
NOTES = {"reply": ' -m "your answer"', "rework": ' -m "what to change"', "replan": ' -m "what to change"'}


def question_view(state: State, question: Question) -> views.Question:
    commands = [_command(state.spec.name, question, option) for option in question.options]
    if question.code in ("step", "conflict"):
        commands.append(f"edit {state.spec.name}")
    return views.Question(
        run=state.spec.name,
        id=question.id,
        code=question.code,
        node=question.node,
        message=question.message,
        candidate=question.candidate,
        options={
            option: pull_requests.meaning(question, option) or _meaning(state, question, option)
            for option in question.options
        },
        refusals=question.refusals,
        commands=tuple(f"gatewright {command}" for command in commands),
        task=state.spec.member.task if state.spec.member else None,
        can_edit=_can_edit(state),
    )


def _can_edit(state: State) -> bool:
    try:
        edit_at(state, opened_at=state.candidate.commit)
    except GatewrightError:
        return False
    return True


def _meaning(state: State, question: Question, option: str) -> str:
    match question.code, option:
        case "gate", _:
            return _consequence(state.shape, question, option)
        case "step", _:
            return ""  # the graph's own words
        case "budget", "raise":
            return f"raise the budget to {limits.amount(*_raised(question))}"
        case "environment", "retry" if not question.subject.startswith(PROGRAM):
            return "try again, once you have seen to it"
        case "network", "allow":
            return f"let this repository's runs reach {', '.join(question.hosts)}, and try again"
        case "banned", _ if option != "cancel":
            return f"use {option} in its place"
        case pair if pair in OF_A_PROGRAM and question.subject.startswith(PROGRAM):
            return OF_A_PROGRAM[pair]
        case _, "cancel" if state.spec.member:
            return "end this task, and let the others go on"
        case code, "continue":
            return "allow one more round" if code == "max-iterations" else "let the loop go on"
    return MEANINGS[option]


def _consequence(shape: Shape, question: Question, option: str) -> str:
    """A gate's options are the graph's own words. Only what they might not lead one to expect is added."""
    gate = shape.nodes[question.node]
    if isinstance(gate, Gate) and not question.subject:
        onward = [edge.to for edge in shape.selected(gate.id, shape.options(gate)[option])]
    else:
        onward = [] if option in question.refusals else [shape.edges[question.subject].to]
    if final := [node for node in onward if shape.is_irreversible(node)]:
        return f"starts {', '.join(final)}, which cannot be undone"
    ends = option in question.refusals and all(isinstance(shape.nodes[node], StopNode) for node in onward)
    return "ends the run" if ends else ""


def _command(name: str, question: Question, option: str) -> str:
    """A command that is pasted hours later must not answer a question that its user has never seen."""
    which = f"--question {question.id}"
    match question.code, option:
        case "gate", _ if option == approval(question):
            return f"approve {name} {which}"
        case "gate", _ if (option,) == question.refusals[:1]:
            return f'reject {name} {which} -m "your reasons"'
        case "gate" | "step", _:
            return f"answer {name} {shlex.quote(option)} {which}"
        case "budget", "raise":
            measure, total = _raised(question)
            return f"resume {name} {'--budget-usd ' if measure == 'usd' else f'--limit {measure}='}{total:.10g}"
        case "max-iterations", "continue":
            return f"resume {name} --rounds 1"
        case _, "retry":
            return f"resume {name}"
        case _, "cancel":
            return f"cancel {name}"
    return f"answer {name} {shlex.quote(option)} {which}{NOTES.get(option, '')}"


def _raised(question: Question) -> tuple[str, float]:
    ((measure, total),) = to_builtins(question.raise_to).items()
    return measure, total
