"""This module is the client's side of the protocol: it opens a session, sends the prompt and answers the agent."""

import asyncio
import json
import logging
import sys
from asyncio.subprocess import Process
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from pydantic import ValidationError

from gatewright.harnesses.acp.bridge import CouldNotStart
from gatewright.harnesses.acp.bridge_input import BridgeInput, Call

LONGEST_OUTPUT = 500_000  # characters, so that an event fits in a line that the engine reads whole
MOST_REMINDERS = 10
REMINDER = "That tool call is not allowed in your role, and nobody is here to ask. Go on without it."
METHOD_NOT_FOUND = -32601
UNSUPPORTED_VERSION = -32022
ASKING_MODE = "default"  # where an agent has a mode of this name, it is the one in which it asks before it acts

# The SDK logs a traceback for each update of a kind that it does not know, and agents add kinds freely.
logging.getLogger("acp").addHandler(logging.NullHandler())
logging.getLogger("acp").propagate = False


def tell(event: str, **fields: object) -> None:
    print(json.dumps({"type": event, **fields}), flush=True)


class Pipes:
    """This is a transport for the SDK, whose own would drop a line that is no message. Such a line often says why."""

    def __init__(self, agent: Process) -> None:
        assert agent.stdin and agent.stdout
        self._input, self._output = agent.stdin, agent.stdout
        self.last_result: dict[str, Any] = {}  # with the fields that agents still send and the SDK no longer has

    async def send(self, message: dict[str, Any]) -> None:
        self._input.write(f"{json.dumps(message)}\n".encode())
        await self._input.drain()

    async def receive(self) -> dict[str, Any] | None:
        while line := (await self._output.readline()).decode(errors="replace"):
            with suppress(ValueError, RecursionError):
                if isinstance(message := json.loads(line), dict) and "jsonrpc" in message:
                    if isinstance(message.get("result"), dict):
                        self.last_result = message["result"]
                    return message
            print(line, end="", file=sys.stderr, flush=True)
        return None

    async def close(self) -> None:
        self._input.close()


class Client:
    """This client offers the agent no files and no terminal, so the agent uses its own tools, in the sandbox."""

    def __init__(self, given: BridgeInput, agent: Process) -> None:
        self.has_prompted = self.is_cancelled = False
        self._given = given
        self._pipes = Pipes(agent)
        self._agent = acp.connect_to_agent(cast(acp.Client, self), self._pipes)
        self._session = ""
        self._calls: defaultdict[str, Call] = defaultdict(Call)
        self._was_just_refused = False

    async def talk(self) -> None:
        try:
            await self._open()
            await self._prompt()
        except acp.RequestError as error:
            self._conclude("error", code=error.code, message=str(error), data=error.data)
        except ValidationError as error:
            fault = error.errors()[0]
            message = f"its answer does not follow the protocol ({fault['loc']}: {fault['msg']})"
            self._conclude("error", code=None, message=message, data=None)

    def _conclude(self, event: str, **fields: object) -> None:
        # An agent that was told to stop may still call its turn complete, with half of the work done.
        tell("cancelled" if self.is_cancelled else event, **fields)

    async def cancel(self) -> None:
        if self.has_prompted and not self.is_cancelled:
            self.is_cancelled = True
            with suppress(ConnectionError):
                await self._agent.cancel(self._session)

    async def close(self) -> None:
        await self._agent.close()

    # Opening a session

    async def _open(self) -> None:
        given = self._given
        try:
            async with asyncio.timeout(given.patience):
                capabilities = await self._initialize()
                of_sessions = capabilities.session_capabilities
                takes_folders = of_sessions and of_sessions.additional_directories
                servers = [_server(settings, capabilities) for settings in given.servers]
                session = await self._agent.new_session(
                    given.workspace, [given.out] if takes_folders else None, servers
                )
                self._session = session.session_id
                await self._configure(session)
        except TimeoutError:
            raise CouldNotStart(f"The agent opened no session in {given.patience:g} seconds.") from None

    async def _initialize(self) -> schema.AgentCapabilities:
        try:
            hello = await self._agent.initialize(acp.PROTOCOL_VERSION)
        except acp.RequestError as error:
            if error.code != UNSUPPORTED_VERSION:
                raise
            raise _wrong_version("another version") from None
        if hello.protocol_version != acp.PROTOCOL_VERSION:
            raise _wrong_version(f"version {hello.protocol_version}")
        about = hello.agent_info
        name = f"{about.title or about.name} {about.version}" if about else ""
        tell("hello", name=name, logins=[each.description or each.name for each in hello.auth_methods or ()])
        return hello.agent_capabilities or schema.AgentCapabilities()

    async def _configure(self, session: schema.NewSessionResponse) -> None:
        options, modes = session.config_options or [], session.modes
        # The user's own settings may start it in a mode that asks nothing, or that only plans.
        if modes and modes.current_mode_id != ASKING_MODE and ASKING_MODE in (m.id for m in modes.available_modes):
            await self._agent.set_session_mode(self._session, ASKING_MODE)
        models = _option(options, "model")
        if model := self._given.model:
            try:
                if models:
                    options = (await self._agent.set_config_option(models.id, self._session, model)).config_options
                else:  # an earlier draft of the protocol had a method for this, which agents still have
                    await self._agent._conn.send_request(
                        "session/set_model", {"sessionId": self._session, "modelId": model}
                    )
            except acp.RequestError as error:
                offered = _values(models) if models else []
                tell("no-model", message=str(error), can_choose=error.code != METHOD_NOT_FOUND, offered=offered)
                raise
        tell("model", name=model or (models.current_value if models else ""))
        if effort := self._given.effort:
            if (levels := _option(options, "thought_level")) and effort in _values(levels):
                await self._agent.set_config_option(levels.id, self._session, effort)
            else:
                tell("note", text=f"It offers no effort named {effort}, and uses its own")

    # The turn

    async def _prompt(self) -> None:
        self.has_prompted = True
        for text in (self._given.prompt, *[REMINDER] * MOST_REMINDERS):
            tell("prompted")
            self._was_just_refused = False
            answer = await self._agent.prompt(self._session, [schema.TextContentBlock(type="text", text=text)])
            tell("answered", usage=self._pipes.last_result.get("usage"))
            # Some agents take a refusal to mean that a person has more to say, and end their turn with the work undone.
            if self.is_cancelled or not self._was_just_refused or answer.stop_reason not in ("end_turn", "cancelled"):
                break
        self._conclude("end", reason="refused" if self._was_just_refused else answer.stop_reason)

    async def session_update(self, session_id: str, update: object, **_: object) -> None:
        match update:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)) if session_id == self._session:
                self._was_just_refused &= not text.strip()
                tell("words", text=text, message=update.message_id)
            case schema.ToolCallStart() | schema.ToolCallProgress():
                self._tell_of(update, update.status)
            case schema.UsageUpdate(cost=cost, cumulative_usage=total) if session_id == self._session:
                # Its `used` is the size of the context, and says nothing of what has been spent.
                usd = cost.amount if cost and cost.currency.upper() == "USD" else None
                tell("usage", usd=usd, tokens=total and total.total_tokens)
            case _:
                tell("alive")

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        # No "always" is ever chosen: it would cover other calls, and the agent might save it in the user's settings.
        offered = {} if self.is_cancelled else {option.kind: option.option_id for option in options}
        is_allowed = "allow_once" in offered and self._given.allows(self._described(tool_call))
        self._was_just_refused |= not is_allowed
        if not self.is_cancelled:
            self._tell_of(tool_call, "in_progress" if is_allowed else "refused")
        if (chosen := offered.get("allow_once" if is_allowed else "reject_once")) is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def _described(self, update: schema.ToolCall | schema.ToolCallUpdate) -> Call:
        """Return the call with what this update adds, since an update has only the fields that have changed."""
        call = self._calls[update.tool_call_id]
        call.title, call.name = update.title or call.title, update.name or call.name
        if update.kind not in (None, "other"):
            call.kind = str(update.kind)
        diffs = [each for each in update.content or () if isinstance(each, schema.FileEditToolCallContent)]
        paths = [*(each.path for each in update.locations or ()), *(each.path for each in diffs)]
        whole = (str(Path(self._given.workspace, path)) for path in paths if path)
        call.paths = list(dict.fromkeys([*call.paths, *whole]))
        return call

    def _tell_of(self, update: schema.ToolCall | schema.ToolCallUpdate, status: str | None) -> None:
        call = self._described(update)
        blocks = [each.content for each in update.content or () if isinstance(each, schema.ContentToolCallContent)]
        texts = [block.text for block in blocks if isinstance(block, schema.TextContentBlock)]
        output = "\n".join(texts)[:LONGEST_OUTPUT] if status in ("completed", "failed") else ""
        subject = " ".join(call.paths) if call.paths and call.kind in ("read", "edit", "delete", "move") else call.title
        tell("call", id=update.tool_call_id, kind=call.kind, subject=subject, status=status, output=output)


def _wrong_version(theirs: str) -> CouldNotStart:
    return CouldNotStart(
        f"The agent speaks {theirs} of the protocol, and Gatewright version {acp.PROTOCOL_VERSION}. "
        "Upgrade the older of the two."
    )


def _server(settings: dict[str, Any], capabilities: schema.AgentCapabilities) -> Any:
    if not (transport := settings.get("type")):
        return schema.McpServerStdio.model_validate(settings)
    if not getattr(capabilities.mcp_capabilities, transport, False):
        raise CouldNotStart(f"The agent takes no MCP server over {transport}. Take {settings['name']} out of `mcp`.")
    return (schema.SseMcpServer if transport == "sse" else schema.HttpMcpServer).model_validate(settings)


def _option(options: list[Any], category: str) -> schema.SessionConfigOptionSelect | None:
    lists = (option for option in options if isinstance(option, schema.SessionConfigOptionSelect))
    return next((option for option in lists if category in (option.category, option.id)), None)


def _values(option: schema.SessionConfigOptionSelect) -> list[str]:
    groups = (each.options if isinstance(each, schema.SessionConfigSelectGroup) else [each] for each in option.options)
    return [each.value for group in groups for each in group]
