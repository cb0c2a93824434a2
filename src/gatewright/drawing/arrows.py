"""This module routes arrows across the grid, each by the way that costs least."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gatewright.drawing.scene import (
    DOWN,
    LEFT,
    RIGHT,
    UP,
    Arrow,
    Cell,
    Crowded,
    Heading,
    PlacedBox,
    PlacedLabel,
    Rect,
    Route,
    beside,
    cells,
    heading,
    wrapped,
)

BEND = 8
CROSSING = 60
FENCE = 14
MARGIN = 30, 8  # around the picture, for arrows that have to go round it
# These bound a picture to a few seconds. They are counts, so that the same graph gives the same picture everywhere.
MOST_CELLS = 400_000
MOST_EFFORT = 300_000
ONWARDS = {UP: (UP, LEFT, RIGHT), DOWN: (DOWN, LEFT, RIGHT), LEFT: (LEFT, UP, DOWN), RIGHT: (RIGHT, UP, DOWN)}
ATTEMPTS = 6
LABEL_WIDTH = 22
# What it costs to leave a box by each side, and to enter by it. Work flows down, and comes back up on the right.
SIDES = {
    "forward": ({DOWN: 0, LEFT: 16, RIGHT: 20, UP: 40}, {UP: 0, LEFT: 24, RIGHT: 28, DOWN: 40}),
    "back": ({RIGHT: 0, LEFT: 12, UP: 40, DOWN: 40}, {RIGHT: 0, LEFT: 12, UP: 40, DOWN: 40}),
    "then": ({DOWN: 0, RIGHT: 40}, {LEFT: 0, UP: 10, RIGHT: 20, DOWN: 40}),
}
Move = tuple[Cell, Heading]  # into that cell


class Passage(NamedTuple):
    """A passage is a line's way through one cell. Without an arrow it is a fence, which can only be crossed."""

    arrow: Arrow | None
    entering: Heading
    leaving: Heading


class Grid:
    def __init__(self, placed: Sequence[PlacedBox]) -> None:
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
        """Return each heading in which the line can leave the cell, with its cost."""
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
        """Mark a cell as passed through.

        Lines that run close beside each other are hard to follow, so the neighbouring cells get a toll.
        """
        self._passages[cell].append(passage)
        x, y = cell
        if passage.leaving[0] == 0:
            self._tolls.update(((x + offset, y), True) for offset in (-2, -1, -1, 1, 1, 2))
        elif passage.arrow:
            self._tolls.update(((x, y + offset), False) for offset in (-1, 1))


def _crosses(other: Passage, upright: bool) -> bool:
    return other.entering == other.leaving and (other.leaving[0] == 0) != upright


def _may_share(mine: Passage, others: Sequence[Passage]) -> bool:
    """Return whether two arrows may share a cell.

    Arrows that look alike may start as one line or end as one, since no reader is misled by that.
    """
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


# Finding each arrow its cheapest way across the grid (A*), and a place on that way for its label
#
# graphlay's own routes are not used: they cannot be rounded to cells without colliding, and know nothing of captions.


class Router:
    def __init__(self, placed: Sequence[PlacedBox]) -> None:
        self._grid = Grid(placed)
        self._solids = {each.item.key: each.solid for each in placed}

    def routes(self, arrows: Sequence[Arrow]) -> list[Route]:
        alike = Counter((arrow.source, arrow.label) for arrow in arrows)
        ordered = sorted(arrows, key=self._precedence)
        return [self._route(arrow, forks=alike[arrow.source, arrow.label] > 1) for arrow in ordered]

    def _precedence(self, arrow: Arrow) -> tuple[int, bool, int, int]:
        """Return the key by which arrows take turns.

        The main flow gets the straight ways, and short arrows the inner ones.
        """
        (x, y), (to_x, to_y) = self._solids[arrow.source].centre, self._solids[arrow.target].centre
        aslant = arrow.kind == "forward" and to_x != x
        return list(SIDES).index(arrow.kind), aslant, abs(to_y - y) // 8, abs(to_x - x)

    def _route(self, arrow: Arrow, *, forks: bool) -> Route:
        """Return the arrow's cheapest route.

        Where arrows may start as one line, their labels go to the far end, out of its way.
        """
        lines = tuple(line for text in arrow.label for line in wrapped(text, LABEL_WIDTH))
        for _ in range(ATTEMPTS):
            path = self._search(arrow)
            label = next(self._labels(lines, path[::-1] if forks else path), None) if lines else None
            if label or not lines:
                self._grid.lay(arrow, path)
                if label:
                    self._grid.block(label.rect.grown(1, 0))
                return Route(arrow, _corners(path), label)
            self._grid.discourage(path)
        raise Crowded

    def _search(self, arrow: Arrow) -> list[Cell]:
        exits, entrances = SIDES[arrow.kind]
        target = self._solids[arrow.target]
        goals = {(cell, (-x, -y)): cost for (cell, (x, y)), cost in _ports(target, entrances)}
        before: dict[Move, Move | None] = {}
        queue: list[tuple[float, float, Move, Move | None]] = []

        def push(cost: float, move: Move, last: Move | None) -> None:
            cost += goals.get(move, 0)
            heapq.heappush(queue, (cost + _distance(move[0], target), -cost, move, last))

        for (cell, side), cost in _ports(self._solids[arrow.source], exits):
            push(cost, (beside(cell, side), side), None)
        while queue:
            _, saving, move, last = heapq.heappop(queue)
            if move not in before:
                before[move] = last
                if move in goals:
                    return _path(move, before)
                for step, leaving in self._grid.ways_on(arrow, *move):
                    if (onward := (beside(move[0], leaving), leaving)) not in before:
                        push(step - saving, onward, move)
        raise Crowded

    def _labels(self, lines: tuple[str, ...], path: Sequence[Cell]) -> Iterator[PlacedLabel]:
        """Yield where the label could sit on a straight stretch of its line, in the order of the path."""
        corners = _corners(path)
        for cell in path[2:-2]:
            rect = Rect.centred(cell, max(map(cells, lines)), len(lines))
            room = rect.grown(2, 0)
            clear_of_corners = not any(x in room.columns and y in room.rows for x, y in corners)
            touches = any(map(self._grid.is_blocked, rect.grown(2, 1).cells()))
            if clear_of_corners and not touches and all(map(self._grid.is_free, room.cells())):
                yield PlacedLabel(lines, rect)


def _ports(rect: Rect, sides: dict[Heading, int]) -> Iterator[tuple[Move, float]]:
    """Yield the cells of a border with the way out of each. Those near the middle of a side are cheaper."""
    middle_x, middle_y = rect.centre
    columns, rows = rect.columns[2:-2], rect.rows[1:-1] or rect.rows
    cells_of = {
        UP: [((x, rect.top), abs(x - middle_x)) for x in columns],
        DOWN: [((x, rect.bottom), abs(x - middle_x)) for x in columns],
        LEFT: [((rect.left, y), 2 * abs(y - middle_y)) for y in rows],
        RIGHT: [((rect.right, y), 2 * abs(y - middle_y)) for y in rows],
    }
    return (((cell, side), cost + 1.3 * offset) for side, cost in sides.items() for cell, offset in cells_of[side])


def _distance(cell: Cell, rect: Rect) -> int:
    (x, y), (left, top, right, bottom) = cell, rect
    across = left - x if x < left else x - right if x > right else 0
    down = top - y if y < top else y - bottom if y > bottom else 0
    return across + 2 * down


def _path(end: Move, before: dict[Move, Move | None]) -> list[Cell]:
    moves = [end]
    while earlier := before[moves[-1]]:
        moves.append(earlier)
    cell, (x, y) = moves[-1]
    return [beside(cell, (-x, -y)), *(cell for cell, _ in reversed(moves))]


def _corners(path: Sequence[Cell]) -> tuple[Cell, ...]:
    triples = zip(path, path[1:], path[2:], strict=False)
    bends = [cell for before, cell, after in triples if heading(before, cell) != heading(cell, after)]
    return path[0], *bends, path[-1]
