"""These rules are about who does what: leads, people, writers and the critics that judge them."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from gatewright.graph.document import Agent, Edge, Gate, HumanStop, Merge
from gatewright.graph.prose import owned_path
from gatewright.graph.rules.lookups import GraphIndex, GraphWithShape, shared_artifacts
from gatewright.graph.schema import Issue, error, issue, warning
from gatewright.graph.topology import back_edges, grouped, reach
from gatewright.text import listed, shown

AGENT_ONLY_FIELDS = ("model", "effort", "skills", "allow", "deny")
DEEPEST_PREFIX = 64  # or the prefixes of one absurd path would fill the memory
MAKE_IT_FRESH = 'Set its "isolation" to "fresh", and list what the target needs in its "evidence".'


def second_lead(index: GraphIndex) -> Iterator[Issue]:
    leads = [agent.id for agent in index.agents if agent.role == "lead"]
    if len(leads) > 1:
        yield issue(
            "E_SECOND_LEAD",
            f"a graph may have one lead, and this has {listed(leads)}",
            leads,
            "Give all but one of them another role.",
        )


def person_lead(index: GraphIndex) -> Iterator[Issue]:
    for agent in index.agents:
        if agent.role == "lead" and agent.by == "person":
            yield issue(
                "E_PERSON_LEAD",
                f'node "{agent.id}" is the lead, which cannot be a person',
                [agent.id],
                'Remove "by", or give the node another role.',
            )


def critic_not_isolated(index: GraphIndex) -> Iterator[Issue]:
    covered = _isolation_cover(index)
    for edge in index.graph.edges:
        critic = index.nodes.get(edge.to)
        if not (isinstance(critic, Agent) and critic.is_critic and critic.by == "agent" and covered(edge)):
            continue
        if edge.isolation == "shared":
            problem, remedy = "shares its context with", 'Set its "isolation" to "fresh".'
        elif edge.source in index.writers and not edge.evidence:
            problem, remedy = "brings no evidence to", 'List what the critic may look at in its "evidence".'
        else:
            continue
        message = f'edge "{edge.id}" {problem} the critic "{critic.id}", against the critic-isolation policy'
        yield issue("E_CRITIC_NOT_ISOLATED", message, [edge.id, critic.id], remedy)


def ownership_conflict(index: GraphIndex) -> Iterator[Issue]:
    merged = {artifact for node in index.graph.nodes if isinstance(node, Merge) for artifact in node.merges}
    for artifact, owners in shared_artifacts(agent for agent in index.agents if agent.is_writer).items():
        if artifact not in merged:
            yield issue(
                "E_OWNERSHIP_CONFLICT",
                f"{shown(artifact)} is owned by {listed(owners)}",
                owners,
                'Leave it with one writer, or list it in the "merges" of a merge node.',
            )


def irreversible_no_gate(index: GraphIndex) -> Iterator[Issue]:
    ungated = grouped(_ungated_ways(index))
    for agent in index.agents:
        if agent.irreversible and agent.by == "agent" and agent.id in ungated:
            yield issue(
                "E_IRREVERSIBLE_NO_GATE",
                f'node "{agent.id}" cannot be undone ({", ".join(agent.irreversible)}), '
                f"yet nobody is asked when it is reached by {listed(ungated[agent.id], 'or')}",
                [agent.id],
                'Put a human gate before it, or set "approval": true on each edge into it.',
            )


def homogeneous_critics(index: GraphIndex) -> Iterator[Issue]:
    back = back_edges(index.graph)
    forward = [edge for edge in index.graph.edges if edge.id not in back]
    until_writers = grouped((edge.source, edge.to) for edge in forward if edge.to not in index.writers)
    agents = [agent for agent in index.agents if agent.by == "agent"]
    writer_models = {agent.id: _model_key(agent, index) for agent in reversed(agents) if agent.id in index.writers}
    # One walk for each model, rather than one back from each critic.
    judged = {
        model: reach(until_writers, [writer for writer, its in writer_models.items() if its == model])
        for model in set(writer_models.values())
    }
    alike = [
        critic.id
        for critic in agents
        if critic.is_critic
        if [model for model, nodes in judged.items() if critic.id in nodes] == [_model_key(critic, index)]
    ]
    if alike:
        yield issue(
            "W_HOMOGENEOUS_CRITICS",
            f"the same model both writes the work and judges it at {listed(alike)}",
            alike,
            "Give the critic another tier or pin, so that it does not share the writer's blind spots.",
        )


def output_not_writable(index: GraphIndex) -> Iterator[Issue]:
    for agent in index.agents:
        if agent.role != "lead" and agent.by == "agent" and not {"edit-files", "write-outputs"} & set(agent.allow):
            yield issue(
                "W_OUTPUT_NOT_WRITABLE",
                f'node "{agent.id}" has outputs, but is not allowed to write any file',
                [agent.id],
                'Add "write-outputs" or "edit-files" to its "allow".',
            )


def person_fields_not_read(index: GraphIndex) -> Iterator[Issue]:
    # The document, since the graph cannot tell a default `allow` from a written one.
    for node, written in zip(index.graph.nodes, index.document["nodes"], strict=True):
        ignored = [key for key in AGENT_ONLY_FIELDS if written.get(key)]
        if isinstance(node, Agent) and node.by == "person" and ignored:
            yield issue(
                "W_PERSON_FIELDS_NOT_READ",
                f'node "{node.id}" is done by a person, so nothing reads its {listed(ignored)}',
                [node.id],
                f"Remove {listed(map(shown, ignored))}.",
            )


def _isolation_cover(index: GraphIndex) -> Callable[[Edge], bool]:
    """Return a test of whether a critic-isolation policy covers an edge."""
    scopes = {policy.scope for policy in index.graph.policies if policy.kind == "critic-isolation"}
    members = {name for loop in index.loops.values() if f"loop:{loop.id}" in scopes for name in loop.members}
    return lambda edge: (
        edge.to in members or bool(scopes & {"graph", f"edge:{edge.id}", f"node:{edge.source}", f"node:{edge.to}"})
    )


def _ungated_ways(index: GraphIndex) -> Iterator[tuple[str, str]]:
    """Yield each node that can start without a person's say, and how."""
    yield from ((entry, "the start of the run") for entry in index.entries)
    for edge in index.graph.edges:
        if not edge.approval and not isinstance(index.nodes.get(edge.source), Gate):
            yield edge.to, f'edge "{edge.id}"'
    for loop in index.graph.loops:
        for stop in loop.stops:
            if stop.then and not isinstance(stop, HumanStop):
                yield stop.then, f'a stop of loop "{loop.id}"'


def _model_key(agent: Agent, index: GraphIndex) -> object:
    """Return a value that is equal for two agents that would run on the same model."""
    if agent.model is None:
        return None
    if index.graph.target is None:
        return agent.model.tier, frozenset(agent.model.pin.items())
    pin = agent.model.pin.get(index.graph.target.harness)
    return ("pin", pin) if pin else ("tier", agent.model.tier)


# Rules about `owns`
#
# The format compares them as exact strings. A run takes them as path prefixes, which can overlap.


def owners_overlap(shaped: GraphWithShape) -> Iterator[Issue]:
    agents = shaped.agents.values()
    claims = dict.fromkeys((path, name) for name in shaped.agents for path in shaped.shape.owned(name))
    owners_of = grouped(claims)
    merged = {owned_path(entry) for node in shaped.graph.nodes if isinstance(node, Merge) for entry in node.merges}
    conflicts = shared_artifacts(agent for agent in agents if agent.is_writer)  # E_OWNERSHIP_CONFLICT has these
    reported = {(owned_path(entry), frozenset(owners)) for entry, owners in conflicts.items()}
    covered = _covered(shaped)
    for path in owners_of:
        prefixes = list(_prefixes(path))
        owners = list(dict.fromkeys(owner for prefix in prefixes for owner in owners_of.get(prefix, ())))
        if len(owners) > 1 and merged.isdisjoint(prefixes) and (path, frozenset(owners)) not in reported:
            yield (error if any(map(covered, owners)) else warning)(
                "GW_OWNERS_OVERLAP",
                f"{shown(path)} lies within what is owned by each of {listed(owners)}",
                owners,
                'Narrow their "owns" until none holds another, or list it in the "merges" of a merge node.',
            )


def _prefixes(path: str) -> Iterator[str]:
    yield from accumulate(path.split("/", DEEPEST_PREFIX)[:-1], lambda folder, name: f"{folder}/{name}")
    yield path


def _covered(shaped: GraphWithShape) -> Callable[[str], bool]:
    """Return a test of whether an owner-per-artifact policy covers a node."""
    scopes = {policy.scope for policy in shaped.graph.policies if policy.kind == "owner-per-artifact"}
    nodes = {name for loop in shaped.graph.loops if f"loop:{loop.id}" in scopes for name in loop.members}
    nodes.update(end for edge in shaped.graph.edges if f"edge:{edge.id}" in scopes for end in (edge.source, edge.to))
    return lambda name: "graph" in scopes or f"node:{name}" in scopes or name in nodes


# Rules about `shared` edges, whose target continues the source's conversation or else its own last one


def critic_inherits(shaped: GraphWithShape) -> Iterator[Issue]:
    """Find a critic that would continue a writer's conversation.

    Direction is ignored: once a writer has continued a conversation, whoever continues it next has the writer's.
    """
    links = [(edge.source, edge.to) for edge in _shared(shaped) if edge.source in shaped.shape.dispatched_agents]
    both_ways = grouped([*links, *((to, source) for source, to in links)])
    writers = [name for name, agent in shaped.agents.items() if agent.is_writer or agent.edits]
    writer_of: dict[str, str] = {}
    for name, before in reach(both_ways, writers).items():
        writer_of[name] = writer_of[before] if before else name
    for edge in _shared(shaped):
        if edge.to in shaped.critics and edge.to in writer_of:
            writer = writer_of[edge.to]
            message = f'edge "{edge.id}" lets the critic "{edge.to}" into a conversation that "{writer}" takes part in'
            yield error("GW_CRITIC_INHERITS", message, [edge.id, edge.to, writer], MAKE_IT_FRESH)


def nothing_to_share(shaped: GraphWithShape) -> Iterator[Issue]:
    needy = {edge.id for edge in _shared(shaped) if not _hands_over(edge, shaped)}
    jumped_to = {stop.then for loop in shaped.graph.loops for stop in loop.stops}
    started = {edge.to for edge in shaped.forward if edge.id not in needy} | jumped_to
    for edge in shaped.forward:
        if edge.id in needy and edge.to not in started:
            message = (
                f'edge "{edge.id}" is shared, but "{edge.to}" has not run before '
                f'and "{edge.source}" has no conversation that it could continue'
            )
            yield error("GW_NOTHING_TO_SHARE", message, [edge.id, edge.to], MAKE_IT_FRESH)


def _shared(shaped: GraphWithShape) -> list[Edge]:
    return [
        edge for edge in shaped.graph.edges if edge.isolation == "shared" and edge.to in shaped.shape.dispatched_agents
    ]


def _hands_over(edge: Edge, shaped: GraphWithShape) -> bool:
    if edge.source not in shaped.shape.dispatched_agents:
        return False
    return len({shaped.agents[end].gatewright.harness for end in (edge.source, edge.to)} - {None}) < 2
