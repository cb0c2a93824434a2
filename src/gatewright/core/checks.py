"""Runs the checks that a candidate lacks, and takes their edits into it."""

from collections.abc import Iterable, Sequence

from gatewright.core import branches, evidence, limits, loops, moves, routing
from gatewright.core.moves import Proposal
from gatewright.core.state import State, Step, Visit
from gatewright.events.events import Event
from gatewright.events.jobs import Candidate, Checked, Obstacle, RunAgent, RunCheck, Seal
from gatewright.events.records import Feedback
from gatewright.events.replies import Reply
from gatewright.graph.shape import HOOKS, Check

GRACE_MINUTES = 2  # for which the candidate's checks may wait for the base's
COME_AND_GO = ("tool", "service", "host")


def at_check(state: State, visit: Visit) -> Proposal:
    check, extras = state.shape.checks[visit.node], _extras_at_check(state, visit)
    if visit.step is None and (bound := limits.shortfall(state, visit.node)):
        return loops.at_limit(state, visit, bound)
    if step := gather(state, visit, extras):
        return step
    if visit.step is None:
        return moves.start(state, visit, RunCheck(check, "node"))
    if state.shape.is_required(visit.node) and (step := take_edits(state, visit, check)):
        return step
    result = visit.step.outcome
    assert isinstance(result, Checked)
    feedback = [evidence.from_check(state, visit.step)]
    if len(result.items) > evidence.MOST_ITEMS:
        return moves.blocked(state, visit, "failed", f"{visit.node} printed more than {evidence.MOST_ITEMS} items.")
    if result.passed:
        sent_back = pass_extras(state, visit) if extras else None
        return sent_back or routing.follow(state, visit, "pass", feedback, result.items)
    if not state.shape.is_required(visit.node) and (hosts := refused_to_check(state, result)):
        return ask_about_refused_step(state, visit, check.label, hosts, result.output)
    if not state.shape.is_required(visit.node) and _could_not_look(state, visit, result):
        return moves.blocked(state, visit, "failed", moves.explain(f"Check {visit.node} gave no answer.", feedback))
    feedback += evidence.failures(state, visit.candidate, extras)
    explanation = explain_failures(state, visit) if state.shape.is_required(visit.node) else None
    return explanation or routing.follow(state, visit, "fail", feedback, result.items)


def _extras_at_check(state: State, visit: Visit) -> list[Check]:
    """Return the checks that run along with this node's. They go with the tests, once those have the whole work."""
    shape, check = state.shape, state.shape.checks[visit.node]
    runs_the_tests = shape.is_required(visit.node) and shape.test in (check, None)
    has_writer = state.evidence_of(visit.candidate).writer is not None
    if not (runs_the_tests and has_writer and branches.holds_all_the_work(state, visit)):
        return []
    return [extra for extra in evidence.extra_checks(state, visit.candidate) if extra != check]


def _could_not_look(state: State, visit: Visit, result: Checked) -> bool:
    """grep exits 1 for "no" and 2 for an error. A pipe hides that, so a "no" that ends the run must also be silent."""
    ends_clean = any(state.shape.is_success(edge.to) for edge in state.shape.selected(visit.node, "fail"))
    return result.code not in (0, 1) or (result.code == 1 and result.complained and ends_clean)


def gather(state: State, visit: Visit, checks: Iterable[Check]) -> Event | None:
    """Return the next step, until each check has a result on the candidate and has no edits left to take.

    A failure stops none of the others, so that one round hears of every failure.
    """
    for check in checks:
        if state.checked(check, visit.candidate.tree) is None:
            return moves.start(state, visit, RunCheck(check, "evidence"))
        if step := take_edits(state, visit, check):
            return step
    return None


def take_edits(state: State, visit: Visit, check: Check) -> Event | None:
    """Return the next step towards making a check's edits the candidate, if it has made any that may be."""
    candidate = visit.candidate
    # A branch that changed its own copy would have to be merged, and the merge would have no reviews.
    is_only_copy = not visit.copy and branches.holds_all_the_work(state, visit)
    if not (is_only_copy and (job := evidence.edits_to_take(state, candidate, check))):
        return None
    if state.base_check(check, candidate) is None:
        return moves.start(state, visit, RunCheck(check, "base"))
    return moves.start(state, visit, job)


def pass_extras(state: State, visit: Visit) -> Proposal:
    """Run the checks that no node of the graph runs, and send the work back if one fails."""
    candidate, extras = visit.candidate, evidence.extra_checks(state, visit.candidate)
    if step := gather(state, visit, extras):
        return step
    if candidate.secrets:  # a check's edits have brought it in
        return routing.send_back(state, visit, "failed", evidence.flaws(candidate))
    if not evidence.failures(state, candidate, extras):
        return None
    everything = list(dict.fromkeys([*state.shape.given, *extras]))
    if step := gather(state, visit, everything) or explain_failures(state, visit):
        return step
    return routing.send_back(state, visit, "failed", evidence.failures(state, candidate, everything))


def seal(state: State, visit: Visit, onto: str | None = None) -> Event:
    """Start building the commit that would land. The hooks have the last word on its message."""
    hooks = state.checked(HOOKS, visit.candidate.tree)
    return moves.start(state, visit, Seal(onto, hooks.message if hooks else None))


# Checks on the base, which tell a failure that a builder can mend from one that no builder can.
#
# Say that `test` needs a database which is not running. While the first builder works, the engine runs `test` on the
# base, and its output says "connection refused". That alone proves nothing, since the goal may be to do without the
# database. But when the builder's candidate fails with the same complaint, the run asks `environment` and pays nobody
# else. Had the base only had failing tests, the work would have gone back to the builder as usual.


def beside_first_writer(state: State, visit: Visit) -> Event | None:
    """Start a check of gatewright.toml on the base, while the visit's agent makes the run's first change."""
    candidate = visit.candidate
    # A program checks its base before any task starts, and each later base is one that its queue has checked.
    if state.spec.member or state.landings or not (candidate.is_empty and state.shape.can_fix(visit.node)):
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
        if hosts := refused_to_check(state, result):
            return ask_about_hosts(state, visit, check.label, hosts, result.output, *moves.rework(state, visit))
    for check, result in failed.items():
        if _needs_base(state, candidate, check, result):
            return moves.start(state, visit, RunCheck(check, "base"))
    for check, result in failed.items():
        if obstacle := _shared_obstacle(state, candidate, check, result):
            message = describe_obstacle(state, check, result, obstacle)
            options = ["retry", *moves.rework(state, visit)]
            return moves.ask(state, visit, "environment", message, options, subject=obstacle.key)
    return None


def describe_obstacle(state: State, check: Check, result: Checked, obstacle: Obstacle) -> str:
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


# Asks a person about the hosts that the sandbox refused to a step that then failed.


def refused_to_check(state: State, result: Checked) -> tuple[str, ...]:
    """Return the refused hosts, apart from those for which a person has already sent the work back."""
    refusals = (each for each in result.obstacles if each.kind == "network")
    return tuple(each.subject for each in refusals if each.key not in state.left_to_writer)


def may_have_stopped(reply: Reply) -> bool:
    """Return whether a refusal could be why a dispatch failed. One that has had answers did reach its provider."""
    if reply.ending in ("offline", "unavailable"):
        return bool(reply.refused_hosts) and not (reply.ending == "offline" and reply.usage.turns)
    return bool(reply.refused_hosts) and reply.ending == "crashed"


def describe_refusal(what: str, hosts: Sequence[str], output: str) -> str:
    headline = f"{what} failed after the sandbox refused it a connection to {', '.join(hosts)}."
    advice = "Allow only hosts that you would trust with this repository's code. Its later runs may reach them too."
    return "\n".join([moves.explain(headline, [Feedback("Its output", output)]), advice])


def ask_about_hosts(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str, *more: str) -> Event:
    message = describe_refusal(what, hosts, output)
    return moves.ask(state, visit, "network", message, ["allow", "retry", *more], subject=" ".join(hosts), hosts=hosts)


def ask_about_refused_step(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str) -> Event:
    """Ask, or once a person has answered, start the visit's step again."""
    return moves.repeat(visit, "blocked", 0, output) or ask_about_hosts(state, visit, what, hosts, output)
