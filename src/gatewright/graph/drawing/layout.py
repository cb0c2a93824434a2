"""From a scene to a picture on the grid."""

from collections.abc import Iterable
from dataclasses import replace

from gatewright.graph.drawing.geometry import Crowded, Picture
from gatewright.graph.drawing.placing import Spacing, place
from gatewright.graph.drawing.routing import Router
from gatewright.graph.drawing.scene import Arrow, Box, Item, Line, Scene, walk
from gatewright.graph.drawing.squeezing import squeeze

# graphlay's time grows steeply with the width of a rank, and cannot be bounded in any other way.
MOST_ITEMS, MOST_ARROWS = 120, 240


def lay_out(scene: Scene, spacing: Spacing) -> Picture | None:
    """None if the scene is too dense for a picture."""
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
    """An arrow from a box to itself is plainer as a line of the box's text."""

    def told(box: Box) -> Box:
        own = [Line(" ".join([*arrow.label, "→ itself"]), arrow.tone) for arrow in arrows if arrow.source == box.key]
        return replace(box, lines=(*box.lines, *own))

    return tuple(
        told(item) if isinstance(item, Box) else replace(item, items=_with_own_arrows(item.items, arrows))
        for item in items
    )
