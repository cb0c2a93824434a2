"""Putting labelled cases to the tables or to a model. All are checked before any is paid for."""

from collections.abc import Callable
from pathlib import Path

from gatewright.api.judging.adviser import Adviser, BadAnswer
from gatewright.api.judging.choosing import Chosen
from gatewright.api.judging.questions import look_up
from gatewright.api.judging.scoring import Outcome, Trial, score
from gatewright.api.judging.views import Evaluation
from gatewright.errors import GatewrightError
from gatewright.graph.wording import listed, shown
from gatewright.inputs.cases import Case, read_cases
from gatewright.inputs.choices import Choices
from gatewright.inputs.source import read_source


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


def _outcome(adviser: Adviser, trial: Trial) -> Outcome:
    assert trial.case.packet
    try:
        advice = adviser.advise(trial.choice, trial.case.packet)
    except BadAnswer as error:
        return Outcome(trial, None, error.message)
    return Outcome(trial, advice.label, advice.reason, advice.confidence, advice.model)
