"""From a scene to a picture on the grid."""

from collections.abc import Iterable
from dataclasses import replace

from gatewright.graph.drawing.geometry import Crowded, Picture
from gatewright.graph.drawing.placing import Spacing, place
from gatewright.graph.drawing.routing import Router
from gatewright.graph.drawing.scene import Arrow, Box, Item, Line, Scene
from gatewright.graph.drawing.squeezing import squeeze

MOST_ARROWS = 800


def lay_out(scene: Scene, spacing: Spacing) -> Picture | None:
    """None if the scene is too dense for a picture."""
    if not scene.items or len(scene.arrows) > MOST_ARROWS:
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
