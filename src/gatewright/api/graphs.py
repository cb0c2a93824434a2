"""These functions check, list, combine and draw graphs without running them. None needs a repository."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast, get_args

from gatewright.drawing.scene import Progress
from gatewright.errors import GatewrightError
from gatewright.graph.document import Graph, Profile, Slot
from gatewright.graph.schema import Issue, check_schema, issue, to_graph
from gatewright.graph.schema_errors import Document
from gatewright.graph.templates import fill_slots, instantiate
from gatewright.inputs.json_file import NotJson, read_document
from gatewright.inputs.text_files import slot_texts
from gatewright.patterns import built_in, find_graph, find_pattern
from gatewright.text import did_you_mean, listed, shown
from gatewright.views.types import View

if TYPE_CHECKING:
    from gatewright.engine.store import RunStore
    from gatewright.inputs.graph_file import GraphSurroundings


Format = Literal["terminal", "svg", "mermaid"]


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
    """Return every problem of a file or a pattern.

    With `slots`, a template is checked as the graph that they make of it.
    """
    from gatewright.inputs.graph_file import examine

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
    """Return the text of the host with the fragment in it. Each is a file or a pattern, and neither is changed."""
    from gatewright.engine.specify import read_graph
    from gatewright.graph.canonical import canonical
    from gatewright.graph.templates import insert

    inner, outer = (read_graph(find_graph(graph, Path(cwd))) for graph in (fragment, host))
    return canonical(insert(inner, outer, values=slot_texts(slots or {}), prefix=prefix, at=at))


def graph_schema() -> dict[str, Any]:
    """Return the JSON Schema of a graph file, for editors."""
    from gatewright.graph.editor_schema import editor_schema

    return editor_schema()


def _filled(document: Document, slots: Mapping[str, str]) -> Document:
    filled = fill_slots(document, slots)
    return filled if document.get("template", {}).get("kind") == "fragment" else instantiate(filled)


def _checkout(cwd: Path) -> "GraphSurroundings":
    from gatewright.inputs.config_file import read_config
    from gatewright.inputs.graph_file import GraphSurroundings
    from gatewright.repo.repository import Repository

    # A repository that is missing, empty or badly configured is no fault of the graph's.
    with suppress(GatewrightError):
        repo = Repository.discover(cwd)
        return GraphSurroundings(repo.root, read_config(repo.root).test, repo.files("HEAD"))
    return GraphSurroundings(cwd)


def _pattern(name: str, path: Path) -> Pattern:
    from gatewright.engine.specify import GOAL_SLOT, TEST_SLOT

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


# Drawing a graph, or a run's progress on it


class Drawing(View, frozen=True, kw_only=True):
    graph: str
    format: Format
    text: str
    progress: Progress | None  # of a run


def draw(
    subject: str | Path, *, cwd: str | Path = ".", format: Format = "terminal", width: int = 100, colour: bool = False
) -> Drawing:
    """`subject` is a file, or else a run, or else a built-in pattern. `width` and `colour` are for the terminal."""
    from gatewright.drawing import describe, mermaid, svg, terminal

    if format not in get_args(Format):
        raise GatewrightError(f"There is no format {shown(format)}.", f"Choose {listed(get_args(Format), 'or')}.")
    graph, reached = _find(subject, Path(cwd))
    scene = describe.describe(graph, reached)
    if format == "terminal":
        text = terminal.to_terminal(scene, width, colour=colour)
    else:
        text = svg.to_svg(scene) if format == "svg" else mermaid.to_mermaid(scene)
    return Drawing(graph=graph.id, format=format, text=text, progress=reached)


def _find(subject: str | Path, cwd: Path) -> tuple[Graph, Progress | None]:
    from gatewright.engine.specify import read_graph
    from gatewright.views.progress import read_record

    store = None if isinstance(subject, Path) or (cwd / subject).is_file() else _store_at(cwd)
    runs = store.journal.names() if store else []
    if store and subject in runs:
        record = read_record(store, str(subject))
        return record.state.shape.graph, record.progress
    try:
        path = find_graph(subject, cwd)
    except GatewrightError as error:
        remedy = did_you_mean(str(subject), runs) or error.remedy
        raise GatewrightError(f"There is no file, run or pattern named {shown(str(subject))}.", remedy) from None
    return to_graph(read_graph(path)), None


def _store_at(cwd: Path) -> "RunStore | None":
    from gatewright.assembly.states import open_store

    try:
        return open_store(cwd)
    except GatewrightError:
        return None  # files and patterns can be drawn outside a repository
