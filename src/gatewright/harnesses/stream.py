"""A stream holds what a harness's output has said so far: what it has spent, what it is doing, and how it ended."""

import math
import os
import re
import shutil
import stat
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gatewright.events.program_records import HelperAllowance
from gatewright.events.replies import KINDS, Failure, Helpers, Reply, Share, Usage, failed
from gatewright.harnesses.result import LONGEST_TEXT, Json, parse_object
from gatewright.process.output import Lines
from gatewright.text import one_line, shorten

WORDS: dict[Failure, str] = {
    "not-logged-in": "was refused",
    "no-credit": "was refused",
    "no-model": "cannot use its model",
    "forgotten": "no longer has the conversation to continue",
    "overloaded": "was turned away by its provider",
    "usage-limit": "has reached its usage limit",
    "offline": "could not reach its provider",
}
NO_MODEL = re.compile(  # as the providers and the CLIs word it
    r"^model: |model_not_found|ModelNotFound|issue with the selected model|requires a newer version|"
    r"model identifier is invalid|"
    r"\bmodels?\b[^\n]{0,80}(is not (supported|available)|not found|does not exist)|have access to (the |this )?model",
    re.IGNORECASE,
)
MOST_REFUSED_CALLS = 20
CLAUDE_MODEL = re.compile(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d\d?))?")
CHUNK = 1_048_576
KEPT_DAYS = 30
OURS = re.compile(r"[0-9a-f-]{32,36}(\.db(-shm|-wal)?)?")


class Roster:
    def __init__(self) -> None:
        self.count = Helpers()
        self._seen: set[str] = set()
        self._active: set[str] = set()

    def begin(self, name: str, depth: int = 1) -> None:
        """Count a sub-agent that has started.

        One that is given more work after it has ended is still the same helper.
        """
        self._seen.add(name)
        self._active.add(name)
        self._recount(max(depth, 1))

    def end(self, name: str) -> None:
        self._active.discard(name)
        self._recount(0)

    def _recount(self, depth: int) -> None:
        active = len(self._active)
        self.count = Helpers(len(self._seen), active, max(self.count.peak, active), max(self.count.depth, depth))


class Stream(ABC):
    usage = Usage()
    model = ""
    action = ""
    conversation: str | None = None  # set as soon as a later dispatch could continue it
    conclusion: Reply | None = None  # the agent's own account of how it ended
    expected_code = 0  # the exit code that goes with that account
    in_tool_call = False
    refused_calls: tuple[str, ...] = ()
    hopeless = False  # waiting longer cannot change the conclusion

    @cached_property
    def helpers(self) -> Roster:
        return Roster()

    @abstractmethod
    def read(self, line: str) -> str:
        """Take in one line of standard output, and return what the log should show for it."""

    @abstractmethod
    def without_result(self) -> Reply:
        """Return the reply of an agent that exits 0 with no conclusion."""

    def read_error(self, line: str) -> None:  # noqa: B027
        """Take in one line of standard error, which is logged in any case."""

    def poll(self) -> None:  # noqa: B027
        """Look for news outside the output. Called up to fifty times a second, and once more after the exit."""

    def cancel(self) -> bool:
        """Ask the agent to stop, and return whether it has yet to. Called until it has, for two seconds at most."""
        return False


class EventStream(Stream):
    """This class reads output that is one JSON object a line."""

    def __init__(self, title: str, workspace: Path) -> None:
        self.title = title
        self.said = ""  # its latest words
        self._workspace = workspace
        self._calls: dict[str, str] = {}  # the tool calls that have no answer yet, each with its action

    @abstractmethod
    def handle(self, event: Json) -> list[str]:
        """Take in one event, and return its lines for the log."""

    def read(self, line: str) -> str:
        event = parse_object(line)
        try:
            entries = [line] if event is None else self.handle(event)
        except (AttributeError, LookupError, TypeError):  # another version may give an event another shape
            entries = [f"[not understood] {shorten(line, 500)}"]
        return "".join(f"{entry}\n" for entry in entries if entry)

    def without_result(self) -> Reply:
        return failed("crash", f"{self.title} exited without a result.", summary=self.said)

    def say(self, text: str) -> str:
        self.said = shorten(text.strip(), LONGEST_TEXT)
        return self.said

    def begin_call(self, call: str, tool: str, subject: str) -> str:
        self.in_tool_call = True
        self.action = self._calls[call] = self._action(tool, subject)
        return f"> {shorten(self.action, 2_000)}"

    def end_call(self, call: str, error: str | None = None, *, is_refused: bool = False) -> str:
        if (action := self._calls.pop(call, "")) and is_refused:
            self.note_refusal(action)
        self.in_tool_call = bool(self._calls)
        return "" if error is None else f"  failed: {one_line(error, 300)}"

    def note_refusal(self, tool: str, subject: str = "") -> None:
        refused = dict.fromkeys([*self.refused_calls, one_line(self._action(tool, subject))])
        self.refused_calls = tuple(refused)[:MOST_REFUSED_CALLS]

    def _action(self, tool: str, subject: str) -> str:
        return f"{tool} {subject.replace(f'{self._workspace}/', '')}".strip()

    def conclude(self, reply: Reply) -> list[str]:
        self.conclusion = reply
        return [
            "" if reply.summary == self.said else reply.summary,
            *(f"{finding.id}: {finding.message}" for finding in reply.findings),
            reply.problem,
            f"[{reply.ending}: {reply.verdict}]" if reply.verdict else f"[{reply.ending}]",
        ]

    def failed(self, failure: Failure, reason: str, resets_at: float | None = None) -> Reply:
        is_forbidden = failure == "not-logged-in" and "access to" in reason  # some providers answer 403
        if (failure == "crash" or is_forbidden) and NO_MODEL.search(reason):
            failure = "no-model"
        # A CLI may pass on the provider's JSON as it came.
        reason = re.sub(r'\{.*"(?:message|detail)": ?"((?:[^"\\]|\\.)*)".*\}', r"\1", reason[:2_000], flags=re.DOTALL)
        problem = f"{self.title} {WORDS.get(failure, 'failed')}: {one_line(reason, 500)}"
        return failed(failure, problem, summary=self.said, resets_at=resets_at)

    def give_up(self, reply: Reply) -> None:
        """End it now, where it would retry for minutes to no purpose."""
        self.conclusion, self.hopeless = reply, True
        if not self.usage.turns:
            self.usage = Usage(usd=0.0)


def failure_of(status: object) -> Failure:
    """Return what a provider's HTTP status means, if it says no more."""
    known: dict[object, Failure] = {
        401: "not-logged-in",
        402: "no-credit",
        403: "not-logged-in",
        429: "overloaded",
    }
    return (known.get(status) or ("overloaded" if status >= 500 else "crash")) if isinstance(status, int) else "crash"


# Limiting the sub-agents that a harness starts by itself


def breach(allowance: HelperAllowance | None, count: Helpers) -> str:
    """Say how the allowance has been exceeded, if it has. Nothing that happens later undoes that."""
    if allowance is None or not count.started:
        return ""
    if not allowance.total:
        return "It was stopped for starting a sub-agent, when its task's team left it none."
    if count.started > allowance.total:
        return (
            f"It was stopped for starting {count.started} sub-agents, when its task's team left it {allowance.total}."
        )
    if count.peak > allowance.at_once:
        return f"It was stopped for running {count.peak} sub-agents at once, when it may run {allowance.at_once}."
    if count.depth > allowance.depth:
        return "It was stopped because one of its sub-agents started another."
    return ""


# Adding up the model responses of one dispatch, and pricing those that the harness does not


class Meter:
    def __init__(self, provider: str | None, own_cap: float | None = None) -> None:
        """`provider` is genai-prices' name for it. `own_cap` is the dollars at which the harness stops by itself."""
        # Slow to import, so it is done before the agent starts, when no stop can be kept waiting.
        import genai_prices

        self._prices = genai_prices
        self._provider = provider
        self._own_cap = math.inf if own_cap is None else own_cap
        self._responses: dict[str, Share] = {}
        self._ours: set[str] = set()  # the responses that the harness gave no price for
        self._guessed: set[str] = set()  # those of them that are priced like another model

    @property
    def turns(self) -> int:
        return len(self._responses)

    def note(self, response: str, share: Share) -> Usage:
        """Note a response, and return the total so far.

        A response may be noted several times, and its highest figures count.
        """
        seen = self._responses.setdefault(response, Share(share.model))
        highest = replace(seen, **{kind: max(getattr(seen, kind), getattr(share, kind)) for kind in KINDS})
        if share.usd is not None:
            self._responses[response] = replace(highest, usd=share.usd)
            self._ours.discard(response)
            self._guessed.discard(response)
        elif highest != seen:
            self._responses[response] = replace(highest, usd=self._price(response, highest))
            self._ours.add(response)
        return self.total()

    def total(self) -> Usage:
        shares = self._responses.values()
        sure = sum(share.usd or 0 for name, share in self._responses.items() if name not in self._guessed)
        # A guess may be several times too high, so it never has an agent stopped that knows its own true price.
        usd = max(sure, min(sum(share.usd or 0 for share in shares), self._own_cap))
        # A sum that lacks the main model would pass for the cost, and be far too low.
        priced = bool(shares) and next(iter(shares)).usd is not None
        return Usage(
            usd=round(usd, 12) if priced else None,
            tokens=sum(share.tokens for share in shares),
            turns=self.turns,
            estimated=priced and bool(self._ours),
            shares=by_model(shares),
        )

    def _price(self, response: str, share: Share) -> float | None:
        """Return a response's price.

        A model that the bundled list lacks is priced like its newest relative, or else like the main one.
        """
        usage = self._prices.Usage(
            input_tokens=share.input + share.cache_read + share.cache_write,
            cache_read_tokens=share.cache_read,
            cache_write_tokens=share.cache_write,
            output_tokens=share.output,
        )
        main = next(iter(self._responses.values())).model
        for name in (share.model, _newest_relative(share.model), main, _newest_relative(main)):
            with suppress(LookupError, ValueError):
                usd = float(self._prices.calc_price(usage, name, provider_id=self._provider).total_price)
                if name != share.model:
                    self._guessed.add(response)
                return usd
        return None


def by_model(shares: Iterable[Share]) -> tuple[Share, ...]:
    totals: dict[str, Share] = {}
    for share in shares:
        total = totals.get(share.model, Share(share.model, usd=0.0))
        usd = None if share.usd is None or total.usd is None else round(total.usd + share.usd, 12)
        totals[share.model] = replace(total, usd=usd, **{k: getattr(total, k) + getattr(share, k) for k in KINDS})
    return tuple(totals.values())


def _newest_relative(model: str) -> str:
    """Return the newest model of the same family.

    Only Claude's names say which models are of one family, and so of much the same price.
    """
    from genai_prices.data_snapshot import get_snapshot

    words = re.findall("[a-z]+", model.lower())
    listed = [
        each.id for provider in get_snapshot().providers if provider.id == "anthropic" for each in provider.models
    ]
    relatives = [match for name in listed if (match := CLAUDE_MODEL.fullmatch(name)) and match["family"] in words]
    return max(relatives, key=lambda name: (int(name["major"]), int(name["minor"] or 0)))[0] if relatives else model


# Reading a file of JSON lines as it grows, for a harness that reports its usage only there


class Follower:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._lines = Lines()

    def news(self) -> list[Json]:
        """Return the objects that have been added since the last call."""
        found: list[Json] = []
        try:
            # An agent can write here, and a pipe in the file's place must not hold the engine up.
            with os.fdopen(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                facts = os.fstat(file.fileno())
                while stat.S_ISREG(facts.st_mode) and self._offset < facts.st_size:
                    if not (data := os.pread(file.fileno(), CHUNK, self._offset)):
                        break
                    self._offset += len(data)
                    found += filter(None, map(parse_object, self._lines.add(data)))
        except OSError:  # it has not been made yet
            pass
        return found


# Deleting the old conversations that a harness keeps only because Gatewright has it do so


def prune(transcripts: Path) -> None:
    """Delete old transcripts.

    It goes by age, since the folder serves every repository and no journal knows them all.
    """
    for entry in transcripts.glob("*"):
        with suppress(OSError):  # another dispatch is at it too
            if OURS.fullmatch(entry.name) and time.time() - entry.lstat().st_mtime > KEPT_DAYS * 86_400:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
