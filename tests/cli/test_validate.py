"""`validate`, and that `run` refuses or survives whatever it is given."""

import json

import pytest
from click.testing import CliRunner

import gatewright
from gatewright.cli import main
from tests.graph.documents import TEMPLATE, agent, chain, document, edge, node
from tests.support import graphs
from tests.support.graphs import builder, cap, command, critic, graph, grind
from tests.support.project import asked
from tests.support.shared import shared


@pytest.fixture
def validate(tmp_path, monkeypatch):
    """Runs it outside any repository, on a document, a text or a path."""
    monkeypatch.chdir(tmp_path)

    def run(given, *args, code):
        if isinstance(given, dict | str):
            (tmp_path / "mine.json").write_text(given if isinstance(given, str) else json.dumps(given))
            given = "mine.json"
        done = CliRunner().invoke(main, ["validate", str(given), *args], catch_exceptions=False)
        assert done.exit_code == code, (given, done.output)
        return json.loads(done.stdout) if "--json" in args else done.output

    return run


def codes(report):
    return [issue["code"] for issue in report["issues"]]


def test_public_documents_give_upstreams_codes(validate):
    folder = shared("data/graphs")
    for name, case in json.loads((folder / "expected.json").read_text()).items():
        # So none is refused for one of our rules alone.
        code = int(any(code.startswith("E_") for code in case["codes"]))
        report = validate(folder / name, "--json", *["--complete"] * (case["mode"] == "export"), code=code)
        assert [code for code in codes(report) if not code.startswith("GW_")] == case["codes"], name
        assert all(issue["at"] and issue["remedy"] for issue in report["issues"]), name


def test_every_problem_comes_at_once_with_errors_first(validate):
    doc = chain(builder(colour="red"), command("tests", ""))
    assert validate(doc, code=1).splitlines()[:2] == [
        'error GW_CHECK_NO_COMMAND: check "tests" has no command',
        "  Give it one in check.run. If it takes judgment, make the node a critic.",
    ]
    assert validate(doc, code=1).endswith("mine.json: 1 error, 1 warning\n")
    issues = validate(doc, "--json", code=1)["issues"]
    assert [(issue["code"], issue["severity"], issue["at"]) for issue in issues] == [
        ("W_UNKNOWN_KEY", "warning", ["builder"]),
        ("GW_CHECK_NO_COMMAND", "error", ["tests"]),
    ]


def test_complete_demands_what_a_run_could_supply(validate):
    doc = grind("{{check}}", graphs.budget("usd", 5)) | {"goal": ""}
    assert codes(validate(doc, "--json", code=0)) == []
    assert codes(validate(doc, "--complete", "--json", code=1)) == ["E_NO_GOAL", "E_UNFILLED_SLOT"]


def test_set_checks_the_graph_that_a_template_becomes(validate):
    doc = document(template=TEMPLATE, nodes=[agent("build"), command("test", "{{check}}"), node("done", "stop")])
    assert validate(doc, "--complete", "--set", "check=make", "--json", code=0) == {"issues": [], "commands": ["make"]}
    assert codes(validate(doc, "--set", "check=", "--json", code=1)) == ["GW_CHECK_NO_COMMAND"]
    assert 'Did you mean "check"?' in validate(doc, "--set", "chek=make", code=2)


def test_it_lists_every_command_and_runs_none(validate, tmp_path):
    doc = graphs.reviewed(inspects=["output of touch bar", "output of the scan"])
    doc["nodes"] += [command("lint", "touch check"), builder("other", inputs=["output of `touch input`"])]
    doc["edges"][0]["evidence"] = ["the output of ./bin/evidence --all"]
    listed = validate(doc, "--json", code=0)["commands"]
    assert listed == ["touch check", "touch input", "./bin/evidence --all", "touch bar"]
    assert [path.name for path in tmp_path.iterdir()] == ["mine.json"]


def test_a_command_cannot_hide_from_the_list(validate):
    assert "It would run:\n  'rm x\\r\\x1b[2Kmake'\n" in validate(grind("rm x\r\x1b[2Kmake"), code=0)


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{\n "grooph": 0,\n}', "mine.json:2:13: this is not JSON"),
        ("[]", "the document should be an object"),
        ("[" * 100_000 + "]" * 100_000, "nested more than 64 deep"),
        (json.dumps({"nodes": [{}] * 501}), "has 501 items"),
        (json.dumps(document(loops=[{"members": ["a"] * 1001}] * 2)), "has 2002 members in all"),
        (" " * 5_000_000, "larger than 4 MB"),
    ],
    ids=range(6),
)
def test_what_is_not_a_graph_is_one_schema_error(validate, text, says):
    (issue,) = validate(text, "--json", code=1)["issues"]
    assert issue["code"] == "E_SCHEMA" and says in issue["message"] and issue["remedy"]


def test_a_missing_file_is_bad_input(validate, tmp_path):
    assert "does not exist" in validate(tmp_path / "absent.json", code=2)


def test_in_a_repository_it_knows_what_is_committed(project):
    path = project.graph(graphs.reviewed(inspects=["value.txt", "CHECKLIST.md"]))
    (issue,) = (issue for issue in project.json("validate", path)["issues"] if issue["code"].startswith("GW_"))
    assert issue["code"] == "GW_BAR_FILE_MISSING" and "CHECKLIST.md" in issue["message"]


def limited(**params):
    return grind("true") | {"policies": [{"id": "few", "kind": "concurrency-cap", "scope": "graph", "params": params}]}


@pytest.mark.parametrize(
    ("doc", "code"),
    [
        (grind(""), "GW_CHECK_NO_COMMAND"),
        (grind("true\0"), "GW_CHECK_NO_COMMAND"),
        (limited(), "GW_CAP_NO_MAX"),
        (limited(max=0), "GW_CAP_NO_MAX"),
        (limited(max="many"), "GW_CAP_NO_MAX"),
        (grind("true", extra_edges=["done builder"]), "GW_NO_ENTRY"),
        (grind("true", extra_nodes=[node("halt", "stop", outcome="halt")]), "GW_HALTS_AT_ONCE"),
        (document(nodes=[], edges=[], loops=[]), "GW_NO_ENTRY"),
        (graph([builder()], ["builder builder"]), "E_CYCLE_NO_STOP"),
    ],
)
def test_run_refuses_what_validate_does(project, doc, code):
    with pytest.raises(gatewright.GatewrightError, match=code):
        project.start(graph=project.graph(doc))
    assert gatewright.runs(cwd=project.root) == []


@pytest.mark.parametrize(
    ("doc", "state", "calls"),
    [
        (limited(max="1"), "succeeded", ["builder"]),
        (graph([builder(), critic()], ["builder done", "done critic"]), "succeeded", ["builder"]),
        (document(nodes=[builder()], edges=[], loops=[]), "halted", ["builder"]),
        (graph([], []), "succeeded", []),
        (graph([builder()], [edge("builder", "done", concurrency={"max": 2})]), "succeeded", ["builder"]),
    ],
    ids=["a cap as text", "an edge out of a stop", "no stop", "only a stop", "copies of a stop"],
)
def test_an_odd_graph_that_is_let_through_ends(project, doc, state, calls):
    project.test("true")
    assert (project.run(graph=project.graph(doc)).status().state, project.calls) == (state, calls)


@pytest.mark.parametrize(
    ("stop", "code", "builds"), [(cap(1, then="builder"), "max-iterations", 2), ({"kind": "bar-passed"}, "budget", 2)]
)
def test_a_loop_that_would_go_on_for_ever_comes_to_a_question(project, stop, code, builds):
    project.configure(tables="[limits]\ndispatches = 4")
    project.script("builder", 'echo "$N" > attempt.txt')
    doc = grind("false", stop)
    doc["loops"][0]["bar"] = graphs.bar("the diff")
    assert (asked(project.run(graph=project.graph(doc))), project.calls) == (code, ["builder"] * builds)
