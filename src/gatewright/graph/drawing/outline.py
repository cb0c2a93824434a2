"""A scene as an indented list, which stays readable at any size and in any width."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from gatewright.graph.drawing.scene import Box, Item, Line, Scene, walk
from gatewright.graph.drawing.text import wrapped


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
