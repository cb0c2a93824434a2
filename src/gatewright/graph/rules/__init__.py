"""This package applies the format's rules 1 to 29, and then ours, to a document that passed the schema."""

from gatewright.graph.document import Graph
from gatewright.graph.rules import loops, references, roles, routes, safety
from gatewright.graph.rules.lookups import GraphIndex, GraphWithShape
from gatewright.graph.schema import Issue
from gatewright.graph.schema_errors import Document

FORMAT_RULES = (
    references.duplicate_id,
    references.dangling_ref,
    loops.loop_back_edge,
    references.group_cycle,
    roles.second_lead,
    roles.person_lead,
    loops.cycle_no_stop,
    loops.judgment_loop_no_bar,
    loops.stop_not_inspectable,
    references.no_target,
    references.no_goal,
    references.is_template,
    references.unfilled_slot,
    references.person_step_not_compiled,
    roles.critic_not_isolated,
    roles.ownership_conflict,
    roles.irreversible_no_gate,
    roles.homogeneous_critics,
    references.fanout_on_coupled,
    loops.long_loop_no_budget,
    loops.aspiration_as_acceptance,
    loops.only_max_iterations,
    references.unreachable_node,
    references.no_terminal,
    roles.output_not_writable,
    roles.person_fields_not_read,
    references.group_overlap,
    references.unknown_key,
    references.doc_too_large,
)
COMPLETENESS_RULES = {
    references.no_target,
    references.no_goal,
    references.is_template,
    references.unfilled_slot,
    references.person_step_not_compiled,
}
OWN_RULES = (
    routes.no_entry,
    routes.halts_at_once,
    routes.check_no_command,
    routes.empty_cycle,
    loops.then_unbounded,
    routes.cap_no_max,
    roles.critic_inherits,
    roles.nothing_to_share,
    safety.contract_no_output,
    routes.tasks_not_lead,
    routes.tasks_no_plan,
    roles.owners_overlap,
    safety.irreversible_on_refusal,
    safety.needs_remote,
    routes.result_no_edge,
    routes.edge_never_taken,
    routes.required_to_fail,
    routes.no_fan_out,
    loops.then_repeats,
    loops.stop_never_due,
    routes.limit_to_success,
    routes.unchecked_success,
    safety.bar_file_missing,
    safety.not_enforced,
)


def check_rules(document: Document, graph: Graph, *, complete: bool) -> list[Issue]:
    """Return the issues in the format's order. The loop rules, which the format makes optional, always apply."""
    index = GraphIndex(document, graph)
    return [issue for rule in FORMAT_RULES if complete or rule not in COMPLETENESS_RULES for issue in rule(index)]


# The rules that the format lacks, whose codes start with `GW_`
#
# An error is for a graph that cannot run as its author meant, or is not safe. Everything else is a warning, and since
# `run` prints each of those, a message has to be short and to tell the author something that they did not intend.


def check_own_rules(shaped: GraphWithShape) -> list[Issue]:
    return [issue for rule in OWN_RULES for issue in rule(shaped)]
