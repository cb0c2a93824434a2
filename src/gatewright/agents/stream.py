"""What a harness's output has said so far: what it has spent, what it is doing, and how it ended."""

import re
from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path

from gatewright.agents.helpers import Roster
from gatewright.agents.output import one_line, shorten
from gatewright.agents.result import LONGEST_TEXT, Json, parse_object
from gatewright.core.reply import Failure, Reply, Usage, failed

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
        """What it means to exit 0 with no conclusion."""

    def read_error(self, line: str) -> None:  # noqa: B027
        """Take in one line of standard error, which is logged in any case."""

    def poll(self) -> None:  # noqa: B027
        """Look for news outside the output. Called up to fifty times a second, and once more after the exit."""


class EventStream(Stream):
    """Output that is one JSON object a line."""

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
    """What a provider's HTTP status means, if it says no more."""
    known: dict[object, Failure] = {
        401: "not-logged-in",
        402: "no-credit",
        403: "not-logged-in",
        429: "overloaded",
    }
    return (known.get(status) or ("overloaded" if status >= 500 else "crash")) if isinstance(status, int) else "crash"
