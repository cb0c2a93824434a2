"""These functions say what is known for and against a candidate, mostly as the feedback that an agent would get.

Three things count against a candidate, and `defects` lists them all. A *flaw* is what git alone shows, such as a
conflict. A *failure* is a required check that did not pass on its tree. A *failed review* is a required critic's
verdict on its commit. A *concern* does not count against it, and is in `concerns.py`.
"""

import re
from collections.abc import Iterable
from typing import Literal

from gatewright.core import reviews, scope
from gatewright.core.state import State, Step, Visit
from gatewright.events.config import TEAM_BRIEFER
from gatewright.events.jobs import Candidate, Checked, Clash, Edits, RunCheck, TakeEdits, Worked
from gatewright.events.records import Feedback
from gatewright.events.replies import Reply
from gatewright.graph.document import Agent, Gate
from gatewright.graph.shape import HOOKS, Check
from gatewright.text import some

MOST_ITEMS = 50  # that one step may split the work into
MOST_NAMED = 20  # tests, in one line of feedback
MOST_EDIT_PASSES = 2  # of one check, between one writer's work and the next


# The required checks


def required_checks(state: State, candidate: Candidate, before: Gate | None = None) -> list[Check]:
    """Return all that must pass on the candidate, in the order in which to run them.

    With `before`, leave out the checks that the graph puts behind that gate. A commit that lands as part of a batch is
    never the target's tip, so it is spared the checks that have passed on the batch's last commit.
    """
    required = dict.fromkeys([*extra_checks(state, candidate), *state.shape.required_checks(before)])
    known = state.evidence.of(candidate)
    if known.batch is None or known.batch.commit == known.sealed:
        return list(required)
    passed = [Check(each.command) for each in known.batch.checks]
    return [check for check in required if check not in passed]


def extra_checks(state: State, candidate: Candidate) -> list[Check]:
    """Return the required checks that the graph knows nothing of: hooks, named checks and a task's own.

    They run before the tests, since they are the ones that tend to edit files.
    """
    hooks = [HOOKS] if state.spec.has_hooks and not candidate.is_empty else []
    return [*hooks, *(check for check in state.shape.checks_outside_graph if check != state.shape.test)]


def name_of(state: State, check: Check) -> str | None:
    return "hooks" if check == HOOKS else state.shape.configured_checks.get(check)


def missing_checks(state: State, candidate: Candidate) -> list[Check]:
    checks = required_checks(state, candidate)
    return [check for check in checks if state.evidence.checked(check, candidate.tree) is None]


def failed_checks(state: State, candidate: Candidate, checks: Iterable[Check]) -> dict[Check, Checked]:
    results = {check: state.evidence.checked(check, candidate.tree) for check in checks}
    return {check: result for check, result in results.items() if result and not result.passed}


def failed_required_checks(state: State, candidate: Candidate) -> dict[Check, Checked]:
    return failed_checks(state, candidate, required_checks(state, candidate))


def fails_on_base(state: State, candidate: Candidate, check: Check) -> bool:
    if state.landing.history or check not in state.shape.configured_checks:
        return False  # once a run has landed, the base holds its work
    result = state.evidence.checked_on_base(check, candidate)
    return result is not None and not result.passed


# The required reviews


def failed_reviews(state: State, candidate: Candidate) -> list[Step]:
    return [step for node in state.shape.required_reviews() for step in _reviews(state, candidate, node, "fail")]


def missing_reviews(state: State, candidate: Candidate, before: Gate | None = None) -> list[str]:
    """Return the required critics that have given no usable verdict on the candidate, or on one of their items."""
    if state.landing.after_success:
        return []  # the target's tip is other people's work too, and only the checks are asked of it

    def is_complete(critic: str) -> bool:
        copies = sum(node == critic for node, _ in state.evidence.of(candidate).reviews)
        return copies > 0 and len(_reviews(state, candidate, critic, "pass", "fail")) == copies

    return [critic for critic in state.shape.required_reviews(before) if not is_complete(critic)]


def _reviews(state: State, candidate: Candidate, critic: str, *verdicts: str) -> list[Step]:
    own = [step for step in state.evidence.of(candidate).reviews.values() if step.node == critic]
    return [step for step in own if step.verdict in verdicts and not malformation(state, step)]


# What counts against a candidate


def defects(state: State, candidate: Candidate) -> list[Feedback]:
    failing = failures(state, candidate, required_checks(state, candidate))
    return [*flaws(candidate), *failing, *map(from_agent, failed_reviews(state, candidate))]


def flaws(candidate: Candidate) -> list[Feedback]:
    """Return what git alone shows to be wrong."""
    found = [
        (candidate.conflicts, "These files conflict with other work that was merged in", "Resolve each conflict."),
        (
            candidate.out_of_scope,
            "These paths may not be changed",
            f"Restore them as they are in {candidate.last_in_scope}.",
        ),
        (
            candidate.oversized,
            "These paths are too large to be part of a change, and were left out",
            "Do not create them, or add them to .gitignore.",
        ),
        (
            candidate.secrets,
            "A secret may not be part of a change",
            "Look for [secret-removed-NAME], which has taken the value's place, and take that out. Read the variable "
            "when the code runs, or use a made-up value.",
        ),
    ]
    return [Feedback(title, "\n".join([*paths, "", remedy])) for paths, title, remedy in found if paths]


def failures(state: State, candidate: Candidate, checks: Iterable[Check]) -> list[Feedback]:
    failed = failed_checks(state, candidate, checks)
    return [from_check(state, state.evidence.checks[candidate.tree, check]) for check in failed]


def verification(state: State, candidate: Candidate) -> Literal["pass", "fail"] | None:
    """Return the verdict of the required checks and reviews together, once there is one."""
    if failed_required_checks(state, candidate) or failed_reviews(state, candidate):
        return "fail"
    if missing_checks(state, candidate) or missing_reviews(state, candidate):
        return None
    return "pass" if state.shape.required_checks() or state.shape.required_reviews() else None


# What is wrong with an agent's result


def has_handed_in_same_work(state: State, visit: Visit) -> bool:
    """Return whether a node that had its work returned has handed in the same again."""
    shape, candidate = state.shape, visit.candidate
    outcome = visit.step.outcome if visit.step else None
    if not (visit.returned and isinstance(outcome, Worked)) or has_new_message_for_hooks(state, visit):
        return False
    if shape.edits(visit.node):
        is_an_old_failure = candidate.tree in state.evidence.faulted and not flaws(candidate)
        return shape.can_fix(visit.node) and (candidate == visit.on_arrival or is_an_old_failure)
    was_declined = any(isinstance(shape.nodes[shape.edges[edge].source], Gate) for edge in visit.edges)
    has_same_reports = outcome.digest != "" and outcome.digest == visit.digest_on_arrival
    return was_declined and has_same_reports and not shape.agents[visit.node].is_critic


def came_back_for_checks(state: State, visit: Visit) -> bool:
    """Return whether failed checks are the only reason why the work was returned."""
    steps = (state.ledger.steps[item.step] if item.step else None for item in visit.feedback)
    return visit.returned and bool(visit.feedback) and all(step and isinstance(step.job, RunCheck) for step in steps)


def has_new_message_for_hooks(state: State, visit: Visit) -> bool:
    """Return whether the hooks refused the work, perhaps for its commit message alone, and that has changed since."""
    if state.work.commit_message == visit.message_on_arrival:
        return False
    if state.evidence.of(visit.on_arrival).hook_refused_at is not None:
        return True
    outcomes = (state.ledger.steps[item.step].outcome for item in visit.feedback if item.step)
    return any(isinstance(outcome, Checked) and outcome.refused_by for outcome in outcomes)


def malformation(state: State, step: Step) -> str:
    """Return what is wrong with the form of an agent's result, or an empty string."""
    assert isinstance(step.outcome, Worked)
    node, reply = state.shape.agents[step.node], step.outcome.reply
    verdicts = state.shape.verdicts(node)
    problems = [_team_fault(state, node, reply)]
    if state.shape.needs_verdict(node) and reply.verdict not in verdicts:
        if reply.verdict:
            problems.append(f"The verdict {reply.verdict!r} is not allowed.")
        else:
            problems.append("There was no structured verdict.")
        problems += [reply.problem, f"It must be one of: {', '.join(verdicts)}."]
    elif state.shape.fans_out(node.id) and (reply.problem or len(reply.items) > MOST_ITEMS):
        problems.append(reply.problem or f"There are more than {MOST_ITEMS} items.")
    for report in state.shape.reports(node):
        if report.mandatory and report_name(report.name, step.copy) not in step.outcome.reports:
            problems.append(f"The report {report.name} was not written under $GATEWRIGHT_OUT.")
    for name, sections in step.outcome.lacking.items():
        if sections:
            problems.append(f"{name} lacks these headings: {', '.join(sections)}.")
    if step.outcome.plan_faults:
        problems.append(f"The plan in {state.shape.plan} cannot be used.\n{step.outcome.plan_faults}")
    return " ".join(filter(None, problems))


def _team_fault(state: State, node: Agent, reply: Reply) -> str:
    """Return how a result falls short of the team that a task's spec asks for, or an empty string."""
    if state.spec.member is None:
        return ""
    team = state.spec.member.team
    if node.id == TEAM_BRIEFER and len(reply.items) > team.most_dispatched:
        return f"It lists {len(reply.items)} briefs, and the team has room for {team.most_dispatched}."
    if "spawn-agents" in node.capabilities and not state.ledger.helpers_started:
        return f"No sub-agent was started, and a {team.mode} team needs at least one."
    return ""


def report_name(name: str, copy: int) -> str:
    """Return the name under which a report is kept. Copies of a node would otherwise write over each other."""
    return f"item-{copy}/{name}" if copy else name


def declared_name(report: str) -> str:
    """Return the graph's own name for a report that is kept under this one."""
    return re.sub(r"^item-\d+/", "", report)


# A check's edits
#
# A formatter that mends a file has found a fault, whatever its exit code. Its edits become the next candidate at no
# model cost, and that is checked again. What the check also does to the base, such as stamping the time, is left out.


def edits_to_take(state: State, candidate: Candidate, check: Check) -> TakeEdits | None:
    result, known = state.evidence.checked(check, candidate.tree), state.evidence.of(candidate)
    if not (result and result.edits and _may_be_edited(state, candidate)):
        return None
    if check in known.checks_without_new_edits or known.edits_taken[check] >= MOST_EDIT_PASSES:
        return None
    barred = _barred_edits(state, candidate, check, result.edits)
    if not (result.passed or check in extra_checks(state, candidate)):
        # A test that fails may not have got as far as putting back a file that it had changed.
        barred |= set(result.edits.paths) - set(result.edits.of_the_change)
    paths = tuple(path for path in result.edits.paths if path not in barred)
    if not paths:
        return None
    on_base = state.evidence.checked_on_base(check, candidate)
    edited_base = on_base.edits.commit if on_base and on_base.edits else None
    return TakeEdits(check, result.edits.commit, paths, edited_base)


def _may_be_edited(state: State, candidate: Candidate) -> bool:
    """Return whether a check may edit the candidate. It runs the writer's code, so not once that is accepted."""
    known = state.evidence.of(candidate)
    if known.approval or known.land_request or state.landing.is_queued or state.lead or state.spec.is_review:
        return False
    return not (candidate.is_empty or flaws(candidate))


def _barred_edits(state: State, candidate: Candidate, check: Check, edits: Edits) -> set[str]:
    """Return the edited paths that some writer may not see or change. A check may not change them for it."""
    barred = set(scope.ungranted(state.spec, state.owner.granted, scope.out_of_scope(state.spec, edits.paths)))
    if hidden := hidden_from_writers(state):
        # The writer's code could copy a hidden file into the change, where the writer would read it.
        is_formatter = check in extra_checks(state, candidate)
        allowed = edits.of_the_change if is_formatter else ()
        barred |= {path for path in edits.paths if path not in allowed or scope.matcher(hidden)(path)}
    return barred


def hidden_from_writers(state: State) -> list[str]:
    writers = (node for node in state.shape.dispatched_agents.values() if node.edits)
    return [pattern for node in writers for pattern in state.spec.config.hidden_from(node)]


def edits_left_out(state: State, candidate: Candidate, check: Check) -> list[str]:
    """Return the files that the check rewrites because of the change, and that the candidate still has as they were."""
    known = state.evidence
    result = known.checked(check, candidate.tree)
    if candidate.is_empty or not (result and result.edits):
        return []
    new = [path for path in result.edits.paths if (check, path) not in known.nothing_new_to_rewrite]
    return [path for path in new if path in result.edits.of_the_change or (check, path) not in known.rewritten_on_base]


# Evidence in words


def from_check(state: State, step: Step) -> Feedback:
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    result = step.outcome
    title, text = headline(state, step), result.output
    if only_routes(state, step) and (meaning := state.shape.nodes[step.node].description):
        return Feedback(title, f"{meaning}\n{text}", step.id)
    if result.passed:
        return Feedback(title, "\n".join([*_what_tests_prove(result), text]), step.id)
    if result.has_only_old_failures:
        title += ". Each test that fails also fails on the base, without this change"
    elif result.tests is None and fails_on_base(state, step.candidate, step.job.check):
        title += ". It also fails on the base, without this change, so some failures may be old ones"
    if (clash := state.evidence.of(step.candidate).clash) and clash.commit:
        title += f". {describe_clash(clash)}"
    if result.edits and not hidden_from_writers(state):
        text += f"\nIt rewrote {', '.join(result.edits.paths[:10])}. To see how: git show {result.edits.commit}"
    return Feedback(title, text, step.id)


def describe_clash(clash: Clash) -> str:
    assert clash.commit
    source = f"{clash.run}, in " if clash.run else ""
    return f"The change clashes with {source}commit {clash.commit[:10]} ({clash.subject}), and passes without that"


def _what_tests_prove(result: Checked) -> list[str]:
    names = [*result.tests.proven, *result.tests.fixed] if result.tests else []
    proving = f"These fail without the change: {some(names, MOST_NAMED)}" if names else ""
    return [line for line in (result.proof, proving) if line]


def headline(state: State, step: Step) -> str:
    """Return a line that says how a check ended."""
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    if step.outcome.refused_by:
        return f"The repository's {step.outcome.refused_by} hook refused the commit"
    subject = "The commit hooks" if step.job.check == HOOKS else step.job.check.label
    return f"{subject} {describe(state, step)}"


def describe(state: State, step: Step) -> str:
    """Return how a check ended, in words that follow its name."""
    result = step.outcome
    assert isinstance(result, Checked)
    if only_routes(state, step) and (result.passed or result.code in (0, 1)):
        return f"answered {'yes' if result.passed else 'no'}"
    if result.passed:
        apart_from = ", apart from accepted failures" if result.tests and result.tests.known else ""
        return "passed on a retry, so it is flaky" if result.flaky else f"passed{apart_from}"
    if result.code is None:
        return "ran out of time"
    if result.code < 0:
        return f"was killed by signal {-result.code}"
    return f"failed (exit {result.code})" if result.code else "failed"


def only_routes(state: State, step: Step) -> bool:
    """Return whether the step is a check that chooses a way through the graph, and says nothing against the work."""
    is_node = isinstance(step.job, RunCheck) and step.job.purpose == "node" and not step.job.check.patch
    return is_node and not state.shape.is_required(step.node)


def from_agent(step: Step) -> Feedback:
    assert step.reply
    findings = [f"- {reviews.in_words(finding)}" for finding in step.reply.findings]
    text = "\n".join([step.reply.summary, *findings]).strip()
    title = f"The verdict of {step.label} was {step.verdict}" if step.verdict else f"{step.label} is done"
    return Feedback(title, text, step.id)
