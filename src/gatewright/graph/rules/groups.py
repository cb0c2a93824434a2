"""Rules about groups, which should form a tree, and about work that is marked as coupled."""

from collections.abc import Iterator

from gatewright.graph.issues import Issue, issue
from gatewright.graph.rules.index import Index, shared_artifacts
from gatewright.graph.topology import grouped, reach
from gatewright.graph.wording import listed, shown


def group_cycle(index: Index) -> Iterator[Issue]:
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


def fanout_on_coupled(index: Index) -> Iterator[Issue]:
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


def group_overlap(index: Index) -> Iterator[Issue]:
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


def _rings(index: Index) -> Iterator[list[str]]:
    """The shortest ring through each membership that is on one. All rings would be exponentially many."""
    inner = {name: [held for held in group.members if held in index.groups] for name, group in index.groups.items()}
    for start in inner:
        before = reach(inner, [start])
        for last in (name for name in before if start in inner[name]):
            ring = [last]
            while previous := before[ring[-1]]:
                ring.append(previous)
            yield ring[::-1]
