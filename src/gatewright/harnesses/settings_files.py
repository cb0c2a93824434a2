"""This module reads a CLI's own settings. It never fails, since the CLI says itself what is wrong with them."""

import re
from contextlib import suppress
from pathlib import Path

from gatewright.harnesses.result import Json, parse_object

_COMMENT_OR_STRING = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)


def read_json(file: Path) -> Json:
    """Return the object in a file of JSON that may have comments."""
    with suppress(OSError):
        text = file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""
        if (plain := parse_object(text)) is not None:
            return plain
        bare = _COMMENT_OR_STRING.sub(lambda match: match[1] or "", text)
        return parse_object(re.sub(r",(\s*[}\]])", r"\1", bare)) or {}
    return {}


def table_in(settings: Json, key: str) -> Json:
    return found if isinstance(found := settings.get(key), dict) else {}
