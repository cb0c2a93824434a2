"""This module applies every rule to a graph document.

`validate` and `run` both come through `examine`, so they cannot disagree.
"""

import os
import re
import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import cast

from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Graph
from gatewright.graph.rules import check_own_rules, check_rules
from gatewright.graph.rules.lookups import GraphWithShape, RepositoryFacts
from gatewright.graph.schema import Issue, check_schema, to_graph
from gatewright.graph.schema_errors import Document
from gatewright.graph.templates import SLOT
from gatewright.inputs import shell_commands

LOCAL_PROGRAMS = (".venv/bin", "node_modules/.bin")


@dataclass(frozen=True)
class GraphSurroundings:
    """This class describes the repository in which a graph would run."""

    root: Path
    test: str | None = None
    files: Collection[str] | None = None  # those of its last commit, if it is a repository


@dataclass(frozen=True)
class Examination:
    issues: list[Issue]
    graph: Graph | None = None  # unless the document breaks the schema
    prose_commands: tuple[str, ...] = ()

    @property
    def commands(self) -> tuple[str, ...]:
        """Return every command that the graph would run."""
        return tuple(dict.fromkeys([*(_check_commands(self.graph) if self.graph else ()), *self.prose_commands]))


def examine(value: object, checkout: GraphSurroundings, *, complete: bool = False) -> Examination:
    """Check a graph document against the schema and every rule."""
    if issues := check_schema(value):
        return Examination(issues)
    document = cast(Document, value)
    graph = to_graph(document)
    real = _real_commands(graph, checkout)
    issues = check_rules(document, graph, complete=complete)
    if not any(issue.code == "E_DANGLING_REF" for issue in issues):
        files = None if checkout.files is None else frozenset(checkout.files)
        issues += check_own_rules(GraphWithShape(graph, RepositoryFacts(real, files)))
    return Examination(issues, graph, real)


def _check_commands(graph: Graph) -> list[str]:
    runs = (node.check.run or "" for node in graph.nodes if isinstance(node, CheckNode))
    return [run for run in runs if run.strip()]


def _real_commands(graph: Graph, checkout: GraphSurroundings) -> tuple[str, ...]:
    """Return the commands that the graph's prose names.

    "Output of the scan" is no command. In doubt, text counts as a command, since the opposite mistake would drop a
    check.
    """
    texts = list(dict.fromkeys(_material(graph)))
    acceptances = [loop.bar.acceptance for loop in graph.loops if loop.bar]
    quoted = {command for text in (*texts, *acceptances) for command in re.findall("`([^`]+)`", text)}
    known = set(map(shell_commands.program_of, {*_check_commands(graph), checkout.test or ""}))
    known |= shell_commands.BUILTINS | shell_commands.WELL_KNOWN
    path = os.pathsep.join([*(str(checkout.root / folder) for folder in LOCAL_PROGRAMS), *os.get_exec_path()])

    @cache
    def is_program(name: str) -> bool:
        return "/" in name or name in known or bool(shutil.which(name, os.F_OK, path))

    def is_real(command: str) -> bool:
        return command in quoted or bool(SLOT.match(command)) or is_program(shell_commands.program_of(command))

    return tuple(filter(is_real, dict.fromkeys(filter(None, map(prose.command_in, texts)))))


def _material(graph: Graph) -> Iterator[str]:
    """Yield the prose in which `output of CMD` has CMD run."""
    yield from (text for node in graph.nodes if isinstance(node, Agent) for text in node.inputs)
    yield from (text for edge in graph.edges for text in edge.evidence)
    yield from (text for loop in graph.loops for text in prose.inspected(loop))
