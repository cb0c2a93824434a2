"""This module says who a task's builder is, which settings its helpers inherit, and how many more it may have."""

from msgspec.structs import replace

from gatewright.core.state import State
from gatewright.events.config import TEAM_BRIEFER, Config, Role, Team
from gatewright.events.program_records import HelperAllowance
from gatewright.graph import topology
from gatewright.graph.document import Agent, Graph

HELPER, JUDGE = "team-helper", "team-judge"
HELPER_ROLE = "helper"


def builder_of(graph: Graph) -> Agent | None:
    """Return the editing agent that has the whole of the work, and to which it comes back."""
    back = topology.back_edges(graph)
    per_item = {edge.to for edge in graph.edges if edge.concurrency}
    returned_to = {edge.to for edge in graph.edges if edge.id in back}
    agents = [node for node in graph.nodes if isinstance(node, Agent) and node.is_dispatched]
    return min(
        (node for node in agents if node.edits and not node.irreversible),
        key=lambda node: (node.id in per_item, node.id not in returned_to, node.role != "builder"),
        default=None,
    )


def cast(config: Config, team: Team, graph: Graph) -> Config:
    """Give the briefer and the helpers the builder's settings, so that they cannot tell it what is hidden from it."""
    if not team.has_dispatched_helpers or not (builder := builder_of(graph)):
        return config
    own = config.harness_of(builder)
    hidden = tuple(pattern for table in config.tables(builder) for pattern in table.hidden)
    alike = Role(harness=own, model=config.model_of(builder, own), effort=config.effort_of(builder), hidden=hidden)
    given = config.roles.get(HELPER_ROLE, Role())
    others = [name for name in config.harnesses if name != own and not config.is_banned(name)]
    harness = given.harness or (others[0] if others and team.mode == "cross_provider" else own)
    model = given.model or (alike.model if harness == own else None)
    helper = replace(alike, harness=harness, model=model, effort=given.effort or alike.effort)
    nodes = {**config.nodes, TEAM_BRIEFER: alike, HELPER: helper}
    return replace(config, nodes=nodes, harness=config.harness or own)  # the judge may be the first to need a default


def allowance(state: State, at_once: int) -> HelperAllowance:
    """Return how many helpers a dispatch that is about to start may have."""
    assert state.spec.member
    team, native = state.spec.member.team, state.ledger.helpers_started
    dispatched = {step.place for step in state.ledger.steps.values() if step.node == HELPER}
    left = team.max_helpers - len(dispatched) - native
    return (
        HelperAllowance(left, min(at_once, left), team.max_depth, not native)
        if left > 0 and at_once
        else HelperAllowance()
    )
