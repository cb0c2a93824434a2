"""This module does what all harnesses share: it sends the prompt, follows the output, and says how it ended."""

import dataclasses
import os
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec import convert, to_builtins
from msgspec.structs import replace

from gatewright import clock
from gatewright.disk_full import is_full
from gatewright.errors import GatewrightError
from gatewright.events.replies import Failure, Reply, Usage, failed
from gatewright.harnesses import mcp, sandboxing
from gatewright.harnesses.base import Harness, Surroundings
from gatewright.harnesses.copies import Copies
from gatewright.harnesses.result import Request, parse_object
from gatewright.harnesses.sandboxing import admit
from gatewright.harnesses.stream import Stream, breach
from gatewright.process.masking import Filter
from gatewright.process.output import Excerpt, Lines, Log, open_log
from gatewright.process.run import Ending, Launch, supervise
from gatewright.process.sandbox.bubblewrap import SandboxFailed
from gatewright.process.sandbox.hints import hinted
from gatewright.process.sandbox.mounts import each
from gatewright.text import one_line

GRACE = 3.0  # for an agent to exit after its result
CANCELLING = 2.0  # for one that can be asked to stop, to do so and say what it has spent
POLL = 0.02


@dataclass(frozen=True)
class Watcher:
    on_usage: Callable[[Usage], None] = lambda _: None
    on_action: Callable[[str], None] = lambda _: None
    on_conversation: Callable[[str], None] = lambda _: None


class _Fault(Exception):
    """Something has failed in a harness's own code, which may be anyone's, or in its settings."""


def dispatch(harness: Harness, request: Request, launch: Launch, watcher: Watcher) -> Reply:
    """Run one agent.

    Whatever the agent or its harness does, the answer is a Reply, and its processes and its scratch are gone.
    """
    scratch = Path(tempfile.mkdtemp(prefix="gatewright-", dir=launch.scratch)).resolve()
    try:
        reply = _dispatch(harness, request, launch, watcher, scratch)
    except (_Fault, SandboxFailed) as error:
        reply = failed("not-installed", str(error))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return launch.scrubber.reply(reply)


def _dispatch(harness: Harness, request: Request, launch: Launch, watcher: Watcher, scratch: Path) -> Reply:
    copies = Copies(scratch)
    with _blaming(harness):
        program, model, how_to_log_in = harness.require(), harness.model(request), harness.how_to_log_in()
        launch, transcripts = _admitted(harness, program, request, launch, scratch, copies)
        path = launch.env.get("PATH", os.defpath)
        start = sandboxing.starting(program, path, launch.cwd)
        if request.isolated and not harness.config.command:
            shared = launch.sandbox.overlays.get(launch.cwd) if launch.sandbox else None
            path = sandboxing.critics_path(request, path, launch.cwd, scratch / "helpers", shared)
            launch = dataclasses.replace(launch, env={**launch.env, "PATH": path})
        (own := scratch / "own").mkdir()
        surroundings = Surroundings(
            workspace=launch.cwd,
            env=launch.env,
            scratch=own,
            sandboxed=bool(launch.sandbox),
            transcripts=transcripts,
            openings=launch.openings,
        )
        invocation = harness.invoke(request, surroundings)
        argv = [*map(os.fspath, [*invocation.through, *start, *invocation.arguments])]
        stdin = invocation.stdin.encode(errors="replace")
        added = {name: os.fspath(value) for name, value in invocation.env.items()}
        launch = dataclasses.replace(launch, env={**launch.env, **added})
    reply = _Listener(harness, invocation.stream, request, launch, watcher, copies).run(argv, stdin)
    if launch.sandbox and reply.failure:
        reply = replace(reply, problem=hinted(reply.problem, launch.sandbox))
    if reply.failure in ("not-logged-in", "no-credit"):
        reply = replace(reply, problem=f"{reply.problem}\n{how_to_log_in}")
    if reply.failure == "no-model":
        remedy = (
            'Name one that you have in gatewright.toml, with model = "NAME" under [roles.ROLE] or in `models` under '
            f"[harnesses.{harness.name}]. Then resume with --reload. If --model named it, start a new run instead."
        )
        reply = replace(reply, problem=f"{reply.problem}\nIt was asked for {model or 'its default model'}. {remedy}")
    return replace(reply, model=reply.model or model or "")


@contextmanager
def _blaming(harness: Harness) -> Iterator[None]:
    try:
        yield
    except GatewrightError as error:
        raise _Fault(str(error)) from error
    except Exception as error:
        if isinstance(error, OSError) and is_full(error):
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        reason = one_line(f"{type(error).__name__}: {error}", 500)
        raise _Fault(f"The harness '{harness.name}' failed with {reason} ({place.filename}:{place.lineno})") from error


def _admitted(
    harness: Harness, program: str, request: Request, launch: Launch, scratch: Path, copies: Copies
) -> tuple[Launch, Path | None]:
    """Return the launch with the harness's variables and files added, and where its transcripts will then be found."""
    servers = harness.mcp_servers(request.mcp)
    launch = dataclasses.replace(launch, env={**mcp.variables_of(servers.values()), **harness.environment(launch.env)})
    footprint, sandbox = harness.footprint(launch.env), launch.sandbox
    if sandbox is None:
        return launch, footprint.transcripts
    try:
        copied = copies.make(harness, footprint, sandbox)
        sandbox = admit(sandbox, harness, Path(program), launch.env, servers)
    except OSError as error:
        raise error if is_full(error) else SandboxFailed(str(error)) from None
    network = dataclasses.replace(sandbox.network, any_public="web" in request.capabilities)
    rules = (*copied, *sandbox.rules)  # in this order, a folder that the user has opened is the real one
    # As a mount point, a copy cannot be swapped for a link that would lead `save_logins` elsewhere.
    fixed = (*sandbox.fixed, *each("write", [scratch, *(rule.source for rule in copied if rule.source)]))
    sandbox = dataclasses.replace(sandbox, rules=rules, fixed=fixed, network=network)
    return dataclasses.replace(launch, sandbox=sandbox), sandbox.transcripts_of(harness.name, footprint)


class _Listener:
    def __init__(
        self, harness: Harness, stream: Stream, request: Request, launch: Launch, watcher: Watcher, copies: Copies
    ) -> None:
        self._harness = harness
        self._copies = copies
        self._stream = stream
        self._silence = request.silence
        self._allowance = request.helpers
        self._launch = launch
        self._watcher = watcher
        self._lines, self._error_lines = Lines(), Lines()
        self._shown, self._errors = Filter(launch.scrubber), Filter(launch.scrubber)
        self._stderr = Excerpt(head=0, tail=2_000)
        self._heard_at = self._concluded_at = self._polled_at = clock.now()
        self._usage, self._action = Usage(), ""
        self._conversation: str | None = None
        self._conclusion: Reply | None = None
        self._fell_silent = False
        self._cancelled_at: float | None = None
        self._refused: tuple[str, ...] = ()
        self._log: Log

    def run(self, argv: list[str], stdin: bytes) -> Reply:
        try:
            return self._run(argv, stdin)
        except _Fault as fault:
            return replace(failed("crash", str(fault)), usage=self._usage)

    def _run(self, argv: list[str], stdin: bytes) -> Reply:
        stream = self._stream
        with open_log(self._launch.log) as self._log:
            code, ending = supervise(argv, self._launch, self, stdin)
            self._read(self._lines.finish(), last=True)
            self.on_stderr(b"", last=True)
            self._poll()
        with _blaming(self._harness):
            reply = self._reply(code, ending)
            conversation = reply.conversation or stream.conversation
            usage = replace(stream.usage, helpers=replace(stream.helpers.count, active=0))
            reply = replace(
                reply,
                usage=usage,
                model=stream.model,
                conversation=conversation,
                refused_hosts=self._refused,
                refused_calls=stream.refused_calls,
            )
            return convert(to_builtins(reply), Reply)

    def on_stdout(self, data: bytes) -> None:
        self._read(self._lines.add(data))
        self._heard_at = clock.now()

    def on_refused(self, hosts: tuple[str, ...]) -> None:
        self._refused = hosts

    def on_stderr(self, data: bytes, *, last: bool = False) -> None:
        scrubbed = self._errors.add(data, last=last)
        self._stderr.add(scrubbed)
        self._log.add(scrubbed)
        for line in [*self._error_lines.add(scrubbed), *(self._error_lines.finish() if last else ())]:
            with _blaming(self._harness):
                self._stream.read_error(line)
        self._pass_on()
        self._heard_at = clock.now()

    def has_heard_enough(self) -> bool:
        now = clock.now()
        if now - self._polled_at >= POLL:
            self._polled_at = now
            self._poll()
        if breach(self._allowance, self._usage.helpers):
            return True
        if self._stream.conclusion:
            return self._stream.hopeless or now - self._concluded_at > GRACE
        self._fell_silent = not self._stream.in_tool_call and now - self._heard_at > self._silence
        return self._fell_silent

    def is_ready_to_end(self) -> bool:
        self._cancelled_at = self._cancelled_at or clock.now()
        with _blaming(self._harness):
            return not self._stream.cancel() or clock.now() - self._cancelled_at > CANCELLING

    def _poll(self) -> None:
        self._copies.save_logins()
        with _blaming(self._harness):
            self._stream.poll()
        self._pass_on()

    def _read(self, lines: list[str], *, last: bool = False) -> None:
        scrubber, shown = self._launch.scrubber, bytearray()
        for line in lines:
            usage, helpers = self._stream.usage, self._stream.helpers.count
            # Masked before it is read, since a secret that has been cut short could not be found again.
            if (masked := scrubber.mask(line)) != line and parse_object(line):
                masked = scrubber.mask_json(line)
            with _blaming(self._harness):
                shown += self._stream.read(masked).encode(errors="replace")
            if self._stream.usage is not usage or self._stream.helpers.count != helpers:
                self._pass_on()
        self._log.add(self._shown.add(bytes(shown), last=last))
        self._pass_on()

    def _pass_on(self) -> None:
        stream = self._stream
        with _blaming(self._harness):
            # A value of another type would be stored, and then the journal could not be read.
            told = replace(stream.usage, helpers=stream.helpers.count), stream.conversation, stream.action
            if told != (self._usage, self._conversation, self._action):
                told = convert(to_builtins(told), tuple[Usage, str | None, str])
        usage, conversation, action = told
        if conversation and conversation != self._conversation:
            self._conversation = conversation
            self._watcher.on_conversation(one_line(conversation, 200))
        if usage != self._usage:
            self._usage, self._heard_at = usage, clock.now()
            self._watcher.on_usage(usage)
        if stream.conclusion is not self._conclusion:
            self._conclusion, self._concluded_at = stream.conclusion, clock.now()
        if action != self._action:
            self._action = action
            self._watcher.on_action(one_line(self._launch.scrubber.text(action)))

    def _reply(self, code: int | None, ending: Ending) -> Reply:
        stream = self._stream
        if problem := breach(self._allowance, self._usage.helpers):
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
