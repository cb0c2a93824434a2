"""These classes are what `judge` returns. `--json` prints these as they are, so fields are only ever added."""

from gatewright.errors import GatewrightError
from gatewright.views.types import View


class Judgement(View, frozen=True, kw_only=True):
    """A judgement is the tables' answer to facts."""

    label: str
    reason: str


class Bill(View, frozen=True, kw_only=True):
    usd: float | None = None  # a server names no price, and that is not zero
    tokens: int = 0
    estimated: bool = False

    def __add__(self, other: "Bill") -> "Bill":
        known = [usd for usd in (self.usd, other.usd) if usd is not None]
        usd = round(sum(known), 12) if known else None
        return Bill(usd=usd, tokens=self.tokens + other.tokens, estimated=self.estimated or other.estimated)

    def __str__(self) -> str:
        price = "price unknown" if self.usd is None else f"{'~' * self.estimated}${self.usd:,.4f}"
        return f"{price}, {self.tokens:,} tokens" if self.tokens else price


class Advice(View, frozen=True, kw_only=True):
    """Advice is a model's answer to a packet.

    It is not a Judgement, so that typed code cannot take one for the other.
    """

    label: str
    reason: str
    advice: bool = True
    by: str
    model: str | None
    probabilities: dict[str, float] | None = None
    confidence: float | None = None
    cost: Bill


class Miss(View, frozen=True, kw_only=True):
    id: str
    question: str
    expected: str
    answered: str | None  # None if the answer could not be used
    reason: str
    confidence: float | None


class Score(View, frozen=True, kw_only=True):
    cases: int
    correct: int
    accuracy: float
    confusion: dict[str, dict[str, int]]  # by the expected label, then by the answer


class Evaluation(View, frozen=True, kw_only=True):
    by: str
    models: tuple[str, ...]
    cases: int  # those that were judged
    correct: int
    accuracy: float
    questions: dict[str, Score]
    misses: tuple[Miss, ...]
    unsafe_misses: tuple[Miss, ...]
    labelled_by: tuple[str, ...]
    cost: Bill | None
    not_judged: int
    stopped: str | None  # why some were not


class NoAnswer(GatewrightError):
    """The input was sound, but the model could not be reached, failed, or ran out of time or money."""
