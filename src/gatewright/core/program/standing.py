"""Sums a task's run up for its program."""

from gatewright.core import concerns
from gatewright.core.decide import decide
from gatewright.core.events import Event, StepStarted
from gatewright.core.jobs import Job, Land, RunAgent, RunCheck, Seal, Wait, is_dispatch
from gatewright.core.limits import reserved
from gatewright.core.program import queue, summary
from gatewright.core.program.board import FINISHED
from gatewright.core.program.records import Stage, Standing, Tab, Want
from gatewright.core.state import State, Step, attempt_kind, derived


@derived
def standing_of(state: State, most_helpers: int) -> Standing:
    due = decide(state)
    stage = _stage(state, due)
    landing = state.landings[-1] if state.landings else None
    return Standing(
        stage=stage,
        tab=_tab(state, most_helpers),
        wants=want(state, due, most_helpers) if isinstance(due, StepStarted) else None,
        ticket=None if landing else queue.ticket(state),
        contested=() if landing else state.contested,
        helper_depth=max((step.usage.helpers.depth for step in state.steps.values()), default=0),
        told=state.told,
        launches=state.launches,
        landed=landing.commit if landing else None,
        tree=landing.candidate.tree if landing else None,
        replan=state.replan,
        has_yet_to_end=bool(landing and not state.ending),
        summary=summary.of_run(state) if landing or state.ending else None,
        concerns=tuple(concerns.of(state, state.latest)) if stage in FINISHED else (),
    )


def _stage(state: State, due: Event | None) -> Stage:
    if state.landings:
        return "landed"  # at once, so that the program's tip is never behind its branch
    if state.ending:
        if state.ending.outcome != "succeeded":
            return state.ending.outcome
        return "unchanged" if state.candidate.is_empty else "halted"  # a person refused it at a gate
    if state.stopping:
        return "stopping"
    if state.running or due:
        return "working"
    return "paused" if state.paused else "waiting" if state.questions else "working"


def want(state: State, event: StepStarted, most_helpers: int) -> Want:
    match job := event.job:
        case RunAgent():
            kind = attempt_kind(state, state.visits[event.node, event.copy])
            return Want(
                kind="agent",
                is_dispatch=True,
                estimate_usd=job.estimate_usd,
                unmetered=job.harness in state.unmetered,
                helpers=helpers_of(state, event.node, most_helpers),
                is_repair=kind == "repair",
                is_retry=kind == "retry",
            )
        case RunCheck():
            return Want(kind="check", is_dispatch=is_dispatch(job))
    return Want(kind="seal" if isinstance(job, Seal) else "land" if isinstance(job, Land) else "other")


def helpers_of(state: State, node: str, most_helpers: int) -> int:
    """How many of its harness's own sub-agents the node may have at once."""
    assert state.spec.member
    may_spawn = "spawn-agents" in state.shape.agents[node].capabilities
    return min(state.spec.member.team.max_concurrent, most_helpers) if may_spawn else 0


def _tab(state: State, most_helpers: int) -> Tab:
    def running(*kinds: type[Job]) -> list[Step]:
        return [step for step in state.running.values() if isinstance(step.job, kinds)]

    agents = running(RunAgent)
    helpers = sum(helpers_of(state, step.node, most_helpers) for step in agents)
    counted = [step for step in state.steps.values() if isinstance(step.job, RunAgent) and step.spent["dispatches"]]
    return Tab(
        usd=state.spent["usd"],
        tokens=int(state.spent["tokens"]),
        turns=int(state.spent["turns"]),
        dispatches=int(state.spent["dispatches"]),
        attempts=len(counted),
        actions=len(state.steps),
        repairs=sum(step.kind == "repair" for step in counted),
        retries=sum(step.kind == "retry" for step in counted),
        cpu_ms=state.resources.cpu_ms,
        disk_mib=state.resources.disk_mib,
        estimated=sum(step.estimated for step in counted),
        steps=len(state.running),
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
        memory_mib=sum(step.resources.memory_mib for step in state.running.values()),
    )
