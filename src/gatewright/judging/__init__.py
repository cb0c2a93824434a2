"""This package answers the manager's and the conductor's questions outside any run. It needs no repository."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypedDict, Unpack

from gatewright.judging.results import (
    Advice as Advice,
    Evaluation as Evaluation,
    Judgement as Judgement,
    NoAnswer as NoAnswer,
)


class JudgeOptions(TypedDict, total=False):
    """These are the options of `gatewright judge`."""

    cwd: str | Path
    questions: str | Path | None
    harness: str | None
    server: str | None
    model: str | None
    key_env: str | None
    timeout: float | None
    budget_usd: float | None


def judge(
    subject: str | Path | Mapping[str, object], *, question: str | None = None, **options: Unpack[JudgeOptions]
) -> Judgement | Advice:
    """Return the tables' answer to facts, or a model's advice on a packet.

    A string names a file, and `-` standard input.
    """
    from gatewright.judging.asking import Chosen, ask

    return ask(subject, question, Chosen(**options))


def evaluate_judge(
    cases: str | Path,
    *,
    question: str | None = None,
    on_case: Callable[[int, int], None] = lambda number, total: None,
    **options: Unpack[JudgeOptions],
) -> Evaluation:
    """Score the tables on a file of labelled cases or, if a harness, server or model is named, score that."""
    from gatewright.judging.asking import Chosen
    from gatewright.judging.evaluation import evaluate

    return evaluate(cases, question, Chosen(**options), on_case)
