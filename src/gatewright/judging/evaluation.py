"""This module puts labelled cases to the tables or to a model. All are checked before any is paid for."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.inputs.json_file import read_source
from gatewright.judging.asking import Chosen
from gatewright.judging.harness import Adviser, BadAnswer
from gatewright.judging.questions import PERMISSIVE, Case, Choice, Choices, look_up, read_cases
from gatewright.judging.results import Bill, Evaluation, Miss, Score
from gatewright.text import listed, shown

UNUSABLE = "(unusable)"


def evaluate(file: str | Path, question: str | None, chosen: Chosen, on_case: Callable[[int, int], None]) -> Evaluation:
    choices = chosen.choices()
    if question:
        choices.pick(question, "--question")
    source = read_source(file, Path(chosen.cwd))
    cases = [case for case in read_cases(source) if not question or case.question in (None, question)]
    if not cases:
        raise GatewrightError(f"{source.name} has no case for {shown(question)}.", "Leave out --question.")
    trials = [_trial(case, case.question or question, choices, chosen.names_a_model) for case in cases]
    if chosen.names_a_model:
        return _consult(chosen.adviser(source.name, len(trials)), trials, on_case)
    answers = [(trial, look_up(trial.question, trial.choice, trial.case)) for trial in trials]
    return score([Outcome(trial, answer.label, answer.reason) for trial, answer in answers], "the tables")


@dataclass(frozen=True)
class Trial:
    case: Case
    question: str
    choice: Choice
    expected: str


def _trial(case: Case, question: str | None, choices: Choices, for_model: bool) -> Trial:
    if not question:
        raise GatewrightError(f"{case.place}: the case names no question.", 'Add "question", or give --question.')
    choice = choices.pick(question, case.place)
    if case.label is None or case.label not in choice.criteria:
        problem = "the case has no label" if case.label is None else f"{shown(case.label)} is not a label of {question}"
        raise GatewrightError(f"{case.place}: {problem}.", f'Set "label" to {listed(choice.labels, "or")}.')
    if for_model and not case.packet:
        remedy = 'Add "packet", or name no model, so that the tables judge the facts.'
        raise GatewrightError(f"{case.place}: the case has no packet for the model.", remedy)
    if not for_model and not case.facts:
        remedy = 'Add "facts", or have the packets judged with --harness or --server.'
        raise GatewrightError(f"{case.place}: the case has no facts for the tables.", remedy)
    return Trial(case, question, choice, case.label)


def _consult(adviser: Adviser, trials: list[Trial], on_case: Callable[[int, int], None]) -> Evaluation:
    outcomes: list[Outcome] = []
    stopped = None
    try:
        for trial in trials:
            on_case(len(outcomes) + 1, len(trials))
            outcomes.append(_outcome(adviser, trial))
    except GatewrightError as error:
        if not outcomes:
            raise
        stopped = f"{trials[len(outcomes)].case.place}: {error}"  # the answers so far were paid for, so they are kept
    return score(outcomes, adviser.name, adviser.spent, len(trials) - len(outcomes), stopped)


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


def _outcome(adviser: Adviser, trial: Trial) -> Outcome:
    assert trial.case.packet
    try:
        advice = adviser.advise(trial.choice, trial.case.packet)
    except BadAnswer as error:
        return Outcome(trial, None, error.message)
    return Outcome(trial, advice.label, advice.reason, advice.confidence, advice.model)


# Comparing answers with labels
#
# An answer that cannot be used is a wrong one.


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
