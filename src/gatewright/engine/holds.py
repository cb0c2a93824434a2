"""Remembers that a harness is at its usage limit, so that the repository's other dispatches do not run into it too."""

import hashlib
import shutil
import time
from contextlib import suppress
from pathlib import Path

from gatewright.core.reply import Reply, failed
from gatewright.engine.site import Site
from gatewright.repo import disk


def note(site: Site, harness: str, reply: Reply) -> None:
    if reply.failure == "usage-limit" and reply.resets_at:
        _file(site, harness).parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # another dispatch is writing the same news
            disk.write_durably(_file(site, harness), repr(reply.resets_at).encode())


def held_back(site: Site, harness: str) -> Reply | None:
    """What the harness would answer, without the cost of asking it."""
    with suppress(ValueError):
        if (resets_at := float(disk.read_if_present(_file(site, harness)))) > time.time():
            return failed("usage-limit", f"Held back, since {harness} is at its usage limit.", resets_at=resets_at)
    return None


def lift(site: Site) -> None:
    shutil.rmtree(site.repo.state_dir / "holds", ignore_errors=True)


def _file(site: Site, harness: str) -> Path:
    return site.repo.state_dir / "holds" / hashlib.sha256(harness.encode()).hexdigest()[:16]
