"""These functions make text safe to store or to show, and put values into the words of a message.

What agents, checks and strangers write must stay text wherever it goes. It may not redraw a terminal, nor hide or
reorder what a person reads before approving it. Each kind of output has its own way to mark such a character, and
`CONTROLS` and `INVISIBLE` say for the terminal, the browser and the logs which characters those are.
"""

import json
import re
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

# These move a terminal's cursor, or change the order in which text is drawn. A tab and a line's end are left out.
_RANGES = ((0x00, 0x08), (0x0B, 0x0C), (0x0E, 0x1F), (0x7F, 0x9F), (0x202A, 0x202E), (0x2066, 0x2069))
CONTROLS = "".join(chr(code) for first, last in _RANGES for code in range(first, last + 1))
# Nothing is drawn for these, so they can make two different texts look alike.
INVISIBLE = r"\u061c\u200b\u200e\u200f\u2028\u2029\u2060\ufeff\ud800-\udfff\U000e0000-\U000e007f"
LONGEST_SHOWN = 60
LONGEST_HEADLINE = 200

_CONTROL = re.compile(rf"[\r{CONTROLS}]")
# `translate` is many times quicker than a substitution for each character, and a command can print gigabytes of them.
_IN_A_LOG = {ord(each): "?" for each in CONTROLS} | {ord("\r"): "\n"}
_UNSAFE_ON_SCREEN = re.compile(rf"\r(?!\n)|[{CONTROLS}{INVISIBLE}]")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]{0,64}[ -/]{0,4}[@-~]|[\]PX^_][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[()][0-~])")
# These are letters and marks by their category, and yet nothing is drawn for them.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_UNDRAWN_CATEGORIES = ("Cc", "Cf", "Co", "Cs", "Zl", "Zp")


# For the journal, which is UTF-8


def encodable(text: str) -> str:
    """Replace half of a surrogate pair, which JSON or a shell's argument can hold and UTF-8 cannot."""
    return text.encode(errors="replace").decode()


def storable(words: str) -> str:
    """Return what a person has typed, as it is to be stored."""
    return encodable(words).strip()


def printable(paths: Iterable[str]) -> tuple[str, ...]:
    """Spell out the bytes that are not UTF-8 in file names, or in messages that quote them."""
    names = (path.encode(sys.getfilesystemencoding(), "surrogateescape") for path in paths)
    return tuple(name.decode(errors="backslashreplace") for name in names)


# For a screen, a log or a prompt


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


def without_sequences(text: str) -> str:
    """Remove a terminal's escape sequences, whether they set colours, move the cursor or make links."""
    return _SEQUENCE.sub("", text)


def neutralised(text: str) -> str:
    """Return the text for a log, where a question mark stands for each control character."""
    if not _CONTROL.search(text):
        return text
    return without_sequences(text).replace("\r\n", "\n").translate(_IN_A_LOG)


def harmless(text: str) -> str:
    """Return the text for a terminal, where one replacement character stands for each that is not safe."""
    return _UNSAFE_ON_SCREEN.sub("\N{REPLACEMENT CHARACTER}", uncoloured(text)).replace("\r", "")


def spelled_out(text: str) -> str:
    """Return the text for a page, with the number of each character that is not safe."""
    return _UNSAFE_ON_SCREEN.sub(lambda found: f"⟨U+{ord(found[0]):04X}⟩", text)


def escaped(text: str) -> str:
    """Escape even line breaks, for a command that must not be able to look like two."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def without_unseen(text: str) -> str:
    """Remove all that is not drawn, so that an agent is told no more than a person could see."""
    text = _BLANK.sub("", without_sequences(text).replace("\r\n", "\n"))
    return "".join(each for each in text if each in "\n\t" or unicodedata.category(each) not in _UNDRAWN_CATEGORIES)


def drawable(text: str) -> str:
    """Return one line for a picture. It has a known width, and cannot break XML."""
    return "".join(map(_drawable, text))


def _drawable(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace():
        return " "
    # Terminals disagree on how wide a joined or varied emoji is.
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return ""
    return "\N{REPLACEMENT CHARACTER}" if category in ("Cc", "Cs", "Cn") else character


def fenced(text: str) -> str:
    """Quote the text in Markdown, with a fence that is longer than any run of backticks inside it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text}\n{fence}"


# Shortening


def shorten(text: str, limit: int) -> str:
    return encodable(text if len(text) <= limit else text[: limit - 1] + "…")


def one_line(text: str, limit: int = 120) -> str:
    """Return the start of the text, safe to show on one line of a terminal."""
    plain = without_sequences(text.lstrip()[: limit * 10])
    words = "".join(each if each.isprintable() else " " for each in plain).split()
    return shorten(" ".join(words), limit)


def headline(text: str) -> str:
    """Return the text's first line."""
    line = text.strip().partition("\n")[0].rstrip(":")
    return line if len(line) <= LONGEST_HEADLINE else f"{line[: LONGEST_HEADLINE - 3]}..."


def without_heading_mark(text: str) -> str:
    """Return the text without the `#` with which a goal or a brief in Markdown starts."""
    return re.sub(r"\A\s*#{1,6} +", "", text)


def gist(text: str) -> str:
    """Return the start of the text as one line, for a question whose first line may say only who asks."""
    return headline(" ".join(text.split()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    """List the first few names, and count the rest."""
    first = ", ".join(names[:most])
    return f"{first} and {len(names) - most:,} more" if len(names) > most else first


# For messages about bad input


def listed(words: Iterable[str], conjunction: str = "and") -> str:
    *first, last = words
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def shown(value: object) -> str:
    """Return a value as its author wrote it, or a word for it if it has parts."""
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
    """Return a question that names the choice nearest to `word`, or an empty string if none is near."""
    by_spelling = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word[:LONGEST_SHOWN].lower(), by_spelling, n=1, cutoff=0.65)
    return f"Did you mean {shown(by_spelling[nearest[0]])}?" if nearest else ""
