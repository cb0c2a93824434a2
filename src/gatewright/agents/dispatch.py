"""What all harnesses share: send the prompt, follow the output, know when to give up, and say how it ended."""

import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from gatewright.agents.environment import inherited
from gatewright.agents.output import Excerpt, Lines, Log, one_line, open_log
from gatewright.agents.process import Ending, Launch, supervise
from gatewright.core.config import HarnessConfig
from gatewright.core.reply import Reply, Usage

GRACE = 3.0  # for an agent to exit after its result


class Stream(ABC):
    """What one harness's standard output has said so far."""

    usage = Usage()
    model = ""
    action = ""
    conclusion: Reply | None = None  # the agent's own account of how it ended
    expected_code = 0  # the exit code that goes with that account
    in_tool_call = False
    hopeless = False  # waiting longer cannot change the conclusion

    @abstractmethod
    def read(self, line: str) -> str:
        """Take in one line, and return what the log should show for it."""

    @abstractmethod
    def without_result(self) -> Reply:
        """What it means to exit 0 with no conclusion."""


def configured(launch: Launch, config: HarnessConfig, defaults: Mapping[str, str]) -> Launch:
    # A name that is already in `launch.env` keeps that value, which has been cleaned of the checkout.
    return dataclasses.replace(launch, env={**defaults, **inherited(config.pass_env), **launch.env, **config.env})


class Dispatch:
    def __init__(
        self, stream: Stream, silence: float, on_usage: Callable[[Usage], None], on_action: Callable[[str], None]
    ) -> None:
        self._stream = stream
        self._silence = silence
        self._on_usage = on_usage
        self._on_action = on_action
        self._lines = Lines()
        self._stderr = Excerpt(head=0, tail=2_000)
        self._heard_at = self._concluded_at = time.monotonic()
        self._fell_silent = False
        self._log: Log

    def run(self, argv: Sequence[str], stdin: str, launch: Launch) -> Reply:
        with open_log(launch.log) as self._log:
            code, ending = supervise(argv, launch, self, stdin.encode(errors="replace"))
            self._read(self._lines.finish())
        return replace(self._reply(code, ending, launch), usage=self._stream.usage, model=self._stream.model)

    def on_stdout(self, data: bytes) -> None:
        self._read(self._lines.add(data))
        self._heard_at = time.monotonic()

    def on_stderr(self, data: bytes) -> None:
        self._stderr.add(data)
        self._log.add(data)
        self._heard_at = time.monotonic()

    def has_heard_enough(self) -> bool:
        now = time.monotonic()
        if self._stream.conclusion:
            return self._stream.hopeless or now - self._concluded_at > GRACE
        self._fell_silent = not self._stream.in_tool_call and now - self._heard_at > self._silence
        return self._fell_silent

    def _read(self, lines: list[str]) -> None:
        stream = self._stream
        action, conclusion = stream.action, stream.conclusion
        shown = []
        for line in lines:
            usage = stream.usage
            shown.append(stream.read(line))
            if stream.usage != usage:
                self._on_usage(stream.usage)
        self._log.add("".join(shown).encode(errors="replace"))
        if stream.conclusion is not conclusion:
            self._concluded_at = time.monotonic()
        if stream.action != action:
            self._on_action(one_line(stream.action))

    def _reply(self, code: int | None, ending: Ending, launch: Launch) -> Reply:
        stream = self._stream
        if stream.conclusion and (stream.conclusion.ending != "finished" or code in (None, 0, stream.expected_code)):
            return stream.conclusion
        if code == 0:
            return stream.without_result()
        summary = (stream.conclusion or stream.without_result()).summary
        if ending == "stopped" and not self._fell_silent:
            return Reply("interrupted", summary=summary, problem="It was stopped.")
        # An agent that has spent or concluded did start, whatever its exit code suggests.
        if ending == "unstartable" and stream.usage == Usage() and not stream.conclusion:
            return Reply("unavailable", problem=f"It could not start. {self._stderr.text().strip()}".strip())
        problem = f"{self._cause(code, launch)} {self._stderr.text().strip()}"
        return Reply("crashed", summary=summary, problem=problem.strip())

    def _cause(self, code: int | None, launch: Launch) -> str:
        if code is not None:
            return f"It was killed by signal {-code}." if code < 0 else f"It exited with code {code}."
        if self._fell_silent:
            return f"It was silent for {_span(self._silence)}."
        return f"It timed out after {_span(launch.timeout)}."


def _span(seconds: float) -> str:
    return f"{seconds:.3g} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
