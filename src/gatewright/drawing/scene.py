"""A scene is what a picture shows, whatever its format. All text in it has been made readable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from msgspec import Struct
from rich.cells import cell_len

from gatewright.text import drawable

Tone = Literal["plain", "muted", "good", "bad", "active", "person", "loop"]
BoxKind = Literal["agent", "critic", "person", "check", "merge", "stop", "missing"]
NodeState = Literal["pending", "next", "running", "waiting", "passed", "failed", "halted"]
LONGEST = 200  # characters: more than any picture has room for
Cell = tuple[int, int]
Heading = tuple[int, int]
UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)


class Line(NamedTuple):
    text: str
    tone: Tone = "muted"
    bold: bool = False


@dataclass(frozen=True)
class Box:
    key: str
    kind: BoxKind
    tone: Tone
    lines: tuple[Line, ...]  # its name comes first


@dataclass(frozen=True)
class Frame:
    """A frame stands for a loop or a group.

    One that cannot be drawn around its members has no items, and names them instead.
    """

    key: str
    tone: Tone
    lines: tuple[Line, ...]
    items: tuple["Box | Frame", ...] = ()


Item = Box | Frame


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    kind: Literal["forward", "back", "then"]
    tone: Tone
    label: tuple[str, ...]
    taken: bool


@dataclass(frozen=True)
class Scene:
    heading: tuple[Line, ...]
    items: tuple[Item, ...]
    arrows: tuple[Arrow, ...]


def walk(items: Iterable[Item]) -> Iterator[Item]:
    """Yield every item, with each frame before what it holds."""
    for item in items:
        yield item
        if isinstance(item, Frame):
            yield from walk(item.items)


# How far a run has come on its graph


class NodeProgress(Struct, frozen=True, kw_only=True):
    state: NodeState
    detail: str = ""  # the verdict or answer that it gave, or the code of the question that it waits on
    dispatches: int = 0
    items: int = 0  # how many it was last split into
    items_done: int = 0


class Progress(Struct, frozen=True, kw_only=True):
    run: str
    state: str
    nodes: dict[str, NodeProgress]
    edges: dict[str, int]  # how often each was taken
    awaited_edges: tuple[str, ...]  # those that wait for an approval
    rounds: dict[str, int]  # from 0, of each loop that was entered
    stops: tuple[tuple[str, int], ...]  # the loop, and which of its stops, of each `then` that was followed


# Making a document's text safe to show, and measuring it in a terminal's cells


def readable(text: str) -> str:
    line = " ".join(drawable(text[:LONGEST]).split())
    return f"{line}…" if len(text) > LONGEST else line


def cells(text: str) -> int:
    """Return how many columns of a terminal the text takes."""
    return cell_len(text)


def wrapped(text: str, width: int) -> list[str]:
    """Break text into lines at spaces, and within a word only if that is wider than a line."""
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
    """Return how many characters fit. One always does, so that wrapping ends."""
    for count, character in enumerate(text):
        width -= cell_len(character)
        if width < 0:
            return max(count, 1)
    return len(text)


# A scene on a grid of character cells
#
# Columns count rightwards, and rows downwards.


class Crowded(Exception):
    """The scene cannot be laid out legibly with a reasonable amount of work."""


class Rect(NamedTuple):
    """A rectangle includes all four of its sides."""

    left: int
    top: int
    right: int
    bottom: int

    @classmethod
    def centred(cls, cell: Cell, width: int, height: int) -> "Rect":
        left, top = cell[0] - width // 2, cell[1] - height // 2
        return cls(left, top, left + width - 1, top + height - 1)

    @classmethod
    def around(cls, rects: Iterable["Rect"]) -> "Rect":
        lefts, tops, rights, bottoms = zip(*rects, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def columns(self) -> range:
        return range(self.left, self.right + 1)

    @property
    def rows(self) -> range:
        return range(self.top, self.bottom + 1)

    @property
    def centre(self) -> Cell:
        return (self.left + self.right) // 2, (self.top + self.bottom) // 2

    def cells(self) -> Iterator[Cell]:
        return ((x, y) for y in self.rows for x in self.columns)

    def moved(self, x: int, y: int) -> "Rect":
        return Rect(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def grown(self, x: int, y: int) -> "Rect":
        return Rect(self.left - x, self.top - y, self.right + x, self.bottom + y)


@dataclass(frozen=True)
class PlacedBox:
    item: Box | Frame
    lines: tuple[Line, ...]
    border: Rect
    solid: Rect  # what arrows start from, end at and go around: all of a box, and a frame's caption


@dataclass(frozen=True)
class PlacedLabel:
    lines: tuple[str, ...]
    rect: Rect


@dataclass(frozen=True)
class Route:
    arrow: Arrow
    corners: tuple[Cell, ...]  # from the source's border to the target's
    label: PlacedLabel | None


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    placed: tuple[PlacedBox, ...]  # each frame before what it holds
    routes: tuple[Route, ...]


def heading(start: Cell, end: Cell) -> Heading:
    return (end[0] > start[0]) - (end[0] < start[0]), (end[1] > start[1]) - (end[1] < start[1])


def beside(cell: Cell, towards: Heading) -> Cell:
    return cell[0] + towards[0], cell[1] + towards[1]
