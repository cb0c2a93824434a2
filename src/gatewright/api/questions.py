"""Says what each answer to a question does, and how to give it from a shell."""

import shlex

from msgspec import to_builtins

from gatewright.api import views
from gatewright.core import limits
from gatewright.core.events import Question
from gatewright.core.state import State
from gatewright.graph.document import Gate

MEANINGS = {
    "retry": "try again",
    "recheck": "check and review the work again as it stands",
    "allow": "let this run change those paths",
    "continue": "allow one more round",
    "cancel": "end the run, and keep its work on its branch",
}


def question_view(state: State, question: Question) -> views.Question:
    node = state.shape.nodes[question.node]
    results = state.shape.options(node) if question.code == "gate" and isinstance(node, Gate) else {}
    return views.Question(
        run=state.spec.name,
        id=question.id,
        code=question.code,
        node=question.node,
        message=question.message,
        candidate=question.candidate,
        options={option: "" if results else _meaning(question, option) for option in question.options},
        refusals=tuple(option for option, result in results.items() if result == "fail"),
        commands=tuple(f"gatewright {_command(state, question, option, results)}" for option in question.options),
    )


def _meaning(question: Question, option: str) -> str:
    return MEANINGS.get(option) or f"raise the budget to {limits.amount(*_raised(question))}"


def _command(state: State, question: Question, option: str, results: dict[str, str]) -> str:
    name = state.spec.name
    answer = f"answer {name} {shlex.quote(option)}"
    if results:
        first = option == next(other for other in results if results[other] == results[option])
        shortcuts = {"pass": f"approve {name}", "fail": f'reject {name} -m "what to change"'}
        return shortcuts.get(results[option], answer) if first else answer
    if option == "raise":
        measure, total = _raised(question)
        return f"resume {name} " + (
            f"--budget-usd {total:.10g}" if measure == "usd" else f"--limit {measure}={total:.10g}"
        )
    return {"retry": f"resume {name}", "continue": f"resume {name} --rounds 1", "cancel": f"cancel {name}"}.get(
        option, answer
    )


def _raised(question: Question) -> tuple[str, float]:
    ((measure, total),) = to_builtins(question.raise_to).items()
    return measure, total
