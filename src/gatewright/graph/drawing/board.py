"""The grid while arrows are being routed: what is on it, and what it costs to pass through each cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from gatewright.graph.drawing.geometry import DOWN, RIGHT, Cell, Heading, Placed, Rect, heading
from gatewright.graph.drawing.scene import Arrow

BEND = 8
CROSSING = 14
MARGIN = 30, 8  # around the picture, for arrows that have to go round it


class Passage(NamedTuple):
    """A line's way through one cell. Without an arrow it is a fence, which can only be crossed."""

    arrow: Arrow | None
    entering: Heading
    leaving: Heading


class Board:
    def __init__(self, placed: Sequence[Placed]) -> None:
        self.bounds = Rect.around(each.border for each in placed).grown(*MARGIN)
        self._blocked: set[Cell] = set()
        self._passages: defaultdict[Cell, list[Passage]] = defaultdict(list)
        self._tolls: Counter[tuple[Cell, bool]] = Counter()  # for passing upright, or level
        for each in placed:
            self.block(each.solid)
            # The fence round a box makes arrows meet it squarely, and keeps a cell free for their heads.
            self._fence(each.border.grown(1, 1) if each.border == each.solid else each.border)

    def block(self, rect: Rect) -> None:
        self._blocked.update(rect.cells())

    def lay(self, arrow: Arrow, path: Sequence[Cell]) -> None:
        for before, cell, after in zip(path, path[1:], path[2:], strict=False):
            self._pass(cell, Passage(arrow, heading(before, cell), heading(cell, after)))

    def discourage(self, path: Iterable[Cell]) -> None:
        for cell, after in pairwise(path):
            self._tolls[cell, cell[0] == after[0]] += BEND

    def is_free(self, cell: Cell) -> bool:
        return cell not in self._blocked and cell not in self._passages

    def cost(self, cell: Cell, mine: Passage) -> int | None:
        """None if the line cannot go that way."""
        if cell in self._blocked:
            return None
        upright, straight = mine.leaving[0] == 0, mine.entering == mine.leaving
        length = 2 if upright else 1  # a cell is twice as high as it is wide
        others = self._passages.get(cell, ())
        crossed = [other for other in others if straight and _crosses(other, upright)]
        if shared := [other for other in others if other not in crossed]:
            return length + (0 if straight else BEND // 2) if _may_share(mine, shared) else None
        return length + self._tolls[cell, upright] + (CROSSING if crossed else 0 if straight else BEND)

    def _fence(self, rect: Rect) -> None:
        for x in rect.columns:
            for y in (rect.top, rect.bottom):
                self._pass((x, y), Passage(None, RIGHT, RIGHT))
        for y in rect.rows:
            for x in (rect.left, rect.right):
                self._pass((x, y), Passage(None, DOWN, DOWN))

    def _pass(self, cell: Cell, passage: Passage) -> None:
        """Lines that run close beside each other are hard to follow, so the neighbouring cells get a toll."""
        self._passages[cell].append(passage)
        x, y = cell
        if passage.leaving[0] == 0:
            self._tolls.update(((x + offset, y), True) for offset in (-2, -1, -1, 1, 1, 2))
        elif passage.arrow:
            self._tolls.update(((x, y + offset), False) for offset in (-1, 1))


def _crosses(other: Passage, upright: bool) -> bool:
    return other.entering == other.leaving and (other.leaving[0] == 0) != upright


def _may_share(mine: Passage, others: Sequence[Passage]) -> bool:
    """Arrows that look alike may start as one line or end as one, since no reader is misled by that."""
    return all(_forks(mine, other) for other in others) or all(_joins(mine, other) for other in others)


def _forks(mine: Passage, other: Passage) -> bool:
    one, two = mine.arrow, other.arrow
    if not (one and two) or one.label or two.label:
        return False
    return mine.entering == other.entering and one.source == two.source and _alike(one, two)


def _joins(mine: Passage, other: Passage) -> bool:
    one, two = mine.arrow, other.arrow
    if not (one and two) or one.source == two.source:
        return False
    return mine.leaving == other.leaving and one.target == two.target and _alike(one, two)


def _alike(one: Arrow, other: Arrow) -> bool:
    return (one.kind, one.tone, one.taken) == (other.kind, other.tone, other.taken)
