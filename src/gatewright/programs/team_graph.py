"""This module writes a task's team into its graph, so that helpers and the judge are dispatched and capped like any
other node.
"""

from copy import deepcopy
from typing import Any

from gatewright.errors import GatewrightError
from gatewright.events.config import TEAM_BRIEFER, Team
from gatewright.graph.document import Agent, StopNode
from gatewright.graph.shape import Shape
from gatewright.programs import teams
from gatewright.programs.teams import HELPER, JUDGE

Json = dict[str, Any]

REPORT = "HELPER-REPORT.md"
DONE = "team-done"
DIFF = "the diff of the change"
BRIEFING = (
    "A builder is about to work on this goal, and helpers can look into things for it first: how some part of the code "
    "works, what a change would touch, which cases need tests. They read and report, and change nothing. List at most "
    "{most} briefs for them, each complete in itself, and none that needs the answer to another. Change nothing."
)
HELPING = (
    "You are helping a builder, who will work on the goal after you. Look into your item, or if you have none, into "
    "whatever the builder most needs to know. Report what you found with files and lines, and say what you could not "
    "confirm. Do not do the work itself."
)
JUDGING = (
    "Hold the change to each of the team's criteria, in their order, and say of each whether it is met. Pass it only "
    "if all of them are. Give a finding for each that is not, with what would meet it."
)


def with_team(document: Json, shape: Shape, team: Team) -> Json:
    """`shape` is the document's own, which is valid."""
    document, builder = deepcopy(document), teams.builder_of(shape.graph)
    nodes = {node["id"]: node for node in document["nodes"]}
    for agent in shape.dispatched_agents.values():
        if "spawn-agents" in agent.capabilities:
            nodes[agent.id]["allow"] = [name for name in agent.allow if name != "spawn-agents"]
    if team.mode == "solo":
        return document
    if builder is None:
        message = f"The graph {shape.graph.id} has no agent that edits, so it has no builder for a {team.mode} team."
        raise GatewrightError(message, "Give the task another graph, or the team solo.")
    if team.has_native_helpers:
        _let_spawn(document, nodes[builder.id], builder)
    if team.mode == "layered_hybrid":
        _require_layers(team)
        _add_judge(document, shape, builder, team)
    if team.has_dispatched_helpers:
        _add_helpers(document, shape, nodes[builder.id], team)
    return document


def _require_layers(team: Team) -> None:
    if not team.criteria:
        remedy = "Give the team criteria, a list of what its work is judged against."
        raise GatewrightError("A layered_hybrid team has no criteria.", remedy)
    if team.max_helpers < 2:
        raise GatewrightError("A layered_hybrid team has a helper of each kind.", "Set max_helpers to 2 or more.")


def _let_spawn(document: Json, node: Json, builder: Agent) -> None:
    node["allow"] = [*node["allow"], "spawn-agents"]
    node["deny"] = [name for name in builder.deny if name != "spawn-agents"]
    for edge in document["edges"]:
        if edge["to"] == builder.id and "concurrency" in edge:
            edge["concurrency"] = {"max": 1}  # or each copy would have the allowance of the whole task


def _add_helpers(document: Json, shape: Shape, builder: Json, team: Team) -> None:
    """Add the helpers before all the rest, where no loop comes back to them."""
    alike = {key: builder[key] for key in ("model", "effort") if key in builder}
    web = {"web"} & shape.agents[builder["id"]].capabilities
    briefing = BRIEFING.format(most=team.most_dispatched)
    reads = ["read-files", "write-outputs", *web]
    document["nodes"][:0] = [
        _agent(TEAM_BRIEFER, "Briefer", {"custom": "briefer"}, briefing, "briefs for the helpers", ["read-files"])
        | alike,
        _agent(HELPER, "Helper", {"custom": teams.HELPER_ROLE}, HELPING, f"{REPORT}: what you found", reads) | alike,
    ]
    document["edges"] += [
        _edge(TEAM_BRIEFER, HELPER, concurrency={"max": team.max_concurrent}),
        *(_edge(HELPER, entry) for entry in shape.entries),
    ]
    builder["inputs"] = [*builder.get("inputs", ()), REPORT]


def _add_judge(document: Json, shape: Shape, builder: Agent, team: Team) -> None:
    """Add the judge after all the rest, in a loop around it.

    Each success stop keeps its id, and now only passes the work on.
    """
    ends = list(filter(shape.is_success, shape.nodes))
    members = [name for name, node in shape.nodes.items() if name in ends or not isinstance(node, StopNode)]
    members += _keep_routing(document, shape)
    reads = ["read-files", "write-outputs", "run-tests"]
    judge = _agent(JUDGE, "Judge", "judge", JUDGING, "a verdict, with findings", reads)
    document["nodes"] = [
        *(_passage(node["id"]) if node["id"] in ends else node for node in document["nodes"]),
        judge | {"model": {"tier": "frontier"}, "effort": "high"},
        {"id": DONE, "kind": "stop", "name": "Done", "outcome": "success"},
    ]
    back = _edge(JUDGE, builder.id, when="fail")
    document["edges"] = [
        *(edge for edge in document["edges"] if edge["from"] not in ends),
        *(_edge(end, JUDGE, evidence=[DIFF]) for end in ends),
        back,
        _edge(JUDGE, DONE, when="pass"),
    ]
    criteria = "".join(f"\n{number}. {text}" for number, text in enumerate(team.criteria, 1))
    inspects = [{"kind": "artifact", "ref": DIFF}]
    document["loops"].append(
        {
            "id": "team-judgment",
            "name": "Judgment",
            "members": [*members, JUDGE],
            "back": [back["id"]],
            "mode": "judgment",
            "bar": {"name": "The team's criteria", "inspects": inspects, "acceptance": f"All are met.{criteria}"},
            "stops": [{"kind": "bar-passed"}, {"kind": "max-iterations", "n": team.max_rounds}],
        }
    )


def _keep_routing(document: Json, shape: Shape) -> list[str]:
    """Keep the checks that only route from becoming required.

    A check that only chooses a way would have to pass, once its `fail` edge led to an agent in the judge's loop.
    """
    added = []
    for edge in list(document["edges"]):
        routes = edge["from"] in shape.checks and not shape.is_required(edge["from"])
        if routes and edge["to"] in shape.agents and shape.edges[edge["id"]].result == "fail":
            added.append(passage := f"team-past-{edge['id']}")
            document["nodes"].append(_passage(passage))
            document["edges"].append(_edge(edge["from"], passage, when="fail"))
            edge |= {"from": passage, "when": "always"}
    return added


def _agent(name: str, title: str, role: object, brief: str, output: str, allow: list[str]) -> Json:
    node = {"id": name, "kind": "agent", "name": title, "role": role}
    return node | {"brief": brief, "outputs": [output], "allow": allow}


def _passage(name: str) -> Json:
    return {"id": name, "kind": "merge", "name": "Onwards", "merges": ["the change"]}


def _edge(source: str, to: str, **more: object) -> Json:
    return {"id": f"{source}-to-{to}", "from": source, "to": to, **more}
