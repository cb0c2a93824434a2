"""A scene on a grid of character cells. Columns count rightwards, and rows downwards."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from gatewright.graph.drawing.scene import Arrow, Box, Frame, Line

Cell = tuple[int, int]
Heading = tuple[int, int]

UP, DOWN, LEFT, RIGHT = (0, -1), (0, 1), (-1, 0), (1, 0)


class Crowded(Exception):
    """The scene cannot be laid out legibly with a reasonable amount of work."""


class Rect(NamedTuple):
    """All four sides are part of it."""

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
class Placed:
    item: Box | Frame
    lines: tuple[Line, ...]
    border: Rect
    solid: Rect  # what arrows start from, end at and go around: all of a box, and a frame's caption


@dataclass(frozen=True)
class Label:
    lines: tuple[str, ...]
    rect: Rect


@dataclass(frozen=True)
class Route:
    arrow: Arrow
    corners: tuple[Cell, ...]  # from the source's border to the target's
    label: Label | None


@dataclass(frozen=True)
class Picture:
    width: int
    height: int
    placed: tuple[Placed, ...]  # each frame before what it holds
    routes: tuple[Route, ...]


def heading(start: Cell, end: Cell) -> Heading:
    return (end[0] > start[0]) - (end[0] < start[0]), (end[1] > start[1]) - (end[1] < start[1])


def beside(cell: Cell, towards: Heading) -> Cell:
    return cell[0] + towards[0], cell[1] + towards[1]
