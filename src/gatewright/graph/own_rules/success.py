"""Rules about ways to a success stop on which nothing looks at the work."""

from collections.abc import Collection, Iterator

from gatewright.graph.document import BarPassed, HumanStop
from gatewright.graph.issues import Issue, warning
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.topology import grouped, reach
from gatewright.graph.wording import listed


def limit_to_success(survey: Survey) -> Iterator[Issue]:
    succeeding = _succeeding(survey, avoiding={*survey.checks, *survey.critics, *survey.gates})
    for loop in survey.graph.loops:
        limits = (stop for stop in loop.stops if not isinstance(stop, BarPassed | HumanStop))
        for target in dict.fromkeys(stop.then for stop in limits if stop.then and stop.then in succeeding):
            yield warning(
                "GW_LIMIT_TO_SUCCESS",
                f'when loop "{loop.id}" runs out, "{target}" leads to success although the work has not passed',
                [loop.id, target],
                "Lead that way to a halting stop or a gate. Now only a required check or review can halt it.",
            )


def unchecked_success(survey: Survey) -> Iterator[Issue]:
    succeeding = _succeeding(survey, avoiding={*survey.checks, *survey.critics})
    # A program's tasks have each been checked already.
    writers = [name for name, agent in survey.agents.items() if agent.edits and not agent.runs_tasks]
    if editors := [name for name in writers if name in succeeding]:
        yield warning(
            "GW_UNCHECKED_SUCCESS",
            f"the edits of {listed(editors)} can reach success past no check or critic",
            editors,
            "Put a check or a critic after the last step that edits.",
        )


def _succeeding(survey: Survey, *, avoiding: Collection[str]) -> Collection[str]:
    """The nodes from which a success stop can be reached."""
    ends = filter(survey.shape.is_success, survey.nodes)
    return reach(grouped((edge.to, edge.source) for edge in survey.graph.edges if edge.source not in avoiding), ends)
