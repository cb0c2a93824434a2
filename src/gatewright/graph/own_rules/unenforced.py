"""What a graph says that a run will not hold it to."""

from collections.abc import Iterator

from gatewright.graph import prose
from gatewright.graph.document import Custom, DiminishingReturns, Merge
from gatewright.graph.issues import Issue, warning
from gatewright.graph.own_rules.survey import Survey
from gatewright.graph.predicate import read_predicate
from gatewright.graph.slots import SLOT
from gatewright.graph.wording import listed, shown

CAPABILITIES = ("read-files", "edit-files", "write-outputs", "run-commands", "run-tests", "web", "spawn-agents")

# A place, what is not enforced there, and the remedy.
Unenforced = Iterator[tuple[str, str, str]]


def bar_file_missing(survey: Survey) -> Iterator[Issue]:
    if (files := survey.surroundings.files) is None:
        return
    mentions = [text for agent in survey.agents.values() for text in agent.outputs]
    mentions += [text for name in survey.checks for edge in survey.shape.outgoing[name] for text in edge.evidence]
    written = set(map(prose.path_in, mentions))
    for loop in survey.graph.loops:
        for name in dict.fromkeys(filter(None, map(prose.path_in, prose.inspected(loop)))):
            if name not in written and not _is_committed(name, files):
                message = f"the bar inspects {name}, which is not committed, so the critic cannot read it"
                yield warning("GW_BAR_FILE_MISSING", message, [loop.id], "Commit it, or make it an output of a step.")


def not_enforced(survey: Survey) -> Iterator[Issue]:
    for find in (_constraints, _checks, _agents, _merges, _retries, _bars, _scores, _policies):
        for place, message, remedy in find(survey):
            yield warning("GW_NOT_ENFORCED", message, [place], remedy)


def _is_committed(name: str, files: frozenset[str]) -> bool:
    return any(file.startswith(name) for file in files) if name.endswith("/") else name in files


def _constraints(survey: Survey) -> Unenforced:
    constraints = survey.graph.constraints
    for key, text in (("budget", constraints.budget), ("time", constraints.time)):
        if text.strip():
            message = f"constraints.{key} is passed on to the agents as text, and is no limit"
            yield survey.graph.id, message, "Add a budget stop to a loop, or run with --budget-usd or --limit."


def _checks(survey: Survey) -> Unenforced:
    remedy = 'State the condition exactly, as in "gatewright": {"pass": {"exit": 0, "at_least": 90}}.'
    for name, node in survey.checks.items():
        predicate, left_out = read_predicate(node)
        if left_out:
            yield name, f'check "{name}" does not enforce {shown(left_out)}', remedy
        elif node.check.threshold is not None and predicate.at_least is None and predicate.at_most is None:
            yield name, f'check "{name}" compares nothing with its threshold', remedy


def _agents(survey: Survey) -> Unenforced:
    for name, agent in survey.agents.items():
        if described := [shown(entry) for entry in agent.owns if not prose.owned_path(SLOT.sub("slot", entry))]:
            message = f'"{name}" owns {listed(described)}, but only a path can be reserved'
            yield name, message, "Name a file or folder from the root of the repository, without spaces."
        if agent.role == "lead" and not agent.runs_tasks and agent.brief.strip():
            message = f'Gatewright itself leads the run, so the brief of "{name}" is not followed'
            yield name, message, "Move what matters into the goal, or into the briefs of the other steps."
        if not agent.is_dispatched:
            continue
        if agent.is_critic and "edit-files" in agent.allow and "edit-files" not in agent.deny:
            message = f'"{name}" is a critic, so it is not given edit-files'
            yield name, message, 'Allow "write-outputs" for its reports, and leave edits to a builder.'
        if unknown := [shown(entry) for entry in agent.deny if entry not in CAPABILITIES]:
            message = f'"{name}" is denied {listed(unknown)}, which no harness can withhold'
            yield name, message, f"The capabilities are {listed(CAPABILITIES)}."


def _merges(survey: Survey) -> Unenforced:
    for node in survey.graph.nodes:
        if isinstance(node, Merge) and node.strategy.strip():
            message = f'"{node.id}" merges as git does, and its strategy is not followed'
            yield node.id, message, "To combine the work by judgment, make the node an agent that edits."


def _retries(survey: Survey) -> Unenforced:
    for edge in survey.graph.edges:
        if not (edge.retry and edge.retry.max):
            continue
        if edge.to not in survey.shape.workers:
            message = f'only an agent that crashes is retried, and "{edge.to}" is not one'
            yield edge.id, message, 'Remove "retry". To rerun a failed check, set test_retries in gatewright.toml.'
        elif survey.shape.is_irreversible(edge.to):
            message = f'"{edge.to}" cannot be undone, so it is never retried without a new yes'
            yield edge.id, message, 'Remove "retry" from the edge.'


def _bars(survey: Survey) -> Unenforced:
    real = {None, *survey.surroundings.commands}
    for loop in survey.graph.loops:
        for ref in prose.inspected(loop):
            if prose.command_in(ref) not in real:
                message = f"the bar's {shown(ref)} does not start with a program, so it is only passed on as text"
                yield loop.id, message, "If it is a command, put it in backticks."


def _scores(survey: Survey) -> Unenforced:
    scored = {edge.id for edge in survey.graph.edges if edge.source in survey.shape.workers}
    for loop in survey.graph.loops:
        stops = [stop for stop in loop.stops if isinstance(stop, DiminishingReturns)]
        if any(stop.metric.strip() or stop.threshold for stop in stops) and scored.isdisjoint(loop.back):
            message = f'no agent scores the rounds of loop "{loop.id}", so its metric and threshold are not used'
            yield loop.id, message, "Remove them. The stop is due when a round ends just as the last one did."


def _policies(survey: Survey) -> Unenforced:
    for policy in survey.graph.policies:
        if isinstance(policy.kind, Custom):
            message = f"the custom policy {shown(policy.kind.custom)} is not enforced"
            yield policy.id, message, "Turn it into a check, or into a critic's bar."
