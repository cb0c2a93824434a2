"""Finds each arrow its cheapest way across the board (A*), and a place on that way for its label.

graphlay's own routes are not used: they cannot be rounded to cells without colliding, and know nothing of captions.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence

from gatewright.graph.drawing.board import Board
from gatewright.graph.drawing.geometry import (
    DOWN,
    LEFT,
    RIGHT,
    UP,
    Cell,
    Crowded,
    Heading,
    Label,
    Placed,
    Rect,
    Route,
    beside,
    heading,
)
from gatewright.graph.drawing.scene import Arrow
from gatewright.graph.drawing.text import cells, wrapped

ATTEMPTS = 6
LABEL_WIDTH = 22
# What it costs to leave a box by each side, and to enter by it. Work flows down, and comes back up on the right.
SIDES = {
    "forward": ({DOWN: 0, LEFT: 16, RIGHT: 20, UP: 40}, {UP: 0, LEFT: 24, RIGHT: 28, DOWN: 40}),
    "back": ({RIGHT: 0, LEFT: 12, UP: 40, DOWN: 40}, {RIGHT: 0, LEFT: 12, UP: 40, DOWN: 40}),
    "then": ({DOWN: 0, RIGHT: 40}, {LEFT: 0, UP: 10, RIGHT: 20, DOWN: 40}),
}

Move = tuple[Cell, Heading]  # into that cell


class Router:
    def __init__(self, placed: Sequence[Placed]) -> None:
        self._board = Board(placed)
        self._solids = {each.item.key: each.solid for each in placed}

    def routes(self, arrows: Sequence[Arrow]) -> list[Route]:
        alike = Counter((arrow.source, arrow.label) for arrow in arrows)
        ordered = sorted(arrows, key=self._precedence)
        return [self._route(arrow, forks=alike[arrow.source, arrow.label] > 1) for arrow in ordered]

    def _precedence(self, arrow: Arrow) -> tuple[int, bool, int, int]:
        """The main flow gets the straight ways, and short arrows the inner ones."""
        (x, y), (to_x, to_y) = self._solids[arrow.source].centre, self._solids[arrow.target].centre
        aslant = arrow.kind == "forward" and to_x != x
        return list(SIDES).index(arrow.kind), aslant, abs(to_y - y) // 8, abs(to_x - x)

    def _route(self, arrow: Arrow, *, forks: bool) -> Route:
        """Where arrows may start as one line, their labels go to the far end, out of its way."""
        lines = tuple(line for text in arrow.label for line in wrapped(text, LABEL_WIDTH))
        for _ in range(ATTEMPTS):
            path = self._search(arrow)
            label = next(self._labels(lines, path[::-1] if forks else path), None) if lines else None
            if label or not lines:
                self._board.lay(arrow, path)
                if label:
                    self._board.block(label.rect.grown(1, 0))
                return Route(arrow, _corners(path), label)
            self._board.discourage(path)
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
                for step, leaving in self._board.ways_on(arrow, *move):
                    if (onward := (beside(move[0], leaving), leaving)) not in before:
                        push(step - saving, onward, move)
        raise Crowded

    def _labels(self, lines: tuple[str, ...], path: Sequence[Cell]) -> Iterator[Label]:
        """Where the label could sit on a straight stretch of its line, in the order of the path."""
        corners = _corners(path)
        for cell in path[2:-2]:
            rect = Rect.centred(cell, max(map(cells, lines)), len(lines))
            room = rect.grown(2, 0)
            clear_of_corners = not any(x in room.columns and y in room.rows for x, y in corners)
            touches = any(map(self._board.is_blocked, rect.grown(2, 1).cells()))
            if clear_of_corners and not touches and all(map(self._board.is_free, room.cells())):
                yield Label(lines, rect)


def _ports(rect: Rect, sides: dict[Heading, int]) -> Iterator[tuple[Move, float]]:
    """The cells of a border with the way out of each. Those near the middle of a side are cheaper."""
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
