"""Reads the .env files that `copy` brings into a workspace."""

import io
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from gatewright.inputs.ecosystems import peek


def copied(checkout: Path, patterns: Iterable[str]) -> Iterator[dict[str, str]]:
    """Yield the variables of each such file in the checkout. A copied folder may hold some too."""
    for pattern in patterns:
        with suppress(OSError, ValueError):
            for match in checkout.glob(pattern):
                files = match.glob("*.env*") if match.is_dir() else [match]
                yield from (_read(file) for file in files if ".env" in file.name and file.is_file())


def _read(file: Path) -> dict[str, str]:
    from dotenv import dotenv_values  # few runs copy anything

    logging.getLogger("dotenv").setLevel(logging.ERROR)  # an .envrc has lines that are no assignments
    return {name: value for name, value in dotenv_values(stream=io.StringIO(peek(file))).items() if value}
