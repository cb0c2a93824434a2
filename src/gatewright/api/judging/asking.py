"""One question about one case. Facts go to the tables, and only prose goes to a model."""

from collections.abc import Mapping
from pathlib import Path

from gatewright.api.judging.choosing import Chosen
from gatewright.api.judging.questions import look_up
from gatewright.api.judging.views import Advice, Judgement
from gatewright.errors import GatewrightError
from gatewright.inputs.cases import read_case, to_case
from gatewright.inputs.source import read_source


def ask(subject: str | Path | Mapping[str, object], question: str | None, chosen: Chosen) -> Judgement | Advice:
    choices = chosen.choices()
    if isinstance(subject, Mapping):
        case = to_case(subject, "The mapping")
    else:
        case = read_case(read_source(subject, Path(chosen.cwd)))
    name = question or case.question
    if not name:
        raise GatewrightError("No question is named.", f"Add --question {'|'.join(choices.by_name)}.")
    choice = choices.pick(name, "--question" if question else case.place)
    if case.facts:
        return look_up(name, choice, case)
    assert case.packet
    return chosen.adviser(case.place, packets=1).advise(choice, case.packet)
