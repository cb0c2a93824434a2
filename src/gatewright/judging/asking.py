"""This module turns the options into questions, and puts each to the tables, a harness or a server."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.inputs.json_file import read_source
from gatewright.judging.harness import Adviser
from gatewright.judging.questions import BUILT_IN, Choices, look_up, read_case, read_choices, to_case
from gatewright.judging.results import Advice, Judgement

LONGEST_TIMEOUT = 86_400


@dataclass(frozen=True, kw_only=True)
class Chosen:
    cwd: str | Path = "."
    questions: str | Path | None = None
    harness: str | None = None
    server: str | None = None
    model: str | None = None
    key_env: str | None = None
    timeout: float | None = None
    budget_usd: float | None = None

    def __post_init__(self) -> None:
        if self.harness is not None and self.server is not None:
            raise GatewrightError("--harness and --server each name who is asked.", "Give only one of them.")
        if self.key_env is not None and self.server is None:
            raise GatewrightError("--key-env is for --server.", "A harness gets its key by `pass_env` in its settings.")
        if self.budget_usd is not None and self.server is not None:
            raise GatewrightError("A server names no price, so --budget-usd cannot be kept.", "Leave it out.")
        if self.timeout is not None and not 0 < self.timeout <= LONGEST_TIMEOUT:
            raise GatewrightError(f"--timeout is {self.timeout:g}.", f"Give seconds, above 0 and to {LONGEST_TIMEOUT}.")
        if self.budget_usd is not None and not 0 < self.budget_usd < float("inf"):
            raise GatewrightError(f"--budget-usd is {self.budget_usd:g}.", "Give a number of dollars above 0.")

    @property
    def names_a_model(self) -> bool:
        return (self.harness, self.server, self.model) != (None, None, None)

    def choices(self) -> Choices:
        return BUILT_IN if self.questions is None else read_choices(read_source(self.questions, Path(self.cwd)))

    def adviser(self, place: str, packets: int) -> Adviser:
        return self._harness(place, packets) if self.server is None else self._server(self.server)

    def _server(self, address: str) -> Adviser:
        from gatewright.judging.harness import TIMEOUT
        from gatewright.judging.server import MODEL, ServerAdviser, find_endpoint

        return ServerAdviser(find_endpoint(address, self.key_env), self.model or MODEL, self.timeout or TIMEOUT)

    def _harness(self, place: str, packets: int) -> Adviser:
        from gatewright.judging.harness import TIMEOUT, USD_A_PACKET, HarnessAdviser, read_settings

        settings = read_settings(Path(self.cwd))
        name = settings.default_harness if self.harness is None else self.harness
        if name is None:
            raise GatewrightError(
                f"{place} is read as prose, which only a model can judge, and none is named.",
                "Add --harness claude or --server URL. If you meant facts, write them as one JSON object.",
            )
        budget = self.budget_usd or USD_A_PACKET * packets
        return HarnessAdviser(name, settings, self.model, self.timeout or TIMEOUT, budget)


# Asking one question about one case
#
# Facts go to the tables, and only prose goes to a model.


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
