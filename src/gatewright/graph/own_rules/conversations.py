"""Rules about `shared` edges, whose target continues the source's conversation or else its own last one."""

from collections.abc import Iterator

from gatewright.graph.document import Edge
from gatewright.graph.issues import Issue, error
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.topology import grouped, reach

MAKE_IT_FRESH = 'Set its "isolation" to "fresh", and list what the target needs in its "evidence".'


def critic_inherits(survey: Survey) -> Iterator[Issue]:
    """Direction is ignored: once a writer has continued a conversation, whoever continues it next has the writer's."""
    links = [(edge.source, edge.to) for edge in _shared(survey) if edge.source in survey.shape.workers]
    both_ways = grouped([*links, *((to, source) for source, to in links)])
    writers = [name for name, agent in survey.agents.items() if agent.is_writer or agent.edits]
    writer_of: dict[str, str] = {}
    for name, before in reach(both_ways, writers).items():
        writer_of[name] = writer_of[before] if before else name
    for edge in _shared(survey):
        if edge.to in survey.critics and edge.to in writer_of:
            writer = writer_of[edge.to]
            message = f'edge "{edge.id}" lets the critic "{edge.to}" into a conversation that "{writer}" takes part in'
            yield error("GW_CRITIC_INHERITS", message, [edge.id, edge.to, writer], MAKE_IT_FRESH)


def nothing_to_share(survey: Survey) -> Iterator[Issue]:
    needy = {edge.id for edge in _shared(survey) if not _hands_over(edge, survey)}
    jumped_to = {stop.then for loop in survey.graph.loops for stop in loop.stops}
    started = {edge.to for edge in survey.forward if edge.id not in needy} | jumped_to
    for edge in survey.forward:
        if edge.id in needy and edge.to not in started:
            message = (
                f'edge "{edge.id}" is shared, but "{edge.to}" has not run before '
                f'and "{edge.source}" has no conversation that it could continue'
            )
            yield error("GW_NOTHING_TO_SHARE", message, [edge.id, edge.to], MAKE_IT_FRESH)


def _shared(survey: Survey) -> list[Edge]:
    return [edge for edge in survey.graph.edges if edge.isolation == "shared" and edge.to in survey.shape.workers]


def _hands_over(edge: Edge, survey: Survey) -> bool:
    if edge.source not in survey.shape.workers:
        return False
    return len({survey.agents[end].gatewright.harness for end in (edge.source, edge.to)} - {None}) < 2
