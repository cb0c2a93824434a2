"""Puts frames around their members. Frames must form a tree, and loops and groups need not."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from gatewright.graph.drawing.scene import Box, Frame, Item, Line
from gatewright.graph.drawing.text import readable

DEEPEST = 6

Members = Mapping[Frame, frozenset[str]]


def nest(boxes: Sequence[Box], members: Members) -> tuple[Item, ...]:
    """Where two frames cross, the earlier one is drawn. Of two with the same members, it is the inner one."""
    drawn = _nestable(members)
    outermost: dict[str, Item] = {box.key: box for box in boxes}
    for frame in sorted(drawn, key=lambda frame: len(drawn[frame])):
        inside = {item.key: item for key, item in outermost.items() if key in drawn[frame]}
        outermost.update(dict.fromkeys(drawn[frame], replace(frame, items=tuple(inside.values()))))
    apart = [_naming_members(frame, keys, boxes) for frame, keys in members.items() if frame not in drawn]
    return (*{item.key: item for item in outermost.values()}.values(), *apart)


def _nestable(members: Members) -> Members:
    drawn: dict[Frame, frozenset[str]] = {}
    depths: Counter[str] = Counter()
    for frame, keys in members.items():
        fits = all(keys <= other or keys >= other or keys.isdisjoint(other) for other in drawn.values())
        if keys and fits and all(depths[key] < DEEPEST for key in keys):
            drawn[frame] = keys
            depths.update(keys)
    return drawn


def _naming_members(frame: Frame, keys: frozenset[str], boxes: Sequence[Box]) -> Frame:
    names = ", ".join(box.lines[0].text for box in boxes if box.key in keys)
    return replace(frame, lines=(*frame.lines, Line(readable(f"around {names or 'nothing'}"))))
