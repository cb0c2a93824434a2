"""Refuses a TOML key that is long enough to keep the parser busy for minutes."""

import re
from pathlib import Path

from gatewright.errors import GatewrightError

# The time and memory that `tomllib` takes grow with the square of a key's parts.
MOST_KEY_PARTS = 16
# Closing quotes are optional, so that no text is scanned twice.
PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"?+|'[^'\n]*+'?+)"""
TOKEN = re.compile(
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r"|#.*"
    rf"|(?P<long_key>{PART}(?:[ \t]*+\.[ \t]*+{PART}){{{MOST_KEY_PARTS}}})|{PART}"
)


def require_short_keys(text: str, path: Path | str) -> None:
    if key := next((token for token in TOKEN.finditer(text) if token["long_key"]), None):
        line = text.count("\n", 0, key.start()) + 1
        raise GatewrightError(
            f"{path}:{line}: this key has more than {MOST_KEY_PARTS} parts.",
            "Shorten it. If it is meant as text, put it in quotes.",
        )
