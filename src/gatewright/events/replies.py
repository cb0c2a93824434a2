"""A reply is what a harness brings back from one dispatch of an agent."""

from typing import Literal

from msgspec import Struct


class Record(Struct, frozen=True, omit_defaults=True):
    """A record is a value that is stored in the journal.

    A field added later needs a default, so that old journals still open.
    """


KINDS = ("input", "output", "cache_read", "cache_write")


class Share(Record, frozen=True):
    """A share is what one model used."""

    model: str
    input: int = 0  # apart from the cache
    output: int = 0  # reasoning included
    cache_read: int = 0
    cache_write: int = 0
    usd: float | None = None

    @property
    def tokens(self) -> int:
        return self.input + self.output + self.cache_read + self.cache_write


class Helpers(Record, frozen=True):
    """This record counts the sub-agents that a harness has started by itself."""

    started: int = 0
    active: int = 0
    peak: int = 0
    depth: int = 0


class Resources(Record, frozen=True):
    """This record holds what a step's processes have taken of the machine."""

    cpu_ms: int = 0
    memory_mib: int = 0  # at their peak
    disk_mib: int = 0  # read and written


class Usage(Record, frozen=True):
    """Usage is the total of one dispatch so far."""

    usd: float | None = None  # None is unknown, which is not zero
    tokens: int = 0
    turns: int = 0
    estimated: bool = False  # priced by us from tokens, not reported by the harness
    shares: tuple[Share, ...] = ()  # by model, if the harness tells them apart
    helpers: Helpers = Helpers()

    @property
    def has_begun(self) -> bool:
        """Return whether a model has answered. Some harnesses tell only one of these figures."""
        return bool(self.usd or self.tokens or self.turns)


class Finding(Record, frozen=True):
    id: str
    message: str
    severity: Literal["blocking", "minor"] | None = None  # None leaves it to the verdict
    place: str = ""  # such as a file and a line


class Response(Record, frozen=True):
    """A response is a writer's answer to one finding."""

    id: str
    message: str
    is_disputed: bool = False  # it holds that nothing needs to change


Ending = Literal[
    "finished",  # it did its turn, with or without a verdict
    "crashed",  # it failed, ran out of time or fell silent
    "interrupted",  # we stopped it, or it stopped at the budget that we gave it
    "limited",  # it was turned away: try again later, and not before `resets_at`
    "unavailable",  # not installed, not logged in or out of credit: no retry can help
    "offline",  # it could not reach its provider
]
Failure = Literal[
    "not-installed",
    "not-logged-in",
    "no-credit",
    "no-model",  # the provider or the plan lacks the model
    "forgotten",  # the conversation that it was to continue is gone
    "overloaded",  # the provider is, or wants fewer requests for a moment
    "usage-limit",  # the account's allowance is used up until a reset
    "offline",
    "silence",
    "timeout",
    "crash",
    "helpers",  # it started more sub-agents than its task's team allows
]
ENDINGS: dict[Failure, Ending] = {
    "not-installed": "unavailable",
    "not-logged-in": "unavailable",
    "no-credit": "unavailable",
    "no-model": "unavailable",
    "forgotten": "unavailable",
    "overloaded": "limited",
    "usage-limit": "limited",
    "offline": "offline",
    "silence": "crashed",
    "timeout": "crashed",
    "crash": "crashed",
    "helpers": "crashed",
}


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
    conversation: str | None = None  # the harness's name for it, if a later dispatch can continue it
    question: str = ""  # for the person
    scope: tuple[str, ...] = ()  # files and folders that it asks to be allowed to change
    failure: Failure | None = None  # which, among those with its ending
    refused_hosts: tuple[str, ...] = ()  # that the sandbox kept it from
    refused_calls: tuple[str, ...] = ()  # tool calls that its own CLI would not make
    test_changes: str = ""  # why it has changed or removed tests of the base
    leaves_old_failures: bool = False  # it says that the tests which fail on the base are not its job
    responses: tuple[Response, ...] = ()


def failed(failure: Failure, problem: str, *, summary: str = "", resets_at: float | None = None) -> Reply:
    return Reply(ENDINGS[failure], failure=failure, problem=problem, summary=summary, resets_at=resets_at)
