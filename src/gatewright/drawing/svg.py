"""This module draws a scene as one SVG file that needs no other, and follows the viewer's light or dark scheme."""

import math
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from gatewright.drawing.layout import Spacing, lay_out
from gatewright.drawing.scene import Box, Cell, Line, Picture, PlacedBox, Rect, Route, Scene, cells, heading
from gatewright.drawing.terminal import fitted, outline

COLUMN, ROW = 8, 18  # a cell in pixels. Any monospaced font of the size below fits it
MARGIN = 3, 1
SPACING = Spacing(text=26, gap=8)
OUTLINE_WIDTH = 100
NARROWEST = 40
BEND_RADIUS = 8
CORNER_RADII = {"agent": 9, "critic": 9, "stop": 18}

LIGHT = {
    "paper": "#ffffff",
    "plain": "#32383f",
    "muted": "#69727d",
    "good": "#1a7f37",
    "bad": "#cf222e",
    "active": "#0969da",
    "person": "#9a6700",
    "loop": "#8250df",
}
DARK = {
    "paper": "#0d1117",
    "plain": "#d5dce4",
    "muted": "#8b949e",
    "good": "#3fb950",
    "bad": "#ff7b72",
    "active": "#58a6ff",
    "person": "#d9a62e",
    "loop": "#bc8cff",
}
STYLE = """
text{font-family:ui-monospace,Menlo,Consolas,"DejaVu Sans Mono",monospace;font-size:12.5px;fill:currentColor}
.bold{font-size:13px;font-weight:700}
.ground,.head{fill:currentColor}
.box,.frame{fill:currentColor;fill-opacity:.1;stroke:currentColor;stroke-width:1.5}
.frame{fill-opacity:.04;stroke-width:1;stroke-opacity:.6;stroke-dasharray:5 4}
.box.muted{fill-opacity:0;stroke-width:1;stroke-dasharray:3 3}
.line,.tag{fill:none;stroke:currentColor;stroke-width:1.4}
.tag{stroke-width:1;stroke-opacity:.4}
.line.muted{stroke-width:1}
.line.taken{stroke-width:2.6}
.line.back{stroke-dasharray:7 4}
.line.then{stroke-dasharray:2 4}
"""

Point = tuple[float, float]


def to_svg(scene: Scene) -> str:
    return _page(scene, *_body(scene))


def to_inline_svg(scene: Scene) -> str:
    """Return the picture for a web page, which gives it a heading and its styles."""
    columns, rows, body = _body(scene)
    width, height = (columns + 3) * COLUMN, (rows + 1) * ROW
    size = f'width="{width}" height="{height}" viewBox="{-2 * COLUMN} {-ROW} {width} {height}"'
    return "\n".join([f'<svg {size} role="img" aria-label="{escape(scene.heading[0].text)}">', *body, "</svg>"])


def _body(scene: Scene) -> tuple[int, int, Iterable[str]]:
    if picture := lay_out(scene, SPACING):
        return picture.width, picture.height, _drawn(picture)
    lines = outline(scene, OUTLINE_WIDTH)
    return max((cells(line.text) for line in lines), default=0), len(lines), _texts(lines, 0, 0)


def _page(scene: Scene, columns: int, rows: int, body: Iterable[str]) -> str:
    columns = max(columns, NARROWEST)
    head = list(fitted(scene.heading, columns))
    top = len(head) + 1
    width, height = (columns + 2 * MARGIN[0]) * COLUMN, (top + rows + 2 * MARGIN[1]) * ROW
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<title>{escape(scene.heading[0].text)}</title>",
        f"<style>{STYLE}{_colours(LIGHT)}\n@media (prefers-color-scheme:dark){{{_colours(DARK)}}}\n</style>",
        f'<rect class="ground paper" width="{width}" height="{height}" rx="8"/>',
        f'<g transform="translate({(MARGIN[0] + 0.5) * COLUMN:g} {(MARGIN[1] + top + 0.5) * ROW:g})">',
        *_texts(head, 0, -top),
        *body,
        "</g>\n</svg>\n",
    ]
    return "\n".join(parts)


def _colours(palette: dict[str, str]) -> str:
    return "".join(f".{tone}{{color:{colour}}}" for tone, colour in palette.items())


def _drawn(picture: Picture) -> Iterator[str]:
    for placed in picture.placed:
        yield from _item(placed)
    for route in picture.routes:
        yield from _arrow(route)
    for route in picture.routes:
        yield from _label(route)


def _item(placed: PlacedBox) -> Iterator[str]:
    item, rect = placed.item, placed.border
    if not isinstance(item, Box):
        yield _rect(f"frame {item.tone}", _pixels(rect), 12)
        yield from _texts(placed.lines, rect.left + 1.5, rect.top + 1)
        return
    for classes in ("ground paper", f"box {item.tone}"):
        if item.kind == "person":
            yield _bevelled(classes, _pixels(rect))
        else:
            yield _rect(classes, _pixels(rect), CORNER_RADII.get(item.kind, 1))
    yield from _texts(placed.lines, (rect.left + rect.right) / 2, rect.top + 1, centred=True)


def _arrow(route: Route) -> Iterator[str]:
    arrow, (x, y) = route.arrow, heading(*route.corners[-2:])
    start, *bends, (tip_x, tip_y) = map(_point, route.corners)
    if arrow.kind == "then":
        start = _towards(start, bends[0] if bends else (tip_x, tip_y))  # clear of the caption, which has no border
    base = tip_x - 9 * x, tip_y - 9 * y
    classes = f"line {arrow.kind} {arrow.tone}{' taken' if arrow.taken else ''}"
    # Drawn from the head, so that the dashes of arrows that end as one line coincide.
    yield f'<path class="{classes}" d="{_rounded([base, *reversed(bends), start])}"/>'
    head = [(tip_x, tip_y), (base[0] + 4.5 * y, base[1] + 4.5 * x), (base[0] - 4.5 * y, base[1] - 4.5 * x)]
    yield f'<polygon class="head {arrow.tone}" points="{_listed(head)}"/>'


def _label(route: Route) -> Iterator[str]:
    if label := route.label:
        rect, tone = label.rect, route.arrow.tone
        tag = _pixels(rect).grown(COLUMN + 2, ROW // 2)
        yield _rect("ground paper", tag, 9)
        yield _rect(f"tag {tone}", tag, 9)
        lines = [Line(text, tone) for text in label.lines]
        yield from _texts(lines, (rect.left + rect.right) / 2, rect.top, centred=True)


def _texts(lines: Iterable[Line], column: float, top: int, *, centred: bool = False) -> Iterator[str]:
    anchor = 'text-anchor="middle"' if centred else 'xml:space="preserve"'
    for row, line in enumerate(lines, top):
        classes = f"{line.tone}{' bold' if line.bold else ''}"
        yield f'<text class="{classes}" x="{column * COLUMN:g}" y="{row * ROW + 4}" {anchor}>{escape(line.text)}</text>'


def _rect(classes: str, rect: Rect, radius: int) -> str:
    size = f'width="{rect.right - rect.left}" height="{rect.bottom - rect.top}"'
    return f'<rect class="{classes}" x="{rect.left}" y="{rect.top}" {size} rx="{radius}"/>'


def _bevelled(classes: str, rect: Rect) -> str:
    (left, top, right, bottom), inner = rect, rect.grown(-12, -12)
    upper = [(left, inner.top), (inner.left, top), (inner.right, top), (right, inner.top)]
    lower = [(right, inner.bottom), (inner.right, bottom), (inner.left, bottom), (left, inner.bottom)]
    return f'<polygon class="{classes}" points="{_listed([*upper, *lower])}"/>'


def _rounded(points: Sequence[Point]) -> str:
    bends = (
        f"L{_listed([_towards(corner, before)])}Q{_listed([corner, _towards(corner, after)])}"
        for before, corner, after in zip(points, points[1:], points[2:], strict=False)
    )
    return f"M{_listed(points[:1])}{''.join(bends)}L{_listed(points[-1:])}"


def _towards(corner: Point, other: Point) -> Point:
    share = min(BEND_RADIUS / math.dist(corner, other), 0.5)
    return corner[0] + (other[0] - corner[0]) * share, corner[1] + (other[1] - corner[1]) * share


def _listed(points: Iterable[Point]) -> str:
    return " ".join(f"{x:.8g},{y:.8g}" for x, y in points)


def _point(cell: Cell) -> Point:
    return cell[0] * COLUMN, cell[1] * ROW


def _pixels(rect: Rect) -> Rect:
    return Rect(rect.left * COLUMN, rect.top * ROW, rect.right * COLUMN, rect.bottom * ROW)
