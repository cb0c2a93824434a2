"""Claude Code's stream of events, read for usage, tool calls and how it ended."""

from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.claude_usage import Meter
from gatewright.agents.dispatch import Stream
from gatewright.agents.output import one_line, shorten
from gatewright.agents.result import LONGEST_TEXT, Json, count, figure, parse_object, read_result, unreadable
from gatewright.core.reply import Reply, Usage

REFUSALS = ("authentication_failed", "billing_error")
SUBJECTS = ("command", "pattern", "file_path", "url", "query", "skill", "description", "verdict")


class ClaudeStream(Stream):
    def __init__(
        self, harness: str, workspace: Path, budget_usd: float | None = None, *, resumed: bool = False
    ) -> None:
        self._harness = harness
        self._workspace = workspace
        self._meter = Meter(budget_usd, resumed)
        self._streaming = ""  # the id of the response that is arriving
        self._calls: set[str] = set()  # the tool calls that have no answer yet
        self._said = ""
        self._api_error = ""
        self._resets_at: float | None = None

    def read(self, line: str) -> str:
        event = parse_object(line)
        try:
            entries = [line] if event is None else self._handle(event)
        except (AttributeError, LookupError, TypeError):  # another version may give an event another shape
            entries = [f"[not understood] {shorten(line, 500)}"]
        return "".join(f"{entry}\n" for entry in entries if entry)

    def without_result(self) -> Reply:
        return Reply("crashed", summary=self._said, problem="Claude Code exited without a result.")

    def _handle(self, event: Json) -> list[str]:
        match event:
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._streaming = message["id"]
                self._count(message)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                self.usage = self._meter.note(self._streaming, self.model, usage)
            case {"type": "assistant", "error": str(error)}:
                self._api_error = error
            case {"type": "assistant", "message": message}:
                self._count(message)
                return [self._block(block) for block in message["content"]]
            case {"type": "user", "message": {"content": list(blocks)}}:
                return [self._answer(block) for block in blocks if block["type"] == "tool_result"]
            case {"type": "system", "subtype": "init", "model": str(model)}:
                self.model = one_line(model)
                return [f"[Claude Code {event.get('claude_code_version')}, {self.model}]"]
            case {"type": "system", "subtype": "api_retry"}:
                return [self._retry(event)]
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": resets_at}}:
                self._resets_at = figure(resets_at)
            case {"type": "result"}:
                self.usage = self._meter.settle(event)
                self.conclusion = reply = self._conclude(event)
                self.expected_code = 1 if event.get("is_error") else 0
                return _account(reply, self._said)
        return []

    def _count(self, message: Json) -> None:
        if message["model"] != "<synthetic>":  # the CLI's own words, which cost nothing
            self.conclusion = None
            self.usage = self._meter.note(message["id"], str(message["model"]), message["usage"])

    def _block(self, block: Json) -> str:
        match block:
            case {"type": "text", "text": str(text)}:
                self._said = shorten(text.strip(), LONGEST_TEXT)
                return self._said
            case {"type": "tool_use", "id": str(call), "name": name, "input": arguments}:
                self._calls.add(call)
                self.in_tool_call = True
                subject = next((str(arguments[key]) for key in SUBJECTS if key in arguments), "")
                self.action = f"{name} {subject.replace(f'{self._workspace}/', '')}".strip()
                return f"> {shorten(self.action, 2_000)}"
        return ""

    def _answer(self, block: Json) -> str:
        self._calls.discard(block["tool_use_id"])
        self.in_tool_call = bool(self._calls)
        return f"  failed: {one_line(str(block.get('content')), 300)}" if block.get("is_error") else ""

    def _retry(self, event: Json) -> str:
        """Left alone, it retries anything for three minutes."""
        error, status, attempt = event.get("error"), event.get("error_status"), count(event.get("attempt"))
        # One retry is how it renews an expired login. An agent with work in hand is left to outlast an outage.
        if error in REFUSALS and attempt >= 2:
            self._give_up(self._refused(f"{error}, status {status}"))
        elif status is None and attempt >= 3 and not self.usage.turns:
            self._give_up(_offline("no connection"))
        self.action = f"Retrying after {status or 'no answer'} ({error})"
        return f"[{self.action}]"

    def _give_up(self, reply: Reply) -> None:
        self.conclusion, self.hopeless = reply, True
        if not self.usage.turns:
            self.usage = Usage(usd=0.0)

    def _conclude(self, result: Json) -> Reply:
        text = shorten(str(result.get("result") or "; ".join(result.get("errors", ()))), LONGEST_TEXT)
        match result:
            case {"startup_failure_reason": "resume_target_not_found"}:
                return _forgotten(one_line(text, 500))
            case {"subtype": "error_max_budget_usd"}:
                return Reply("interrupted", summary=self._said, problem="It stopped at its budget.")
            case {"subtype": "error_max_structured_output_retries"}:
                return replace(unreadable("it never matched the schema"), summary=self._said)
            case {"subtype": "success", "is_error": False, "structured_output": dict(output)}:
                return read_result(output)
            case {"subtype": "success", "is_error": False}:
                return Reply("finished", summary=text)
        return self._failure(result, one_line(text, 500) or one_line(str(result.get("subtype"))))

    def _failure(self, result: Json, reason: str) -> Reply:
        status = result.get("api_error_status")
        if self._api_error in REFUSALS or status == 401:
            return self._refused(reason)
        if self._api_error == "rate_limit":
            return Reply("limited", problem=reason, resets_at=self._resets_at)
        if self._api_error == "server_error" and status is None:
            return _offline(reason)
        return Reply("crashed", summary=self._said, problem=f"Claude Code failed: {reason}")

    def _refused(self, reason: str) -> Reply:
        remedy = (
            "Check the account's credit and its login (`claude auth login`). To use an API key instead, "
            f'put pass_env = ["ANTHROPIC_API_KEY"] under [harnesses.{self._harness}] in gatewright.toml.'
        )
        return Reply("unavailable", problem=f"Claude Code was refused: {reason}\n{remedy}")


def _offline(reason: str) -> Reply:
    return Reply("offline", problem=f"Claude Code could not reach its provider: {reason}")


def _forgotten(reason: str) -> Reply:
    remedy = (
        "A `shared` edge needs it. If HOME or CLAUDE_CONFIG_DIR has changed since it was held, change that back. "
        "If it was deleted, cancel the run: the work so far stays on its branch."
    )
    return Reply("unavailable", problem=f"Claude Code no longer has the conversation to continue: {reason}\n{remedy}")


def _account(reply: Reply, already_shown: str) -> list[str]:
    return [
        "" if reply.summary == already_shown else reply.summary,
        *(f"{finding.id}: {finding.message}" for finding in reply.findings),
        reply.problem,
        f"[{reply.ending}: {reply.verdict}]" if reply.verdict else f"[{reply.ending}]",
    ]
