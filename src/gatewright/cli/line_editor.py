"""This module reads what a person types at a prompt, with the usual keys for editing it."""

import asyncio
import select
import sys
from collections.abc import Callable

from prompt_toolkit import PromptSession
from prompt_toolkit.application import create_app_session
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.output import create_output
from prompt_toolkit.output.vt100 import Vt100_Output

from gatewright.cli.output import wants_colour
from gatewright.text import neutralised

POLL_SECONDS = 0.5
PASTE_SECONDS = 0.02  # nobody types the next key this soon after Enter


class _Interrupted(Exception):
    """The person pressed Ctrl-C. A KeyboardInterrupt inside a task would end the event loop with a traceback."""


def read_line(prompt: str, is_wanted: Callable[[], bool]) -> str | None:
    """Return what is typed, or None once it is no longer wanted. Ctrl-C and Ctrl-D raise as they do in `input`."""
    output = create_output()
    if isinstance(output, Vt100_Output):
        output.enable_cpr = False  # only menus need the cursor's row, and a terminal that does not tell it costs a wait
    with create_app_session(output=output):
        try:
            typed = asyncio.run(_read(prompt, is_wanted))
        except _Interrupted:
            raise KeyboardInterrupt from None
    return None if typed is None else neutralised(typed).strip()


async def _read(prompt: str, is_wanted: Callable[[], bool]) -> str | None:
    keys = KeyBindings()
    keys.add("enter")(_enter)
    session = PromptSession[str](
        [("bold" if wants_colour(sys.stdout) else "", prompt)],
        key_bindings=keys,
        enable_suspend=True,
        interrupt_exception=_Interrupted,
    )
    reading = asyncio.create_task(session.prompt_async())
    while not reading.done():
        await asyncio.wait([reading], timeout=POLL_SECONDS)
        if not (reading.done() or is_wanted()):
            return None  # `asyncio.run` cancels the prompt, which then restores the terminal
    return reading.result()


def _enter(event: KeyPressEvent) -> None:
    """End the answer, unless more has arrived with it. So pasted lines stay one note in any terminal."""
    if event.key_processor.input_queue or select.select([sys.stdin], [], [], PASTE_SECONDS)[0]:
        event.current_buffer.insert_text("\n")
    else:
        event.current_buffer.validate_and_handle()
