"""Draws a graph, or a run's progress on it."""

from pathlib import Path
from typing import Literal, get_args

from gatewright.api.record import read_record
from gatewright.api.views import View
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError
from gatewright.graph.document import Graph
from gatewright.graph.drawing.progress import Progress
from gatewright.graph.schema import to_graph
from gatewright.graph.wording import did_you_mean, listed, shown

Format = Literal["terminal", "svg", "mermaid"]


class Drawing(View, frozen=True, kw_only=True):
    graph: str
    format: Format
    text: str
    progress: Progress | None  # of a run


def draw(
    subject: str | Path, *, cwd: str | Path = ".", format: Format = "terminal", width: int = 100, colour: bool = False
) -> Drawing:
    """`subject` is a file, or else a run, or else a built-in pattern. `width` and `colour` are for the terminal."""
    from gatewright.graph.drawing import describing, mermaid, svg, terminal

    if format not in get_args(Format):
        raise GatewrightError(f"There is no format {shown(format)}.", f"Choose {listed(get_args(Format), 'or')}.")
    graph, reached = _find(subject, Path(cwd))
    scene = describing.describe(graph, reached)
    if format == "terminal":
        text = terminal.to_terminal(scene, width, colour=colour)
    else:
        text = svg.to_svg(scene) if format == "svg" else mermaid.to_mermaid(scene)
    return Drawing(graph=graph.id, format=format, text=text, progress=reached)


def _find(subject: str | Path, cwd: Path) -> tuple[Graph, Progress | None]:
    from gatewright.engine.choice import read_graph
    from gatewright.patterns import find_graph

    site = None if isinstance(subject, Path) or (cwd / subject).is_file() else _site(cwd)
    runs = site.journal.names() if site else []
    if site and subject in runs:
        record = read_record(site, str(subject))
        return record.state.shape.graph, record.progress
    try:
        path = find_graph(subject, cwd)
    except GatewrightError as error:
        remedy = did_you_mean(str(subject), runs) or error.remedy
        raise GatewrightError(f"There is no file, run or pattern named {shown(str(subject))}.", remedy) from None
    return to_graph(read_graph(path)), None


def _site(cwd: Path) -> Site | None:
    try:
        return Site(cwd)
    except GatewrightError:
        return None  # files and patterns can be drawn outside a repository
