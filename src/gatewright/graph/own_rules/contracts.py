"""A contract that no output is held to would pass for ever."""

from collections.abc import Iterator

from gatewright.graph.contract import contracts
from gatewright.graph.issues import Issue, error
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.wording import shown

REMEDY = 'Use the name with which an entry of an agent\'s "outputs" begins, such as "REVIEW.md".'


def contract_no_output(survey: Survey) -> Iterator[Issue]:
    graph = survey.graph
    held = {name: contracts(graph, node) if node.is_dispatched else {} for name, node in survey.agents.items()}
    bound = {output for outputs in held.values() for output in outputs}
    for output in graph.gatewright.contract:
        if output not in bound:
            yield error(
                "GW_CONTRACT_NO_OUTPUT", f"no agent writes {shown(output)}, which has a contract", [graph.id], REMEDY
            )
    for name, node in survey.agents.items():
        own = node.gatewright.contract
        if own and not (own.keys() <= held[name].keys() if isinstance(own, dict) else held[name]):
            message = f'the contract of "{name}" is for a file that no agent writes at that step'
            yield error("GW_CONTRACT_NO_OUTPUT", message, [name], REMEDY)
