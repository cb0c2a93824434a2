"""This module sums a task's run up for its program."""

from typing import Literal

from gatewright.core import evidence, limits
from gatewright.core.concerns import concerns_of
from gatewright.core.decide import decide
from gatewright.core.limits import reserved
from gatewright.core.state import State, Step, derived
from gatewright.events.events import Event, StepStarted
from gatewright.events.jobs import Candidate, Job, Land, RunAgent, RunCheck, Seal, Wait, is_dispatch
from gatewright.events.program_records import BudgetUse, Stage, StepRequest, Task, TaskStatus, TaskSummary, TaskUsage
from gatewright.programs import orders, queue
from gatewright.programs.state import FINISHED

CiState = Literal["ci-green", "ci-repaired-and-green", "ci-unavailable-with-evidence", "ci-blocked-with-cause"]


@derived
def status_of(state: State, most_helpers: int) -> TaskStatus:
    due, own = decide(state), queue.landing_of(state)
    stage = _stage(state, due)
    landing = state.landing.history[-1] if state.landing.history else None
    return TaskStatus(
        stage=stage,
        usage=_usage(state, most_helpers),
        request=step_request(state, due, most_helpers) if isinstance(due, StepStarted) else None,
        in_queue=None if landing else own.status(state),
        contested=() if landing else own.contested,
        helper_depth=max((step.usage.helpers.depth for step in state.ledger.steps.values()), default=0),
        told=own.told,
        launches=own.launches,
        landed=landing.commit if landing else None,
        tree=landing.candidate.tree if landing else None,
        replan=own.replan,
        has_yet_to_end=bool(landing and not state.ending),
        summary=summary_of_run(state) if landing or state.ending else None,
        concerns=tuple(concerns_of(state, state.work.latest)) if stage in FINISHED else (),
    )


def _stage(state: State, due: Event | None) -> Stage:
    if state.landing.history:
        return "landed"  # at once, so that the program's tip is never behind its branch
    if state.ending:
        if state.ending.outcome != "succeeded":
            return state.ending.outcome
        return "unchanged" if state.candidate.is_empty else "halted"  # a person refused it at a gate
    if state.stopping:
        return "stopping"
    if state.ledger.running or due:
        return "working"
    return "paused" if state.owner.paused else "waiting" if state.owner.questions else "working"


def step_request(state: State, event: StepStarted, most_helpers: int) -> StepRequest:
    match job := event.job:
        case RunAgent():
            kind = state.attempt_kind(state.work.visits[event.node, event.copy])
            return StepRequest(
                kind="agent",
                is_dispatch=True,
                estimate_usd=job.estimate_usd,
                unmetered=job.harness in state.ledger.unmetered,
                helpers=helpers_of(state, event.node, most_helpers),
                is_repair=kind == "repair",
                is_retry=kind == "retry",
            )
        case RunCheck():
            return StepRequest(kind="check", is_dispatch=is_dispatch(job))
    return StepRequest(kind="seal" if isinstance(job, Seal) else "land" if isinstance(job, Land) else "other")


def helpers_of(state: State, node: str, most_helpers: int) -> int:
    """Return how many of its harness's own sub-agents the node may have at once."""
    assert state.spec.member
    may_spawn = "spawn-agents" in state.shape.agents[node].capabilities
    return min(state.spec.member.team.max_concurrent, most_helpers) if may_spawn else 0


def _usage(state: State, most_helpers: int) -> TaskUsage:
    def running(*kinds: type[Job]) -> list[Step]:
        return [step for step in state.ledger.running.values() if isinstance(step.job, kinds)]

    agents = running(RunAgent)
    helpers = sum(helpers_of(state, step.node, most_helpers) for step in agents)
    counted = [
        step for step in state.ledger.steps.values() if isinstance(step.job, RunAgent) and step.spent["dispatches"]
    ]
    return TaskUsage(
        usd=state.ledger.spent["usd"],
        tokens=int(state.ledger.spent["tokens"]),
        turns=int(state.ledger.spent["turns"]),
        dispatches=int(state.ledger.spent["dispatches"]),
        attempts=len(counted),
        actions=len(state.ledger.steps),
        repairs=sum(step.kind == "repair" for step in counted),
        retries=sum(step.kind == "retry" for step in counted),
        cpu_ms=state.ledger.resources.cpu_ms,
        disk_mib=state.ledger.resources.disk_mib,
        estimated=sum(step.estimated for step in counted),
        steps=len(state.ledger.running),
        waits=len(running(Wait)),
        builders=int(bool(agents)),
        agents=len(agents),
        checks=len(running(RunCheck)),
        landing=len(running(Land)),
        worktrees=len(running(RunAgent, RunCheck, Seal)),
        threads=len(agents) + helpers,
        helpers=helpers,
        helpers_active=sum(step.usage.helpers.active for step in agents),
        reserved_usd=round(reserved(state), 9),
        memory_mib=sum(step.resources.memory_mib for step in state.ledger.running.values()),
    )


# What a program shows of a task's run
#
# It is kept when the run ends, so that a status need not load that again.


def summary_of_run(state: State) -> TaskSummary:
    steps, most = state.ledger.steps.values(), limits.attempts(state)
    bounds = {bound.measure: bound.limit for bound in limits.run_bounds(state)}
    made = sum(step.spent["dispatches"] for step in steps if isinstance(step.job, RunAgent))
    is_judged = state.ending or any(isinstance(step.job, RunCheck) and step.outcome for step in steps)
    return TaskSummary(
        ci=ci_state(state, state.candidate) if is_judged or state.landing.history else None,
        budgets={
            "attempts": BudgetUse(most.limit if most else None, made),
            "minutes": BudgetUse(bounds.get("minutes"), round(state.ledger.spent["minutes"], 4)),
            "tokens": BudgetUse(bounds.get("tokens"), state.ledger.spent["tokens"]),
        },
    )


def summary_before_start(program: State, task: Task) -> TaskSummary:
    layers = (
        orders.task_limits(program.owner.limits),
        task.limits,
        orders.task_config(program.spec.config, task).limits,
    )
    defaults = {"attempts": None, "minutes": limits.RUN_DEFAULTS["minutes"], "tokens": None}
    stated = {key: [limit for each in layers if (limit := getattr(each, key)) is not None] for key in defaults}
    return TaskSummary(ci=None, budgets={key: BudgetUse([*stated[key], defaults[key]][0], 0) for key in defaults})


# How a candidate stands with its required checks
#
# The four words are those of the decision schema. No agent has a say.


def ci_state(state: State, candidate: Candidate) -> CiState:
    checks = evidence.required_checks(state, candidate)
    if evidence.failures(state, candidate, checks):
        return "ci-blocked-with-cause"
    if not (checks or state.evidence.of(candidate).batch) or evidence.missing_checks(state, candidate):
        return "ci-unavailable-with-evidence"
    mended = (step.candidate for step in state.ledger.steps.values() if step.kind == "repair")
    return "ci-repaired-and-green" if any(evidence.failures(state, each, checks) for each in mended) else "ci-green"
