"""What a picture shows, whatever its format. All text in it has been made readable."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

Tone = Literal["plain", "muted", "good", "bad", "active", "person", "loop"]
BoxKind = Literal["agent", "critic", "person", "check", "merge", "stop", "missing"]


class Line(NamedTuple):
    text: str
    tone: Tone = "muted"
    bold: bool = False


@dataclass(frozen=True)
class Box:
    key: str
    kind: BoxKind
    tone: Tone
    lines: tuple[Line, ...]  # its name comes first


@dataclass(frozen=True)
class Frame:
    """A loop or a group. One that cannot be drawn around its members has no items, and names them instead."""

    key: str
    tone: Tone
    lines: tuple[Line, ...]
    items: tuple["Box | Frame", ...] = ()


Item = Box | Frame


@dataclass(frozen=True)
class Arrow:
    source: str
    target: str
    kind: Literal["forward", "back", "then"]
    tone: Tone
    label: tuple[str, ...]
    taken: bool


@dataclass(frozen=True)
class Scene:
    heading: tuple[Line, ...]
    items: tuple[Item, ...]
    arrows: tuple[Arrow, ...]


def walk(items: Iterable[Item]) -> Iterator[Item]:
    """Each frame comes before what it holds."""
    for item in items:
        yield item
        if isinstance(item, Frame):
            yield from walk(item.items)
