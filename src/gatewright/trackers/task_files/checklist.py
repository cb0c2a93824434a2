"""This module makes tasks of a Markdown checklist: a plain one, or that of spec-kit, OpenSpec or Kiro.

A checkbox is often too small to land alone, so the boxes are grouped in three passes. The first follows the file's
structure, and makes a section of each phase, numbered group or lone item. The second joins the sections that could
not pass their checks apart, and the third those that are said to need later ones. None looks at which boxes are
ticked, so marking one task never regroups the others.
"""

import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from gatewright.errors import GatewrightError
from gatewright.events.program_records import MOST_TASKS
from gatewright.trackers.task_files.outline import BOX_LINE, LIST_RANK, Node, outline
from gatewright.trackers.task_files.reading import Entry, Item, Reading, slug, tidy, told_apart
from gatewright.trackers.task_files.stated_needs import number_of, stated_needs

SPEC_KIT_ID = re.compile(r"T\d")
WHOLE_LIST = re.compile(r"(?i)\W*(implementation )?(tasks?|to-?do|plan)( list| breakdown)?\W*")
CRITERIA = re.compile(r"(?i)criteria|definition of done|done when|validation checklist|^\W*verification\W*$")
CHECKPOINT = re.compile(r"(?i)(final )?checkpoint\b ?($|[-:\u2013\u2014])")
TESTS = re.compile(
    r"(?i)(?<![a-z])test(s|ing|es?)?(?![a-z])|baseline|exploration|suite|テスト|测试|測試|테스트|prueba|тест"
)
WRITES = re.compile(r"(?i)(write|add|create)\b")
WRITES_NO_TEST = re.compile(r"(?i)(fix|implement|make|verify|run|update|refactor)\b")
MEANT_TO_FAIL = re.compile(
    r"(?i:(write|add|create)\b.{0,20}\bfailing|tests? first|(must|should|expected to|they) fail\b|exploration"
    r"|before (any )?implement)|TDD|\bRED\b"
)
AFTER_THE_BUILD = re.compile(r"(?i)(\w+ (& )?)?(polish|documentation)")


@dataclass
class Section:
    """A section is the items that the file's structure puts together."""

    head: Node  # the heading or the item that names it
    tops: list[Node]  # its items that are under no other item

    @cached_property
    def items(self) -> list[Item]:
        return [item for top in self.tops for item in top.items]

    @cached_property
    def lines(self) -> list[int]:
        is_whole = not self.head.item and len(self.items) == len(self.head.items)
        return [line for node in ([self.head] if is_whole else self.tops) for line in range(node.start, node.end)]

    @cached_property
    def headings(self) -> str:
        return " > ".join(node.text for node in _sections_above(self.head))

    @cached_property
    def words(self) -> set[str]:
        found = re.findall(r"[^\W_]{4,}", " ".join(top.title for top in self.tops).lower())
        return {word for word in found if not TESTS.match(word)} - {"write", "create", "with", "that"}

    @cached_property
    def is_only_tests(self) -> bool:
        # A story has its own implementation, whatever it is about.
        is_named_so = (
            TESTS.search(f"{self.headings} {self.head.text}") and "story" not in self.head.text.lower().split()
        )
        has_only_tests = all(TESTS.search(top.text) for top in self.tops)
        return bool(is_named_so or has_only_tests) and not WRITES_NO_TEST.match(self.head.title)

    @property
    def comes_after_the_build(self) -> bool:
        return not self.head.item and bool(AFTER_THE_BUILD.match(self.head.title))

    @property
    def only_confirms(self) -> bool:
        """Return whether it asks for nothing but a look at the work before it."""
        is_criteria = not (self.head.item or self.head.label) and CRITERIA.search(self.head.text)
        return bool(is_criteria or CHECKPOINT.match(self.head.title))


def read_checklist(text: str, origin: str) -> Reading | None:
    """Return None if the text has no checkbox."""
    text = text.replace("\N{NO-BREAK SPACE}", " ")  # which comes with text that is pasted from a page
    if (boxes := len(BOX_LINE.findall(text))) > MOST_TASKS:
        message = f"{origin} has {boxes:,} checkboxes, and a program takes at most {MOST_TASKS:,}."
        raise GatewrightError(message, "Split it into several programs.")
    every_node = outline(text, origin) if boxes else []
    if not (nodes := [node for node in every_node if node.items]):
        return None
    _require_boxes_on_tasks(every_node, origin)
    lines = [line.rstrip() for line in text.split("\n")]
    sections = _sections([node for node in nodes if node.item and not any(each.item for each in node.above)])
    groups = _with_later_needs(_joined(sections, lines), nodes, lines)
    skipped = {
        line
        for node in nodes
        if not any(item.state == "open" for item in node.items)
        for line in range(node.start, node.end)
    }
    in_sections = {line for section in sections for line in section.lines}
    rest = [line for number, line in enumerate(lines) if number not in in_sections]
    return Reading(
        format="a checklist",
        entries=tuple(_entry(name, group, lines, skipped) for name, group in zip(_ids(groups), groups, strict=True)),
        done_mark="x",
        title=nodes[0].text if nodes[0].rank == 1 and nodes[0].end > nodes[-1].start else "",
        notes=_paragraphs(rest) if any(line and line[0] != "#" for line in rest) else "",
    )


def _require_boxes_on_tasks(nodes: list[Node], origin: str) -> None:
    """Refuse a file whose tasks have no boxes, or the few boxes that close it would be taken for all of its work."""
    tasks = [node for node in nodes if SPEC_KIT_ID.match(node.label)]
    boxed = {node.label for node in tasks if node.items}
    bare = [node for node in tasks if node.label not in boxed]
    if len({node.label for node in bare}) > max(len(boxed), 2):
        raise GatewrightError(
            f"{origin}:{bare[0].start + 1}: {bare[0].label} has no checkbox, and nor have most of the tasks.",
            "Write each task as - [ ] T001, or give the file with --brief to have agents make the tasks.",
        )


def _sections(tops: list[Node]) -> list[Section]:
    is_numbered = sum(bool(top.label) for top in tops) > len(tops) / 2
    heads: list[Node] = []
    for top in tops:
        heads.append(_head(top, heads[-1] if heads else None, is_numbered))
    runs = groupby(zip(heads, tops, strict=True), key=lambda pair: pair[0])
    sections = [Section(head, [top for _, top in pairs]) for head, pairs in runs]
    for section in sections:
        # A heading over 2.1, 2.2 and nothing else names them better than 2.1 does.
        for parent in _sections_above(section.head)[-1:] if section.head.item and "." in section.head.label else ():
            section.head = parent if len(parent.items) == len(section.items) else section.head
    return sections


def _head(item: Node, previous: Node | None, is_numbered: bool) -> Node:
    """Return the node that names the item's section. `previous` is that of the item before."""
    above = _sections_above(item)
    numbered = [node for node in above if node.label]
    number, dot, _ = item.label.partition(".")
    if SPEC_KIT_ID.match(item.label):
        choices = numbered[:1] or above[-1:]
    elif dot and previous and previous.item and previous.label.partition(".")[0] == number:
        choices = [previous] if previous.parent is item.parent else numbered[-1:]
    elif item.label:
        choices = numbered[-1:] if dot else []
    else:
        lists = [node for node in above if is_numbered or node.rank >= LIST_RANK or CRITERIA.search(node.text)]
        choices = numbered[-1:] or lists[:1]
    return choices[0] if choices else item


def _sections_above(node: Node) -> list[Node]:
    """Return the nodes above it, apart from a title or a heading that only says "Tasks"."""
    return [each for each in node.above if each.label or not (each.rank == 1 or WHOLE_LIST.fullmatch(each.text))]


def _joined(sections: list[Section], lines: list[str]) -> list[list[Section]]:
    """Put tests that are written first with the work that makes them pass, and a checkpoint with what it checks."""
    groups: list[list[Section]] = []
    awaited = 0.0  # how many more sections the last group needs before its tests can pass
    for section, own in zip(sections, _awaited_by_each(sections, lines), strict=True):
        starts_more_tests = own and groups and not groups[-1][-1].is_only_tests
        if starts_more_tests or section.comes_after_the_build:
            awaited = 0
        if groups and (awaited or section.only_confirms):
            groups[-1].append(section)
        else:
            groups.append([section])
        awaited = awaited + own if section.is_only_tests or section.only_confirms else max(awaited - 1, 0)
    return groups


def _awaited_by_each(sections: list[Section], lines: list[str]) -> Iterator[float]:
    """Yield for each section how many of those after it are needed to make its tests pass."""
    built: set[str] = set()  # the words of the work so far
    for section, following in zip(sections, [*sections[1:], None], strict=True):
        if not section.is_only_tests or section.only_confirms:
            built |= section.words
            yield 0
        elif MEANT_TO_FAIL.search("\n".join([section.headings, *(lines[line] for line in section.lines)])):
            # A phase of spec-kit's tests is for the whole feature, which several phases build.
            yield math.inf if SPEC_KIT_ID.match(section.tops[0].label) and not section.head.item else 1
        elif following and not following.is_only_tests and (WRITES.match(section.head.title) or not section.head.item):
            # Nothing says that these tests come first, unless they name something that only the next section builds.
            yield bool(section.words & following.words - built)
        else:
            yield 0


def _with_later_needs(groups: list[list[Section]], nodes: list[Node], lines: list[str]) -> list[list[Section]]:
    """Join a group that is said to need a later one with all up to that, since what lies between may need either."""
    owners = {line: place for place, group in enumerate(groups) for section in group for line in section.lines}
    numbered = {(number_of(node.label), owners[node.start]) for node in nodes if node.start in owners}
    counts = Counter(number for number, _ in numbered)
    places = {number: place for number, place in numbered if counts[number] == 1}  # Some files count anew in each part.
    last_needed: Counter[int] = Counter()
    for number, line in enumerate(lines):
        for place, needed in stated_needs(line, owners.get(number), places):
            last_needed[place] = max(last_needed[place], needed)
    joined: list[list[Section]] = []
    until = -1
    for place, group in enumerate(groups):
        if place > until:
            joined.append([])
        joined[-1] += group
        until = max(until, last_needed[place])
    return joined


def _ids(groups: list[list[Section]]) -> Iterator[str]:
    """Name each group by its number or its words, and never by its position, which an edit would change."""
    heads = [group[0].head for group in groups]
    names = [slug(head.label or head.text) for head in heads]
    counts = Counter(names)
    placed = (
        f"{slug(head.parent.label or head.parent.text)}-{name}" if counts[name] > 1 and head.parent else name
        for name, head in zip(names, heads, strict=True)
    )
    return told_apart(placed, "-")


def _entry(name: str, group: list[Section], lines: list[str], skipped: set[int]) -> Entry:
    to_do = [section for section in group if any(item.state == "open" for item in section.items)]
    items = tuple(item for section in group for item in section.items)
    first = (to_do or group)[0]
    title = "; ".join(section.head.title for section in to_do if not section.only_confirms) or first.head.title
    body = [lines[line] for section in to_do for line in section.lines if line not in skipped]
    is_only_a_title = sum(map(bool, body)) == 1 and title == first.head.text
    parts = [title, "" if is_only_a_title else _paragraphs(body), first.headings and f"Listed under: {first.headings}"]
    return Entry(
        id=name,
        title=title,
        goal="\n\n".join(filter(None, parts)),
        items=items,
        line=first.head.start + 1,
        status="open" if to_do else "done" if any(item.state == "finished" for item in items) else "skipped",
        wanted="yes" if to_do else "done",
    )


def _paragraphs(lines: list[str]) -> str:
    return tidy(re.sub(r"\n{3,}", "\n\n", textwrap.dedent("\n".join(lines))))
