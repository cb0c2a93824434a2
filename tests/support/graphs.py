"""Graphs for whole runs. Node ids are those that `Project` has scripts for."""

from tests.graph.documents import agent, check, document, edge, loop, node

READS = ["read-files", "write-outputs"]


def builder(name="builder", **fields):
    return agent(name, **{"outputs": ["the change"], **fields})


def critic(name="critic", **fields):
    return agent(name, "critic", **{"outputs": ["a verdict"], "allow": READS, **fields})


def command(name, run, passes="exit code 0", **fields):
    return check(name, check={"kind": "command", "run": run, "pass": passes}, **fields)


def gate(name="gate", **fields):
    return node(name, "human-gate", prompt="Go ahead?", **fields)


def cap(n, **fields):
    return {"kind": "max-iterations", "n": n, **fields}


def budget(measure, limit, **fields):
    return {"kind": "budget", "measure": measure, "limit": limit, **fields}


def bar(*refs):
    return {"name": "Good", "inspects": [{"kind": "artifact", "ref": ref} for ref in refs], "acceptance": "It is good"}


def graph(nodes, edges, loops=(), **fields):
    """Edges are written "from to" or "from to result", or given whole. There is always a `done`."""

    def parsed(text):
        source, to, *result = text.split()
        when = [label if label in ("pass", "fail") else {"verdict": label} for label in result]
        return edge(source, to, **({"when": when[0]} if when else {}))

    edges = [parsed(each) if isinstance(each, str) else each for each in edges]
    return document(nodes=[*nodes, node("done", "stop")], edges=edges, loops=list(loops), **fields)


def grind(run, *stops, extra_nodes=(), extra_edges=()):
    """A builder and a check in a loop, with no gate."""
    return graph(
        [builder(), command("tests", run), *extra_nodes],
        ["builder tests", "tests builder fail", "tests done pass", *extra_edges],
        [loop(members=["builder", "tests"], back=["tests-builder"], stops=list(stops or [cap(3)]))],
    )


def reviewed(*stops, inspects=("the diff",), **loop_fields):
    """A builder, a critic and a gate in a loop."""
    return graph(
        [builder(), critic(), gate()],
        ["builder critic", "critic builder fail", "critic gate pass", "gate builder fail", "gate done pass"],
        [
            loop(
                members=["builder", "critic", "gate"],
                back=["critic-builder", "gate-builder"],
                stops=list(stops or [cap(3)]),
                **{"bar": bar(*inspects), **loop_fields},
            )
        ],
    )
