"""Checks on the base, which tell a failure that a builder can mend from one that no builder can.

Say that `test` needs a database which is not running. While the first builder works, the engine runs `test` on the
base, and its output says "connection refused". That alone proves nothing, since the goal may be to do without the
database. But when the builder's candidate fails with the same complaint, the run asks `environment` and pays nobody
else. Had the base only had failing tests, the work would have gone back to the builder as usual.
"""

from gatewright.core import branches, evidence, limits, moves, network
from gatewright.core.events import Event
from gatewright.core.jobs import Candidate, Checked, Obstacle, RunAgent, RunCheck
from gatewright.core.records import Feedback
from gatewright.core.state import State, Step, Visit
from gatewright.graph.shape import Check

GRACE_MINUTES = 2  # for which the candidate's checks may wait for the base's
COME_AND_GO = ("tool", "service", "host")


def beside_first_writer(state: State, visit: Visit) -> Event | None:
    """Start a check of gatewright.toml on the base, while the visit's agent makes the run's first change."""
    candidate = visit.candidate
    # A program checks its base before any task starts, and each later base is one that its queue has checked.
    if state.spec.member or state.landings or not (candidate.is_empty and state.shape.mends(visit.node)):
        return None
    is_writing = any(isinstance(step.job, RunAgent) and step.place == visit.place for step in state.running.values())
    if not is_writing or limits.out_of_time(state, visit.node):
        return None
    for check in state.shape.names:
        job = RunCheck(check, "base", may_recall=True)
        if state.base_check(check, candidate) is None and branches.has_room(state, visit, job):
            return moves.start(state, visit, job)
    return None


def has_overstayed(state: State, step: Step) -> bool:
    """Return whether a check that began beside a writer has outlasted it for too long. The base's tests may hang."""
    if not (isinstance(step.job, RunCheck) and step.job.may_recall):
        return False
    writers = [each for each in state.steps.values() if isinstance(each.job, RunAgent) and each.place == step.place]
    return step.spent["minutes"] > sum(each.spent["minutes"] for each in writers) + GRACE_MINUTES


def explain_failures(state: State, visit: Visit) -> Event | None:
    """Before failing work goes on, check the base, and ask a person if the check cannot work there either."""
    candidate = visit.candidate
    failed = evidence.failed_checks(state, candidate, evidence.required_checks(state, candidate))
    for check, result in failed.items():
        if hosts := network.refused_to_check(state, result):
            return network.ask(state, visit, check.label, hosts, result.output, *moves.rework(state, visit))
    for check, result in failed.items():
        if _needs_base(state, candidate, check, result):
            return moves.start(state, visit, RunCheck(check, "base"))
    for check, result in failed.items():
        if obstacle := _shared_obstacle(state, candidate, check, result):
            message = describe(state, check, result, obstacle)
            options = ["retry", *moves.rework(state, visit)]
            return moves.ask(state, visit, "environment", message, options, subject=obstacle.key)
    return None


def describe(state: State, check: Check, result: Checked, obstacle: Obstacle) -> str:
    what = "`setup`" if any(each.kind == "setup" for each in result.obstacles) else check.label
    headline = f"No builder is likely to get past {what}: it cannot work on {state.spec.target} as it stands."
    output = moves.explain(headline, [Feedback("Its output", result.output)])
    resume = f"gatewright resume {state.spec.member.program if state.spec.member else state.spec.name}"
    ways_on = [f"After a change to gatewright.toml: {resume} --reload"]
    if check == state.shape.test:
        ways_on.append(f"With another test command: {resume} --test CMD")
    return "\n".join([output, obstacle.remedy, *ways_on])


def _needs_base(state: State, candidate: Candidate, check: Check, result: Checked) -> bool:
    step = state.base_check(check, candidate)
    if step is None:
        return check in state.shape.names or bool(result.obstacles)
    if not isinstance(step.outcome, Checked) or _shared_obstacle(state, candidate, check, result):
        return False
    if step.opened >= state.checks[candidate.tree, check].opened:
        return False
    # The machine may have changed since, all the more if the result is from another run.
    return any(each.kind in COME_AND_GO or not step.outcome.fresh for each in _unanswered(state, result))


def _shared_obstacle(state: State, candidate: Candidate, check: Check, result: Checked) -> Obstacle | None:
    on_base = state.checked_on_base(check, candidate)
    keys = {each.key for each in on_base.obstacles} if on_base else set()
    return next((each for each in _unanswered(state, result) if each.key in keys), None)


def _unanswered(state: State, result: Checked) -> list[Obstacle]:
    if any(each.key in state.left_to_writer for each in result.obstacles):
        return []
    return list(result.obstacles)
