"""Pictures of graphs, in all three forms."""

import itertools
import json
import re
import time
import unicodedata
from xml.etree import ElementTree

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.drawing.describe import describe
from gatewright.drawing.layout import lay_out
from gatewright.drawing.scene import Box, cells, walk
from gatewright.drawing.svg import SPACING
from gatewright.graph.schema import to_graph
from tests.graph.documents import BUDGET, TEMPLATE, agent, chain, check, document, edge, group, loop, node
from tests.support.shared import PROJECT, shared

FORMATS = ("terminal", "svg", "mermaid")
PATTERNS = sorted((PROJECT / "src/gatewright/patterns").glob("*.json"))
LISTED = "Listed, because"


@pytest.fixture
def draw(tmp_path):
    def drawn(graph, format="terminal", **options):
        (tmp_path / "graph.json").write_text(json.dumps(graph))
        return gatewright.draw("graph.json", cwd=tmp_path, format=format, **options).text

    return drawn


def words(text, format):
    """What a reader of that form sees."""
    if format == "svg":
        return "\n".join(each.text or "" for each in ElementTree.fromstring(text).iterfind(".//{*}text"))
    return re.sub(r"#(\d+);", lambda found: chr(int(found[1])), text) if format == "mermaid" else text


def assert_legible(path):
    """Every node and edge is there, each arrow joins its own ends, and nothing lies on a box or a label."""
    scene = describe(to_graph(json.loads(path.read_text())))
    picture = lay_out(scene, SPACING)
    assert {placed.item.key for placed in picture.placed} == {item.key for item in walk(scene.items)}
    assert len(picture.routes) == len(scene.arrows)
    solids = {placed.item.key: set(placed.solid.cells()) for placed in picture.placed}
    labels = {route: set(route.label.rect.cells()) for route in picture.routes if route.label}
    assert all(one.isdisjoint(other) for one, other in itertools.combinations([*solids.values(), *labels.values()], 2))
    for route in picture.routes:
        start, end = route.corners[0], route.corners[-1]
        assert start in solids[route.arrow.source] and end in solids[route.arrow.target]
        assert bool(route.label) == bool(route.arrow.label)
        line = {
            (x, y)
            for (x1, y1), (x2, y2) in itertools.pairwise(route.corners)
            for x in range(min(x1, x2), max(x1, x2) + 1)
            for y in range(min(y1, y2), max(y1, y2) + 1)
        }
        others = [*solids.values(), *(label for owner, label in labels.items() if owner != route)]
        assert all(other.isdisjoint(line - {start, end}) for other in others)
    for frame in (placed for placed in picture.placed if not isinstance(placed.item, Box)):
        area, members = set(frame.border.cells()), {item.key for item in walk([frame.item])}
        assert {key for key, solid in solids.items() if solid & area} == members


@pytest.mark.parametrize("path", PATTERNS, ids=lambda path: path.stem)
def test_every_pattern_is_a_legible_picture_that_fits_80_columns(path):
    assert_legible(path)
    text = gatewright.draw(path, width=80).text
    assert LISTED not in text and max(map(cells, text.splitlines())) <= 80


@pytest.mark.parametrize("folder", ["patterns", "valid"])
def test_the_public_documents_are_legible(folder):
    paths = sorted(shared(f"data/graphs/{folder}").glob("*.json"))
    assert paths
    for path in paths:
        assert_legible(path)


@pytest.mark.parametrize("format", FORMATS)
def test_each_form_tells_kinds_results_and_stops(draw, format):
    nodes = [
        agent("build", model={"tier": "fast"}, gatewright={"harness": "codex"}),
        check("test"),
        agent("ship", irreversible=["publish"]),
        node("done", "stop"),
    ]
    edges = [*document()["edges"][:2], edge("test", "ship", when="pass", approval=True), edge("ship", "done")]
    graph = document(nodes=nodes, edges=edges, loops=[loop(stops=[{"kind": "max-iterations", "n": 3, "then": "done"}])])
    seen = words(draw(graph, format), format)
    told = ["builder, fast, on codex", "check: make test", "irreversible: publish", "stop: success"]
    assert [text for text in [*told, "↻ fail", "◆ approval", "max 3 rounds → Done", "then"] if text not in seen] == []


def test_mermaid_joins_the_right_nodes(draw):
    lines = [line.strip() for line in draw(document(), "mermaid").splitlines()]
    assert [line for line in lines if "->" in line] == ["n0 --> n1", 'n1 -.->|"↻ fail"| n0', 'n1 -->|"pass"| n2']
    inside = lines[lines.index('subgraph l0_frame[" "]') + 1 : lines.index("end")]
    assert [line[:2] for line in inside] == ["l0", "n0", "n1"]


def test_a_mermaid_title_has_no_tags(draw):
    assert draw(document(name='<b>"'), "mermaid").splitlines()[1] == r'title: "\U0000ff1cb\U0000ff1e\U00000022"'


def test_parallel_nodes_stand_in_the_documents_order(draw):
    names = ["one", "second-of-them", "three"]
    graph = document(nodes=[*map(agent, names), node("done", "stop")], edges=[edge(n, "done") for n in names], loops=[])
    assert re.search("One .* Second-Of-Them .* Three", draw(graph))


def test_a_picture_that_does_not_fit_is_a_list(draw):
    text = draw(document(), width=24)
    assert LISTED in text and "↻ fail → Build" in text and max(map(cells, text.splitlines())) <= 24


def test_colour_adds_nothing_but_colour(draw):
    plain, coloured = draw(document()), draw(document(), colour=True)
    assert "\x1b" not in plain and "\x1b[31m" in coloured
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == plain


def test_wide_and_combining_characters_keep_a_box_square(draw):
    rows = draw(chain({**agent("build"), "name": "構築 🚀 cafe\u0301"})).splitlines()
    at = next(index for index, row in enumerate(rows) if "構築" in row)
    assert cells(rows[at]) == len(rows[at]) + 2 == len(rows[at - 1])


ODD = {
    "empty": (document(nodes=[], edges=[], loops=[]), "Sample"),
    "self-edge": (document(nodes=[agent("a")], edges=[edge("a", "a", when="fail")], loops=[]), "fail"),
    "fragment": (document(template={**TEMPLATE, "kind": "fragment"}), "fragment"),
    "dangling edge": (document(edges=[edge("build", "nowhere")]), "no such node"),
    "one id twice": (document(nodes=[*document()["nodes"], {**agent("build"), "name": "Again"}]), "Again"),
    "cycle with no loop": (document(loops=[]), "fail"),
    "loop with no members": (document(loops=[loop(members=[], stops=[])]), "around nothing"),
    "loops that cross": (document(loops=[loop(), loop(id="b", members=["test", "done"])]), "around Test, Done"),
    "groups in each other": (document(groups=[group("one", "two", "build"), group("two", "one")]), "Two"),
    "no name": (chain({**agent("build"), "name": "\u200b"}), "build"),
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("case", ODD)
def test_odd_and_broken_graphs_are_drawn(draw, case, format):
    graph, expected = ODD[case]
    assert expected in words(draw(graph, format), format)


def test_what_is_not_a_graph_is_refused_with_the_reason(draw, tmp_path):
    with pytest.raises(GatewrightError, match=r"(?s)graph\.json.*kind.*E_SCHEMA"):
        draw(document(nodes=[node("a", "robot")]))
    with pytest.raises(GatewrightError, match="no format"):
        draw(document(), "png")
    with pytest.raises(GatewrightError, match=r"(?s)no file, run or pattern.*tournament"):
        gatewright.draw("tournamnet", cwd=tmp_path)


def saying(text):
    """A graph with the text in every place that a picture shows."""
    nodes = [
        {**agent("build", role={"custom": text}, irreversible=[text]), "name": text},
        check("test", check={"kind": "command", "run": text, "pass": "exit code 0"}),
    ]
    edges = [edge("build", "test", label=text), edge("test", "build", when={"verdict": text})]
    groups = [{**group("all", "build", "test"), "name": text}]
    return document(name=text, nodes=nodes, edges=edges, loops=[loop(name=text)], groups=groups)


def skeleton(text, format):
    if format == "svg":
        return [(each.tag, sorted(each.attrib)) for each in ElementTree.fromstring(text).iter()]
    return re.sub(r'"(?:[\w ,?!/·→↻.:-]|#\d+;|</?b>|<br>|\\U\w{8})*"', '""', text)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "text", ['"]-->x["', "it's $(id)", "<b>&amp;</b>", "]]></text>", "[red]x[/]", "`**x**`", "%%{init}%%", "#60; $$x$$"]
)
def test_markup_stays_text(draw, text, format):
    drawn = draw(saying(text), format)
    assert words(drawn, format).count(text) >= 8
    if format != "terminal":
        assert skeleton(drawn, format) == skeleton(draw(saying("x" * len(text)), format), format)


@pytest.mark.parametrize("format", FORMATS)
def test_control_characters_are_not_passed_on(draw, format):
    drawn = draw(saying("a\x1b[2J\x00\x9b\r\n\u202e\u2028\uffffz"), format)
    assert {c for c in drawn if unicodedata.category(c) in ("Cc", "Cf", "Cn", "Zl")} == {"\n"}
    assert "a\ufffd[2J\ufffd\ufffd \ufffdz" in words(drawn, format)


def numbered(count, pairs, **fields):
    edges = [edge(f"a{a}", f"a{b}", id=f"e{index}") for index, (a, b) in enumerate(pairs)]
    return document(**{"nodes": [agent(f"a{n}") for n in range(count)], "edges": edges, "loops": [], **fields})


@pytest.mark.parametrize("format", FORMATS)
def test_a_graph_at_the_ceilings_is_told_in_full(draw, format):
    loops = [loop(id=f"l{n}", members=[f"a{2 * n + k}" for k in range(10)], stops=[BUDGET] * 10) for n in range(200)]
    groups = [group(f"g{n}", f"g{(n + 1) % 200}", f"a{n}") for n in range(200)]
    graph = numbered(500, [(n % 500, n * 7 % 499) for n in range(2000)], loops=loops, groups=groups)
    started = time.process_time()
    seen = words(draw(graph, format), format)
    assert time.process_time() - started < 10
    assert len(re.findall("→ A|-->", seen)) == 2000 and "A499" in seen


@pytest.mark.parametrize(
    "graph",
    [numbered(500, [(0, n) for n in range(1, 500)]), numbered(40, [(n % 40, n * n % 37) for n in range(200)])],
    ids=["wide", "tangled"],
)
def test_layout_gives_up_in_good_time(draw, graph):
    started = time.process_time()
    assert LISTED in draw(graph, "svg")
    assert time.process_time() - started < 20
