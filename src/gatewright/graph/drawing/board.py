"""The grid while arrows are being routed: what is on it, and what it costs to pass through each cell."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from gatewright.graph.drawing.geometry import DOWN, LEFT, RIGHT, UP, Cell, Crowded, Heading, Placed, Rect, heading
from gatewright.graph.drawing.scene import Arrow

BEND = 8
CROSSING = 60
FENCE = 14
MARGIN = 30, 8  # around the picture, for arrows that have to go round it
# These bound a picture to a few seconds. They are counts, so that the same graph gives the same picture everywhere.
MOST_CELLS = 400_000
MOST_EFFORT = 300_000
ONWARDS = {UP: (UP, LEFT, RIGHT), DOWN: (DOWN, LEFT, RIGHT), LEFT: (LEFT, UP, DOWN), RIGHT: (RIGHT, UP, DOWN)}


class Passage(NamedTuple):
    """A line's way through one cell. Without an arrow it is a fence, which can only be crossed."""

    arrow: Arrow | None
    entering: Heading
    leaving: Heading


class Board:
    def __init__(self, placed: Sequence[Placed]) -> None:
        bounds = Rect.around(each.border for each in placed).grown(*MARGIN)
        self._columns, self._rows = bounds.columns, bounds.rows
        if len(self._columns) * len(self._rows) > MOST_CELLS:
            raise Crowded
        self._effort = 0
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
        x, y = path[-2]
        self._tolls.update({((x + offset, y), True): BEND for offset in (-2, -1, 1, 2)})  # heads must not touch

    def discourage(self, path: Iterable[Cell]) -> None:
        for cell, after in pairwise(path):
            self._tolls[cell, cell[0] == after[0]] += BEND

    def is_free(self, cell: Cell) -> bool:
        return cell not in self._blocked and cell not in self._passages

    def is_blocked(self, cell: Cell) -> bool:
        return cell in self._blocked

    def ways_on(self, arrow: Arrow, cell: Cell, entering: Heading) -> list[tuple[int, Heading]]:
        """Each heading in which the line can leave the cell, with its cost."""
        others = self._passages.get(cell, ())
        self._effort += 1 + len(others)
        if self._effort > MOST_EFFORT:
            raise Crowded
        if cell in self._blocked or cell[0] not in self._columns or cell[1] not in self._rows:
            return []
        ways = []
        for leaving in ONWARDS[entering]:
            upright, straight = leaving[0] == 0, entering == leaving
            length = 2 if upright else 1  # a cell is twice as high as it is wide
            shared = others and [other for other in others if not (straight and _crosses(other, upright))]
            if not shared:
                crossing = (CROSSING if any(other.arrow for other in others) else FENCE) if others else 0
                ways.append((length + self._tolls.get((cell, upright), 0) + (crossing if straight else BEND), leaving))
            elif _may_share(Passage(arrow, entering, leaving), shared):
                ways.append((length + (0 if straight else BEND // 2), leaving))
        return ways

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
    if not (one and two) or one.label != two.label:
        return False
    return mine.entering == other.entering and one.source == two.source and _alike(one, two)


def _joins(mine: Passage, other: Passage) -> bool:
    one, two = mine.arrow, other.arrow
    if not (one and two) or one.source == two.source:
        return False
    return mine.leaving == other.leaving and one.target == two.target and _alike(one, two)


def _alike(one: Arrow, other: Arrow) -> bool:
    return (one.kind, one.tone, one.taken) == (other.kind, other.tone, other.taken)
