"""What each step is charged, to the run and to the loops that it ran in."""

from gatewright.core.jobs import Abandoned, Blocked, Outcome, RunAgent, Wait, Worked
from gatewright.core.reply import Resources, Usage
from gatewright.core.state import State, Step, Tally
from gatewright.graph.document import Measure


def charge(step: Step, measure: Measure, total: float) -> None:
    """Make `total` what the step has spent."""
    change = total - step.spent[measure]
    for account in (step.spent, *step.accounts):
        _add(account, measure, change)


def meter(step: Step, usage: Usage) -> None:
    step.usage = usage
    step.estimated = usage.estimated
    charge(step, "usd", usage.usd or 0)
    charge(step, "tokens", usage.tokens)
    charge(step, "turns", usage.turns)


def measure(state: State, step: Step, resources: Resources) -> None:
    total, before, step.resources = state.resources, step.resources, resources
    state.resources = Resources(
        cpu_ms=total.cpu_ms + resources.cpu_ms - before.cpu_ms,
        memory_mib=max(total.memory_mib, resources.memory_mib),
        disk_mib=total.disk_mib + resources.disk_mib - before.disk_mib,
    )


def pass_time(state: State, seconds: float) -> None:
    """Steps that run side by side use the same minutes, and waiting uses none."""
    working = [step for step in state.running.values() if not isinstance(step.job, Wait)]
    accounts = {id(account): account for step in working for account in (step.spent, *step.accounts)}
    if state.board and state.board.tab.steps > state.board.tab.waits:
        accounts[id(state.spent)] = state.spent
    for account in accounts.values():
        _add(account, "minutes", seconds / 60)


def settle(state: State, step: Step, outcome: Outcome) -> None:
    if isinstance(outcome, Worked):
        meter(step, outcome.reply.usage)
    if _never_ran(step, outcome):
        charge(step, "dispatches", 0)
    elif isinstance(step.job, RunAgent) and step.usage.usd is None:
        charge(step, "usd", step.job.estimate_usd)
        step.estimated = True
        if isinstance(outcome, Worked) and outcome.reply.ending == "finished":
            state.unmetered.add(step.job.harness)


def _never_ran(step: Step, outcome: Outcome) -> bool:
    match outcome:
        case Worked(reply):
            return reply.ending in ("unavailable", "limited", "offline") and not (step.usage.usd or step.usage.tokens)
        case Abandoned():
            # An agent that was launched always leaves a reply, if only that it was interrupted.
            return isinstance(step.job, RunAgent)
    return isinstance(outcome, Blocked)


def _add(account: Tally, measure: Measure, amount: float) -> None:
    # Rounded, so that ten dimes reach a limit of one dollar.
    account[measure] = round(account[measure] + amount, 9)
