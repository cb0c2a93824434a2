"""These rules say which checks to run on a candidate, and what follows from their results.

A check runs for one of three purposes. A check *node* of the graph runs its command, and routes by the result. Other
nodes gather *evidence*: the required checks that their candidate has no result for yet. And a check on the *base* tells
a failure that a builder can mend from one that no builder can.

Say that `test` needs a database which is not running. While the first builder works, the engine runs `test` on the
base, and its output says "connection refused". That alone proves nothing, since the goal may be to do without the
database. But when the builder's candidate fails with the same complaint, the run asks `environment` and pays nobody
else. Had the base only had failing tests, the work would have gone back to the builder as usual.
"""

from collections.abc import Iterable, Sequence
from typing import Literal

from gatewright.core import branches, concerns, evidence, limits, loops, moves, old_failures, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Event
from gatewright.events.jobs import Candidate, Checked, Obstacle, RunAgent, RunCheck
from gatewright.events.records import Feedback
from gatewright.graph.shape import Check
from gatewright.run_name import RunName

GRACE_MINUTES = 2  # for which the candidate's checks may wait for the base's
MAY_COME_AND_GO = ("tool", "service", "host")  # kinds of obstacle


def at_check(state: State, visit: Visit) -> Proposal:
    """Run a check node's command, and follow the edge that its result selects."""
    check, extras = state.shape.checks[visit.node], _extras_at_check(state, visit)
    is_required = state.shape.is_required(visit.node)
    if visit.step is None and (bound := limits.shortfall(state, visit.node)):
        return loops.at_limit(state, visit, bound)
    if step := gather(state, visit, extras):
        return step
    if visit.step is None:
        return _start(state, visit, check, "node")
    if is_required and (step := _take_edits(state, visit, check)):
        return step

    result = visit.step.outcome
    assert isinstance(result, Checked)
    feedback = [evidence.from_check(state, visit.step)]
    if check.patch:
        return _after_patch(state, visit, result, feedback[0])
    if len(result.items) > evidence.MOST_ITEMS:
        return moves.blocked(state, visit, "failed", f"{visit.node} printed more than {evidence.MOST_ITEMS} items.")
    if result.passed:
        sent_back = enforce_extra_checks(state, visit) if extras else None
        return sent_back or routing.follow(state, visit, "pass", feedback, result.items)

    if is_required:
        if explanation := explain_failures(state, visit):
            return explanation
    elif hosts := refused_hosts(state, result):
        return ask_about_refused_step(state, visit, check.label, hosts, result.output)
    elif _gave_no_answer(state, visit, result):
        return moves.blocked(state, visit, "failed", moves.explain(f"Check {visit.node} gave no answer.", feedback))
    feedback += evidence.failures(state, visit.candidate, extras)
    return routing.follow(state, visit, "fail", feedback, result.items)


def _start(state: State, visit: Visit, check: Check, purpose: Literal["node", "evidence"]) -> Event:
    """Start a check. It may do two of its runs side by side, if there is room and no other branch or task wants it."""
    is_alone = len(state.work.visits) == 1 and not (state.lead or state.spec.member)
    has_room = is_alone and branches.checks_running(state) + 2 <= state.spec.config.check_parallel
    return moves.start(state, visit, RunCheck(check, purpose, width=2 if has_room and state.spec.has_tests else 1))


def _after_patch(state: State, visit: Visit, result: Checked, feedback: Feedback) -> Proposal:
    """Send a patch on with what its tests prove. Of one that fails, only that fact goes on."""
    if hosts := refused_hosts(state, result):
        return ask_about_refused_step(state, visit, state.shape.checks[visit.node].label, hosts, result.output)
    if not result.passed:
        return routing.follow(state, visit, "fail", [Feedback(f"{feedback.title}, so that patch is out")])
    patch = state.shape.checks[visit.node].patch
    noted = (concerns.as_feedback(each) for each in result.concerns)
    about_patch = [Feedback(f"A concern about {patch}. {each.title}", each.text) for each in noted]
    return routing.follow(state, visit, "pass", [feedback, *about_patch])


def has_only_failed_patches(state: State, visit: Visit) -> bool:
    """Return whether the work has come here from checks of patches alone, and each of those has failed."""
    edges, checks = [state.shape.edges[edge] for edge in visit.edges], state.shape.checks
    of_patches = [edge for edge in edges if edge.source in checks and checks[edge.source].patch]
    is_a_judge = state.shape.agents[visit.node].is_critic
    return is_a_judge and bool(edges) and of_patches == edges and all(edge.result == "fail" for edge in edges)


def _extras_at_check(state: State, visit: Visit) -> list[Check]:
    """Return the checks that run along with this node's. They go with the tests, once those have the whole work."""
    shape, check = state.shape, state.shape.checks[visit.node]
    runs_the_tests = shape.is_required(visit.node) and shape.test in (check, None)
    has_writer = state.evidence.of(visit.candidate).writer is not None
    if not (runs_the_tests and has_writer and branches.holds_all_the_work(state, visit)):
        return []
    return [extra for extra in evidence.extra_checks(state, visit.candidate) if extra != check]


def _gave_no_answer(state: State, visit: Visit, result: Checked) -> bool:
    """Return whether a check that only chooses a way has failed to run, as opposed to saying no.

    grep exits 1 for "no" and 2 for an error. A pipe hides that, so a "no" that ends the run must also be silent.
    """
    if result.code not in (0, 1):
        return True
    ends_the_run = any(state.shape.is_success(edge.to) for edge in state.shape.selected(visit.node, "fail"))
    return result.code == 1 and result.only_stderr and ends_the_run


# Gathering evidence


def start_missing(state: State, visit: Visit, checks: Iterable[Check]) -> Event | None:
    """Start the first of the checks that has no result on the candidate."""
    for check in checks:
        if state.evidence.checked(check, visit.candidate.tree) is None:
            return _start(state, visit, check, "evidence")
    return None


def gather(state: State, visit: Visit, checks: Iterable[Check]) -> Event | None:
    """Return the next step, until each check has a result on the candidate and has no edits left to take.

    A failure stops none of the others, so that one round hears of every failure.
    """
    for check in checks:
        if step := start_missing(state, visit, [check]) or _take_edits(state, visit, check):
            return step
    return None


def _take_edits(state: State, visit: Visit, check: Check) -> Event | None:
    """Return the next step towards making a check's edits the candidate, if it has made any that may be taken."""
    # A branch that changed its own copy would have to be merged, and the merge would have no reviews.
    if visit.copy or not branches.holds_all_the_work(state, visit):
        return None
    job = evidence.edits_to_take(state, visit.candidate, check)
    if job is None:
        return None
    if state.evidence.base_check(check, visit.candidate) is None:
        return moves.start(state, visit, RunCheck(check, "base"))  # to learn which of the edits are old ones
    return moves.start(state, visit, job)


def enforce_extra_checks(state: State, visit: Visit) -> Proposal:
    """Return the next event for the checks that no node of the graph runs, or None once they have all passed.

    That event starts a check, or sends the work back for one that has failed.
    """
    candidate = visit.candidate
    extras = evidence.extra_checks(state, candidate)
    if step := gather(state, visit, extras):
        return step
    if candidate.secrets:  # a check's edits have brought it in
        return routing.send_back(state, visit, "failed", evidence.flaws(candidate))
    if not evidence.failures(state, candidate, extras):
        return None
    with_tests = list(dict.fromkeys([*state.shape.checks_outside_graph, *extras]))
    if step := gather(state, visit, with_tests) or explain_failures(state, visit):
        return step
    return routing.send_back(state, visit, "failed", evidence.failures(state, candidate, with_tests))


# Checking the base


def check_base_beside_writer(state: State, visit: Visit) -> Event | None:
    """Start a check of gatewright.toml on the base, while the visit's agent makes the run's first change."""
    candidate = visit.candidate
    if state.spec.member:
        return None  # its program has checked the first base, and the queue has checked each later one
    if state.landing.history or not (state.is_untouched(candidate) and state.shape.can_fix(visit.node)):
        return None
    here = (step for step in state.ledger.running.values() if step.place == visit.place)
    is_writing = any(isinstance(step.job, RunAgent) for step in here)
    if not is_writing or limits.out_of_time(state, visit.node):
        return None
    for check in state.shape.configured_checks:
        job = RunCheck(check, "base", may_recall=True)
        if state.evidence.base_check(check, candidate) is None and branches.has_room(state, visit, job):
            return moves.start(state, visit, job)
    return None


def has_outlasted_writer(state: State, step: Step) -> bool:
    """Return whether a check that began beside a writer has outlasted it for too long. The base's tests may hang."""
    if not (isinstance(step.job, RunCheck) and step.job.may_recall):
        return False
    here = (each for each in state.ledger.steps.values() if each.place == step.place)
    writers_minutes = sum(each.spent["minutes"] for each in here if isinstance(each.job, RunAgent))
    return step.spent["minutes"] > writers_minutes + GRACE_MINUTES


def explain_failures(state: State, visit: Visit) -> Event | None:
    """Before failing work goes on, check the base, and ask a person if the failure is none of the change's doing."""
    candidate = visit.candidate
    if state.spec.is_review:
        return None  # it may be running in CI, where there is nobody to ask
    failed = evidence.failed_required_checks(state, candidate)
    for check, result in failed.items():
        if hosts := refused_hosts(state, result):
            return _ask_about_hosts(state, visit, check.label, hosts, result.output, *moves.rework_option(state, visit))
    for check, result in failed.items():
        if _needs_base(state, candidate, check, result):
            return moves.start(state, visit, RunCheck(check, "base"))
    for check, result in failed.items():
        if obstacle := _obstacle_on_base_too(state, candidate, check, result):
            message = describe_obstacle(state, check, result, obstacle)
            options = ["retry", *moves.rework_option(state, visit)]
            return moves.ask(state, visit, "environment", message, options, subject=obstacle.key)
    return old_failures.ask_if_left_alone(state, visit)


def describe_obstacle(state: State, check: Check, result: Checked, obstacle: Obstacle) -> str:
    what = "`setup`" if any(each.kind == "setup" for each in result.obstacles) else check.label
    headline = f"No builder is likely to get past {what}: it cannot work on {state.spec.target} as it stands."
    output = moves.explain(headline, [Feedback("Its output", result.output)])
    resume = f"gatewright resume {RunName.parse(state.spec.name).head}"
    ways_on = [f"After a change to gatewright.toml: {resume} --reload"]
    if check == state.shape.test:
        ways_on.append(f"With another test command: {resume} --test CMD")
    return "\n".join([output, obstacle.remedy, *ways_on])


def _needs_base(state: State, candidate: Candidate, check: Check, result: Checked) -> bool:
    """Return whether the check has to run on the base, perhaps again, to explain this failure."""
    on_base = state.evidence.base_check(check, candidate)
    if on_base is None:
        # A check with results by test has made that comparison itself.
        return (check in state.shape.configured_checks and not result.tests) or bool(result.obstacles)
    if not isinstance(on_base.outcome, Checked) or _obstacle_on_base_too(state, candidate, check, result):
        return False
    if on_base.opened >= state.evidence.checks[candidate.tree, check].opened:
        return False
    # The machine may have changed since, all the more if the result was recalled from another run.
    was_recalled = not on_base.outcome.fresh
    return any(was_recalled or each.kind in MAY_COME_AND_GO for each in _open_obstacles(state, result))


def _obstacle_on_base_too(state: State, candidate: Candidate, check: Check, result: Checked) -> Obstacle | None:
    on_base = state.evidence.checked_on_base(check, candidate)
    keys = {each.key for each in on_base.obstacles} if on_base else set()
    return next((each for each in _open_obstacles(state, result) if each.key in keys), None)


def _open_obstacles(state: State, result: Checked) -> list[Obstacle]:
    """Return the result's obstacles, unless a person has said that one of them is for the writer to mend."""
    if any(each.key in state.owner.left_to_writer for each in result.obstacles):
        return []
    return list(result.obstacles)


# Hosts that the sandbox has refused


def refused_hosts(state: State, result: Checked) -> tuple[str, ...]:
    """Return the hosts that a check was refused, apart from those for which a person has sent the work back."""
    refusals = (each for each in result.obstacles if each.kind == "network")
    return tuple(each.subject for each in refusals if each.key not in state.owner.left_to_writer)


def describe_refusal(what: str, hosts: Sequence[str], output: str) -> str:
    headline = f"{what} failed after the sandbox refused it a connection to {', '.join(hosts)}."
    advice = "Allow only hosts that you would trust with this repository's code. Its later runs may reach them too."
    return "\n".join([moves.explain(headline, [Feedback("Its output", output)]), advice])


def ask_about_refused_step(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str) -> Event:
    """Ask whether to allow the hosts. Once a person has answered, start the visit's step again."""
    return moves.repeat_if_granted(visit, output) or _ask_about_hosts(state, visit, what, hosts, output)


def _ask_about_hosts(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str, *more: str) -> Event:
    message = describe_refusal(what, hosts, output)
    return moves.ask(state, visit, "network", message, ["allow", "retry", *more], subject=" ".join(hosts), hosts=hosts)
