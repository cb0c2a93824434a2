"""Digests tell which code this is. Much of it is imported on demand, so an upgrade could mix two versions."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gatewright.events.program_records import Build

PACKAGE = Path(__file__).parent
ADAPTERS = "harnesses/"
SCHEMA = "events/"

Listing = tuple[tuple[str, int, int], ...]


def current() -> "Build":
    from gatewright.events.program_records import Build  # it is slow to import, and a list of runs does not need it

    files = _contents(_listing())
    return Build(
        loaded=as_loaded(),
        on_disk=_digest(files),
        engine=_digest({name: text for name, text in files.items() if not name.startswith(ADAPTERS)}),
        adapters=_digest({name: text for name, text in files.items() if name.startswith(ADAPTERS)}),
        events=_digest({name: text for name, text in files.items() if name.startswith(SCHEMA)}),
    )


@cache
def as_loaded() -> str:
    """Return the digest of the code as it was when this process first asked."""
    return _digest(_contents(_listing()))


def installation() -> str:
    """Return a digest that changes whenever the code does. It is quicker than `as_loaded`, since it reads no file."""
    return hashlib.sha256(ascii(_listing()).encode()).hexdigest()


def _listing() -> Listing:
    found = []
    for folder, folders, names in os.walk(PACKAGE):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (f"{folder}/{name}" for name in names if name.endswith((".py", ".json", ".cjs", ".mjs", ".sh"))):
            try:
                facts = os.stat(path)  # noqa: PTH116 (this runs before every landing)
            except OSError:
                continue
            found.append((path.removeprefix(f"{PACKAGE}/"), facts.st_mtime_ns, facts.st_size))
    return tuple(sorted(found))


@cache
def _contents(listing: Listing) -> dict[str, bytes]:
    return {name: hashlib.sha256((PACKAGE / name).read_bytes()).digest() for name, _, _ in listing}


def _digest(files: dict[str, bytes]) -> str:
    return hashlib.sha256(b"".join(name.encode() + digest for name, digest in files.items())).hexdigest()
