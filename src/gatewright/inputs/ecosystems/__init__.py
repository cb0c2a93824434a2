"""One file for each ecosystem that takes more than a line to detect."""

import json
from pathlib import Path
from typing import Any

from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import parse_toml
from gatewright.inputs.text import read_text


class Detected(Struct, frozen=True):
    test: str | None
    setup: str | None
    kind: str


def peek(path: Path) -> str:
    """A file's text, or none: a file that cannot be read only makes the guess poorer."""
    try:
        return read_text(path)
    except GatewrightError:
        return ""


def json_table(path: Path) -> dict[str, Any]:
    try:
        return table(json.loads(peek(path)))
    except (ValueError, RecursionError):
        return {}


def toml_table(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(peek(path), path)
    except GatewrightError:
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """The table under these keys, or an empty one if there is anything else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
