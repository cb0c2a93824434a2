"""Any program as an agent: the prompt on stdin, and on stdout a log with `usage`, `result` and `limit` lines in it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.dispatch import Dispatch, Stream, configured
from gatewright.agents.output import Excerpt
from gatewright.agents.process import Launch
from gatewright.agents.request import Casting, Request
from gatewright.agents.result import Json, count, figure, parse_object, read_result, unreadable
from gatewright.agents.search_path import find_program
from gatewright.core.config import HarnessConfig
from gatewright.core.reply import Reply, Usage
from gatewright.errors import GatewrightError

_MEANT_AS_RESULT = re.compile(r'\s*\{\s*"type"\s*:\s*"result"')


@dataclass(frozen=True)
class CommandHarness:
    name: str
    config: HarnessConfig
    checkout: Path

    def require(self) -> None:
        self._program()

    def describe(self, casting: Casting) -> tuple[str | None, tuple[str, ...]]:
        return casting.choose_model(self.name, self.config.models), tuple(sorted(casting.capabilities))

    def run(
        self, request: Request, launch: Launch, on_usage: Callable[[Usage], None], on_action: Callable[[str], None]
    ) -> Reply:
        try:
            argv = [self._program(), *self.config.command[1:]]
        except GatewrightError as error:
            return Reply("unavailable", problem=str(error))
        dispatch = Dispatch(CommandStream(), request.silence, on_usage, on_action)
        conversation, model = request.name_conversation(), self.describe(request)[0]
        told = {
            "GATEWRIGHT_MODEL": model,
            "GATEWRIGHT_CONVERSATION": conversation,
            "GATEWRIGHT_CONTINUES": request.continues,
        }
        launch = configured(launch, self.config, {name: value for name, value in told.items() if value})
        return replace(dispatch.run(argv, request.prompt, launch), conversation=conversation, model=model or "")

    def _program(self) -> str:
        """Never found in the workspace, where a builder could replace the program that will review its work."""
        if program := find_program(self.config.command[0], self.checkout):
            return program
        raise GatewrightError(
            f"The harness '{self.name}' runs {self.config.command[0]}, which was not found or is not executable.",
            f"Install it, or give its path in `command` under [harnesses.{self.name}] in gatewright.toml.",
        )


class CommandStream(Stream):
    def __init__(self) -> None:
        self._printed = Excerpt(head=0, tail=4_000)

    def read(self, line: str) -> str:
        event = parse_object(line) or {}
        match event:
            case {"type": "usage"}:
                self.usage = _added(self.usage, event)
            case {"type": "result"}:
                self.conclusion = read_result(event)
            case {"type": "limit"}:
                resets_at = figure(event.get("resets_at"))
                self.conclusion = Reply("limited", problem="It reached a usage limit.", resets_at=resets_at)
            case _ if _MEANT_AS_RESULT.match(line):
                self.conclusion = unreadable("the line is not valid JSON, or is too long")
            case _:
                self._printed.add(f"{line}\n".encode())
                self.action = line.strip() or self.action
        return f"{line}\n"

    def without_result(self) -> Reply:
        return Reply("finished", summary=self._printed.text().strip())


def is_protocol(line: str) -> bool:
    """Whether printing this line would be more than a log."""
    return (parse_object(line) or {}).get("type") in ("usage", "result", "limit") or bool(_MEANT_AS_RESULT.match(line))


def _added(total: Usage, line: Json) -> Usage:
    usd = figure(line.get("usd"))
    return Usage(
        usd=total.usd if usd is None else round((total.usd or 0) + usd, 12),
        tokens=total.tokens + count(line.get("tokens")),
        turns=total.turns + count(line.get("turns")),
    )
