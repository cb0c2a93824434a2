"""This module gives a sandboxed agent copies of its own folders, where nobody knows which files it needs to change.

In the real folder it could read the user's conversations, and leave a hook that the user's next session would run. In
a read-only one it would fail at its first log. So it gets a copy of the settings and the login, and only a login that
it has renewed goes back: the provider may have ended the old one.
"""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gatewright.harnesses.base import Harness
from gatewright.harnesses.withholding import trimmed_text, withheld
from gatewright.process.environment import real
from gatewright.process.sandbox.bubblewrap import Footprint, Sandbox
from gatewright.process.sandbox.mounts import Rule
from gatewright.repo.disk import read_if_present

SETTING = re.compile(r"\.?[^.]+|.*\.(jsonc?|toml|ya?ml|ini|conf|env|md|txt)")
LEFT_OUT = re.compile("history|session|conversation|mcp", re.IGNORECASE)  # a server's keys go to those who name it
LOGIN = re.compile(r"(.*[._-])?(o?auth|cred(ential)?s|tokens?|secrets)(\.\w+)?", re.IGNORECASE)
LARGEST = 8_000_000


def settings_in(folder: Path) -> Iterator[Path]:
    for file in folder.glob("*"):
        is_wanted = SETTING.fullmatch(file.name) and not LEFT_OUT.search(file.name)
        if is_wanted and file.is_file() and file.stat().st_size <= LARGEST and os.access(file, os.R_OK):
            yield file


class Copies:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        self._logins: dict[Path, tuple[Path, bytes]] = {}  # for each copy, its original and what both last held

    def make(self, harness: Harness, footprint: Footprint, sandbox: Sandbox) -> list[Rule]:
        """Copy the folders, and return the rules that put the copies in their place."""
        rules, named = [], {Path(each).expanduser() for each in (*harness.config.readable, *harness.config.writable)}
        left_out = withheld(harness, footprint.original, named) if footprint.original else set()
        for number, folder in enumerate(footprint.copied):
            (stand_in := self._scratch / f"copy-{number}").mkdir(mode=0o700)
            rules.append(Rule("replace", folder, stand_in))
            for file in settings_in(folder):
                if file not in left_out and not sandbox.mounts.is_sealed(real(file)):
                    (copy := stand_in / file.name).touch(mode=0o600)
                    # The servers that a node has chosen reach the agent through the protocol.
                    text = None if file in named else trimmed_text(harness, footprint, file, servers=())
                    copy.write_bytes(content := file.read_bytes() if text is None else text.encode())
                    if LOGIN.fullmatch(file.name) and text is None:
                        self._logins[copy] = real(file), content
        return rules

    def save_logins(self) -> None:
        """Write back each login that the agent has changed, unless the user's has changed too."""
        for copy, (original, before) in self._logins.items():
            with suppress(OSError):  # it is tried again at the next call
                # The agent is running, and may put a link or a pipe in the file's place at any moment.
                with os.fdopen(os.open(copy, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
                    now = file.read(LARGEST)
                if now and now != before and read_if_present(original) == before:
                    with tempfile.NamedTemporaryFile(dir=original.parent, delete=False) as draft:
                        draft.write(now)
                    Path(draft.name).replace(original)
                    self._logins[copy] = original, now
