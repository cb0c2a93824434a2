"""These rules are about ids, what they refer to, and what can be reached."""

import json
from collections.abc import Collection, Iterator

from gatewright.graph.canonical import canonical
from gatewright.graph.document import Graph, StopNode
from gatewright.graph.rules.lookups import GraphIndex, shared_artifacts
from gatewright.graph.schema import Issue, issue
from gatewright.graph.schema_errors import KeyPath, locate, schema_of, unknown_key_remedy, unknown_keys
from gatewright.graph.templates import slots_in
from gatewright.graph.topology import grouped, reach
from gatewright.text import did_you_mean, listed, shown

NAMESPACE = ("nodes", "edges", "loops", "groups", "policies", "notes")
MOST_SUGGESTIONS = 20  # each compares a name with every id, and nobody reads thousands
TARGETS = ("claude-code", "codex")
LONGEST = 24_000


def duplicate_id(index: GraphIndex) -> Iterator[Issue]:
    uses = [(index.graph.id, "the graph")]
    for key in NAMESPACE:
        uses += [(item.id, f"{key}[{position}]") for position, item in enumerate(getattr(index.graph, key))]
    for name, places in grouped(uses).items():
        if len(places) > 1:
            yield issue(
                "E_DUPLICATE_ID",
                f'the id "{name}" is used by {listed(places)}',
                [name],
                "Rename all but one. The graph and everything in it share one set of ids.",
            )


def dangling_ref(index: GraphIndex) -> Iterator[Issue]:
    ids: dict[str, Collection[str]] = {
        "node": index.nodes,
        "edge": index.edges,
        "loop": index.loops,
        "node or group": index.nodes.keys() | index.groups.keys(),
    }
    dangling = ((path, name, kind) for path, name, kind in _references(index) if name not in ids[kind])
    for count, (path, name, kind) in enumerate(dangling):
        place, at = locate(index.document, path)
        suggestion = did_you_mean(name, ids[kind]) if count < MOST_SUGGESTIONS else ""
        yield issue(
            "E_DANGLING_REF",
            f'{place} names "{name}", but no {kind} has that id',
            at,
            suggestion or f"Add that {kind}, or name one that exists.",
        )


def unreachable_node(index: GraphIndex) -> Iterator[Issue]:
    for node in index.graph.nodes:
        if node.id not in index.reachable:
            yield issue(
                "W_UNREACHABLE_NODE",
                f'node "{node.id}" cannot be reached from where a run starts',
                [node.id],
                "Add an edge to it or remove it. If it starts a cycle, list the returning edge in a loop's back.",
            )


def no_terminal(index: GraphIndex) -> Iterator[Issue]:
    graph = index.graph
    if not graph.nodes or (graph.template and graph.template.kind == "fragment"):
        return
    if not any(isinstance(node, StopNode) and node.id in index.reachable for node in graph.nodes):
        yield issue(
            "W_NO_TERMINAL",
            "no stop node can be reached, so a run has no way to succeed",
            [graph.id],
            'Add a node of kind "stop", and an edge to it from the last step.',
        )


def _references(index: GraphIndex) -> Iterator[tuple[KeyPath, str, str]]:
    """Yield each reference's place, the id that it names, and what that should be the id of."""
    for i, edge in enumerate(index.graph.edges):
        yield ("edges", i, "from"), edge.source, "node"
        yield ("edges", i, "to"), edge.to, "node"
    for i, loop in enumerate(index.graph.loops):
        yield from ((("loops", i, "members"), name, "node") for name in loop.members)
        yield from ((("loops", i, "back"), name, "edge") for name in loop.back)
        if loop.bar and loop.bar.answer_key_from:
            yield ("loops", i, "bar", "answerKeyFrom"), loop.bar.answer_key_from, "node"
        for j, stop in enumerate(loop.stops):
            if stop.then:
                yield ("loops", i, "stops", j, "then"), stop.then, "node"
    for i, group in enumerate(index.graph.groups):
        yield from ((("groups", i, "members"), name, "node or group") for name in group.members)
    for i, policy in enumerate(index.graph.policies):
        kind, _, name = policy.scope.partition(":")
        if name:
            yield ("policies", i, "scope"), name, kind


# Rules about groups, which should form a tree, and about work that is marked as coupled


def group_cycle(index: GraphIndex) -> Iterator[Issue]:
    rings: dict[frozenset[str], list[str]] = {}
    for ring in _rings(index):
        rings.setdefault(frozenset(ring), ring)
    for ring in rings.values():
        yield issue(
            "E_GROUP_CYCLE",
            f'group "{ring[0]}" contains itself: {" > ".join([*ring, ring[0]])}',
            ring,
            f'Take "{ring[0]}" out of the members of "{ring[-1]}".',
        )


def fanout_on_coupled(index: GraphIndex) -> Iterator[Issue]:
    code = "W_FANOUT_ON_COUPLED"
    remedy = 'Set its concurrency.max to 1, or remove "coupled".'
    wide = [edge for edge in index.graph.edges if edge.concurrency and edge.concurrency.max > 1]
    coupled = [group.id for group in index.groups.values() if group.coupled]
    holders = grouped((member, group) for group in coupled for member in index.contents[group])
    for edge in (edge for edge in wide if edge.to in index.nodes):
        subject = f'edge "{edge.id}" runs several copies of "{edge.to}"'
        if index.nodes[edge.to].coupled:
            yield issue(code, f"{subject}, which is coupled", [edge.id, edge.to], remedy)
        for group in holders.get(edge.to, ()):
            yield issue(code, f'{subject} in the coupled group "{group}"', (edge.id, group), remedy)
    for artifact, owners in shared_artifacts(agent for agent in index.agents if agent.coupled).items():
        message = f"{shown(artifact)} is split between the coupled nodes {listed(owners)}"
        yield issue(code, message, owners, "Give coupled work to one node.")


def group_overlap(index: GraphIndex) -> Iterator[Issue]:
    listings = ((member, group.id) for group in index.graph.groups for member in group.members if member != group.id)
    for member, holders in grouped(dict.fromkeys(listings)).items():
        innermost = [name for name in holders if not index.contents[name].intersection(holders) - {name}]
        if len(innermost) > 1:
            yield issue(
                "W_GROUP_OVERLAP",
                f'"{member}" is in the groups {listed(innermost)}, and none of them holds another',
                [member, *innermost],
                "Keep it in one group, or nest one group inside the other.",
            )


def _rings(index: GraphIndex) -> Iterator[list[str]]:
    """Yield the shortest ring through each membership that is on one. All rings would be exponentially many."""
    inner = {name: [held for held in group.members if held in index.groups] for name, group in index.groups.items()}
    for start in inner:
        before = reach(inner, [start])
        for last in (name for name in before if start in inner[name]):
            ring = [last]
            while previous := before[ring[-1]]:
                ring.append(previous)
            yield ring[::-1]


# Rules for a document that is meant to be complete in itself, with nothing left to supply


def no_target(index: GraphIndex) -> Iterator[Issue]:
    target = index.graph.target
    if target is None or target.harness not in TARGETS:
        yield issue(
            "E_NO_TARGET",
            f"the format has no target named {shown(target.harness)}"
            if target
            else "the graph names no target harness",
            [index.graph.id],
            f"Set target.harness to {listed(map(shown, TARGETS), 'or')}.",
        )


def no_goal(index: GraphIndex) -> Iterator[Issue]:
    if not index.graph.goal.strip():
        yield issue("E_NO_GOAL", "the graph has no goal", [index.graph.id], 'Say what is to be done in "goal".')


def is_template(index: GraphIndex) -> Iterator[Issue]:
    if index.graph.template:
        yield issue(
            "E_IS_TEMPLATE",
            "the document is a template, not a finished graph",
            [index.graph.id],
            'Fill its slots and remove the "template" block.',
        )


def unfilled_slot(index: GraphIndex) -> Iterator[Issue]:
    if index.graph.template:
        return
    parts = [part for key in ("nodes", "edges", "loops", "policies", "groups") for part in index.document.get(key, ())]
    used_by = [(part["id"], set(slots_in({"part": part}))) for part in parts]
    for key in slots_in(index.document):
        yield issue(
            "E_UNFILLED_SLOT",
            f"the slot {{{{{key}}}}} has no value",
            [name for name, keys in used_by if key in keys] or [index.graph.id],
            f"Replace it in the document, or run with --set {key}=VALUE.",
        )


def person_step_not_compiled(index: GraphIndex) -> Iterator[Issue]:
    people = [agent.id for agent in index.agents if agent.by == "person"]
    if people and not index.graph.template:
        yield issue(
            "E_PERSON_STEP_NOT_COMPILED",
            f"a person does {listed(people)}, so the format counts this document as a plan",
            people,
            'Remove "by": "person" to hand a step to an agent. A run accepts it, and waits for the person.',
        )


# Rules about the document as it is written


def unknown_key(index: GraphIndex) -> Iterator[Issue]:
    for path, known in unknown_keys(schema_of(Graph), index.document):
        if path == ("$schema",):  # how a document tells an editor where its JSON Schema is
            continue
        place, at = locate(index.document, path)
        message = f"{place} is not a known key, and is ignored"
        yield issue("W_UNKNOWN_KEY", message, at, unknown_key_remedy(str(path[-1]), known))


def doc_too_large(index: GraphIndex) -> Iterator[Issue]:
    counted = {key: value for key, value in index.document.items() if key != "layout"}
    # The compact text is never the longer one, and takes a tenth of the time to write.
    compact = json.dumps(counted, ensure_ascii=False, separators=(",", ":"))
    if len(compact) > LONGEST or len(canonical(counted).encode("utf-16-le", "surrogatepass")) // 2 > LONGEST:
        yield issue(
            "W_DOC_TOO_LARGE",
            f"the document is longer than the {LONGEST:,} characters that the format advises",
            [index.graph.id],
            "Move long briefs into files that they name, or split the graph.",
        )
