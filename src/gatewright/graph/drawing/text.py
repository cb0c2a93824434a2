"""Text from a document, made safe to show and measured in a terminal's cells."""

import unicodedata

LONGEST = 200  # characters: more than any picture has room for


def readable(text: str) -> str:
    line = " ".join(visible(text[:LONGEST]).split())
    return f"{line}…" if len(text) > LONGEST else line


def visible(text: str) -> str:
    """One line that can neither steer a terminal, nor reorder its neighbours, nor break XML."""
    return "".join(map(_visible, text))


def _visible(character: str) -> str:
    category = unicodedata.category(character)
    if character.isspace():
        return " "
    # Terminals disagree on how wide a joined or varied emoji is.
    if category == "Cf" or "\ufe00" <= character <= "\ufe0f":
        return ""
    return "\N{REPLACEMENT CHARACTER}" if category in ("Cc", "Cs", "Cn") else character


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def wrapped(text: str, width: int) -> list[str]:
    """Broken at spaces, and within a word only if that is wider than a line."""
    lines = []
    while cells(text) > width:
        fitting = _fitting(text, width)
        space = text.rfind(" ", 1, fitting + 1)
        end = space if space > 0 else text.rfind("-", 1, fitting) + 1 or fitting
        lines.append(text[:end])
        text = text[end:].lstrip()
    return [*lines, text] if text else lines


def clipped(text: str, width: int) -> str:
    return text if cells(text) <= width else f"{text[: _fitting(text, width - 1)].rstrip()}…"


def _fitting(text: str, width: int) -> int:
    """How many characters fit. One always does, so that wrapping ends."""
    for count, character in enumerate(text):
        width -= _cells(character)
        if width < 0:
            return max(count, 1)
    return len(text)
