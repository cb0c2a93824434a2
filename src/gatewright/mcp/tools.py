"""Each tool is a class. Its fields are its only arguments, and its docstring is what the model is told about it."""

import asyncio
import time
from typing import Annotated, ClassVar

from msgspec import Meta, Struct

from gatewright import GatewrightError, RunIndex
from gatewright.api.handing_over import HandOver, offered_patterns
from gatewright.mcp import replies
from gatewright.text import shown

LONGEST_WAIT = 50  # seconds. Clients give up on a call after a minute
POLL_SECONDS = 0.25
WITHOUT_NUL = r"^[^\x00]*$"  # which no command's argument can hold

_PATTERNS = {pattern.name: pattern.when_to_use for pattern in offered_patterns()}
_PatternName = Annotated[
    str,
    Meta(
        description=" ".join(f"`{name}`: {use}" for name, use in _PATTERNS.items()),
        extra_json_schema={"enum": list(_PATTERNS)},
    ),
]
_Word = Annotated[str, Meta(max_length=1_000, pattern=WITHOUT_NUL)]
_Text = Annotated[str, Meta(max_length=100_000, pattern=WITHOUT_NUL)]
_Offset = Annotated[int, Meta(ge=0, description="Where to go on, as the reply before this one says")]


class Tool(Struct, frozen=True, forbid_unknown_fields=True):
    only_reads: ClassVar[bool] = True

    async def reply(self, hand_over: HandOver) -> str:
        return await asyncio.to_thread(self.call, hand_over)

    def call(self, hand_over: HandOver) -> str:
        raise NotImplementedError


class Start(Tool, frozen=True):
    """Hand a task over, and get the run's name at once. Other agents build it in the background, from the last commit
    of the current branch. The project's checks and a critic judge it, and then it waits for the person's approval.
    This spends the person's money, within their limits. The agents see nothing of this conversation, so `goal` has to
    say all that they need. `allow` lists the only paths that may change, as in .gitignore.
    """

    only_reads = False
    goal: _Text
    name: _Word = ""
    pattern: _PatternName = "default"
    allow: Annotated[tuple[_Word, ...], Meta(max_length=100)] = ()

    def call(self, hand_over: HandOver) -> str:
        return replies.begun(hand_over.start(self.goal, self.pattern, self.name or None, self.allow))


class Review(Tool, frozen=True):
    """Have existing work checked and reviewed in the background, against the repository's main branch: the branch or
    commit `ref`, or else the working tree with its uncommitted changes. `goal` says what the work is meant to do.
    Nothing is edited and nothing lands. This spends the person's money. It returns a name at once, and `status` then
    has the findings.
    """

    only_reads = False
    ref: _Word = ""
    goal: _Text = ""

    def call(self, hand_over: HandOver) -> str:
        return replies.begun(hand_over.review(self.ref or None, self.goal or None))


class Status(Tool, frozen=True):
    """Show where a run stands: its checks, findings and cost, and what it is asking the person. Without `name`, list
    the latest runs. With `wait_seconds`, first wait up to that long for a running run to end or to ask something.
    """

    name: _Word = ""
    wait_seconds: Annotated[int, Meta(ge=0, le=LONGEST_WAIT)] = 0

    async def reply(self, hand_over: HandOver) -> str:
        if self.name and self.wait_seconds:
            # Not in a thread, which would go on waiting after the client has cancelled the call or gone.
            run, deadline = await asyncio.to_thread(hand_over.get, self.name), time.monotonic() + self.wait_seconds
            while time.monotonic() < deadline and (await asyncio.to_thread(run.summary)).state == "running":
                await asyncio.sleep(POLL_SECONDS)
        return await super().reply(hand_over)

    def call(self, hand_over: HandOver) -> str:
        if self.name:
            return replies.status(hand_over.get(self.name).status())
        unreadable: list[GatewrightError] = []
        return replies.listing(RunIndex(hand_over.store()).summaries(unreadable.append), unreadable)


class Diff(Tool, frozen=True):
    """Show a run's change so far: its files, and then the patch. A long reply comes in parts."""

    name: _Word
    offset: _Offset = 0

    def call(self, hand_over: HandOver) -> str:
        run = hand_over.get(self.name)
        return replies.part(replies.change(run.change(), run.diff()), self.offset)


class Log(Tool, frozen=True):
    """Show what has happened in a run, in order. With `step`, show what that step's agent or check printed. Of a long
    reply you get the end, unless you give an `offset`.
    """

    name: _Word
    step: Annotated[int, Meta(ge=0, le=10**9)] | None = None
    offset: _Offset | None = None

    def call(self, hand_over: HandOver) -> str:
        run = hand_over.get(self.name)
        if self.step is None:
            return replies.part(replies.log(run.log()), self.offset)
        return replies.part(run.output(self.step).read_text(encoding="utf-8", errors="replace"), self.offset)


class Steer(Tool, frozen=True):
    """Interrupt a running run's builder with a note. Its edits are kept. A note answers no question, so this is
    refused while the run is waiting for the person.
    """

    only_reads = False
    name: _Word
    message: _Text

    def call(self, hand_over: HandOver) -> str:
        run = hand_over.steer(self.name, self.message)
        return f"The note is recorded for the builder of {shown(run.name)}, which is {run.summary().state}."


TOOLS: dict[str, type[Tool]] = {tool.__name__.lower(): tool for tool in (Start, Status, Diff, Log, Steer, Review)}
