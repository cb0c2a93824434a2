"""What a board shows of a task's run. It is kept when the run ends, so that a status need not load that again."""

from gatewright.core import limits
from gatewright.core.jobs import RunAgent, RunCheck
from gatewright.core.program import orders, specs
from gatewright.core.program.backlog import Task
from gatewright.core.program.ci import ci_state
from gatewright.core.program.records import Budget, Summary
from gatewright.core.state import State


def of_run(state: State) -> Summary:
    steps, most = state.steps.values(), limits.attempts(state)
    bounds = {bound.measure: bound.limit for bound in limits.run_bounds(state)}
    made = sum(step.spent["dispatches"] for step in steps if isinstance(step.job, RunAgent))
    is_judged = state.ending or any(isinstance(step.job, RunCheck) and step.outcome for step in steps)
    return Summary(
        ci=ci_state(state, state.candidate) if is_judged or state.landings else None,
        budgets={
            "attempts": Budget(most.limit if most else None, made),
            "minutes": Budget(bounds.get("minutes"), round(state.spent["minutes"], 4)),
            "tokens": Budget(bounds.get("tokens"), state.spent["tokens"]),
        },
    )


def before_start(program: State, task: Task) -> Summary:
    layers = (orders.task_limits(program.limits), task.limits, specs.task_config(program.spec.config, task).limits)
    defaults = {"attempts": None, "minutes": limits.RUN_DEFAULTS["minutes"], "tokens": None}
    stated = {key: [limit for each in layers if (limit := getattr(each, key)) is not None] for key in defaults}
    return Summary(ci=None, budgets={key: Budget([*stated[key], defaults[key]][0], 0) for key in defaults})
