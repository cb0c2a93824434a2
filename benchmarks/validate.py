"""How long `gatewright validate` takes at the format's ceilings, and to refuse what is past them.

Each figure is the least CPU time of several whole commands, start-up included, so a busy machine changes it little.
The ratio is to `python -c pass` in the same run, and carries over to other machines better than seconds do.
"""

import json
import os
import random
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import rig
from gatewright import show_pattern

Part = dict[str, Any]

NODES, EDGES, LOOPS, GROUPS = 500, 2000, 200, 200
EACH = 10  # the members of a loop or group, and the stops of a loop: 2,000 of each in all
POLICIES = ("critic-isolation", "owner-per-artifact")
REPEATS = 3


def agent(number: int, role: str) -> Part:
    return {
        "kind": "agent",
        "role": role,
        "brief": "Do this part of the work, and say what you did. " * 8,
        "inputs": [f"output of tool-{number} --all"],
        "outputs": [f"REPORT-{number}.md"],
        "allow": ["read-files", "edit-files" if role == "builder" else "write-outputs"],
        "owns": [f"src/part-{number}/"],
    }


def check(number: int) -> Part:
    passes = f"exit code 0, the output contains `ok {number}` and nothing of part {number} is skipped"
    return {"kind": "check", "check": {"kind": "tests", "run": f"make test-{number}", "pass": passes}}


def mixed(number: int) -> Part:
    gate = {"kind": "human-gate", "prompt": "Go on?", "options": ["yes", "no"]}
    return [agent(number, "builder"), check(number), agent(number, "critic"), gate][number % 4]


def loop(number: int, first: int) -> Part:
    jumps = [{"kind": "max-iterations", "n": 3 + i, "then": f"n{first + EACH + i}"} for i in range(EACH - 1)]
    return {
        "id": f"loop{number}",
        "name": "Loop",
        "members": [f"n{first + i}" for i in range(EACH)],
        "back": [f"e{number}"],
        "bar": {"name": "Bar", "inspects": [{"kind": "metric", "ref": f"output of make {number}"}], "acceptance": "Ok"},
        "stops": [{"kind": "bar-passed"}, *jumps],
    }


def group(number: int) -> Part:
    inner = [f"group{number + 1}"] if number + 1 < GROUPS else []
    return {"id": f"group{number}", "name": "Group", "members": [*inner, *(f"n{number + i}" for i in range(EACH - 1))]}


def at_the_ceilings(node: Callable[[int], Part], *, spacing: int = 2, **edge_fields: object) -> Part:
    """A chain with random shortcuts, loops that start every `spacing` nodes, and groups that nest 200 deep."""
    draw = random.Random(0)
    firsts = [number * spacing for number in range(LOOPS)]
    links = [(first + EACH - 1, first) for first in firsts] + [(i, i + 1) for i in range(NODES - 1)]
    links += [tuple(sorted(draw.sample(range(NODES), 2))) for _ in range(EDGES - len(links))]
    bodies = [*map(node, range(NODES - 1)), {"kind": "stop"}]
    return {
        "grooph": 0,
        "id": "large",
        "name": "Large",
        "version": 1,
        "nodes": [{"id": f"n{i}", "name": "Node", **body} for i, body in enumerate(bodies)],
        "edges": [
            {"id": f"e{i}", "from": f"n{source}", "to": f"n{to}", "evidence": ["the diff"], **edge_fields}
            for i, (source, to) in enumerate(links)
        ],
        "loops": [loop(number, first) for number, first in enumerate(firsts)],
        "groups": [group(number) for number in range(GROUPS)],
        "policies": [{"id": kind, "kind": kind, "scope": "graph"} for kind in POLICIES],
    }


def with_each(document: Part, key: str, fields: Callable[[int], Part]) -> Part:
    return document | {key: [part | fields(number) for number, part in enumerate(document[key])]}


def cases() -> dict[str, str]:
    def critics(number: int) -> Part:
        return agent(number, "critic" if number else "builder")

    def ring(number: int) -> Part:
        return {"members": [f"group{(number + step) % GROUPS}" for step in range(1, EACH + 1)]}

    ordinary, writers = at_the_ceilings(mixed), at_the_ceilings(lambda number: agent(number, "builder"))
    every_edge = [edge["id"] for edge in ordinary["edges"]]
    documents = {
        "every kind of node": ordinary,
        "200 loops on the same nodes": at_the_ceilings(mixed, spacing=0),
        "498 critics": at_the_ceilings(critics),
        "498 critics, every edge shared": at_the_ceilings(critics, isolation="shared"),
        "499 checks": at_the_ceilings(check),
        "499 owners of nested folders": with_each(writers, "nodes", lambda n: {"owns": ["a/" * (n % 60 + 1)]}),
        "every edge fans out in coupled groups": with_each(
            at_the_ceilings(mixed, concurrency={"max": 2}), "groups", lambda _: {"coupled": True}
        ),
        "every group in ten rings": with_each(ordinary, "groups", ring),
        "100 back edges in every loop": with_each(ordinary, "loops", lambda n: {"back": every_edge[n : n + 100]}),
        "every edge dangles": at_the_ceilings(mixed, to="nowhere"),
        "an unknown key on every edge": at_the_ceilings(mixed, lable="x"),
        "a schema fault on every edge": at_the_ceilings(mixed, when="passed"),
        "refused: 501 nodes": ordinary | {"nodes": [*ordinary["nodes"], {}]},
        "refused: 40,000 edges": ordinary | {"edges": ordinary["edges"] * 20},
        "refused: 1,000,000 nodes": {"nodes": [{}] * 1_000_000},
    }
    return {name: json.dumps(document) for name, document in documents.items()} | {
        "refused: nested 1,000,000 deep": "[" * 1_000_000 + "]" * 1_000_000,
        "refused: 50 MB": json.dumps({"nodes": ["x" * 50] * 1_000_000}),
    }


def measure(*arguments: str, folder: Path) -> tuple[float, bytes]:
    """The CPU seconds of a Python command, and what it printed."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # An installed package has its bytecode, whether or not this shell lets Python write any.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
    times = []
    for _ in range(REPEATS):
        before = used()
        done = subprocess.run([sys.executable, *arguments], cwd=folder, env=env, stdout=subprocess.PIPE)
        times.append(used() - before)
    return min(times), done.stdout


def validate(folder: Path) -> Iterator[rig.Figure]:
    baseline, _ = measure("-c", "pass", folder=folder)
    for name, text in {"the default pattern": show_pattern("default"), **cases()}.items():
        (folder / "graph.json").write_text(text)
        seconds, printed = measure("-m", "gatewright", "validate", "graph.json", "--json", folder=folder)
        found = f"{seconds:.2f} s, {len(json.loads(printed)['issues'])} issues"
        yield rig.Figure(f"`validate`, {name}", seconds / baseline, f"x `python -c pass` ({found})")
