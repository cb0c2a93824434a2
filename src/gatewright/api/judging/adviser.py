"""What a harness and a server have in common when they are asked about a packet."""

from typing import Protocol

from gatewright.api.judging.views import Advice, Bill
from gatewright.errors import GatewrightError
from gatewright.inputs.choices import Choice


class BadAnswer(GatewrightError):
    """The model answered, but not with one of the labels. Another packet may fare better."""


class Adviser(Protocol):
    name: str
    spent: Bill  # on every packet so far, answered or not

    def advise(self, choice: Choice, packet: str) -> Advice: ...
