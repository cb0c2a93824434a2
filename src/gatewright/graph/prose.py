"""This module finds files, diffs and commands in the prose of `inputs`, `outputs`, `evidence` and bars."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from gatewright.graph.document import Agent, Contract, Graph, Loop

_NAME = re.compile(r"`?(?P<name>(?:[\w.-]+/)*[\w.-]*\w\.[A-Za-z]\w*|(?:[\w.-]+/)+)`?(?P<rest>$|[:,;\s].*)", re.DOTALL)
_OUTPUT_OF = re.compile(r"(?:the )?output of\s+(?:`(?P<quoted>[^`]+)`.*|(?P<bare>\S.*))", re.DOTALL | re.IGNORECASE)
_remembered = lru_cache(maxsize=1024)  # every decision asks about the same few texts


@dataclass(frozen=True)
class Output:
    """An output is a file, or a folder if the name ends in a slash, that an agent is to write."""

    name: str
    mandatory: bool


@_remembered
def output_in(text: str) -> Output | None:
    """Return the file or folder that the text starts with."""
    match = _NAME.fullmatch(text.strip())
    if not match or {"..", ".git"} & set(match["name"].split("/")):
        return None
    name = match["name"].removeprefix("./")
    return Output(name, mandatory=not name.endswith("/") and match["rest"][:1] in ("", ":")) if name else None


@_remembered
def outputs_in(text: str) -> tuple[Output, ...]:
    """Return the output that the text starts with, and the others of a list such as "PLAN.md, or REBUT.md if not"."""
    outputs = []
    for number, part in enumerate(re.split(r",? (?:or|and) |, ", text)):
        if not (output := output_in(part if number else text)):
            break
        outputs.append(Output(output.name, output.mandatory and not number))
        if part.strip(" `") != output.name:
            break
    return tuple(outputs)


def path_in(text: str) -> str | None:
    output = output_in(text)
    return output.name if output else None


@_remembered
def command_in(text: str) -> str | None:
    """Return CMD, if the text says `output of CMD`. The engine finds out whether that is a real program."""
    match = _OUTPUT_OF.fullmatch(text.strip())
    return (match["quoted"] or match["bare"]).strip() if match else None


@_remembered
def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(name.rstrip('/'))}(?![\w-]|\.\w)", text) is not None


@_remembered
def means_diff(text: str) -> bool:
    return re.search(r"\bdiff\b", text, re.IGNORECASE) is not None


@_remembered
def means_check_output(text: str) -> bool:
    return re.search(r"\b(output|results?|log)$", text.strip(), re.IGNORECASE) is not None


@_remembered
def means_graph(text: str) -> bool:
    return re.fullmatch(r"(the|this) graph( document)?", text.strip(), re.IGNORECASE) is not None


@_remembered
def means_run_notes(text: str) -> bool:
    return re.search(r"\brun(['\u2019]s)? notes\b", text, re.IGNORECASE) is not None


@_remembered
def owned_path(text: str) -> str | None:
    """Return an entry of `owns` as a path prefix. One with spaces is a description."""
    path = text.strip().removeprefix("./").removesuffix("**").strip("/")
    return path if re.fullmatch(r"[^\s\\]+", path) else None


def inspected(loop: Loop) -> list[str]:
    return [evidence.ref for evidence in loop.bar.inspects] if loop.bar else []


def artifacts(graph: Graph) -> Iterator[str]:
    """Yield every piece of prose in the graph that may name a file or a command."""
    for node in graph.nodes:
        if isinstance(node, Agent):
            yield from (*node.inputs, *node.outputs)
    for edge in graph.edges:
        yield from edge.evidence
    for loop in graph.loops:
        yield from inspected(loop)


# The sections that a report must have, and which of them a text lacks


def contracts(graph: Graph, node: Agent) -> dict[str, Contract]:
    """Return the contract of each output.

    The node's own come before the graph's, and a bare list is for all its Markdown.
    """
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
    """Return the required headings that the text lacks.

    Case, punctuation, order, the level of a heading and further headings make no difference.
    """
    found = set(map(_words, _headings(text)))
    required = dict.fromkeys([*contract.sections, *contract.when.get(verdict or "", ())])
    return tuple(section for section in required if _words(section) not in found)


def _headings(text: str) -> Iterator[str]:
    """Yield the text's own headings. One in a quotation, a list or a block of code is not its own."""
    from markdown_it import MarkdownIt  # few graphs have a contract, and it is slow to import

    # Lists and quotations are left unparsed, which is many times quicker. Their lines are then paragraphs.
    parser = MarkdownIt("zero").enable(["heading", "lheading", "fence", "code", "hr"]).disable("inline")
    for opening, inner in pairwise(parser.parse(text.removeprefix("\ufeff"))):
        if opening.type == "heading_open":
            yield inner.content.rpartition("\n")[2]  # only the line that is underlined


def _words(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))
