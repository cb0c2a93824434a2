"""This module finds the checkboxes of a Markdown text, and the headings and list items that they are under."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from gatewright.errors import GatewrightError
from gatewright.trackers.task_files.reading import Item, ItemState, tidy_line

if TYPE_CHECKING:
    from markdown_it.token import Token

_BULLET = r"(?:[-*+•]|\d{1,9}[.)])"
# What follows the brackets tells a box from a link. Kiro puts a star there for an optional task.
_BOX = r"\[(?P<mark>[^\S\n]{0,2}+[-xX✓✔✅~/!?>]?\ufe0f?[^\S\n]{0,2}+)\](?![(:])(?P<star>\\?\*(?=\s))?"
BOX_LINE = re.compile(rf"^(?:[^\S\n]|>)*+(?:(?:{_BULLET}|#{{1,6}})[^\S\n]*+|(?!\[\])){_BOX}(?P<text>.*)", re.MULTILINE)
_LIST_LINE = re.compile(rf"[\s>]*+{_BULLET}\s+(?P<text>.*)")
_FRONT_MATTER = re.compile(r"\A--- *\n(?=[\w-]+:|\s*\n[\w-]+:).*?\n--- *$", re.DOTALL | re.MULTILINE)
_CODE_OR_COMMENT = re.compile(r"`[^`\n]*`|(?P<comment><!--.*?-->)", re.DOTALL)
_STEP_WORD = r"(?i:phase|stage|step|task|part|milestone|(?:user )?story|fase|etapa|フェーズ|阶段|階段|任务)"
_LABEL = re.compile(
    rf"[\W_]*+(?P<label>(?:{_STEP_WORD} ?(?:\d+|[A-Z]\b)|[A-Z]{{1,5}}-0\d+|T\d\d+|\d{{1,3}}(?=[.):] |\.\d))"
    r"(?:\.\d+)*[a-z]?)(?![A-Za-z0-9])[.):\]\uff1a]?(?: [-\u2013\u2014:](?= ))?(?: ?\[(?:P|US\d+)\])*"
)
LIST_RANK = 10  # past that of any heading
DEEPEST_INDENT = 64  # deeper items count as siblings, which bounds the work for each


@dataclass(eq=False)
class Node:
    """A node is a heading or a list item, with all that is below it."""

    text: str
    rank: int  # a heading's level, or LIST_RANK plus a list item's indentation
    start: int  # its first line, from 0
    end: int = 0  # the line after its last
    parent: "Node | None" = None
    item: Item | None = None  # if it has a box
    items: list[Item] = field(default_factory=list)  # its own and those below it

    @cached_property
    def label(self) -> str:
        """Return its number, such as 2.1, T004 or Phase 3, if it has one."""
        return match["label"] if (match := _LABEL.match(self.text)) else ""

    @cached_property
    def title(self) -> str:
        return (self.text[match.end() :].strip() if (match := _LABEL.match(self.text)) else "") or self.text

    @cached_property
    def above(self) -> list["Node"]:
        """Return the nodes that it is under, outermost first."""
        return [*self.parent.above, self.parent] if self.parent else []


def outline(text: str, origin: str) -> list[Node]:
    """Return the nodes in the text's order."""
    lines, headings = _visible(text, origin)
    nodes: list[Node] = []
    unended: list[Node] = []
    for node in _nodes(lines, headings):
        # One space more is a slip, and no nesting.
        while unended and unended[-1].rank >= node.rank - (node.rank > LIST_RANK):
            unended.pop().end = node.start
        node.parent, node.end = unended[-1] if unended else None, len(lines)
        unended.append(node)
        nodes.append(node)
        if node.item:
            if node.item.state == "open" and any(each.item and each.item.state == "left" for each in unended):
                node.item = replace(node.item, state="left")
            for each in unended:
                each.items.append(node.item)
    return nodes


def _nodes(lines: list[str], headings: dict[int, tuple[int, str]]) -> Iterator[Node]:
    offset = 0
    for number, line in enumerate(lines):
        indentation = line[: len(line) - len(line.lstrip(" \t>"))]
        rank, text = headings.get(number, (LIST_RANK + min(len(indentation.expandtabs(4)), DEEPEST_INDENT), ""))
        if (box := BOX_LINE.match(line)) and (text := _plain(box["text"])):
            mark = offset + box.start("mark"), offset + box.end("mark")
            yield Node(text, rank, number, item=Item(text, _state(box, text), mark))
        elif number in headings:
            yield Node(_plain(text), rank, number)
        elif bullet := _LIST_LINE.match(line):
            yield Node(_plain(bullet["text"]), rank, number)
        offset += len(line) + 1


def _state(box: re.Match[str], text: str) -> ItemState:
    mark = box["mark"].strip().rstrip("\ufe0f")
    if mark and mark in "xX✓✔✅":
        return "finished"
    # Kiro, which numbers its tasks, marks with - and ~ those that it has begun. Elsewhere they mean "dropped".
    is_open = mark in ("", "/") or (mark in "-~" and text[0].isdigit())
    return "open" if is_open and not box["star"] and not re.fullmatch(r"~~.*~~", text) else "left"


def _plain(text: str) -> str:
    return tidy_line(text.replace("**", ""))


def _visible(text: str, origin: str) -> tuple[list[str], dict[int, tuple[int, str]]]:
    """Return the lines with spaces in place of code, comments and front matter, and the headings by their lines."""
    from markdown_it import MarkdownIt  # it is slow to import, and every run would pay for it

    text = _FRONT_MATTER.sub(lambda match: _blanked(match[0]), text)
    # With HTML on, a tag such as <details> would hide the list that follows it.
    tokens = MarkdownIt("commonmark", {"html": False}).disable("inline").parse(text)
    lines, headings = text.split("\n"), {}
    for index, token in enumerate(tokens):
        if token.map and token.type in ("fence", "code_block"):
            _require_closed(token, origin)
            lines[slice(*token.map)] = map(_blanked, lines[slice(*token.map)])
        elif token.map and token.type == "heading_open" and token.level == 0:
            headings[token.map[0]] = int(token.tag[1]), tokens[index + 1].content
    # The search stops at the last comment's end, or every unclosed comment would be followed to the text's end.
    head, end, tail = "\n".join(lines).rpartition("-->")
    head = _CODE_OR_COMMENT.sub(lambda match: _blanked(match[0]) if match["comment"] else match[0], head + end)
    lines = (head + tail).split("\n")
    return lines, {number: heading for number, heading in headings.items() if lines[number].strip()}


def _require_closed(code: "Token", origin: str) -> None:
    """Refuse a fence that hides checkboxes only because it runs to the end of the text."""
    start, end = code.map or (0, 0)
    is_unclosed = code.type == "fence" and end - start == 1 + len(code.content.removesuffix("\n").split("\n"))
    if is_unclosed and BOX_LINE.search(code.content):
        message = f"{origin}:{start + 1}: this code block is never closed, and so hides the checkboxes after it."
        raise GatewrightError(message, f"End it with a line of {code.markup}")


def _blanked(text: str) -> str:
    return re.sub(r".", " ", text)
