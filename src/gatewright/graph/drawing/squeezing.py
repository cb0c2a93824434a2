"""Takes out the room that arrows turned out not to need."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gatewright.graph.drawing.geometry import Picture, Placed, Rect, Route

NEAR = 8  # rows. Labels further apart than this have something between them


def squeeze(placed: Sequence[Placed], routes: Sequence[Route]) -> Picture:
    """Rows and columns that only lengthen straight lines are dropped."""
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


def _needed(placed: Sequence[Placed], routes: Sequence[Route]) -> Iterator[Rect]:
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
