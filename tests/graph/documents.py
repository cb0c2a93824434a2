"""Small graph documents, built from parts."""

BAR = {"name": "Done", "inspects": [{"kind": "file", "ref": "README.md"}], "acceptance": "It works"}
BUDGET = {"kind": "budget", "measure": "dispatches", "limit": 8}
TEMPLATE = {
    "kind": "graph",
    "title": "Sample",
    "summary": "A sample",
    "whenToUse": "In tests",
    "profile": {"cost": "low", "speed": "fast", "rigor": "light"},
}


def node(name, kind, **fields):
    return {"id": name, "kind": kind, "name": name.title(), **fields}


def agent(name, role="builder", **fields):
    return node(
        name, "agent", **{"role": role, "brief": "Work", "outputs": ["code"], "allow": ["edit-files"], **fields}
    )


def check(name, **fields):
    return node(name, "check", **{"check": {"kind": "tests", "run": "make test", "pass": "exit code 0"}, **fields})


def edge(source, to, **fields):
    return {"id": f"{source}-{to}", "from": source, "to": to, **fields}


def loop(**fields):
    return {
        "id": "fix",
        "name": "Fix",
        "members": ["build", "test"],
        "back": ["test-build"],
        "stops": [BUDGET],
        **fields,
    }


def group(name, *members, **fields):
    return {"id": name, "name": name.title(), "members": list(members), **fields}


def document(**fields):
    """A builder and a check in a loop. It breaks no rule."""
    return {
        "grooph": 0,
        "id": "sample",
        "name": "Sample",
        "version": 3,
        "goal": "Fix the bug",
        "target": {"harness": "codex"},
        "nodes": [agent("build"), check("test"), node("done", "stop")],
        "edges": [edge("build", "test"), edge("test", "build", when="fail"), edge("test", "done", when="pass")],
        "loops": [loop()],
        **fields,
    }


def chain(*nodes, edges=None, **fields):
    """The nodes one after another and then a stop, with `edges` as further fields of every edge."""
    nodes = [*nodes, node("done", "stop")]
    links = [edge(nodes[i]["id"], nodes[i + 1]["id"], **(edges or {})) for i in range(len(nodes) - 1)]
    return document(**{"nodes": nodes, "edges": links, "loops": [], **fields})
