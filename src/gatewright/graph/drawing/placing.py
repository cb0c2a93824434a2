"""Places boxes and frames, one frame at a time and innermost first, leaving ample room for arrows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gatewright.graph.drawing.geometry import Placed, Rect
from gatewright.graph.drawing.ranking import origins
from gatewright.graph.drawing.scene import Arrow, Box, Frame, Item, Line, walk
from gatewright.graph.drawing.text import cells, wrapped


@dataclass(frozen=True)
class Spacing:
    text: int  # the width at which text wraps
    gap: int  # between neighbours


# An item and all that it holds, itself first. Column 0 is where the work flows in, and row 0 is its top.
Block = list[Placed]


def place(items: Sequence[Item], arrows: Sequence[Arrow], spacing: Spacing) -> list[Placed]:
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
    return [Placed(box, lines, border, border)]


def _framed(frame: Frame, arrows: Sequence[Arrow], spacing: Spacing) -> Block:
    lines = _wrapped(frame.lines, spacing)
    caption = Rect(0, 1, _width(lines) + 1, len(lines))
    if not frame.items:
        border = caption.grown(1, 1).moved(-caption.centre[0], 0)
        return [Placed(frame, lines, border, border)]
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
    return [Placed(frame, lines, border, caption), *(placed for block in blocks for placed in block)]


def _entrance_order(placed: Placed) -> tuple[bool, int]:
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
