"""These functions make text safe to show or to store, and put values into the words of a message."""

import json
import os
from collections.abc import Iterable
from difflib import get_close_matches

LONGEST_SHOWN = 60


# Phrases that messages about bad input share.


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def shown(value: object) -> str:
    """A value as its author wrote it, or a word for it if it has parts."""
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list | tuple):
        return "a list" if value else "an empty list"
    if isinstance(value, str | int) or value is None:
        text = json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace").decode()
    else:
        text = str(value)
    return text if len(text) <= LONGEST_SHOWN else f"{text[:LONGEST_SHOWN]}..."


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """A question that names the choice nearest to `word`, or nothing if none is near."""
    by_spelling = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:LONGEST_SHOWN].lower(), by_spelling, n=1, cutoff=0.65)
    return f"Did you mean {shown(by_spelling[nearest[0]])}?" if nearest else ""


def printable(paths: Iterable[str]) -> tuple[str, ...]:
    """The journal is UTF-8, and a file's name need not be."""
    return tuple(os.fsencode(path).decode(errors="backslashreplace") for path in paths)


def gist(text: str) -> str:
    """A question's first line may say only who asks."""
    return headline(" ".join(text.split()))


def headline(text: str) -> str:
    line = text.strip().partition("\n")[0].rstrip(":")
    return line if len(line) <= 200 else f"{line[:197]}..."


def storable(words: str) -> str:
    """A shell can pass bytes that are not UTF-8, and the journal cannot hold them."""
    return words.encode(errors="replace").decode().strip()
