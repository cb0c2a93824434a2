"""The sections that a report must have, and which of them a text lacks."""

import re
from collections.abc import Iterator

from gatewright.graph.document import Agent, Contract, Graph
from gatewright.graph.prose import outputs_in

_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_HEADING = re.compile(r" {0,3}#{1,6}[ \t](.*)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)\s*")


def contracts(graph: Graph, node: Agent) -> dict[str, Contract]:
    """By the name of the output. The node's own come before the graph's, and a bare list is for all its Markdown."""
    names = [output.name for text in node.outputs for output in outputs_in(text) if not output.name.endswith("/")]
    own = node.gatewright.contract
    stated = graph.gatewright.contract | (
        own if isinstance(own, dict) else {n: own for n in names if n.endswith(".md")}
    )
    return {
        name: terms if isinstance(terms, Contract) else Contract(sections=terms)
        for name, terms in stated.items()
        if name in names
    }


def lacking(contract: Contract, verdict: str | None, text: str) -> tuple[str, ...]:
    """Case, punctuation, order, the level of a heading and further headings make no difference."""
    found = set(map(_words, _headings(text)))
    required = dict.fromkeys([*contract.sections, *contract.when.get(verdict or "", ())])
    return tuple(section for section in required if _words(section) not in found)


def _headings(text: str) -> Iterator[str]:
    fence, previous = "", ""
    for line in text.removeprefix("\ufeff").splitlines():
        mark = _FENCE.match(line)
        if fence:
            fence = "" if mark and mark[1].startswith(fence) and line.strip() == mark[1] else fence
        elif mark:
            fence = mark[1]
        elif heading := _HEADING.match(line):
            yield heading[1]
        elif _UNDERLINE.fullmatch(line):
            yield previous
        previous = "" if fence else line


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))
