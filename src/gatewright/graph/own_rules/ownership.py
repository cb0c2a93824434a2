"""The format compares `owns` as exact strings. A run takes them as path prefixes, which can overlap."""

from collections.abc import Callable, Iterator
from itertools import accumulate

from gatewright.graph.document import Merge
from gatewright.graph.issues import Issue, error, warning
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.prose import owned_path
from gatewright.graph.rules.index import shared_artifacts
from gatewright.graph.topology import grouped
from gatewright.graph.wording import listed, shown

DEEPEST_PREFIX = 64  # or the prefixes of one absurd path would fill the memory


def owners_overlap(survey: Survey) -> Iterator[Issue]:
    agents = survey.agents.values()
    claims = dict.fromkeys((path, name) for name in survey.agents for path in survey.shape.owned(name))
    owners_of = grouped(claims)
    merged = {owned_path(entry) for node in survey.graph.nodes if isinstance(node, Merge) for entry in node.merges}
    conflicts = shared_artifacts(agent for agent in agents if agent.is_writer)  # E_OWNERSHIP_CONFLICT has these
    reported = {(owned_path(entry), frozenset(owners)) for entry, owners in conflicts.items()}
    covered = _covered(survey)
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


def _covered(survey: Survey) -> Callable[[str], bool]:
    """Whether an owner-per-artifact policy covers a node."""
    scopes = {policy.scope for policy in survey.graph.policies if policy.kind == "owner-per-artifact"}
    nodes = {name for loop in survey.graph.loops if f"loop:{loop.id}" in scopes for name in loop.members}
    nodes.update(end for edge in survey.graph.edges if f"edge:{edge.id}" in scopes for end in (edge.source, edge.to))
    return lambda name: "graph" in scopes or f"node:{name}" in scopes or name in nodes
