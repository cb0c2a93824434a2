"""These rules are about steps that cannot be undone, or that reach beyond the workspace."""

import re
from collections.abc import Iterator

from gatewright.graph import prose
from gatewright.graph.document import Custom, DiminishingReturns, Merge
from gatewright.graph.predicate import read_predicate
from gatewright.graph.prose import contracts
from gatewright.graph.rules.lookups import GraphWithShape
from gatewright.graph.schema import Issue, error, warning
from gatewright.graph.templates import SLOT
from gatewright.text import listed, shown

REFUSAL = re.compile(r"(fail|no|reject|refuse|deny|decline|stop|cancel|abort)\b", re.IGNORECASE)
REMOTE_COMMAND = re.compile(r"\bgit (push|pull|fetch)\b|\b(gh pr|gh release|glab mr)\b|\bgit\b.{0,200}?\borigin/")
REMOTE_ACTION = re.compile(r"\b(merge|push|pull request)\b", re.IGNORECASE)
REMEDY = 'Use the name with which an entry of an agent\'s "outputs" begins, such as "REVIEW.md".'
CAPABILITIES = ("read-files", "edit-files", "write-outputs", "run-commands", "run-tests", "web", "spawn-agents")
# A place, what is not enforced there, and the remedy.
Unenforced = Iterator[tuple[str, str, str]]


def irreversible_on_refusal(shaped: GraphWithShape) -> Iterator[Issue]:
    code = "GW_IRREVERSIBLE_ON_REFUSAL"
    remedy = 'Set the edge\'s "when" to "pass". If a refusal is meant to lead there, give the edge "approval": true.'
    irreversible = {name for name, agent in shaped.agents.items() if agent.irreversible and agent.is_dispatched}
    for edge in shaped.graph.edges:
        if edge.source not in shaped.gates or edge.to not in irreversible or edge.approval:
            continue
        message = f'a refusal at "{edge.source}" leads to "{edge.to}", which cannot be undone'
        if edge.result is None:
            # An approval does what the author meant, and after a refusal the step asks for a yes of its own.
            yield warning(code, message, [edge.id, edge.to], remedy)
        elif REFUSAL.match(edge.result):
            yield error(code, message, [edge.id, edge.to], remedy)


def needs_remote(shaped: GraphWithShape) -> Iterator[Issue]:
    steps = [
        name
        for name, agent in shaped.agents.items()
        if agent.is_dispatched and agent.irreversible
        if REMOTE_COMMAND.search(agent.brief) or any(map(REMOTE_ACTION.search, agent.irreversible))
    ]
    checks = [name for name, node in shaped.checks.items() if REMOTE_COMMAND.search(node.check.run or "")]
    for name in (*steps, *checks):
        yield warning(
            "GW_NEEDS_REMOTE",
            f'"{name}" seems to need your branches or a git remote, and its workspace has neither',
            [name],
            "Leave merging to Gatewright, which lands the work after a gate, or name the remote by its URL.",
        )


# Rules about contracts
#
# A contract that no output is held to would pass for ever.


def contract_no_output(shaped: GraphWithShape) -> Iterator[Issue]:
    graph = shaped.graph
    held = {name: contracts(graph, node) if node.is_dispatched else {} for name, node in shaped.agents.items()}
    bound = {output for outputs in held.values() for output in outputs}
    for output in graph.gatewright.contract:
        if output not in bound:
            yield error(
                "GW_CONTRACT_NO_OUTPUT", f"no agent writes {shown(output)}, which has a contract", [graph.id], REMEDY
            )
    for name, node in shaped.agents.items():
        own = node.gatewright.contract
        if own and not (own.keys() <= held[name].keys() if isinstance(own, dict) else held[name]):
            message = f'the contract of "{name}" is for a file that no agent writes at that step'
            yield error("GW_CONTRACT_NO_OUTPUT", message, [name], REMEDY)


# Rules about what a graph says and a run does not enforce


def bar_file_missing(shaped: GraphWithShape) -> Iterator[Issue]:
    if (files := shaped.surroundings.files) is None:
        return
    mentions = [text for agent in shaped.agents.values() for text in agent.outputs]
    mentions += [text for name in shaped.checks for edge in shaped.shape.outgoing[name] for text in edge.evidence]
    written = set(map(prose.path_in, mentions))
    for loop in shaped.graph.loops:
        for name in dict.fromkeys(filter(None, map(prose.path_in, prose.inspected(loop)))):
            if name not in written and not _is_committed(name, files):
                message = f"the bar inspects {name}, which is not committed, so the critic cannot read it"
                yield warning("GW_BAR_FILE_MISSING", message, [loop.id], "Commit it, or make it an output of a step.")


def not_enforced(shaped: GraphWithShape) -> Iterator[Issue]:
    for find in (_constraints, _checks, _agents, _merges, _retries, _bars, _scores, _policies):
        for place, message, remedy in find(shaped):
            yield warning("GW_NOT_ENFORCED", message, [place], remedy)


def _is_committed(name: str, files: frozenset[str]) -> bool:
    return any(file.startswith(name) for file in files) if name.endswith("/") else name in files


def _constraints(shaped: GraphWithShape) -> Unenforced:
    constraints = shaped.graph.constraints
    for key, text in (("budget", constraints.budget), ("time", constraints.time)):
        if text.strip():
            message = f"constraints.{key} is passed on to the agents as text, and is no limit"
            yield shaped.graph.id, message, "Add a budget stop to a loop, or run with --budget-usd or --limit."


def _checks(shaped: GraphWithShape) -> Unenforced:
    remedy = 'State the condition exactly, as in "gatewright": {"pass": {"exit": 0, "at_least": 90}}.'
    for name, node in shaped.checks.items():
        predicate, left_out = read_predicate(node)
        if left_out:
            yield name, f'check "{name}" does not enforce {shown(left_out)}', remedy
        elif node.check.threshold is not None and predicate.at_least is None and predicate.at_most is None:
            yield name, f'check "{name}" compares nothing with its threshold', remedy


def _agents(shaped: GraphWithShape) -> Unenforced:
    for name, agent in shaped.agents.items():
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


def _merges(shaped: GraphWithShape) -> Unenforced:
    for node in shaped.graph.nodes:
        if isinstance(node, Merge) and node.strategy.strip():
            message = f'"{node.id}" merges as git does, and its strategy is not followed'
            yield node.id, message, "To combine the work by judgment, make the node an agent that edits."


def _retries(shaped: GraphWithShape) -> Unenforced:
    for edge in shaped.graph.edges:
        if not (edge.retry and edge.retry.max):
            continue
        if edge.to not in shaped.shape.dispatched_agents:
            message = f'only an agent that crashes is retried, and "{edge.to}" is not one'
            yield edge.id, message, 'Remove "retry". To rerun a failed check, set test_retries in gatewright.toml.'
        elif shaped.shape.is_irreversible(edge.to):
            message = f'"{edge.to}" cannot be undone, so it is never retried without a new yes'
            yield edge.id, message, 'Remove "retry" from the edge.'


def _bars(shaped: GraphWithShape) -> Unenforced:
    real = {None, *shaped.surroundings.commands}
    for loop in shaped.graph.loops:
        for ref in prose.inspected(loop):
            if prose.command_in(ref) not in real:
                message = f"the bar's {shown(ref)} does not start with a program, so it is only passed on as text"
                yield loop.id, message, "If it is a command, put it in backticks."


def _scores(shaped: GraphWithShape) -> Unenforced:
    scored = {edge.id for edge in shaped.graph.edges if edge.source in shaped.shape.dispatched_agents}
    for loop in shaped.graph.loops:
        stops = [stop for stop in loop.stops if isinstance(stop, DiminishingReturns)]
        if any(stop.metric.strip() or stop.threshold for stop in stops) and scored.isdisjoint(loop.back):
            message = f'no agent scores the rounds of loop "{loop.id}", so its metric and threshold are not used'
            yield loop.id, message, "Remove them. The stop is due when a round ends just as the last one did."


def _policies(shaped: GraphWithShape) -> Unenforced:
    for policy in shaped.graph.policies:
        if isinstance(policy.kind, Custom):
            message = f"the custom policy {shown(policy.kind.custom)} is not enforced"
            yield policy.id, message, "Turn it into a check, or into a critic's bar."
