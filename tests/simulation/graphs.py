"""Random graphs that use every part of the format, and that `run` would accept."""

from pathlib import Path

from gatewright.graph.topology import grouped, reach
from gatewright.inputs.graph_file import GraphSurroundings, examine
from tests.graph.documents import agent, document, node
from tests.support.graphs import READS, bar, builder, command, critic, gate

KINDS = {
    "builder": 10,
    "check": 6,
    "critic": 6,
    "gate": 3,
    "planner": 2,
    "merge": 1,
    "person": 1,
    "publisher": 1,
    "lister": 1,
}
JUDGES = ("check", "critic", "gate")


def valid_graph(rng):
    """The document, and the commands in its prose."""
    while True:
        drawn = _graph(rng)
        found = examine(drawn, GraphSurroundings(Path("/nowhere")))
        if not any(issue.severity == "error" for issue in found.issues):
            return drawn, found.prose_commands


def _graph(rng):
    kinds = ["builder", *rng.choices(list(KINDS), list(KINDS.values()), k=rng.randint(1, 7))]
    if rng.random() < 0.2:
        rng.shuffle(kinds)
    names = [f"{kind}-{n}" for n, kind in enumerate(kinds)]
    edges, loops = [], []

    def connect(source, to, result):
        edge = {"id": f"e{len(edges)}", "from": source, "to": to, **_edge_fields(rng, source, to)}
        if result:
            edge["when"] = result if result in ("pass", "fail") else {"verdict": result}
        edges.append(edge)

    for index, name in enumerate(names):
        later = [*names[index + 1 :], "done"]
        onward = "pass" if _kind(name) in JUDGES and rng.random() < 0.9 else None
        targets = [later[0] if rng.random() < 0.8 else rng.choice(later)]
        targets += rng.choices(later, k=rng.choices([0, 1, 2], [7, 2, 1])[0])
        for target in dict.fromkeys(targets):
            connect(name, target, onward)
        if _kind(name) == "critic" and rng.random() < 0.15:
            connect(name, rng.choice([*later, "halt"]), rng.choice(["other", "invalid-evidence"]))

    forward = grouped((edge["from"], edge["to"]) for edge in edges)
    backward = grouped((edge["to"], edge["from"]) for edge in edges)
    for name in (name for name in names if _kind(name) in JUDGES):
        earlier = [other for other in reach(backward, [name]) if _kind(other) in ("builder", "planner", "person")]
        if not earlier or rng.random() < 0.15:
            if rng.random() < 0.7:
                connect(name, rng.choice([*names[names.index(name) + 1 :], "done", "halt"]), "fail")
            continue
        head = rng.choice(earlier)
        connect(name, head, "fail")
        members = [other for other in names if other in reach(forward, [head]) and other in reach(backward, [name])]
        if loops and rng.random() < 0.5:
            loops[-1]["members"] = list(dict.fromkeys(loops[-1]["members"] + members))
            loops[-1]["back"].append(edges[-1]["id"])
        else:
            loops.append(_loop(rng, f"loop-{len(loops)}", members, edges[-1]["id"], [*names, "done", "halt"]))

    nodes = [*(_node(rng, name) for name in names), node("done", "stop")]
    if any(edge["to"] == "halt" for edge in edges) or "'halt'" in repr(loops):
        nodes.append(node("halt", "stop", outcome="halt"))
    cap = {"id": "cap", "kind": "concurrency-cap", "scope": "graph", "params": {"max": rng.randint(1, 3)}}
    return document(nodes=nodes, edges=edges, loops=loops, policies=[cap] if rng.random() < 0.2 else [])


def _kind(name):
    return name.partition("-")[0]


def _node(rng, name):
    match _kind(name):
        case "builder":
            return builder(name, **({"outputs": ["the change", "NOTES.md"]} if rng.random() < 0.2 else {}))
        case "check":
            return command(name, f"make {name}")
        case "lister":
            return command(name, f"make {name}", gatewright={"items": True})
        case "critic":
            return critic(name, **({"outputs": ["REVIEW.md"]} if rng.random() < 0.3 else {}))
        case "gate":
            return gate(name, options=rng.choice([[], ["approve", "reject"], ["ship it", "not yet"]]))
        case "planner":
            return agent(name, "planner", outputs=["PLAN.md"], allow=READS)
        case "merge":
            return node(name, "merge", merges=[])
        case "person":
            return agent(name, rng.choice(["builder", "critic"]), by="person", allow=[])
    return agent(name, {"custom": "publisher"}, allow=["run-commands", "write-outputs"], irreversible=["publish"])


def _edge_fields(rng, source, to):
    chances = {
        "approval": (True, 1 if _kind(to) == "publisher" and _kind(source) != "gate" else 0.03),
        "concurrency": ({"max": rng.randint(1, 3)}, {"lister": 1, "planner": 0.5}.get(_kind(source), 0.05)),
        "retry": ({"max": rng.randint(0, 2)}, 0.1),
        "isolation": ("shared", 0.1 if _kind(to) == "builder" else 0),
        "evidence": (["the diff", "output of make evidence"], 0.2),
    }
    return {key: value for key, (value, chance) in chances.items() if rng.random() < chance}


def _loop(rng, name, members, back, places):
    measure = rng.choice(["dispatches", "usd", "minutes", "tokens", "turns"])
    limits = [
        {"kind": "max-iterations", "n": rng.randint(1, 5)},
        {"kind": "budget", "measure": measure, "limit": rng.randint(0, 14) * (500 if measure == "tokens" else 1)},
    ]
    others = [
        {"kind": "bar-passed"},
        {"kind": "human", "every": rng.randint(1, 3)},
        {"kind": "diminishing-returns", "rounds": rng.randint(1, 2)},
        {"kind": "evidence-invalid", "rounds": rng.randint(1, 2)},
    ]
    stops = rng.sample(limits, rng.randint(1, 2)) + rng.sample(others, rng.randint(0, 2))
    rng.shuffle(stops)
    stops = [{**stop, "then": rng.choice(places)} if rng.random() < 0.2 else stop for stop in stops]
    inspects = ["the diff", *(["output of make bar"] if rng.random() < 0.4 else [])]
    return {"id": name, "name": name, "members": members, "back": [back], "bar": bar(*inspects), "stops": stops}
