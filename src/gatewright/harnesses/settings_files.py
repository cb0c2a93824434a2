"""This module reads a CLI's own settings, and has the parts from which a step's copies of them are made.

Reading never fails, since the CLI says itself what is wrong with a file. Copying raises a ValueError.
"""

import io
import json
import re
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path

from gatewright.harnesses.result import Json, parse_object
from gatewright.process.environment import SAFE
from gatewright.process.masking import secrets_in

_COMMENT_OR_STRING = re.compile(r'("(?:[^"\\]|\\.)*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_LAST_COMMA_OR_STRING = re.compile(r'("(?:[^"\\]|\\.)*")|,(?=\s*[}\]])')


def read_json(file: Path) -> Json:
    """Return the object in a file of JSON that may have comments."""
    with suppress(OSError, ValueError):
        return _parsed(file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else "")
    return {}


def _parsed(text: str) -> Json:
    if (found := parse_object(text)) is None:
        for pattern in (_COMMENT_OR_STRING, _LAST_COMMA_OR_STRING):
            text = pattern.sub(lambda match: match[1] or "", text)
        if (found := parse_object(text.strip() or "{}")) is None:
            raise ValueError("it is not a JSON object")
    return found


def read_env(file: Path) -> dict[str, str]:
    if not file.is_file():
        return {}
    from dotenv import dotenv_values

    return {name: value for name, value in dotenv_values(file, encoding="latin-1").items() if value}


def table_in(settings: Json, key: str) -> Json:
    return found if isinstance(found := settings.get(key), dict) else {}


# Copying
#
# A copy has no comments, since people comment out a server together with its key.


def json_copy(text: str, cut: Callable[[Json], Json]) -> str:
    return json.dumps(cut(_parsed(text)), ensure_ascii=False, indent=2) + "\n"


def env_copy(text: str, needed: Iterable[str]) -> str:
    from dotenv.parser import parse_stream

    lines = [line for line in parse_stream(io.StringIO(text)) if line.key]
    kept = without_secrets({str(line.key): line.value or "" for line in lines}, needed)
    return "".join(f"{line.original.string.strip()}\n" for line in lines if kept.get(str(line.key)) == line.value)


def with_only(settings: Json, key: str, names: Collection[str]) -> Json:
    """Return the settings with no entries but these in one of their tables."""
    kept = {name: value for name, value in table_in(settings, key).items() if name in names}
    return settings | {key: kept} if key in settings else settings


def without_secrets(variables: Json, needed: Iterable[str]) -> Json:
    """Return the variables that hold no secret, or whose names match a `needed` pattern."""
    is_needed = re.compile("|".join([*SAFE, *needed])).fullmatch
    return {
        name: value
        for name, value in variables.items()
        if is_needed(name) or not secrets_in(name, str(value), suspect=True)
    }
