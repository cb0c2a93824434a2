"""Rules about the node that runs a program's tasks. E_SECOND_LEAD already keeps a graph to one."""

from collections.abc import Iterator

from gatewright.graph.issues import Issue, error
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.topology import grouped, reach
from gatewright.graph.wording import listed, shown

PLAN_SUFFIXES = (".yaml", ".yml", ".json", ".toml")


def tasks_not_lead(survey: Survey) -> Iterator[Issue]:
    for name, agent in survey.agents.items():
        if agent.gatewright.tasks and not agent.runs_tasks:
            message = f'"{name}" is to run tasks, which only the lead can do'
            yield error("GW_TASKS_NOT_LEAD", message, [name], 'Give it the role "lead", or remove gatewright.tasks.')


def tasks_no_plan(survey: Survey) -> Iterator[Issue]:
    shape = survey.shape
    if not (shape.lead and shape.plan):
        return
    ways = [*((edge.source, edge.to) for edge in survey.graph.edges), *shape.jumps]
    unplanned = reach(grouped(way for way in ways if way[0] not in shape.planners), shape.entries)
    if not shape.plan.lower().endswith(PLAN_SUFFIXES):
        problem, remedy = "is not named as a plan is", f"End its name in {listed(PLAN_SUFFIXES, 'or')}."
    elif shape.lead.id in unplanned:
        problem = "nobody has to write before it"
        remedy = f'Put {shown(shape.plan)} in the "outputs" of an agent without edit-files, on every way to that node.'
    else:
        return
    message = f'"{shape.lead.id}" takes its tasks from {shown(shape.plan)}, which {problem}'
    yield error("GW_TASKS_NO_PLAN", message, [shape.lead.id], remedy)
