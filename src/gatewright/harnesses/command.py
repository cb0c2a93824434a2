"""This adapter runs any program as an agent. It reads the prompt on stdin, and prints a log with protocol lines."""

import dataclasses
import re
import uuid
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from gatewright.errors import GatewrightError
from gatewright.events.config import HarnessConfig
from gatewright.events.replies import Reply, Usage, failed
from gatewright.harnesses.base import Harness, Invocation, Provider, Surroundings
from gatewright.harnesses.result import Json, Request, count, figure, parse_object, read_result, unreadable
from gatewright.harnesses.stream import Stream
from gatewright.process.environment import find_program
from gatewright.process.output import Excerpt
from gatewright.process.sandbox.bubblewrap import Footprint

_DATABASE = r".*\.(db|sqlite).*"
_TYPES = ("usage", "result", "limit", "helper")
_MEANT_AS_RESULT = re.compile(r'\s*\{\s*"type"\s*:\s*"result"')


class CommandHarness(Harness):
    title = "A command"
    program = ""

    def __init__(self, name: str, config: HarnessConfig, checkout: Path, wrapped: Harness | None = None) -> None:
        """`wrapped` is the CLI that it is named for, whose login the sandbox would otherwise close to it."""
        super().__init__(name, config, checkout)
        self._wrapped = wrapped

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        if not self._wrapped:
            return Footprint()
        # Its databases stay, since the command does not tell the CLI to keep them elsewhere.
        usual = self._wrapped.footprint(env)
        private = tuple(path for path in usual.private if not re.fullmatch(_DATABASE, path.name))
        return dataclasses.replace(usual, private=private, mutable=f"{usual.mutable}|{_DATABASE}")

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        return self._wrapped.providers(env) if self._wrapped else []

    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation:
        # A new name even for one that is continued, since two branches may continue it at once.
        conversation = str(uuid.uuid4()) if request.remembered else None
        told = {
            "GATEWRIGHT_MODEL": self.model(request),
            "GATEWRIGHT_EFFORT": request.effort,
            "GATEWRIGHT_CONVERSATION": conversation,
            "GATEWRIGHT_CONTINUES": request.continues,
        }
        env = {name: value for name, value in told.items() if value and name not in surroundings.env}
        stream = CommandStream(conversation)
        return Invocation(arguments=self.config.command[1:], stdin=request.prompt, stream=stream, env=env)

    def require(self) -> str:
        """Return the program's path. It is never in the workspace, where a builder could replace its own reviewer."""
        if program := find_program(self.config.command[0], self.checkout):
            return program
        raise GatewrightError(
            f"The harness '{self.name}' runs {self.config.command[0]}, which was not found or is not executable.",
            f"Install it, or give its path in `command` under [harnesses.{self.name}] in gatewright.toml.",
        )


class CommandStream(Stream):
    def __init__(self, conversation: str | None = None) -> None:
        self._saved_as = conversation  # nothing says that it has been saved until the command has finished
        self._printed = Excerpt(head=0, tail=4_000)

    def read(self, line: str) -> str:
        event = parse_object(line) or {}
        match event:
            case {"type": "usage"}:
                self.usage = _added(self.usage, event)
            case {"type": "result"}:
                self.conclusion = replace(read_result(event), conversation=self._saved_as)
            case {"type": "helper", "id": name, "state": "finished"}:
                self.helpers.end(str(name))
            case {"type": "helper", "id": name}:
                self.helpers.begin(str(name), count(event.get("depth")))
            case {"type": "limit"}:
                resets_at = figure(event.get("resets_at"))
                self.conclusion = failed("usage-limit", "It reached a usage limit.", resets_at=resets_at)
            case _ if _MEANT_AS_RESULT.match(line):
                garbled = unreadable("the line is not valid JSON, or is too long")
                self.conclusion = replace(garbled, conversation=self._saved_as)
            case _:
                self._printed.add(f"{line}\n".encode())
                self.action = line.strip() or self.action
        return f"{line}\n"

    def without_result(self) -> Reply:
        return Reply("finished", summary=self._printed.text().strip(), conversation=self._saved_as)


def is_protocol(line: str) -> bool:
    """Return whether printing this line would be more than a log."""
    return (parse_object(line) or {}).get("type") in _TYPES or bool(_MEANT_AS_RESULT.match(line))


def _added(total: Usage, line: Json) -> Usage:
    usd = figure(line.get("usd"))
    return Usage(
        usd=total.usd if usd is None else round((total.usd or 0) + usd, 12),
        tokens=total.tokens + count(line.get("tokens")),
        turns=total.turns + count(line.get("turns")),
    )
