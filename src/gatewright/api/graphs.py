"""What can be done with a graph without running it. None of this needs a repository."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from gatewright.api.run import slot_texts
from gatewright.api.views import View
from gatewright.errors import GatewrightError
from gatewright.graph.document import Profile, Slot
from gatewright.graph.issues import Issue, issue
from gatewright.graph.json_values import Document
from gatewright.graph.schema import check_schema, to_graph
from gatewright.graph.slots import fill_slots, instantiate
from gatewright.inputs.graph_file import NotJson, read_document
from gatewright.patterns import built_in, find_graph, find_pattern

if TYPE_CHECKING:
    from gatewright.engine.validating import Checkout


class Validation(View, frozen=True, kw_only=True):
    issues: tuple[Issue, ...]
    commands: tuple[str, ...] = ()  # every command that the graph would run

    @property
    def errors(self) -> tuple[Issue, ...]:
        return tuple(each for each in self.issues if each.severity == "error")


class Pattern(View, frozen=True, kw_only=True):
    name: str
    title: str
    summary: str
    when_to_use: str
    not_for: str
    profile: Profile
    slots: tuple[Slot, ...]
    needs: tuple[str, ...]  # the slots that a run cannot fill by itself


def validate(
    graph: str | Path, *, cwd: str | Path = ".", complete: bool = False, slots: Mapping[str, str] | None = None
) -> Validation:
    """Every problem of a file or a pattern. With `slots`, a template is checked as the graph that they make of it."""
    from gatewright.engine.validating import examine

    try:
        document = read_document(find_graph(graph, Path(cwd)))
    except NotJson as error:
        return Validation(issues=(issue("E_SCHEMA", error.message, [], error.remedy),))
    if slots and not check_schema(document):
        document = _filled(cast(Document, document), slot_texts(slots))
    found = examine(document, _checkout(Path(cwd)), complete=complete)
    return Validation(issues=tuple(found.issues), commands=found.commands)


def list_patterns() -> list[Pattern]:
    return [_pattern(name, path) for name, path in built_in().items()]


def show_pattern(name: str) -> str:
    return find_pattern(name).read_text(encoding="utf-8")


def insert_graph(
    fragment: str | Path,
    host: str | Path,
    *,
    cwd: str | Path = ".",
    prefix: str | None = None,
    slots: Mapping[str, str] | None = None,
    at: str | None = None,
) -> str:
    """The text of the host with the fragment in it. Each is a file or a pattern, and neither is changed."""
    from gatewright.engine.choice import read_graph
    from gatewright.graph.canonical import canonical
    from gatewright.graph.insertion import insert

    inner, outer = (read_graph(find_graph(graph, Path(cwd))) for graph in (fragment, host))
    return canonical(insert(inner, outer, values=slot_texts(slots or {}), prefix=prefix, at=at))


def graph_schema() -> dict[str, Any]:
    """The JSON Schema of a graph file, for editors."""
    from gatewright.graph.editor_schema import editor_schema

    return editor_schema()


def _filled(document: Document, slots: Mapping[str, str]) -> Document:
    filled = fill_slots(document, slots)
    return filled if document.get("template", {}).get("kind") == "fragment" else instantiate(filled)


def _checkout(cwd: Path) -> "Checkout":
    from gatewright.engine.validating import Checkout
    from gatewright.inputs.config_file import read_config
    from gatewright.repo.repository import Repository

    # A repository that is missing, empty or badly configured is no fault of the graph's.
    with suppress(GatewrightError):
        repo = Repository.discover(cwd)
        return Checkout(repo.root, read_config(repo.root).test, repo.files("HEAD"))
    return Checkout(cwd)


def _pattern(name: str, path: Path) -> Pattern:
    from gatewright.engine.choice import GOAL_SLOT, TEST_SLOT

    template = to_graph(cast(Document, read_document(path))).template
    assert template
    return Pattern(
        name=name,
        title=template.title,
        summary=template.summary,
        when_to_use=template.when_to_use,
        not_for=template.not_for,
        profile=template.profile,
        slots=template.slots,
        needs=tuple(slot.key for slot in template.slots if slot.key not in (GOAL_SLOT, TEST_SLOT)),
    )
