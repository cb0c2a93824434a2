"""This module draws a scene in box-drawing characters. Colour only repeats what shapes and words say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from gatewright.drawing.layout import Spacing, lay_out
from gatewright.drawing.scene import (
    DOWN,
    LEFT,
    RIGHT,
    UP,
    Box,
    Cell,
    Item,
    Line,
    Picture,
    PlacedBox,
    Rect,
    Route,
    Scene,
    Tone,
    beside,
    cells,
    heading,
    walk,
    wrapped,
)

MOST_ITEMS = 60  # past this, a picture is many screens of lines to follow
SPACINGS = (Spacing(text=26, gap=8), Spacing(text=18, gap=5), Spacing(text=13, gap=3), Spacing(text=11, gap=3))
COLOURS: dict[Tone, str] = {"muted": "2", "good": "32", "bad": "31", "active": "34", "person": "33", "loop": "35"}
BORDERS = {"agent": "╭╮╰╯─│", "critic": "╭╮╰╯─│", "person": "╔╗╚╝═║", "stop": "┏┓┗┛━┃"}
SQUARE, DASHED = "┌┐└┘─│", "╭╮╰╯┄┆"
HEADS = {UP: "▲", DOWN: "▼", LEFT: "◀", RIGHT: "▶"}
# Indexed by the sum of a cell's arms.
ARMS = {UP: 1, DOWN: 2, LEFT: 4, RIGHT: 8}
LIGHT, HEAVY = " │││─╯╮┤─╰╭├─┴┬┼", " ┃┃┃━┛┓┫━┗┏┣━┻┳╋"
Canvas = dict[Cell, Line]


def to_terminal(scene: Scene, width: int, *, colour: bool) -> str:
    picture = _fitting(scene, width)
    body = _rows(picture) if picture else [[line] for line in outline(scene, width)]
    rows = [*([line] for line in fitted(scene.heading, width)), [], *body]
    return "".join(f"{_printed(row, colour)}\n" for row in rows)


def _fitting(scene: Scene, width: int) -> Picture | None:
    for spacing in SPACINGS if len(list(walk(scene.items))) <= MOST_ITEMS else ():
        picture = lay_out(scene, spacing)
        if not picture or picture.width <= width:
            return picture  # what is too dense with room to spare gets no better with less
    return None


def _printed(row: Sequence[Line], colour: bool) -> str:
    spans = groupby(row, key=lambda part: (part.tone, part.bold))
    texts = [Line("".join(part.text for part in parts), *look) for look, parts in spans]
    return "".join(_coloured(span) if colour else span.text for span in texts).rstrip()


def _coloured(span: Line) -> str:
    codes = ";".join(filter(None, ["1" if span.bold else "", COLOURS.get(span.tone)]))
    return f"\x1b[{codes}m{span.text}\x1b[0m" if codes else span.text


def _rows(picture: Picture) -> list[list[Line]]:
    canvas: Canvas = {}
    for placed in picture.placed:
        _draw_item(canvas, placed)
    _draw_lines(canvas, picture.routes)
    for route in picture.routes:
        _draw_head_and_label(canvas, route)
    return [[canvas.get((x, y), Line(" ", "plain")) for x in range(picture.width)] for y in range(picture.height)]


def _draw_item(canvas: Canvas, placed: PlacedBox) -> None:
    item, rect = placed.item, placed.border
    *corners, level, upright = list(BORDERS.get(item.kind, SQUARE) if isinstance(item, Box) else DASHED)
    border = {(x, y): level for x in rect.columns for y in (rect.top, rect.bottom)}
    border |= {(x, y): upright for x in (rect.left, rect.right) for y in rect.rows}
    border |= zip([(x, y) for y in (rect.top, rect.bottom) for x in (rect.left, rect.right)], corners, strict=True)
    canvas.update({cell: Line(character, item.tone) for cell, character in border.items()})
    for y, line in enumerate(placed.lines, rect.top + 1):
        _write(canvas, _centred(line, rect) if isinstance(item, Box) else rect.left + 2, y, line)


def _draw_lines(canvas: Canvas, routes: Sequence[Route]) -> None:
    arms: defaultdict[Cell, int] = defaultdict(int)
    for route in routes:
        strokes = HEAVY if route.arrow.taken else LIGHT
        for cell, own in _arms(route):
            # Two lines that only cross must not look joined, so the later one passes over.
            crossing = {own, arms[cell]} == {ARMS[UP] + ARMS[DOWN], ARMS[LEFT] + ARMS[RIGHT]}
            arms[cell] = own if crossing else arms[cell] | own
            canvas[cell] = Line(strokes[arms[cell]], route.arrow.tone)


def _arms(route: Route) -> Iterator[tuple[Cell, int]]:
    path = [route.corners[0]]
    for start, end in pairwise(route.corners):
        while path[-1] != end:
            path.append(beside(path[-1], heading(start, end)))
    for before, cell, after in zip(path, path[1:], path[2:], strict=False):
        yield cell, ARMS[heading(cell, before)] + ARMS[heading(cell, after)]


def _draw_head_and_label(canvas: Canvas, route: Route) -> None:
    *_, last, end = route.corners
    canvas[beside(end, heading(end, last))] = Line(HEADS[heading(last, end)], route.arrow.tone)
    if label := route.label:
        for cell in label.rect.grown(1, 0).cells():
            canvas.pop(cell, None)
        for y, text in enumerate(label.lines, label.rect.top):
            line = Line(text, route.arrow.tone)
            _write(canvas, _centred(line, label.rect), y, line)


def _centred(line: Line, rect: Rect) -> int:
    return rect.left + (len(rect.columns) - cells(line.text)) // 2


def _write(canvas: Canvas, x: int, y: int, line: Line) -> None:
    """Write a line on the canvas.

    The whole text goes in its first cell, so that wide and combining characters need no care.
    """
    canvas.update({(x + offset, y): line._replace(text="") for offset in range(cells(line.text))})
    if cells(line.text):
        canvas[x, y] = line


# A scene as an indented list, which stays readable at any size and in any width


def outline(scene: Scene, width: int) -> list[Line]:
    names = {item.key: item.lines[0].text for item in walk(scene.items)}
    ways_on = defaultdict(list)
    for arrow in scene.arrows:
        text = f"{' · '.join(arrow.label)} {'⇒' if arrow.taken else '→'} {names[arrow.target]}".lstrip()
        ways_on[arrow.source].append(Line(text, arrow.tone))

    def listed(items: Iterable[Item], indent: str) -> Iterator[Line]:
        for item in items:
            name, *details = item.lines
            yield from fitted([name], width, indent)
            if isinstance(item, Box):
                yield from fitted([*details, *ways_on[item.key]], width, f"{indent}  ")
            else:
                yield from fitted([*details, *ways_on[item.key]], width, f"{indent}┆ ")
                yield from listed(item.items, f"{indent}┆ ")

    why = "Listed, because a picture would not fit or be legible." if scene.items else "It has no nodes."
    return [*fitted([Line(why)], width), *listed(scene.items, "")]


def fitted(lines: Iterable[Line], width: int, indent: str = "") -> Iterator[Line]:
    for line in lines:
        yield from (line._replace(text=indent + text) for text in wrapped(line.text, max(width - len(indent), 8)))
