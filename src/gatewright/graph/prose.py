"""Reads the files, diffs and commands out of the format's prose: `inputs`, `outputs`, `evidence` and bars."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gatewright.graph.document import Agent, Graph, Loop

_NAME = re.compile(r"`?(?P<name>(?:[\w.-]+/)*[\w.-]*\w\.[A-Za-z]\w*|(?:[\w.-]+/)+)`?(?P<rest>$|[:,;\s].*)", re.DOTALL)
_OUTPUT_OF = re.compile(r"(?:the )?output of\s+(?:`(?P<quoted>[^`]+)`.*|(?P<bare>\S.*))", re.DOTALL | re.IGNORECASE)


@dataclass(frozen=True)
class Output:
    """A file, or a folder if the name ends in a slash, that an agent is to write."""

    name: str
    mandatory: bool


def output_in(text: str) -> Output | None:
    """The file or folder that the text starts with."""
    match = _NAME.fullmatch(text.strip())
    if not match or {"..", ".git"} & set(match["name"].split("/")):
        return None
    name = match["name"].removeprefix("./")
    return Output(name, mandatory=not name.endswith("/") and match["rest"][:1] in ("", ":")) if name else None


def outputs_in(text: str) -> Iterator[Output]:
    """That one, and the others of a list such as "PLAN.md, or REBUT.md if it is not ready"."""
    for number, part in enumerate(re.split(r",? (?:or|and) |, ", text)):
        if not (output := output_in(part if number else text)):
            return
        yield Output(output.name, output.mandatory and not number)
        if part.strip(" `") != output.name:
            return


def path_in(text: str) -> str | None:
    output = output_in(text)
    return output.name if output else None


def command_in(text: str) -> str | None:
    """CMD, if the text says `output of CMD`. Whether that starts with a real program is for the engine to find."""
    match = _OUTPUT_OF.fullmatch(text.strip())
    return (match["quoted"] or match["bare"]).strip() if match else None


def mentions(text: str, name: str) -> bool:
    return re.search(rf"(?<![\w.-]){re.escape(name.rstrip('/'))}(?![\w-]|\.\w)", text) is not None


def means_diff(text: str) -> bool:
    return re.search(r"\bdiff\b", text, re.IGNORECASE) is not None


def means_check_output(text: str) -> bool:
    return re.search(r"\b(output|results?|log)$", text.strip(), re.IGNORECASE) is not None


def means_graph(text: str) -> bool:
    return re.fullmatch(r"(the|this) graph( document)?", text.strip(), re.IGNORECASE) is not None


def means_run_notes(text: str) -> bool:
    return re.search(r"\brun(['\u2019]s)? notes\b", text, re.IGNORECASE) is not None


def owned_path(text: str) -> str | None:
    """An entry of `owns` as a path prefix. One with spaces is a description."""
    path = text.strip().removeprefix("./").removesuffix("**").strip("/")
    return path if re.fullmatch(r"[^\s\\]+", path) else None


def inspected(loop: Loop) -> list[str]:
    return [evidence.ref for evidence in loop.bar.inspects] if loop.bar else []


def artifacts(graph: Graph) -> Iterator[str]:
    """Every piece of prose in the graph that may name a file or a command."""
    for node in graph.nodes:
        if isinstance(node, Agent):
            yield from (*node.inputs, *node.outputs)
    for edge in graph.edges:
        yield from edge.evidence
    for loop in graph.loops:
        yield from inspected(loop)
