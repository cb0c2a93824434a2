"""This module reads YAML with every scalar as it was written, so that `no` and `1.10` stay what they are.

It is built from the parser's events. PyYAML's own composer recurses, keeps the last of two equal keys, and expands
aliases without limit.
"""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from gatewright.errors import GatewrightError
from gatewright.graph.schema_errors import DEEPEST, KeyPath
from gatewright.text import shown
from gatewright.trackers.task_settings import HEAVIEST

LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
NODE_WEIGHT = 16
NULLS = ("~", "null", "Null", "NULL")
PROSE = ("goal", "title", "outcome")
CUT_SHORT = re.compile(r" +#\S")  # as in `Fix bug #12`
MERGE = "<<"
QUOTE = "Put the text in quotes."
# What the line looks like where the parser gave up, and what that calls for.
REMEDIES = {
    r"^[ -]*\t": "Indent with spaces: YAML does not allow tabs there.",
    r"^(<{7}|={7}|>{7})": "Resolve the merge conflict.",
    r"^```": "Remove the Markdown fence around the YAML.",
    r"^[ -]*\xa0|:\xa0": "Replace the no-break spaces with plain ones.",
    r'".*\\': "Put text that has backslashes in single quotes.",
    r": .*:( |$)|[:\[,-] *[*&@`%]": "Put text in quotes if it holds a colon, or starts with a sign such as * or `.",
}


@dataclass
class _Open:
    """This is a list or a table whose end has not come."""

    value: Any
    path: KeyPath
    anchor: str | None
    weight_before: int
    key: str | None = None


def parse_yaml(text: str, origin: str) -> tuple[object, dict[KeyPath, int]]:
    """Return the value, and the line of each place in it."""
    builder = _Builder(text, origin)
    try:
        for event in yaml.parse(text, LOADER):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        raise _not_yaml(error, text, origin) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        problem = f"the control character U+{error.character:04X} is not allowed in YAML"
        raise GatewrightError(f"{origin}:{line}: {problem}.", "Remove it.") from None
    return builder.top.value[0] if builder.top.value else None, builder.lines


def _not_yaml(error: yaml.MarkedYAMLError, text: str, origin: str) -> GatewrightError:
    # The parser notices a missing colon or closing quote only further down.
    mark = error.context_mark if re.search("simple key|quoted", error.context or "") else error.problem_mark
    lines = text.rstrip("\n").split("\n")
    index = min(mark.line if mark else 0, len(lines) - 1)
    if index and ":\xa0" in lines[index - 1]:
        index -= 1
    remedies = (remedy for sign, remedy in REMEDIES.items() if re.search(sign, lines[index][:1000]))
    fallback = "Check the indentation, and look for a missing colon, quote or bracket here or just before."
    return GatewrightError(f"{origin}:{index + 1}: this is not YAML: {error.problem}.", next(remedies, fallback))


class _Builder:
    def __init__(self, text: str, origin: str) -> None:
        self.text, self.origin = text, origin
        self.top = _Open([], (), None, 0)
        self.stack = [self.top]
        self.lines: dict[KeyPath, int] = {}
        self.anchors: dict[str, tuple[object, int]] = {}
        self.weight = 0
        self.line = 1

    def take(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
            raise self._error(f"YAML takes {shown(event.tag)} for a tag, and would drop it", QUOTE)
        if isinstance(event, yaml.ScalarEvent):
            self._scalar(event)
        elif isinstance(event, yaml.CollectionStartEvent):
            self._open({} if isinstance(event, yaml.MappingStartEvent) else [], event.anchor)
        elif isinstance(event, yaml.CollectionEndEvent):
            self._close()
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self._error(f"*{event.anchor} is an alias of nothing before it", QUOTE)
            self._add(*self.anchors[str(event.anchor)])

    def _scalar(self, event: Any) -> None:
        value, inside = event.value, self.stack[-1]
        if not event.style:
            if inside.key in PROSE and CUT_SHORT.match(self.text, event.end_mark.index):
                raise self._error(f"YAML would drop the rest of this {inside.key}, from # on", QUOTE)
            if not value or (value in NULLS and inside.key not in (None, "id", *PROSE)):
                value = None
        weight = NODE_WEIGHT + len(event.value)
        if event.anchor:
            self.anchors[event.anchor] = value, weight
        if value is not None or inside is not self.top:
            self._add(value, weight)

    def _open(self, value: object, anchor: str | None) -> None:
        if len(self.stack) > DEEPEST:
            raise self._error(f"this is nested more than {DEEPEST} deep", "Flatten it or remove it.")
        before = self.weight
        self.stack.append(_Open(value, self._add(value, NODE_WEIGHT), anchor, before))

    def _close(self) -> None:
        closed = self.stack.pop()
        if isinstance(closed.value, dict) and MERGE in closed.value:
            merged = closed.value.pop(MERGE)
            for table in merged if isinstance(merged, list) else [merged]:
                if not isinstance(table, dict):
                    self.line = self.lines[(*closed.path, MERGE)]
                    raise self._error(f"{MERGE} should merge a table, not {shown(table)}", "Give it a table's alias.")
                closed.value |= table | closed.value
        if closed.anchor:
            self.anchors[closed.anchor] = closed.value, self.weight - closed.weight_before

    def _add(self, value: object, weight: int) -> KeyPath:
        self.weight += weight
        if self.weight > HEAVIEST:
            raise self._error("the plan is too large by here, with its aliases written out", "Make it smaller.")
        inside = self.stack[-1]
        if inside is self.top:
            if inside.value:
                raise self._error("a second YAML document starts here", "Keep all the tasks in one list.")
            inside.value.append(value)
            return ()
        if isinstance(inside.value, list):
            path = (*inside.path, len(inside.value))
            inside.value.append(value)
        elif inside.key is None:
            inside.key = self._new_key(value, inside.value)
            path = (*inside.path, inside.key)
        else:
            path = (*inside.path, inside.key)
            inside.value[inside.key], inside.key = value, None
        self.lines.setdefault(path, self.line)
        return path

    def _new_key(self, key: object, table: dict[str, object]) -> str:
        if not isinstance(key, str):
            raise self._error(f"a key should be a word, not {shown(key)}", QUOTE)
        if key in table:
            remedy = "Keep the one that you mean. If a new task starts here, put a dash before it."
            raise self._error(f"the key {shown(key)} appears twice in one table", remedy)
        return key

    def _error(self, problem: str, remedy: str) -> GatewrightError:
        return GatewrightError(f"{self.origin}:{self.line}: {problem}.", remedy)
