"""What all harnesses share: send the prompt, follow the output, know when to give up, and say how it ended."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.environment import inherited
from gatewright.agents.harness import Harness, Surroundings
from gatewright.agents.helpers import breach
from gatewright.agents.output import Excerpt, Lines, Log, one_line, open_log
from gatewright.agents.process import Ending, Launch, supervise
from gatewright.agents.request import Request
from gatewright.agents.sandbox import SandboxFailed, hinted
from gatewright.agents.scrubbing import Filter
from gatewright.agents.stream import Stream
from gatewright.core.reply import Failure, Reply, Usage, failed
from gatewright.errors import GatewrightError
from gatewright.room import is_full

GRACE = 3.0  # for an agent to exit after its result
POLL = 0.02


@dataclass(frozen=True)
class Watcher:
    on_usage: Callable[[Usage], None] = lambda _: None
    on_action: Callable[[str], None] = lambda _: None
    on_conversation: Callable[[str], None] = lambda _: None


def dispatch(harness: Harness, request: Request, launch: Launch, watcher: Watcher) -> Reply:
    """Whatever the agent does, the answer is a Reply and its processes are gone."""
    try:
        program = harness.require()
    except GatewrightError as error:
        return failed("not-installed", str(error))
    launch = configured(launch, harness)
    scratch = request.out / ".harness"
    scratch.mkdir(exist_ok=True)
    try:
        launch, transcripts = _admitted(launch, harness, program)
        surroundings = Surroundings(
            workspace=launch.cwd,
            env=launch.env,
            scratch=scratch,
            sandboxed=bool(launch.sandbox),
            transcripts=transcripts,
        )
        invocation = harness.invoke(request, surroundings)
        launch = dataclasses.replace(launch, env={**launch.env, **invocation.env})
        listener = _Listener(invocation.stream, request, launch, watcher)
        reply = listener.run([program, *invocation.arguments], invocation.stdin)
    except SandboxFailed as error:
        return failed("not-installed", str(error))
    if launch.sandbox and reply.failure:
        reply = replace(reply, problem=hinted(reply.problem))
    if reply.failure in ("not-logged-in", "no-credit"):
        reply = replace(reply, problem=f"{reply.problem}\n{harness.how_to_log_in()}")
    return launch.scrubber.reply(replace(reply, model=reply.model or harness.model(request) or ""))


def _admitted(launch: Launch, harness: Harness, program: str) -> tuple[Launch, Path | None]:
    """With room in the sandbox for the harness, and where its transcripts will then be found."""
    footprint, sandbox = harness.footprint(launch.env), launch.sandbox
    if sandbox is None:
        return launch, footprint.transcripts
    try:
        sandbox = sandbox.admitting(harness, Path(program), launch.env)
    except OSError as error:
        raise error if is_full(error) else SandboxFailed(str(error)) from None
    return dataclasses.replace(launch, sandbox=sandbox), sandbox.transcripts_of(harness.name, footprint)


def configured(launch: Launch, harness: Harness) -> Launch:
    return dataclasses.replace(launch, env=environment(harness, launch.env))


def environment(harness: Harness, base: Mapping[str, str]) -> dict[str, str]:
    # A name that is already in `base` keeps that value, which has been cleaned of the checkout.
    passed = inherited((*harness.inherits, *harness.config.pass_env))
    return {**harness.defaults, **passed, **base, **harness.config.env}


class _Listener:
    def __init__(self, stream: Stream, request: Request, launch: Launch, watcher: Watcher) -> None:
        self._stream = stream
        self._silence = request.silence
        self._allowance = request.helpers
        self._launch = launch
        self._watcher = watcher
        self._lines, self._error_lines = Lines(), Lines()
        self._shown, self._errors = Filter(launch.scrubber), Filter(launch.scrubber)
        self._stderr = Excerpt(head=0, tail=2_000)
        self._heard_at = self._concluded_at = self._polled_at = time.monotonic()
        self._usage, self._action = Usage(), ""
        self._helpers = stream.helpers.count
        self._conversation: str | None = None
        self._conclusion: Reply | None = None
        self._fell_silent = False
        self._log: Log

    def run(self, argv: list[str], stdin: str) -> Reply:
        stream = self._stream
        with open_log(self._launch.log) as self._log:
            code, ending = supervise(argv, self._launch, self, stdin.encode(errors="replace"))
            self._read(self._lines.finish(), last=True)
            self.on_stderr(b"", last=True)
            stream.poll()
            self._pass_on()
        reply = self._reply(code, ending)
        conversation = reply.conversation or stream.conversation
        usage = replace(stream.usage, helpers=replace(stream.helpers.count, active=0))
        return replace(reply, usage=usage, model=stream.model, conversation=conversation)

    def on_stdout(self, data: bytes) -> None:
        self._read(self._lines.add(data))
        self._heard_at = time.monotonic()

    def on_stderr(self, data: bytes, *, last: bool = False) -> None:
        scrubbed = self._errors.add(data, last=last)
        self._stderr.add(scrubbed)
        self._log.add(scrubbed)
        for line in [*self._error_lines.add(scrubbed), *(self._error_lines.finish() if last else ())]:
            self._stream.read_error(line)
        self._pass_on()
        self._heard_at = time.monotonic()

    def has_heard_enough(self) -> bool:
        now = time.monotonic()
        if now - self._polled_at >= POLL:
            self._polled_at = now
            self._stream.poll()
            self._pass_on()
        if breach(self._allowance, self._helpers):
            return True
        if self._stream.conclusion:
            return self._stream.hopeless or now - self._concluded_at > GRACE
        self._fell_silent = not self._stream.in_tool_call and now - self._heard_at > self._silence
        return self._fell_silent

    def _read(self, lines: list[str], *, last: bool = False) -> None:
        shown = []
        for line in lines:
            # Masked before it is read, since a secret that has been cut short could not be found again.
            shown.append(self._stream.read(self._launch.scrubber.mask(line)))
            if self._stream.usage is not self._usage:
                self._pass_on()
        self._log.add(self._shown.add("".join(shown).encode(errors="replace"), last=last))
        self._pass_on()

    def _pass_on(self) -> None:
        stream = self._stream
        if stream.conversation and stream.conversation != self._conversation:
            self._conversation = stream.conversation
            self._watcher.on_conversation(one_line(stream.conversation, 200))
        before, self._usage, self._helpers = (self._usage, self._helpers), stream.usage, stream.helpers.count
        if (self._usage, self._helpers) != before:
            self._heard_at = time.monotonic()
            self._watcher.on_usage(replace(self._usage, helpers=self._helpers))
        if stream.conclusion is not self._conclusion:
            self._conclusion, self._concluded_at = stream.conclusion, time.monotonic()
        if stream.action != self._action:
            self._action = stream.action
            self._watcher.on_action(one_line(self._launch.scrubber.text(stream.action)))

    def _reply(self, code: int | None, ending: Ending) -> Reply:
        stream = self._stream
        if problem := breach(self._allowance, self._helpers):
            return failed("helpers", problem)
        if stream.conclusion and (stream.conclusion.ending != "finished" or code in (None, 0, stream.expected_code)):
            return stream.conclusion
        if code == 0:
            return stream.without_result()
        summary, said = (stream.conclusion or stream.without_result()).summary, self._stderr.text().strip()
        if ending == "stopped" and not self._fell_silent:
            return Reply("interrupted", summary=summary, problem="It was stopped.")
        # An agent that has spent or concluded did start, whatever its exit code suggests.
        if ending == "unstartable" and stream.usage == Usage() and not stream.conclusion:
            return failed("not-installed", f"It could not start. {said}".strip())
        failure, cause = self._cause(code)
        return failed(failure, f"{cause} {said}".strip(), summary=summary)

    def _cause(self, code: int | None) -> tuple[Failure, str]:
        if code is not None:
            return "crash", f"It was killed by signal {-code}." if code < 0 else f"It exited with code {code}."
        if self._fell_silent:
            return "silence", f"It was silent for {_span(self._silence)}."
        return "timeout", f"It timed out after {_span(self._launch.timeout)}."


def _span(seconds: float) -> str:
    return f"{seconds:.3g} seconds" if seconds < 120 else f"{seconds / 60:.0f} minutes"
