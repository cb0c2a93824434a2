"""What a harness brings back from one dispatch of an agent."""

from typing import Literal

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """A value that is stored in the journal. A field added later needs a default, so that old journals still open."""


class Usage(Record, frozen=True):
    """The total of one dispatch so far."""

    usd: float | None = None  # None is unknown, which is not zero
    tokens: int = 0
    turns: int = 0
    estimated: bool = False  # priced by us from tokens, not reported by the harness


class Finding(Record, frozen=True):
    id: str
    message: str


Ending = Literal[
    "finished",  # it did its turn, with or without a verdict
    "crashed",  # it failed, ran out of time or fell silent
    "interrupted",  # we stopped it, or it stopped at the budget that we gave it
    "limited",  # a usage limit: try again at `resets_at`
    "unavailable",  # not installed, not logged in or out of credit: no retry can help
    "offline",  # it could not reach its provider
]


class Reply(Record, frozen=True):
    ending: Ending
    usage: Usage = Usage()
    verdict: str | None = None  # only ever from structured output
    summary: str = ""
    findings: tuple[Finding, ...] = ()
    commit_message: str = ""
    problem: str = ""  # in plain words, why it did not finish, or why its result could not be read
    resets_at: float | None = None
    model: str = ""
    items: tuple[str, ...] = ()  # pieces of work, for a node that runs once for each
    score: float | None = None  # of progress: higher is better
    conversation: str | None = None  # the harness's name for it, if it was kept for a `shared` edge
    question: str = ""  # for the person
    scope: tuple[str, ...] = ()  # files and folders that it asks to be allowed to change
