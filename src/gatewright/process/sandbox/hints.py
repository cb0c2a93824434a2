"""This module reads from a failure's output whether the sandbox caused it, and names the setting that would help."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from gatewright.process.environment import real
from gatewright.process.sandbox.bubblewrap import Sandbox

MOST_PATHS = 5
LONGEST_LINE = 1000
READ_ONLY = re.compile(r"read-only file ?system|\bEROFS\b", re.IGNORECASE)
MISSING = re.compile(
    r"no such file|\bENOENT\b|not found|not exist|nonexistent|can(no|')t (open|find|cd)", re.IGNORECASE
)
PATH = re.compile(r"""(?<![^\s'"`(=])(?:file://)?(~?/[\w.@+/-]*[\w@+-])""")


def hinted(failure: str, sandbox: Sandbox) -> str:
    """Return the output of something that failed in the sandbox, with what to do if the sandbox was the cause."""
    hints = [remedy_for(path) for path in left_outside(failure, sandbox)]
    if READ_ONLY.search(failure):
        hints.append('The sandbox refused a write. A person can allow it in gatewright.toml: writable = ["FOLDER"]')
    return "\n".join([failure.rstrip(), *hints]) if hints else failure


def remedy_for(path: str) -> str:
    return (
        f'{path} is not in the sandbox. A person can add it to gatewright.toml: readable = ["{path}"], or `writable`.'
    )


def left_outside(failure: str, sandbox: Sandbox) -> list[str]:
    """Return the paths that the output calls missing, that the machine has, and that a setting could open."""
    return list(islice(dict.fromkeys(_left_outside(failure, sandbox)), MOST_PATHS))


def _left_outside(failure: str, sandbox: Sandbox) -> Iterator[str]:
    lines = (line[:LONGEST_LINE] for line in failure.splitlines())
    for name in (name for line in filter(MISSING.search, lines) for name in PATH.findall(line)):
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (never raises)
        # A file that was to be made is missing here too, and then it is its folder that the step lacked.
        path = path if os.path.exists(path) else path.parent  # noqa: PTH110 (the same)
        resolved = real(path)
        is_there = path.is_absolute() and os.path.exists(path) and resolved.parts[1:2] not in (("dev",), ("proc",))  # noqa: PTH110
        if is_there and not (sandbox.mounts.has(resolved) or sandbox.mounts.is_sealed(resolved)):
            yield str(path)
