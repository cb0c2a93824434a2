"""This module writes a scene as a Mermaid flowchart, which its viewer lays out."""

import re
from collections.abc import Iterable, Iterator

from gatewright.drawing.scene import Arrow, Box, BoxKind, Item, Scene, Tone, walk

SHAPES: dict[BoxKind, str] = {
    "agent": '("{}")',
    "critic": '("{}")',
    "person": '{{{{"{}"}}}}',
    "check": '["{}"]',
    "merge": '[\\"{}"/]',
    "stop": '(["{}"])',
    "missing": '["{}"]',
}
# The viewer chooses the background and the colour of text, so these suit both light and dark.
COLOURS: dict[Tone, str] = {
    "plain": "#768390",
    "muted": "#9198a1",
    "good": "#2da44e",
    "bad": "#e5534b",
    "active": "#4184e4",
    "person": "#c69026",
    "loop": "#986ee2",
}
# Mermaid finds Markdown, HTML, icons, formulas and even `direction LR` inside quotes, so only these stay as they are.
MEANINGFUL = re.compile(r"[^\w ,?!/·→↻◆○●■✓✗…\xd7-]|_|(?<!\w)-|(?<=direction) ")
# It strips tags and entities from a title, where it knows no escape for them.
LOOKALIKES = str.maketrans("<>&", "\uff1c\uff1e\uff06")


def to_mermaid(scene: Scene) -> str:
    heading = " · ".join(line.text for line in scene.heading).translate(LOOKALIKES)
    title = re.sub(r"[^\w ,.:·-]", lambda found: f"\\U{ord(found[0]):08x}", heading)
    body = [*_items(scene.items), *map(_arrow, scene.arrows), *_styles(scene)]
    return "\n".join(["---", f'title: "{title}"', "---", "flowchart TD", *_indented(body), ""])


def _items(items: Iterable[Item]) -> Iterator[str]:
    for item in items:
        name, *details = (_escaped(line.text) for line in item.lines)
        text = "<br>".join([f"<b>{name}</b>", *details])
        if isinstance(item, Box):
            yield item.key + SHAPES[item.kind].format(text)
        elif item.items:
            # The caption is a node, since a subgraph's title has room for one line and arrows run through it.
            yield f'subgraph {item.key}_frame[" "]'
            yield from _indented([f'{item.key}["{text}"]', *_items(item.items)])
            yield "end"
        else:
            yield f'{item.key}["{text}"]'


def _arrow(arrow: Arrow) -> str:
    line = "==>" if arrow.taken else "-->" if arrow.kind == "forward" else "-.->"
    label = f'|"{"<br>".join(map(_escaped, arrow.label))}"|' if arrow.label else ""
    return f"{arrow.source} {line}{label} {arrow.target}"


def _styles(scene: Scene) -> Iterator[str]:
    items = list(walk(scene.items))
    for item in items:
        if not isinstance(item, Box):
            colour = COLOURS[item.tone]
            yield f"style {item.key} fill:none,stroke:{'none' if item.items else colour}"
            if item.items:
                yield f"style {item.key}_frame fill:{colour}10,stroke:{colour},stroke-dasharray:5 4"
    for tone, colour in COLOURS.items():
        if boxes := [item.key for item in items if isinstance(item, Box) and item.tone == tone]:
            yield f"classDef {tone} fill:{colour}22,stroke:{colour}"
            yield f"class {','.join(boxes)} {tone}"
        if arrows := [str(index) for index, arrow in enumerate(scene.arrows) if arrow.tone == tone]:
            yield f"linkStyle {','.join(arrows)} stroke:{colour}"


def _escaped(text: str) -> str:
    return MEANINGFUL.sub(lambda found: f"#{ord(found[0])};", text)


def _indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
