import json

import pytest
from click.testing import CliRunner

import gatewright
from gatewright.cli import main
from gatewright.graph.canonical import canonical
from gatewright.graph.templates import slots_in
from tests.graph.documents import TEMPLATE
from tests.support.graphs import command, graph
from tests.support.project import approved
from tests.support.shared import PROJECT, shared

NAMES = [pattern.name for pattern in gatewright.list_patterns()]


def patterns(*args, code=0):
    done = CliRunner().invoke(main, ["patterns", *map(str, args)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done.output


def test_the_list_says_when_to_use_each_and_what_it_needs():
    listed = patterns()
    assert listed.startswith("default: ") and listed.count("  Use for  ") == len(NAMES) >= 10
    assert "  Needs    --set list-command='git grep -l old_api -- src'\n" in listed
    needs = {each["name"]: each["needs"] for each in json.loads(patterns("--json"))["patterns"] if each["needs"]}
    assert needs == {"second-opinion": ["critic-harness"], "sweep": ["list-command"]}


@pytest.mark.parametrize("name", NAMES)
def test_a_pattern_is_canonical_clean_and_documented(name, tmp_path):
    text = patterns("show", name)
    doc = json.loads(text)
    examples = {slot["key"]: slot["example"] for slot in doc["template"]["slots"]}
    assert (text, doc["id"], set(examples)) == (canonical(doc), name, set(slots_in(doc)))
    assert gatewright.validate(name, cwd=tmp_path).issues == ()
    assert gatewright.validate(name, cwd=tmp_path, slots=examples).issues == ()
    assert f"\n| `{name}` |" in (PROJECT / "docs/reference/patterns.md").read_text()


def test_an_unknown_name_gets_a_suggestion():
    assert 'Did you mean "tournament"?' in patterns("show", "turnament", code=2)


def test_schema_prints_the_published_file():
    assert patterns("schema") == (PROJECT / "docs/graph.schema.json").read_text()


def test_a_fragment_runs_where_it_was_inserted(project):
    fragment = graph([command("lint", "{{lint}}")], ["lint done pass"], template=TEMPLATE | {"kind": "fragment"})
    lint = f"lint=echo lint >> '{project.stage}/calls'"
    made = patterns("insert", project.graph(fragment), "default", "--at", "tests-passed", "--set", lint)
    assert approved(project.run(graph=project.graph(json.loads(made)))).state == "succeeded"
    assert project.calls == ["builder", "lint", "critic"]


@pytest.mark.parametrize("name", ["human-gated-irreversible", "merge-queue"])
def test_the_public_fragments_fit_a_pattern(name, tmp_path):
    fragment = shared(f"data/graphs/patterns/{name}.grooph.json")
    (tmp_path / "made.json").write_text(patterns("insert", fragment, "grind", "--at", "tests-passed", "--prefix", "p"))
    assert gatewright.validate("made.json", cwd=tmp_path).errors == ()
