"""One page of a diff, as rows. They are joined here because a template is too slow for ten thousand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from markupsafe import Markup

from gatewright.api.patches import FilePatch, Line
from gatewright.web.highlighting import highlight
from gatewright.web.wording import visible

PAGE = 10_000  # lines
LEAST = 20  # that a file counts for, so that a page has at most 500
LONGEST = 2_000  # characters of a line
HIGHLIGHTED = 1_000_000  # characters of a page


@dataclass(frozen=True)
class Section:
    file: FilePatch
    rows: Markup
    continues: bool  # from the page before
    goes_on: bool


def length(files: Sequence[FilePatch]) -> int:
    return sum(max(file.size, LEAST) for file in files)


def sections(files: Sequence[FilePatch], part: slice) -> Iterator[Section]:
    offset, allowance = 0, HIGHLIGHTED
    for file in files:
        start, stop = part.start - offset, part.stop - offset
        offset += max(file.size, LEAST)
        if stop > 0 and start < max(file.size, 1):
            rows: list[str] = []
            for hunk in _hunks(file, start, stop):
                allowance -= sum(min(len(line.text), LONGEST) for line in hunk)
                rows += _rows(hunk, file.path if allowance > 0 else "")
            yield Section(file, Markup("".join(rows)), continues=start > 0, goes_on=stop < file.size)


def _hunks(file: FilePatch, start: int, stop: int) -> Iterator[list[Line]]:
    hunk: list[Line] = []
    count = 0
    for line in file.lines():
        is_remark = line.sign == "\\"
        if count - is_remark >= stop:
            break
        if line.sign == "@" and hunk:
            yield hunk
            hunk = []
        if count - is_remark >= start:
            hunk.append(line)
        count += line.sign in "+- "
    yield hunk


def _rows(hunk: list[Line], path: str) -> Iterator[str]:
    """Each side is highlighted as a whole, since a string or a comment may span lines."""

    def side(signs: str) -> Iterator[str]:
        text = "\n".join(line.text[:LONGEST] for line in hunk if line.sign in signs)
        # A line that has only gained or lost its carriage return would otherwise look the same on both sides.
        marked = f"{text}\n".replace("\r\n", "\N{SYMBOL FOR CARRIAGE RETURN}\n")
        return iter(highlight(visible(marked), path).split("\n"))

    after = side("+ ")
    before = side("- ") if any(line.sign == "-" for line in hunk) else iter(())
    for sign, old, new, text in hunk:
        if sign == "+":
            yield f'<div class="add"><i></i><i>{new}</i><code>{next(after)}</code></div>'
        elif sign == "-":
            yield f'<div class="del"><i>{old}</i><i></i><code>{next(before)}</code></div>'
        elif sign == " ":
            next(before, None)
            yield f"<div><i>{old}</i><i>{new}</i><code>{next(after)}</code></div>"
        else:
            yield f'<p class="hunk">{escape(visible(text[:LONGEST]))}</p>'
        if len(text) > LONGEST:
            yield f'<p class="cut">This line has {len(text) - LONGEST:,} more characters. See the raw patch.</p>'
