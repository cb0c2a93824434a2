"""Asking a choice server about a packet. Nothing in its reply is believed until it has been checked."""

from typing import Annotated, Literal

import msgspec

from gatewright.agents.output import one_line
from gatewright.api.judging.adviser import BadAnswer
from gatewright.api.judging.endpoint import PATH, Endpoint
from gatewright.api.judging.refusals import refusal
from gatewright.api.judging.transport import LARGEST_REPLY, post
from gatewright.api.judging.views import Advice, Bill
from gatewright.graph.wording import listed, shown
from gatewright.inputs.choices import Choice

TIMEOUT = 10.0
MODEL = "jev-latest"
ID = "label"  # some models were trained on this id, with the state {"packet": ...}, and on nothing else
ROUNDING = 0.05

Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0, le=10**15)]


class _Answer(msgspec.Struct):
    type: Literal["choice"]
    choice: str
    probabilities: dict[str, Share]
    confidence: Share | None = None


class _Answers(msgspec.Struct):
    answer: _Answer = msgspec.field(name=ID)


class _Usage(msgspec.Struct):
    input_tokens: Count | None = None
    output_tokens: Count | None = None


class _Reply(msgspec.Struct):
    model: str
    answers: _Answers
    usage: _Usage


class ServerAdviser:
    def __init__(self, endpoint: Endpoint, model: str, timeout: float) -> None:
        self.name = endpoint.url.removesuffix(PATH)
        self.spent = Bill()
        self._endpoint = endpoint
        self._model = model
        self._timeout = timeout

    def advise(self, choice: Choice, packet: str) -> Advice:
        request = {"model": self._model, "state": {"packet": packet}, "questions": {ID: msgspec.to_builtins(choice)}}
        response = post(self._endpoint, request, self._timeout)
        if not 200 <= response.status < 300:
            raise refusal(self._endpoint, response)
        reply = self._decode(response.body)
        cost = Bill(tokens=(reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0))
        self.spent += cost
        answer = reply.answers.answer
        if problem := _inconsistency(answer, choice):
            raise self._malformed(f"answers.{ID}.{problem}")
        top, options = answer.probabilities[answer.choice], len(choice.labels)
        return Advice(
            label=answer.choice,
            reason=f"The model gives this a probability of {top:.2f}. A choice server does not say why.",
            by=self.name,
            model=one_line(reply.model),
            probabilities=answer.probabilities,
            # Each server means something else by its own figure.
            confidence=round(max(0.0, (options * top - 1) / (options - 1)), 4),
            cost=cost,
        )

    def _decode(self, body: bytes) -> _Reply:
        if len(body) > LARGEST_REPLY:
            raise self._malformed(f"it is larger than {LARGEST_REPLY:,} bytes")
        try:
            return msgspec.json.decode(body, type=_Reply)
        except msgspec.ValidationError as error:
            raise self._malformed(str(error).replace("- at `$.", "at `")) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            text = self._endpoint.without_key(body.decode(errors="replace"))
            raise self._malformed(f"it is not JSON: {shown(text)}") from None

    def _malformed(self, problem: str) -> BadAnswer:
        return BadAnswer(
            f"The reply of {self._endpoint.url} cannot be used: {one_line(self._endpoint.without_key(problem), 400)}.",
            "Check that --server speaks the choice API, or try another --model.",
        )


def _inconsistency(answer: _Answer, choice: Choice) -> str:
    shares = answer.probabilities
    if answer.choice not in choice.criteria:
        return f"choice is {shown(answer.choice)}, not {listed(choice.labels, 'or')}"
    if unknown := [label for label in shares if label not in choice.criteria]:
        return f"probabilities has {shown(unknown[0])}, which was not offered"
    if abs(sum(shares.values()) - 1) > ROUNDING:
        return f"probabilities add up to {sum(shares.values()):.2f}, not 1"
    if shares.get(answer.choice, 0) < max(shares.values()):
        return f"choice is {shown(answer.choice)}, which is not the likeliest label"
    return ""
