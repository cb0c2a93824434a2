"""This module reads the bridge's events, and keeps the record from which a conversation is continued."""

import json
import re
import uuid
import weakref
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from gatewright.events.replies import Failure, Reply
from gatewright.harnesses.result import Json, count, figure, read_last_message
from gatewright.harnesses.stream import EventStream, Follower, failure_of
from gatewright.process.output import Excerpt
from gatewright.text import fenced, one_line, shorten, some

CODES: dict[object, Failure] = {-32000: "not-logged-in", -32003: "usage-limit", -32004: "overloaded"}
# Most agents pass on a provider's words under one code for all errors. The first of these that is found counts.
SIGNS: dict[Failure, str] = {
    "no-credit": r"credit balance|insufficient.(quota|balance|credits)|credits are depleted",
    "usage-limit": r"usage.?limit|quota will reset",
    "not-logged-in": r"(invalid|incorrect) (x-)?api.key|api.key (is )?(missing|not valid|expired)|unauthori[sz]ed|"
    r"not (logged|signed) in|authentication (required|failed)",
    "overloaded": r"rate.limit|too many requests|overloaded",
    "offline": r"(cannot|unable to) connect|fetch failed|connection (error|refused)|ECONNRE|ENOTFOUND|EAI_AGAIN",
}
UNFINISHED = {
    "max_tokens": "it reached its limit of tokens before it had finished",
    "max_turn_requests": "it reached its own limit of model requests before it had finished",
    "refusal": "its model declined to go on. Read its reply, and reword the goal or choose another model",
    "cancelled": "it cancelled its own turn",
    "refused": "it kept stopping at tool calls that its node does not allow",
}
LONGEST_OUTPUT = 2_000  # of one tool call, in the record
RECALLED = "This goes on from an earlier conversation of yours. Its record follows, with long outputs cut.\n{}\n\n"


class ConversationRecord:
    """A record is a conversation as text, which a later dispatch is given in its prompt.

    The protocol's own ways to go on are optional, change the original or stay in its folder, so they are not used.
    """

    def __init__(self, folder: Path, prompt: str) -> None:
        self.name = uuid.uuid4().hex
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # It is opened before the agent starts, which could otherwise put a link in its place.
        self._file = (folder / self.name).open("xb", buffering=0)
        weakref.finalize(self, self._file.close)
        self.add(f"[You were told]\n{prompt}\n[You went on]\n")

    def add(self, text: str) -> None:
        self._file.write(f"{json.dumps({'text': text})}\n".encode())


def recalled(folder: Path, name: str) -> str:
    """Return what goes before the prompt that continues this conversation, or nothing if it is gone."""
    kept = Excerpt(head=60_000, tail=140_000)
    for entry in Follower(folder / Path(name).name).news():
        kept.add(str(entry.get("text")).encode(errors="replace"))
    return RECALLED.format(fenced(kept.text())) if kept.text() else ""


class AcpStream(EventStream):
    def __init__(self, title: str, workspace: Path, cancel_mark: Path, record: ConversationRecord | None) -> None:
        super().__init__(title, workspace)
        self._cancel_mark = cancel_mark
        self._record = record
        self._logins: list[str] = []  # the ways that it offers
        self._words = ""  # of the message that is arriving
        self._message: object = None
        self._logged: set[str] = set()  # the calls
        self._ended: set[str] = set()
        self._answered_tokens = 0
        self._is_in_turn = self._awaits_response = False

    def cancel(self) -> bool:
        with suppress(OSError):  # it has been made already
            self._cancel_mark.mkdir()
        return self._is_in_turn

    def without_result(self) -> Reply:
        self._flush_words()
        return super().without_result()

    def handle(self, event: Json) -> list[str]:
        entries = self._take_in(event)
        output = shorten(event["output"], LONGEST_OUTPUT) if event.get("status") == "completed" else ""
        if self._record and (lines := [f"{each}\n" for each in (*entries, output) if each]):
            self._record.add("".join(lines))
        return entries

    def _take_in(self, event: Json) -> list[str]:
        match event:
            case {"type": "hello", "name": name, "logins": logins}:
                self._logins = [one_line(each) for each in logins]
                return [f"[{one_line(name or self.title)}, over ACP]"]
            case {"type": "model", "name": name}:
                self.model = one_line(name)
            case {"type": "note", "text": text}:
                return [f"[{text}]"]
            case {"type": "prompted"}:
                self._is_in_turn = self._awaits_response = True
                return [self._flush_words()]
            case {"type": "words", "text": text, "message": message}:
                self._note_response()
                earlier = self._flush_words() if message != self._message else ""
                self._words, self._message = self._words + text, message
                return [earlier]
            case {"type": "call", "id": call} if call not in self._ended:
                return self._call(call, event["kind"], event["subject"], event["status"], event["output"])
            case {"type": "usage", "usd": usd, "tokens": tokens}:
                self._note_totals(usd, tokens)
            case {"type": "answered", "usage": {"totalTokens": tokens}}:
                # These are never priced, since some agents count only the last response of the turn.
                self._answered_tokens += count(tokens)
                self._note_totals(None, self._answered_tokens)
            case {"type": "end" | "error" | "no-model"} if not self.conclusion:
                words, self._is_in_turn = self._words, False
                return [self._flush_words(), *self.conclude(self._reply(event, words))]
            case {"type": "cancelled"}:
                self._is_in_turn = False
                return [self._flush_words(), "[cancelled]"]
        return []

    def _call(self, call: str, kind: str, subject: str, status: str | None, output: str) -> list[str]:
        entries = []
        if call not in self._calls:
            self._note_response()
            entries.append(self._flush_words())
        begun = self.begin_call(call, kind, subject)
        if status not in (None, "pending") and call not in self._logged:  # by when its subject is known
            self._logged.add(call)
            entries.append(begun)
        if status in ("completed", "failed", "refused"):
            self._ended.add(call)
            error = {"failed": output, "refused": "its node does not allow this"}.get(status)
            entries.append(self.end_call(call, error, is_refused=status == "refused"))
            self._awaits_response = True
        return entries

    def _note_response(self) -> None:
        """Count a response. The protocol marks none, so one is taken to follow each prompt and each tool's result."""
        if self._awaits_response:
            self._awaits_response = False
            self.usage = replace(self.usage, turns=self.usage.turns + 1)
            self.conversation = self._record.name if self._record else None

    def _note_totals(self, usd: object, tokens: object) -> None:
        # Agents say 0 of a subscription, and of a model that they have no price for.
        highest = max(self.usage.usd or 0, figure(usd) or 0) or None
        self.usage = replace(self.usage, usd=highest, tokens=max(self.usage.tokens, count(tokens)))

    def _flush_words(self) -> str:
        words, self._words = self._words, ""
        return self.say(words) if words.strip() else ""

    def _reply(self, event: Json, words: str) -> Reply:
        match event:
            case {"type": "end", "reason": "end_turn"} if self.usage.turns:
                return read_last_message(words)
            case {"type": "end", "reason": reason}:
                return self.failed("crash", UNFINISHED.get(reason, "it ended its turn without a word or a tool call"))
            case {"type": "no-model", "can_choose": False}:
                return self.failed("no-model", "it lets no client choose one. Choose it in `acp` or its own settings")
            case {"type": "no-model", "message": message, "offered": offered}:
                return self.failed("no-model", f"{message}. It has: {some(offered, 10)}" if offered else message)
        details = json.dumps(event["data"], ensure_ascii=False) if event["data"] else ""
        reason = f"{event['message']} {details}"
        signs = (failure for failure, sign in SIGNS.items() if re.search(sign, reason, re.IGNORECASE))
        failure = CODES.get(event["code"]) or next(signs, None) or failure_of(event["code"])
        reply = self.failed(failure, reason)
        if reply.failure == "not-logged-in" and self._logins:
            return replace(reply, problem=f"{reply.problem}\nIt offers: {'; '.join(self._logins[:10])}.")
        return reply
