"""Text on its way in from GitHub, which may hide things, and on its way out, where it may do things."""

import re
import unicodedata

from gatewright.agents.prompt import fenced
from gatewright.agents.scrubbing import without_sequences

_UNCLOSED = re.compile(r"^ {0,3}<!--.*", re.S | re.M)  # at the start of a line, it hides all the rest
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]*\]: *(?:#|<>)(?: .*)?$", re.M)  # Markdown's own comment: [x]: # (words)
# Letters and marks by their category, yet nothing is drawn for them.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_UNDRAWN = ("Cc", "Cf", "Co", "Cs", "Zl", "Zp")
_CLOSING = re.compile(
    r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b(?=[:\s*_`\[<(]*(?:(?:[\w.-]+/[\w.-]+)?#|GH-|https?://\S+/(?:issues|pull)/)\d)",
    re.I,
)
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


def printed(text: str) -> str:
    """Without colours, or characters that cannot be seen."""
    text = _BLANK.sub("", without_sequences(text).replace("\r\n", "\n"))
    return "".join(char for char in text if char in "\n\t" or unicodedata.category(char) not in _UNDRAWN)


def visible(markdown: str | None) -> str:
    """What a person who read it on GitHub saw."""
    text = printed(markdown or "")
    while (start := text.find("<!--")) >= 0 and (end := text.find("-->", start + 2)) >= 0:
        text = text[:start] + text[end + 3 :]
    return _DEFINITION.sub("", _UNCLOSED.sub("", text)).strip()


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most} more characters are left out]"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def inert(text: str) -> str:
    """It mentions nobody and closes nothing, even once a squash has made it a commit's message."""
    return _MENTION.sub("@\u200b", _CLOSING.sub(r"\1 issue", printed(text)))


def block(text: str) -> str:
    return fenced(inert(text).strip())


def span(text: str) -> str:
    words = " ".join(inert(text).split())
    ticks = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    return f"{ticks} {words} {ticks}" if "`" in words else f"`{words}`"
