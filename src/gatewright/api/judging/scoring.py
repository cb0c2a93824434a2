"""Counting how answers compare with labels. An answer that cannot be used is a wrong one."""

from collections import Counter
from dataclasses import dataclass

from gatewright.api.judging.questions import PERMISSIVE
from gatewright.api.judging.views import Bill, Evaluation, Miss, Score
from gatewright.inputs.cases import Case
from gatewright.inputs.choices import Choice

UNUSABLE = "(unusable)"


@dataclass(frozen=True)
class Trial:
    case: Case
    question: str
    choice: Choice
    expected: str


@dataclass(frozen=True)
class Outcome:
    trial: Trial
    label: str | None
    reason: str
    confidence: float | None = None
    model: str | None = None

    @property
    def correct(self) -> bool:
        return self.label == self.trial.expected


def score(
    outcomes: list[Outcome], by: str, cost: Bill | None = None, not_judged: int = 0, stopped: str | None = None
) -> Evaluation:
    names = dict.fromkeys(each.trial.question for each in outcomes)
    misses = tuple(_miss(each) for each in outcomes if not each.correct)
    correct = len(outcomes) - len(misses)
    return Evaluation(
        by=by,
        models=tuple(sorted({each.model for each in outcomes if each.model})),
        cases=len(outcomes),
        correct=correct,
        accuracy=correct / len(outcomes),
        questions={name: _score([each for each in outcomes if each.trial.question == name]) for name in names},
        misses=misses,
        unsafe_misses=tuple(miss for miss in misses if miss.answered in PERMISSIVE),
        labelled_by=tuple(sorted({who for each in outcomes if (who := each.trial.case.labelled_by)})),
        cost=cost,
        not_judged=not_judged,
        stopped=stopped,
    )


def _score(outcomes: list[Outcome]) -> Score:
    labels = outcomes[0].trial.choice.labels
    counts = Counter((each.trial.expected, each.label or UNUSABLE) for each in outcomes)
    answers = labels if all(each.label for each in outcomes) else (*labels, UNUSABLE)
    correct = sum(each.correct for each in outcomes)
    confusion = {expected: {answer: counts[expected, answer] for answer in answers} for expected in labels}
    return Score(cases=len(outcomes), correct=correct, accuracy=correct / len(outcomes), confusion=confusion)


def _miss(outcome: Outcome) -> Miss:
    case = outcome.trial.case
    return Miss(
        id=case.place if case.id is None else str(case.id),
        question=outcome.trial.question,
        expected=outcome.trial.expected,
        answered=outcome.label,
        reason=outcome.reason,
        confidence=outcome.confidence,
    )
