"""Each case is a graph that breaks one of our rules, and the nearest graph that does not."""

import re
from pathlib import Path

import pytest

from gatewright.graph import rules
from gatewright.inputs.graph_file import GraphSurroundings, examine
from tests.graph.documents import TEMPLATE, agent, chain, check, document, edge, loop, node
from tests.support.graphs import bar, builder, cap, command, critic, gate, graph, grind, reviewed
from tests.support.shared import PROJECT

HALT = node("halt", "stop", outcome="halt")
MERGE = node("join", "merge", merges=[])


def issues(doc):
    found = examine(doc, GraphSurroundings(Path("/nowhere"), files=["README.md", "docs/guide.md"])).issues
    assert not {"E_SCHEMA", "E_DANGLING_REF"} & {issue.code for issue in found}, found
    return found


def policy(kind, **fields):
    return {"policies": [{"id": "rule", "kind": kind, "scope": "graph", **fields}]}


def planned(report):
    planner = agent("planner", "planner", outputs=[report], allow=["read-files", "write-outputs"])
    return chain(planner, agent("lead", "lead", gatewright={"tasks": "tasks.yaml"}))


def capped(**params):
    return document(**policy("concurrency-cap", params=params))


def owning(one, other, *nodes, **fields):
    return chain(builder(owns=[one]), builder("other", owns=[other]), *nodes, check("test"), **fields)


def shipping(**fields):
    nodes = [gate(options=["yes", "cancel"]), builder("ship", irreversible=["publish"])]
    return graph(nodes, [edge("gate", "ship", **fields), "ship done"])


def replanning(*nodes, way):
    doc = grind("make", cap(3, then="plan"), extra_nodes=[builder("start"), builder("plan"), *nodes], extra_edges=way)
    return doc | {"edges": [*doc["edges"], edge("start", "builder")]}


def asking_for_more(*nodes, way):
    members = ["builder", "more", "critic", *(each["id"] for each in nodes)]
    edges = ["builder more", "more builder pass", *way, "critic builder fail", "critic done pass"]
    loops = [loop(members=members, back=["more-builder", "critic-builder"], bar=bar("the diff"))]
    return graph([builder(), command("more", "grep TODO plan"), critic(), *nodes], edges, loops)


def listing(items, **fields):
    return graph([check("list", gatewright={"items": items}), builder()], [edge("list", "builder", **fields)])


def sharing(first, second):
    return graph([first, second], [edge(first["id"], second["id"], isolation="shared"), f"{second['id']} done"])


def stalling(rounds, **fields):
    return {"kind": "diminishing-returns", "rounds": rounds, **fields}


def retrying(target):
    return graph([gate(), target], [edge("gate", target["id"], retry={"max": 2}), f"{target['id']} done"])


def on(harness):
    return {"gatewright": {"harness": harness}}


WIDE = {"concurrency": {"max": 3}}
METRIC = {"kind": "metric", "run": "make score", "threshold": 90}
# What is reported, a graph for which it is, and one for which nothing with that code is.
CASES = [
    ("error GW_NO_ENTRY sample", document(nodes=[], edges=[], loops=[]), document()),
    (
        "error GW_NO_ENTRY sample",
        document(nodes=[agent("lead", "lead")], edges=[], loops=[]),
        chain(agent("a", "lead")),
    ),
    (
        "error GW_HALTS_AT_ONCE halt",
        grind("make", extra_nodes=[HALT]),
        grind("make", cap(2, then="halt"), extra_nodes=[HALT]),
    ),
    ("error GW_CHECK_NO_COMMAND tests", grind(" \n"), grind("make")),
    ("error GW_CHECK_NO_COMMAND a", chain(check("a", check={"kind": "diff", "pass": "small"})), chain(check("a"))),
    (
        "error GW_EMPTY_CYCLE join lead",
        graph([MERGE, agent("lead", "lead")], ["join lead", "lead join"]),
        graph([MERGE, builder()], ["join builder", "builder join"]),
    ),
    (
        "error GW_THEN_UNBOUNDED fix plan",
        replanning(way=["plan builder"]),
        replanning(gate(), way=["plan gate", "gate builder pass"]),
    ),
    ("error GW_CAP_NO_MAX rule", capped(), capped(max=2)),
    ("error GW_CAP_NO_MAX rule", capped(max=0), capped(max=1.0)),
    ("error GW_CAP_NO_MAX rule", capped(max="two"), capped(max="2")),
    ("error GW_CAP_NO_MAX rule", capped(max=True), capped(max="{{workers}}")),
    ("error GW_CAP_NO_MAX rule", capped(max=1.5), document(**policy("no-self-grading"))),
    (
        "error GW_CRITIC_INHERITS builder-critic critic builder",
        sharing(builder(), critic()),
        sharing(critic("first"), critic()),
    ),
    (
        "error GW_NOTHING_TO_SHARE test-builder builder",
        sharing(check("test"), builder()),
        document(edges=[edge("build", "test"), edge("test", "build", when="fail", isolation="shared")]),
    ),
    (
        "error GW_NOTHING_TO_SHARE a-b b",
        sharing(builder("a", **on("x")), builder("b", **on("y"))),
        sharing(builder("a", **on("x")), builder("b", **on("x"))),
    ),
    (
        "error GW_CONTRACT_NO_OUTPUT builder",
        chain(builder(gatewright={"contract": ["Risks"]}), check("test")),
        chain(builder(outputs=["PLAN.md"], gatewright={"contract": ["Risks"]}), check("test")),
    ),
    (
        "error GW_CONTRACT_NO_OUTPUT sample",
        chain(builder(outputs=["PLAN.md"]), check("test"), gatewright={"contract": {"plan.md": ["Risks"]}}),
        chain(builder(outputs=["PLAN.md"]), check("test"), gatewright={"contract": {"PLAN.md": ["Risks"]}}),
    ),
    (
        "error GW_TASKS_NOT_LEAD builder",
        chain(builder(gatewright={"tasks": True}), check("test")),
        chain(agent("lead", "lead", gatewright={"tasks": True}), check("test")),
    ),
    ("error GW_TASKS_NO_PLAN lead", planned("other.yaml"), planned("tasks.yaml")),
    ("warning GW_OWNERS_OVERLAP builder other", owning("src/**", "./src/a.py"), owning("src/", "src2/a.py")),
    (
        "error GW_OWNERS_OVERLAP builder other",
        owning("src", "src/", **policy("owner-per-artifact")),
        owning("src", "src/a", MERGE | {"merges": ["src/"]}, **policy("owner-per-artifact")),
    ),
    ("error GW_IRREVERSIBLE_ON_REFUSAL gate-ship ship", shipping(when="fail"), shipping(when="fail", approval=True)),
    (
        "error GW_IRREVERSIBLE_ON_REFUSAL gate-ship ship",
        shipping(when={"verdict": "cancel"}),
        shipping(when={"verdict": "yes"}),
    ),
    ("warning GW_IRREVERSIBLE_ON_REFUSAL gate-ship ship", shipping(), shipping(when="pass")),
    (
        "warning GW_NEEDS_REMOTE builder",
        chain(gate(), builder(irreversible=["merge"])),
        chain(gate(), builder(irreversible=["publish"])),
    ),
    ("warning GW_NEEDS_REMOTE tests", grind("git diff --quiet origin/main"), grind("git diff --quiet")),
    ("warning GW_RESULT_NO_EDGE builder", graph([builder()], []), graph([builder()], ["builder done pass"])),
    (
        "warning GW_RESULT_NO_EDGE builder",
        graph([builder()], ["builder done fail"]),
        graph([builder()], [], template=TEMPLATE | {"kind": "fragment"}),
    ),
    ("warning GW_RESULT_NO_EDGE a", graph([check("a")], ["a done pass"]), graph([check("a")], ["a done"])),
    (
        "warning GW_RESULT_NO_EDGE critic",
        graph([critic(), HALT], ["critic done pass", "critic halt rebut"]),
        graph([critic(), HALT], ["critic done pass", "critic halt fail"]),
    ),
    (
        "warning GW_RESULT_NO_EDGE gate",
        graph([gate(options=["ship", "revise"])], ["gate done pass"]),
        graph([gate(options=["ship", "stop here"])], ["gate done pass"]),
    ),
    ("warning GW_EDGE_NEVER_TAKEN done-builder", grind("make", extra_edges=["done builder"]), grind("make")),
    ("warning GW_EDGE_NEVER_TAKEN a-done", graph([check("a")], ["a done ok"]), graph([builder("a")], ["a done ok"])),
    (
        "warning GW_REQUIRED_TO_FAIL more",
        asking_for_more(way=["more critic fail"]),
        asking_for_more(MERGE, way=["more join fail", "join critic"]),
    ),
    ("warning GW_NO_FAN_OUT list-builder", listing(False, **WIDE), listing(True, **WIDE)),
    ("warning GW_NO_FAN_OUT list", listing(True), listing(False, concurrency={"max": 1})),
    (
        "warning GW_NO_FAN_OUT builder-test",
        graph([builder(), check("test")], [edge("builder", "test", **WIDE)]),
        graph([builder(), builder("test")], [edge("builder", "test", **WIDE)]),
    ),
    (
        "warning GW_THEN_REPEATS fix builder",
        grind("make", cap(2, then="builder")),
        grind("make", cap(2, then="halt"), extra_nodes=[HALT]),
    ),
    ("warning GW_STOP_NEVER_DUE fix", grind("make", stalling(3), cap(3)), grind("make", stalling(2), cap(3))),
    ("warning GW_STOP_NEVER_DUE fix", grind("make", cap(3), stalling(2)), grind("make", cap(4), stalling(2))),
    ("warning GW_STOP_NEVER_DUE fix", grind("make", {"kind": "bar-passed"}), reviewed({"kind": "bar-passed"})),
    (
        "warning GW_STOP_NEVER_DUE fix",
        grind("make", {"kind": "evidence-invalid", "rounds": 1}),
        reviewed({"kind": "evidence-invalid", "rounds": 1}),
    ),
    (
        "warning GW_LIMIT_TO_SUCCESS fix done",
        grind("make", cap(2, then="done")),
        grind("make", cap(2, then="gate"), extra_nodes=[gate()], extra_edges=["gate done pass"]),
    ),
    ("warning GW_UNCHECKED_SUCCESS builder", chain(check("a"), builder(), gate()), chain(builder(), critic())),
    (
        "warning GW_BAR_FILE_MISSING fix",
        reviewed(inspects=["CHECKLIST.md"]),
        reviewed(inspects=["README.md", "docs/", "the diff"]),
    ),
]
UNENFORCED = [
    ("sample", document(constraints={"budget": "$5"}), document(constraints={"other": "No new dependency"})),
    ("a", chain(command("a", "make", "exit 0 and it looks nice")), chain(command("a", "make", "exit 0"))),
    (
        "a",
        chain(check("a", check=METRIC | {"pass": "exit code 0"})),
        chain(check("a", check=METRIC | {"pass": "high"}, gatewright={"pass": {"at_least": 90}})),
    ),
    ("builder", chain(builder(owns=["the parser"])), chain(builder(owns=["{{ folder }}/parser"]))),
    ("critic", chain(critic(allow=["edit-files"])), chain(critic(allow=["edit-files"], deny=["edit-files"]))),
    ("builder", chain(builder(deny=["network"])), chain(builder(deny=["web"]))),
    ("lead", chain(agent("lead", "lead")), chain(agent("lead", "lead", brief=""))),
    ("join", chain(MERGE | {"strategy": "keep the best"}), chain(MERGE)),
    ("gate-a", retrying(builder("a", irreversible=["publish"])), retrying(builder("a"))),
    ("gate-a", retrying(check("a")), retrying(critic("a"))),
    ("fix", reviewed(inspects=["output of the scan"]), reviewed(inspects=["output of `the-scan`", "output of make"])),
    ("fix", grind("make", stalling(2, metric="failures")), reviewed(stalling(2, metric="findings", threshold=1))),
    ("rule", document(**policy({"custom": "be kind"})), document(**policy("evidence-required"))),
]
CASES += [(f"warning GW_NOT_ENFORCED {place}", broken, sound) for place, broken, sound in UNENFORCED]


@pytest.mark.parametrize(("expected", "broken", "sound"), CASES, ids=[case[0] for case in CASES])
def test_rules(expected, broken, sound):
    code = expected.split()[1]
    (issue,) = (issue for issue in issues(broken) if issue.code == code)
    assert " ".join([issue.severity, code, *issue.at]) == expected
    assert issue.message and issue.remedy
    assert [issue for issue in issues(sound) if issue.code == code] == []


def test_the_cases_cover_every_rule():
    assert {case[0].split()[1] for case in CASES} == {f"GW_{rule.__name__.upper()}" for rule in rules.OWN_RULES}


def test_the_docs_list_every_code():
    listed = re.findall(r"^\| `(?:E|W|GW)_(\w+)`", (PROJECT / "docs/reference/validate.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(
        ["SCHEMA", *(rule.__name__.upper() for rule in (*rules.FORMAT_RULES, *rules.OWN_RULES))]
    )


def test_a_loop_without_a_cap_is_left_to_the_limits_of_the_run():
    assert [issue.severity for issue in issues(reviewed({"kind": "bar-passed"})) if "LOOP" in issue.code] == ["warning"]
