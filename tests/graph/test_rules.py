import json

import pytest

from gatewright.graph.rules import FORMAT_RULES, check_rules
from gatewright.graph.schema import check_schema, to_graph
from tests.graph.documents import BAR, BUDGET, TEMPLATE, agent, chain, check, document, edge, group, loop, node


def issues(doc, complete=True):
    return check_schema(doc) or check_rules(doc, to_graph(doc), complete=complete)


def found(doc, **mode):
    return [" ".join([issue.code, *issue.at]) for issue in issues(doc, **mode)]


def looping(**fields):
    return document(loops=[loop(**fields)])


def reviewed(scope, critic=None, **edges):
    policy = {"id": "apart", "kind": "critic-isolation", "scope": scope}
    critic = agent("judge", "critic", model={"tier": "frontier"}, **(critic or {}))
    return chain(agent("build"), critic, edges=edges, policies=[policy])


def models(writer, critic, harness="codex"):
    doc = chain(agent("build", model=writer), check("test"), agent("judge", "judge", model=critic))
    return doc if harness else {key: value for key, value in doc.items() if key != "target"}


def cap(n, **fields):
    return {"kind": "max-iterations", "n": n, **fields}


def ship_after(stop):
    doc = looping(stops=[BUDGET, stop])
    return doc | {"nodes": [*doc["nodes"], agent("ship", irreversible=["publish"])]}


ANSWER_KEY = BAR | {"inspects": [{"kind": "answer-key", "ref": "KEY.md"}]}
PERSON = node("draft", "agent", by="person", role="builder", brief="Write", outputs=["notes"])
SHIP = agent("ship", irreversible=["publish"])
WIDE = {"concurrency": {"max": 2}}

CASES = {
    "clean": (document(), []),
    "empty": (document(nodes=[], edges=[], loops=[]), []),
    "id thrice": (document(id="build", groups=[group("build")]), ["E_DUPLICATE_ID build"]),
    "id of a note": (document(notes=[{"id": "fix", "run": "1", "at": "node:gone"}]), ["E_DUPLICATE_ID fix"]),
    "every kind of reference": (
        document(
            edges=[*document()["edges"], edge("here", "there")],
            loops=[
                loop(
                    members=["build", "test", "gone"],
                    back=["test-build", "build"],
                    bar=BAR | {"answerKeyFrom": "gone"},
                    stops=[BUDGET | {"then": "fix"}],
                )
            ],
            groups=[group("team", "fix")],
            policies=[{"id": "rule", "kind": {"custom": "x"}, "scope": "loop:build"}],
        ),
        [f"E_DANGLING_REF {at}" for at in ["here-there"] * 2 + ["fix"] * 4 + ["team", "rule"]],
    ),
    "no back edge": (
        looping(back=[]),
        [
            "E_LOOP_BACK_EDGE fix",
            "E_CYCLE_NO_STOP build test",
            *(f"W_UNREACHABLE_NODE {name}" for name in ("build", "test", "done")),
            "W_NO_TERMINAL sample",
        ],
    ),
    "back edge leaves": (looping(members=["build"]), ["E_LOOP_BACK_EDGE fix test-build"]),
    "back edge closes nothing": (
        looping(members=["build", "test", "done"], back=["test-build", "test-done"]),
        ["E_LOOP_BACK_EDGE fix test-done"],
    ),
    "self-edge as back edge": (
        document(edges=[edge("test", "test")], loops=[loop(members=["test"], back=["test-test"])]),
        [],
    ),
    "self-edge alone": (
        document(edges=[*document()["edges"], edge("done", "done")]),
        ["E_CYCLE_NO_STOP done"],
    ),
    "group rings": (
        document(groups=[group("a", "b"), group("b", "a"), group("c", "c")]),
        ["E_GROUP_CYCLE a b", "E_GROUP_CYCLE c"],
    ),
    "three leads": (chain(*(agent(name, "lead") for name in "abc")), ["E_SECOND_LEAD a b c"]),
    "person leads": (chain(PERSON | {"role": "lead"}), ["E_PERSON_LEAD draft", "E_PERSON_STEP_NOT_COMPILED draft"]),
    "no stops": (looping(stops=[]), ["E_CYCLE_NO_STOP build test", "W_LONG_LOOP_NO_BUDGET fix"]),
    "judgment given": (looping(mode="judgment"), ["E_JUDGMENT_LOOP_NO_BAR fix"]),
    "judgment inferred": (looping(back=["build-test"]), ["E_JUDGMENT_LOOP_NO_BAR fix"]),
    "grind given": (looping(back=["build-test"], mode="grind"), []),
    "answer key from nowhere": (looping(mode="judgment", bar=ANSWER_KEY), ["E_JUDGMENT_LOOP_NO_BAR fix"]),
    "answer key from a node": (looping(mode="judgment", bar=ANSWER_KEY | {"answerKeyFrom": "build"}), []),
    "only a missing bar stops it": (
        looping(stops=[{"kind": "bar-passed"}]),
        ["E_STOP_NOT_INSPECTABLE fix", "W_LONG_LOOP_NO_BUDGET fix"],
    ),
    "unknown target": (document(target={"harness": "other"}), ["E_NO_TARGET sample"]),
    "blank goal": (document(goal=" \n"), ["E_NO_GOAL sample"]),
    "template hides slots and people": (chain(PERSON, goal="{{task}}", template=TEMPLATE), ["E_IS_TEMPLATE sample"]),
    "slots": (
        chain(agent("build", brief="{{a}} {{ a }}"), goal="{{b}}"),
        ["E_UNFILLED_SLOT sample", "E_UNFILLED_SLOT build"],
    ),
    "critic without evidence": (reviewed("graph"), ["E_CRITIC_NOT_ISOLATED build-judge judge"]),
    "critic with evidence": (reviewed("graph", evidence=["diff"]), []),
    "critic shares": (
        reviewed("edge:build-judge", evidence=["diff"], isolation="shared"),
        ["E_CRITIC_NOT_ISOLATED build-judge judge"],
    ),
    "scope of the source": (reviewed("node:build"), ["E_CRITIC_NOT_ISOLATED build-judge judge"]),
    "scope elsewhere": (reviewed("node:done"), []),
    "scope of a loop": (
        document(
            nodes=[agent("build"), agent("test", "critic", model={"tier": "fast"}), node("done", "stop")],
            loops=[loop(bar=BAR)],
            policies=[{"id": "apart", "kind": "critic-isolation", "scope": "loop:fix"}],
        ),
        ["E_CRITIC_NOT_ISOLATED build-test test"],
    ),
    "two owners": (
        chain(agent("a", owns=["src", "src"]), agent("b", {"custom": "fixer"}, owns=["src", "docs"])),
        ["E_OWNERSHIP_CONFLICT a b"],
    ),
    "owners merged": (chain(agent("a", owns=["x"]), agent("b", owns=["x"]), node("m", "merge", merges=["x"])), []),
    "a tester is no writer": (chain(agent("a", owns=["x"]), agent("b", "tester", owns=["x"])), []),
    "irreversible entry": (chain(SHIP), ["E_IRREVERSIBLE_NO_GATE ship"]),
    "irreversible by an edge": (chain(agent("build"), SHIP), ["E_IRREVERSIBLE_NO_GATE ship"]),
    "irreversible by a cap": (ship_after(cap(3, then="ship")), ["E_IRREVERSIBLE_NO_GATE ship"]),
    "irreversible by a human stop": (ship_after({"kind": "human", "then": "ship"}), []),
    "irreversible approved": (chain(agent("build"), SHIP, edges={"approval": True}), []),
    "irreversible gated": (chain(node("ask", "human-gate", prompt="Ship?"), SHIP), []),
    "default models": (chain(agent("a"), agent("b", "critic"), agent("c", "judge")), ["W_HOMOGENEOUS_CRITICS b c"]),
    "same pin": (
        models({"tier": "fast", "pin": {"codex": "m"}}, {"tier": "strong", "pin": {"codex": "m"}}),
        ["W_HOMOGENEOUS_CRITICS judge"],
    ),
    "a pin is no tier": (models({"tier": "fast"}, {"tier": "fast", "pin": {"codex": "fast"}}), []),
    "another harness's pin": (
        models({"tier": "fast"}, {"tier": "fast", "pin": {"x": "m"}}),
        ["W_HOMOGENEOUS_CRITICS judge"],
    ),
    "every pin without a target": (
        models({"tier": "fast"}, {"tier": "fast", "pin": {"x": "m"}}, harness=None),
        ["E_NO_TARGET sample"],
    ),
    "only the nearest writer": (chain(agent("a"), agent("b", model={"tier": "fast"}), agent("c", "critic")), []),
    "fan-out": (
        chain(
            check("test"),
            agent("a", coupled=True),
            edges=WIDE,
            groups=[group("outer", "inner", coupled=True), group("inner", "a")],
        ),
        ["W_FANOUT_ON_COUPLED test-a a", "W_FANOUT_ON_COUPLED test-a outer"],
    ),
    "coupled owners": (
        chain(*(agent(name, "tester", coupled=True, owns=["x"]) for name in "ab")),
        ["W_FANOUT_ON_COUPLED a b"],
    ),
    "cap of five": (looping(stops=[cap(5)]), ["W_ONLY_MAX_ITERATIONS fix"]),
    "cap of six": (looping(stops=[cap(6)]), ["W_LONG_LOOP_NO_BUDGET fix", "W_ONLY_MAX_ITERATIONS fix"]),
    "same aspiration": (looping(bar=BAR | {"aspiration": " it  WORKS"}), ["W_ASPIRATION_AS_ACCEPTANCE fix"]),
    "only an aspiration": (
        looping(bar=BAR | {"aspiration": "Joy", "acceptance": " "}),
        ["W_ASPIRATION_AS_ACCEPTANCE fix"],
    ),
    "no stop node": (document(nodes=[agent("a")], edges=[], loops=[]), ["W_NO_TERMINAL sample"]),
    "fragment without a stop node": (
        document(nodes=[agent("a")], edges=[], loops=[], template=TEMPLATE | {"kind": "fragment"}),
        ["E_IS_TEMPLATE sample"],
    ),
    "cannot write": (
        chain(agent("a", allow=[]), agent("b", "lead", allow=[]), agent("c", deny=["edit-files"])),
        ["W_OUTPUT_NOT_WRITABLE a"],
    ),
    "person with permissions": (
        chain(PERSON | {"allow": ["read-files"]}),
        ["E_PERSON_STEP_NOT_COMPILED draft", "W_PERSON_FIELDS_NOT_READ draft"],
    ),
    "groups overlap": (document(groups=[group("a", "test"), group("b", "test")]), ["W_GROUP_OVERLAP test a b"]),
    "groups nest": (document(groups=[group("a", "test", "b"), group("b", "test", "test")]), []),
    "unknown keys": (
        chain(agent("a", {"custom": "x", "extra": 1}), extra={"deeper": 1}, layout={"a": {"x": 0, "y": 0, "z": 0}}),
        ["W_UNKNOWN_KEY a", "W_UNKNOWN_KEY sample", "W_UNKNOWN_KEY sample"],
    ),
    "keys that are free": (
        chain(
            agent("a", gatewright={}, model={"tier": "fast", "pin": {"any": "m"}}),
            gatewright={},
            notes=[{"id": "n", "run": "1", "at": "graph", "proposal": {"summary": "", "patch": {"op": None}}}],
        ),
        [],
    ),
    "long": (document(description="x" * 24_000), ["W_DOC_TOO_LARGE sample"]),
}


@pytest.mark.parametrize("name", CASES)
def test_rules(name):
    doc, expected = CASES[name]
    assert found(doc) == expected
    assert all(issue.message and issue.remedy for issue in issues(doc))


def test_the_cases_cover_every_rule():
    codes = {line.split()[0] for _, expected in CASES.values() for line in expected}
    assert {code[2:].lower() for code in codes} == {rule.__name__ for rule in FORMAT_RULES}
    assert len(FORMAT_RULES) == 29


def test_only_the_completeness_rules_depend_on_the_mode():
    doc = looping(stops=[]) | {"goal": ""}
    assert [issue.code for issue in issues(doc, complete=False)] == ["E_CYCLE_NO_STOP", "W_LONG_LOOP_NO_BUDGET"]
    assert [issue.code for issue in issues(doc)] == ["E_CYCLE_NO_STOP", "E_NO_GOAL", "W_LONG_LOOP_NO_BUDGET"]


def test_length_is_counted_in_utf16_units_without_the_layout():
    room = 24_000 - len(json.dumps(document(description=""), indent=2) + "\n")
    fits = document(description="é" * (room - 2) + "🙂", layout={"build": {"x": 1, "y": 2}}, version=3.0)
    assert found(fits) == []
    assert found(fits | {"description": fits["description"] + "x"}) == ["W_DOC_TOO_LARGE sample"]


def test_misspellings_get_suggestions():
    reference, key = issues(document(groups=[group("team", "biuld", copuled=True)]))
    assert reference.message == 'groups[0] (team): members names "biuld", but no node or group has that id'
    assert reference.remedy == 'Did you mean "build"?'
    assert key.remedy.startswith('Did you mean "coupled"?')


def test_a_graph_at_the_ceilings():
    names = [f"n{i}" for i in range(499)]
    doc = chain(*map(check, names), groups=[group(f"g{i}", f"g{(i + 1) % 200}") for i in range(200)])
    doc["edges"].append(edge(names[-1], names[0]))
    doc["loops"] = [loop(members=names, back=["n498-n0"])]
    assert [issue.code for issue in issues(doc)] == ["E_GROUP_CYCLE", "W_DOC_TOO_LARGE"]
