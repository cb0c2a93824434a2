"""This module turns a scene into a picture on the grid."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from gatewright.drawing.arrows import Router
from gatewright.drawing.scene import (
    Arrow,
    Box,
    Cell,
    Crowded,
    Frame,
    Item,
    Line,
    Picture,
    PlacedBox,
    Rect,
    Route,
    Scene,
    cells,
    walk,
    wrapped,
)

# graphlay's time grows steeply with the width of a rank, and cannot be bounded in any other way.
MOST_ITEMS, MOST_ARROWS = 120, 240
# An item and all that it holds, itself first. Column 0 is where the work flows in, and row 0 is its top.
Block = list[PlacedBox]
# graphlay's heuristics are tuned to pixels.
COLUMN, ROW = 8, 16
ROWS_BETWEEN_RANKS = 9
MOST_RANKS_CROSSED = 4000
Links = Sequence[tuple[int, int]]  # by position among the items
Size = tuple[int, int]
NEAR = 8  # rows. Labels further apart than this have something between them


@dataclass(frozen=True)
class Spacing:
    text: int  # the width at which text wraps
    gap: int  # between neighbours


def lay_out(scene: Scene, spacing: Spacing) -> Picture | None:
    """Return the scene's picture, or None if it is too dense for one."""
    if not 0 < len(list(walk(scene.items))) <= MOST_ITEMS or len(scene.arrows) > MOST_ARROWS:
        return None
    arrows = [arrow for arrow in scene.arrows if arrow.source != arrow.target]
    items = _with_own_arrows(scene.items, [arrow for arrow in scene.arrows if arrow.source == arrow.target])
    try:
        placed = place(items, arrows, spacing)
        return squeeze(placed, Router(placed).routes(arrows))
    except Crowded:
        return None


def _with_own_arrows(items: Iterable[Item], arrows: list[Arrow]) -> tuple[Item, ...]:
    """Write each arrow from a box to itself as a line of the box's text, which is plainer."""

    def told(box: Box) -> Box:
        own = [Line(" ".join([*arrow.label, "→ itself"]), arrow.tone) for arrow in arrows if arrow.source == box.key]
        return replace(box, lines=(*box.lines, *own))

    return tuple(
        told(item) if isinstance(item, Box) else replace(item, items=_with_own_arrows(item.items, arrows))
        for item in items
    )


# Placing boxes and frames
#
# One frame is placed at a time, innermost first, with ample room for arrows.


def place(items: Sequence[Item], arrows: Sequence[Arrow], spacing: Spacing) -> list[PlacedBox]:
    return [placed for block in _arranged(items, arrows, spacing) for placed in block]


def _arranged(items: Sequence[Item], arrows: Sequence[Arrow], spacing: Spacing) -> list[Block]:
    owners = {inner.key: index for index, item in enumerate(items) for inner in walk([item])}
    arrows = [arrow for arrow in arrows if arrow.source in owners and arrow.target in owners]
    blocks = [_framed(item, arrows, spacing) if isinstance(item, Frame) else _boxed(item, spacing) for item in items]
    # Back edges go round the side, and so take no part in ranking.
    links = [(owners[arrow.source], owners[arrow.target]) for arrow in arrows if arrow.kind != "back"]
    cells_of = origins([block[0] for block in blocks], [(a, b) for a, b in links if a != b], spacing.gap)
    return [_moved(block, *origin) for block, origin in zip(blocks, cells_of, strict=True)]


def _boxed(box: Box, spacing: Spacing) -> Block:
    lines = _wrapped(box.lines, spacing)
    half = max(_width(lines), spacing.text // 2) // 2 + 2
    border = Rect(-half, 0, half, len(lines) + 1)
    return [PlacedBox(box, lines, border, border)]


def _framed(frame: Frame, arrows: Sequence[Arrow], spacing: Spacing) -> Block:
    lines = _wrapped(frame.lines, spacing)
    caption = Rect(0, 1, _width(lines) + 1, len(lines))
    if not frame.items:
        border = caption.grown(1, 1).moved(-caption.centre[0], 0)
        return [PlacedBox(frame, lines, border, border)]
    blocks = _arranged(frame.items, arrows, spacing)
    first = min((block[0] for block in blocks), key=lambda placed: placed.border.top)
    entrance = min((placed for block in blocks for placed in block), key=_entrance_order).border.centre[0]
    # A caption stands beside a box and above a frame, or else nested captions would add up to a wide picture.
    top = len(lines) + 4 if isinstance(first.item, Frame) else 3
    blocks = [_moved(block, -entrance, top - first.border.top) for block in blocks]
    borders = [block[0].border for block in blocks]
    content = Rect.around(borders)
    in_the_way = min([0, *(border.left for border in borders if border.top <= caption.bottom + 1)])
    caption = caption.moved(min(in_the_way - spacing.gap - caption.right, content.left - 3), 0)
    right, bottom = content.right + _room_for_back_edges(frame, arrows), max(content.bottom, caption.bottom) + 5
    border = Rect(caption.left - 1, 0, right, bottom)
    return [PlacedBox(frame, lines, border, caption), *(placed for block in blocks for placed in block)]


def _entrance_order(placed: PlacedBox) -> tuple[bool, int]:
    return isinstance(placed.item, Frame), placed.border.top


def _room_for_back_edges(frame: Frame, arrows: Sequence[Arrow]) -> int:
    inside = {item.key for item in walk(frame.items)}
    back = [arrow for arrow in arrows if arrow.kind == "back" and {arrow.source, arrow.target} <= inside]
    return 4 + sum(max(map(cells, arrow.label)) + 4 for arrow in back[:4])


def _moved(block: Block, x: int, y: int) -> Block:
    return [replace(placed, border=placed.border.moved(x, y), solid=placed.solid.moved(x, y)) for placed in block]


def _wrapped(lines: Sequence[Line], spacing: Spacing) -> tuple[Line, ...]:
    return tuple(line._replace(text=text) for line in lines for text in wrapped(line.text, spacing.text))


def _width(lines: Sequence[Line]) -> int:
    return max(cells(line.text) for line in lines)


# Ranking, ordering and aligning the items of one frame
#
# graphlay does that. It is given sizes, and never text.


def origins(items: Sequence[PlacedBox], links: Links, gap: int) -> list[Cell]:
    """Return where each item's column 0 and top row go."""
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


def _twins(items: Sequence[PlacedBox], links: Links) -> list[list[int]]:
    """Return the groups of boxes with the same neighbours.

    Given one size, they can change places to stand in the document's order.
    """
    neighbours = defaultdict(set)
    for source, target in links:
        neighbours[source].add(("to", target))
        neighbours[target].add(("from", source))
    groups = defaultdict(list)
    for index, placed in enumerate(items):
        if isinstance(placed.item, Box):
            groups[frozenset(neighbours[index])].append(index)
    return list(groups.values())


def _with_porches(items: Sequence[PlacedBox], sizes: Sequence[Size], links: Links) -> tuple[list[Size], Links]:
    """Add a rank before and after each frame, so that a box stands beside its arrow and does not add to its width."""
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
    """Round to a cell. Values that differ only by floating-point noise must share a cell, even at a half."""
    return math.floor(value + 0.501)


# Taking out the room that arrows turned out not to need


def squeeze(placed: Sequence[PlacedBox], routes: Sequence[Route]) -> Picture:
    """Drop the rows and columns that only lengthen straight lines."""
    needed = list(_needed(placed, routes))
    drawn = Rect.around([*(each.border for each in placed), *_arrow_parts(routes)])
    columns = _renumbered({x for rect in needed for x in rect.columns if x in drawn.columns})
    rows = _renumbered({y for rect in needed for y in rect.rows if y in drawn.rows})

    def moved(rect: Rect) -> Rect:
        return Rect(columns[rect.left], rows[rect.top], columns[rect.right], rows[rect.bottom])

    def rerouted(route: Route) -> Route:
        label = route.label and replace(route.label, rect=moved(route.label.rect))
        return Route(route.arrow, tuple((columns[x], rows[y]) for x, y in route.corners), label)

    placed = [replace(each, border=moved(each.border), solid=moved(each.solid)) for each in placed]
    return Picture(len(columns), len(rows), tuple(placed), tuple(map(rerouted, routes)))


def _needed(placed: Sequence[PlacedBox], routes: Sequence[Route]) -> Iterator[Rect]:
    for each in placed:
        border = each.border
        yield each.solid.grown(1, 1)
        yield Rect(border.left, border.top, border.left, border.top).grown(1, 0)
        yield Rect(border.right, border.bottom, border.right, border.bottom).grown(1, 0)
    yield from (part.grown(2, 0) for part in _arrow_parts(routes))
    labels = [route.label.rect.grown(2, 0) for route in routes if route.label]
    for upper in labels:
        below = (lower for lower in labels if upper.bottom < lower.top <= upper.bottom + NEAR)
        if any(upper.left <= lower.right and lower.left <= upper.right for lower in below):
            yield upper._replace(bottom=upper.bottom + 1)  # or the two could touch


def _arrow_parts(routes: Sequence[Route]) -> Iterator[Rect]:
    for route in routes:
        yield from (Rect(x, y, x, y) for x, y in route.corners)
        if route.label:
            yield route.label.rect


def _renumbered(kept: set[int]) -> dict[int, int]:
    return {old: new for new, old in enumerate(sorted(kept))}
