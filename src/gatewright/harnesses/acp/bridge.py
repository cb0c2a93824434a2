"""The bridge is the agent's parent. Its arguments are the agent's command, and it reads a `BridgeInput` from stdin.

It prints events for `stream.py`, and shares its standard error with the agent. It exits as a command would: with 127
if the agent opens no session, and with the agent's code if that leaves in mid-turn.
"""

import asyncio
import json
import os
import sys
from asyncio.subprocess import PIPE, Process
from contextlib import suppress
from pathlib import Path

from gatewright.harnesses.acp.bridge_input import BridgeInput

COULD_NOT_START = 127
LONGEST_MESSAGE = 64_000_000  # bytes. One may hold an image, or a whole file twice
POLL_SECONDS = 0.02
READ_ON_SECONDS = 0.5  # after the agent's exit, since one of its children may keep the pipe open
EXIT_SECONDS = 1.0  # for the agent to exit once its input is closed


class CouldNotStart(Exception):
    """The agent has opened no session. The text says why."""


def main() -> None:
    code = asyncio.run(run(BridgeInput(**json.load(sys.stdin)), sys.argv[1:]))
    os._exit(code)  # The supervisor ends an agent that is still there, of which asyncio would complain.


async def run(given: BridgeInput, command: list[str]) -> int:
    try:
        agent = await asyncio.create_subprocess_exec(*command, stdin=PIPE, stdout=PIPE, limit=LONGEST_MESSAGE)
        return await _converse(given, agent)
    except (CouldNotStart, OSError) as error:
        print(f"{error}\n{given.remedy}", file=sys.stderr)
        return COULD_NOT_START


async def _converse(given: BridgeInput, agent: Process) -> int:
    # The SDK takes over a second to import, in which the agent can start too.
    from gatewright.harnesses.acp.client import Client

    client = Client(given, agent)
    talking = asyncio.create_task(client.talk())
    while not talking.done() and agent.returncode is None:
        await asyncio.wait([talking], timeout=POLL_SECONDS)
        if Path(given.cancel_mark).exists():
            await client.cancel()
    try:
        await asyncio.wait_for(talking, READ_ON_SECONDS)
        is_complete = True
    except (ConnectionError, TimeoutError):
        is_complete = False
    finally:
        await client.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(agent.communicate(), EXIT_SECONDS)
    if client.is_cancelled:
        await asyncio.Future()  # The engine ends the bridge, and so does not take the stop for an exit.
    if is_complete:
        return 0
    code = agent.returncode
    if not client.has_prompted:
        how = "closed its output" if code is None else f"exited with code {code}"
        raise CouldNotStart(f"The agent {how} before it had opened a session.")
    return 128 - code if code and code < 0 else code or 0
