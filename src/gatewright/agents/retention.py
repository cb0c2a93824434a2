"""Deletes the old conversations that a harness keeps only because Gatewright has it do so."""

import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

KEPT_DAYS = 30
OURS = re.compile(r"[0-9a-f-]{32,36}(\.db(-shm|-wal)?)?")


def prune(transcripts: Path) -> None:
    """By age, since the folder serves every repository, and no journal knows of them all."""
    for entry in transcripts.glob("*"):
        with suppress(OSError):  # another dispatch is at it too
            if OURS.fullmatch(entry.name) and time.time() - entry.lstat().st_mtime > KEPT_DAYS * 86_400:
                if entry.is_dir() and not entry.is_symlink():
                    shutil.rmtree(entry)
                else:
                    entry.unlink()
