"""Says what each answer to a question does, and how to give it from a shell."""

import shlex

from msgspec import to_builtins

from gatewright.api import views
from gatewright.core import limits
from gatewright.core.decisions import approval
from gatewright.core.events import Question
from gatewright.core.state import State

MEANINGS = {
    "retry": "try again",
    "recheck": "check and review the work again as it stands",
    "allow": "let this run change those paths",
    "delegate": "have the last writer resolve it",
    "run": "run the step",
    "done": "it has been done: go on without running it",
    "stop": "leave the loop",
    "cancel": "end the run, and keep its work on its branch",
}


def question_view(state: State, question: Question) -> views.Question:
    which = f" --question {question.id}" if len(state.questions) > 1 else ""
    commands = [_command(state.spec.name, question, option, which) for option in question.options]
    if question.code in ("step", "conflict"):
        commands.append(f"edit {state.spec.name}")
    return views.Question(
        run=state.spec.name,
        id=question.id,
        code=question.code,
        node=question.node,
        message=question.message,
        candidate=question.candidate,
        options={option: _meaning(question, option) for option in question.options},
        refusals=question.refusals,
        commands=tuple(f"gatewright {command}" for command in commands),
    )


def _meaning(question: Question, option: str) -> str:
    match question.code, option:
        case "gate" | "step", _:
            return ""  # the graph's own words
        case "budget", "raise":
            return f"raise the budget to {limits.amount(*_raised(question))}"
        case code, "continue":
            return "allow one more round" if code == "max-iterations" else "let the loop go on"
    return MEANINGS[option]


def _command(name: str, question: Question, option: str, which: str) -> str:
    match question.code, option:
        case "gate", _ if option == approval(question):
            return f"approve {name}{which}"
        case "gate", _ if (option,) == question.refusals[:1]:
            return f'reject {name}{which} -m "what to change"'
        case "gate" | "step", _:
            pass
        case "budget", "raise":
            measure, total = _raised(question)
            return f"resume {name} {'--budget-usd ' if measure == 'usd' else f'--limit {measure}='}{total:.10g}"
        case "max-iterations", "continue":
            return f"resume {name} --rounds 1"
        case _, "retry":
            return f"resume {name}"
        case _, "cancel":
            return f"cancel {name}"
    return f"answer {name} {shlex.quote(option)}{which}"


def _raised(question: Question) -> tuple[str, float]:
    ((measure, total),) = to_builtins(question.raise_to).items()
    return measure, total
