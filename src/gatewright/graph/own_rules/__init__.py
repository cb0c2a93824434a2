"""The rules that the format lacks. Their codes start with `GW_`.

An error is for a graph that cannot run as its author meant, or is not safe. Everything else is a warning, and since
`run` prints each of those, a message has to be short and to tell the author something that they did not intend.
"""

from gatewright.graph.issues import Issue
from gatewright.graph.own_rules import (
    contracts,
    conversations,
    irreversible,
    ownership,
    programs,
    routes,
    stops,
    success,
    unenforced,
)
from gatewright.graph.own_rules.survey import Survey

RULES = (
    routes.no_entry,
    routes.halts_at_once,
    routes.check_no_command,
    routes.empty_cycle,
    stops.then_unbounded,
    routes.cap_no_max,
    conversations.critic_inherits,
    conversations.nothing_to_share,
    contracts.contract_no_output,
    programs.tasks_not_lead,
    programs.tasks_no_plan,
    ownership.owners_overlap,
    irreversible.irreversible_on_refusal,
    irreversible.needs_remote,
    routes.result_no_edge,
    routes.edge_never_taken,
    routes.required_to_fail,
    routes.no_fan_out,
    stops.then_repeats,
    stops.stop_never_due,
    success.limit_to_success,
    success.unchecked_success,
    unenforced.bar_file_missing,
    unenforced.not_enforced,
)


def check_own_rules(survey: Survey) -> list[Issue]:
    return [issue for rule in RULES for issue in rule(survey)]
