"""Rules about steps that cannot be undone, or that reach beyond the workspace."""

import re
from collections.abc import Iterator

from gatewright.graph.issues import Issue, error, warning
from gatewright.graph.own_rules.survey import Survey

REFUSAL = re.compile(r"(fail|no|reject|refuse|deny|decline|stop|cancel|abort)\b", re.IGNORECASE)
REMOTE_COMMAND = re.compile(r"\bgit (push|pull|fetch)\b|\b(gh pr|gh release|glab mr)\b|\bgit\b.{0,200}?\borigin/")
REMOTE_ACTION = re.compile(r"\b(merge|push|pull request)\b", re.IGNORECASE)


def irreversible_on_refusal(survey: Survey) -> Iterator[Issue]:
    code = "GW_IRREVERSIBLE_ON_REFUSAL"
    remedy = 'Set the edge\'s "when" to "pass". If a refusal is meant to lead there, give the edge "approval": true.'
    irreversible = {name for name, agent in survey.agents.items() if agent.irreversible and agent.is_dispatched}
    for edge in survey.graph.edges:
        if edge.source not in survey.gates or edge.to not in irreversible or edge.approval:
            continue
        message = f'a refusal at "{edge.source}" leads to "{edge.to}", which cannot be undone'
        if edge.result is None:
            # An approval does what the author meant, and after a refusal the step asks for a yes of its own.
            yield warning(code, message, [edge.id, edge.to], remedy)
        elif REFUSAL.match(edge.result):
            yield error(code, message, [edge.id, edge.to], remedy)


def needs_remote(survey: Survey) -> Iterator[Issue]:
    steps = [
        name
        for name, agent in survey.agents.items()
        if agent.is_dispatched and agent.irreversible
        if REMOTE_COMMAND.search(agent.brief) or any(map(REMOTE_ACTION.search, agent.irreversible))
    ]
    checks = [name for name, node in survey.checks.items() if REMOTE_COMMAND.search(node.check.run or "")]
    for name in (*steps, *checks):
        yield warning(
            "GW_NEEDS_REMOTE",
            f'"{name}" seems to need your branches or a git remote, and its workspace has neither',
            [name],
            "Leave merging to Gatewright, which lands the work after a gate, or name the remote by its URL.",
        )
