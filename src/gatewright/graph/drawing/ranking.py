"""Has graphlay rank, order and align the items of one frame. It is given sizes, and never text."""

import math
from collections import defaultdict
from collections.abc import Sequence

from gatewright.graph.drawing.geometry import Cell, Crowded, Placed
from gatewright.graph.drawing.scene import Box

# graphlay's heuristics are tuned to pixels.
COLUMN, ROW = 8, 16
ROWS_BETWEEN_RANKS = 9
MOST_RANKS_CROSSED = 4000

Links = Sequence[tuple[int, int]]  # by position among the items
Size = tuple[int, int]


def origins(items: Sequence[Placed], links: Links, gap: int) -> list[Cell]:
    """Where each item's column 0 and top row go."""
    # As wide on both sides of column 0, so that aligning centres makes the flow run straight.
    sizes = [(2 * max(-item.border.left, item.border.right) + 1, len(item.border.rows)) for item in items]
    twins = _twins(items, links)
    for group in twins:
        widths, heights = zip(*(sizes[index] for index in group), strict=True)
        for index in group:
            sizes[index] = max(widths), max(heights)
    corners = _corners(*_with_porches(items, sizes, links), gap)
    for group in twins:
        for index, corner in zip(group, sorted(corners[index] for index in group), strict=True):
            corners[index] = corner
    return corners[: len(items)]


def _twins(items: Sequence[Placed], links: Links) -> list[list[int]]:
    """Boxes with the same neighbours. Given one size, they can change places to stand in the document's order."""
    neighbours = defaultdict(set)
    for source, target in links:
        neighbours[source].add(("to", target))
        neighbours[target].add(("from", source))
    groups = defaultdict(list)
    for index, placed in enumerate(items):
        if isinstance(placed.item, Box):
            groups[frozenset(neighbours[index])].append(index)
    return list(groups.values())


def _with_porches(items: Sequence[Placed], sizes: Sequence[Size], links: Links) -> tuple[list[Size], Links]:
    """A rank before and after each frame, so that a box stands beside its arrow and does not add to its width."""
    porches: dict[tuple[int, str], int] = {}

    def via(index: int, side: str) -> int:
        is_box = isinstance(items[index].item, Box)
        return index if is_box else porches.setdefault((index, side), len(items) + len(porches))

    between = [(via(source, "out"), via(target, "in")) for source, target in links]
    doors = [(porch, frame) if side == "in" else (frame, porch) for (frame, side), porch in porches.items()]
    return [*sizes, *[(1, 1)] * len(porches)], [*between, *doors]


def _corners(sizes: Sequence[Size], links: Links, gap: int) -> list[Cell]:
    import graphlay

    graph = graphlay.Graph()
    for width, height in sizes:
        graph.node(width=width * COLUMN, height=height * ROW)
    for source, target in dict.fromkeys(links):
        graph.edge(source, target)
    across, down = gap * COLUMN, ROWS_BETWEEN_RANKS * ROW
    options = {
        "direction": "topbottom",
        "effort": "balanced" if len(links) < 100 else "fast",
        "limits": {"max_dummies": MOST_RANKS_CROSSED},
        "spacing": {"layer_gap": down, "node_gap": across, "dummy_gap": across, "isolated_gap": 6 * ROW},
    }
    try:
        centres = graphlay.layout(graph, options=options).positions().values()
    except graphlay.GraphlayError as error:
        raise Crowded from error
    return [
        (_nearest(x / COLUMN), _nearest(y / ROW - height / 2))
        for (x, y), (_, height) in zip(centres, sizes, strict=True)
    ]


def _nearest(value: float) -> int:
    """Values that differ only by floating-point noise must share a cell, even at a half."""
    return math.floor(value + 0.501)
