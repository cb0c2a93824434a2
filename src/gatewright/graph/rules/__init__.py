"""Rules 1 to 29 of the format, for a document that passed the schema."""

from gatewright.graph.document import Graph
from gatewright.graph.issues import Issue
from gatewright.graph.json_values import Document
from gatewright.graph.rules import completeness, groups, looping, references, roles, text
from gatewright.graph.rules.index import Index

RULES = (
    references.duplicate_id,
    references.dangling_ref,
    looping.loop_back_edge,
    groups.group_cycle,
    roles.second_lead,
    roles.person_lead,
    looping.cycle_no_stop,
    looping.judgment_loop_no_bar,
    looping.stop_not_inspectable,
    completeness.no_target,
    completeness.no_goal,
    completeness.is_template,
    completeness.unfilled_slot,
    completeness.person_step_not_compiled,
    roles.critic_not_isolated,
    roles.ownership_conflict,
    roles.irreversible_no_gate,
    roles.homogeneous_critics,
    groups.fanout_on_coupled,
    looping.long_loop_no_budget,
    looping.aspiration_as_acceptance,
    looping.only_max_iterations,
    references.unreachable_node,
    references.no_terminal,
    roles.output_not_writable,
    roles.person_fields_not_read,
    groups.group_overlap,
    text.unknown_key,
    text.doc_too_large,
)
COMPLETENESS_RULES = {
    completeness.no_target,
    completeness.no_goal,
    completeness.is_template,
    completeness.unfilled_slot,
    completeness.person_step_not_compiled,
}


def check_rules(document: Document, graph: Graph, *, complete: bool) -> list[Issue]:
    """The issues in the format's order. The loop rules, which the format makes optional, always apply."""
    index = Index(document, graph)
    return [issue for rule in RULES if complete or rule not in COMPLETENESS_RULES for issue in rule(index)]
