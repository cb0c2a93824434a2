"""What is known for and against a candidate, put as the feedback that a worker would get."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.state import State, Step, Visit
from gatewright.events.jobs import Candidate, Checked, Edits, RunCheck, TakeEdits, Worked
from gatewright.events.receipt import Concern
from gatewright.events.records import Feedback
from gatewright.graph.document import Gate
from gatewright.graph.shape import HOOKS, Check
from gatewright.programs import teams

MOST_ITEMS = 50
MOST_PASSES = 2  # of one check, between one writer's work and the next


def required_checks(state: State, candidate: Candidate, before: Gate | None = None) -> list[Check]:
    """Return all that must pass on the candidate, in the order in which to run them."""
    return list(dict.fromkeys([*extra_checks(state, candidate), *state.shape.required_checks(before)]))


def extra_checks(state: State, candidate: Candidate) -> list[Check]:
    """Return the required checks that the graph knows nothing of: hooks, named checks and a task's own.

    They run before the tests, since they are the ones that tend to edit files.
    """
    hooks = [HOOKS] if state.spec.has_hooks and not candidate.is_empty else []
    return [*hooks, *(check for check in state.shape.given if check != state.shape.test)]


def hidden_from_writers(state: State) -> list[str]:
    writers = (node for node in state.shape.dispatched_agents.values() if node.edits)
    return [pattern for node in writers for pattern in state.spec.config.hidden_from(node)]


def name_of(state: State, check: Check) -> str | None:
    return "hooks" if check == HOOKS else state.shape.names.get(check)


def defects(state: State, candidate: Candidate) -> list[Feedback]:
    failing = failures(state, candidate, required_checks(state, candidate))
    return [*flaws(candidate), *failing, *map(from_agent, failed_reviews(state, candidate))]


def failed_reviews(state: State, candidate: Candidate) -> list[Step]:
    return [step for node in state.shape.required_reviews() for step in _reviews(state, candidate, node, "fail")]


def missing_checks(state: State, candidate: Candidate) -> list[Check]:
    return [check for check in required_checks(state, candidate) if state.checked(check, candidate.tree) is None]


def missing_reviews(state: State, candidate: Candidate, before: Gate | None = None) -> list[str]:
    if state.afterwards:
        return []  # the target's tip is other people's work too, and only the checks are asked of it

    def is_complete(critic: str) -> bool:
        copies = sum(node == critic for node, _ in state.evidence_of(candidate).reviews)
        return 0 < len(_reviews(state, candidate, critic, "pass", "fail")) == copies

    return [critic for critic in state.shape.required_reviews(before) if not is_complete(critic)]


def verification(state: State, candidate: Candidate) -> Literal["pass", "fail"] | None:
    """The verdict of the required checks and reviews together, once there is one."""
    if failed_checks(state, candidate, required_checks(state, candidate)) or failed_reviews(state, candidate):
        return "fail"
    required = state.shape.required_checks() or state.shape.required_reviews()
    return "pass" if required and not (missing_checks(state, candidate) or missing_reviews(state, candidate)) else None


def review_to_follow_up(state: State, step: Step) -> Step | None:
    """A task's first review is broad. One that follows a repair is of the findings that were left open."""
    if not (state.spec.member and state.shape.agents[step.node].is_critic):
        return None
    earlier = (each for each in reversed(state.steps.values()) if each.id < step.id and each.place == step.place)
    last = next((each for each in earlier if each.reply and each.reply.verdict in ("pass", "fail")), None)
    is_repaired = last and last.reply and last.reply.verdict == "fail" and last.candidate.tree != step.candidate.tree
    return last if is_repaired else None


def is_idle(state: State, visit: Visit) -> bool:
    """Whether a node that had its work returned has handed in the same again."""
    shape, candidate, outcome = state.shape, visit.candidate, visit.step.outcome if visit.step else None
    if not (visit.returned and isinstance(outcome, Worked)):
        return False
    if has_new_message_for_hooks(state, visit):
        return False
    if shape.edits(visit.node):
        faulted = candidate.tree in state.faulted and not flaws(candidate)
        return shape.can_fix(visit.node) and (candidate == visit.found or faulted)
    declined = any(isinstance(shape.nodes[shape.edges[edge].source], Gate) for edge in visit.edges)
    return declined and not shape.agents[visit.node].is_critic and outcome.digest == visit.found_digest != ""


def has_new_message_for_hooks(state: State, visit: Visit) -> bool:
    """Return whether the hooks refused the work, perhaps for its commit message alone, and that has changed since."""
    outcomes = (state.steps[item.step].outcome for item in visit.feedback if item.step)
    was_refused = any(isinstance(outcome, Checked) and outcome.refused_by for outcome in outcomes)
    was_refused = was_refused or state.evidence_of(visit.found).hook_refused_at is not None
    return was_refused and state.commit_message != visit.found_message


def _reviews(state: State, candidate: Candidate, critic: str, *verdicts: str) -> list[Step]:
    reviews = [step for step in state.evidence_of(candidate).reviews.values() if step.node == critic]
    return [step for step in reviews if step.reply and step.reply.verdict in verdicts and not malformation(state, step)]


def malformation(state: State, step: Step) -> str:
    """What is wrong with the form of an agent's result, if anything."""
    assert isinstance(step.outcome, Worked)
    node, reply = state.shape.agents[step.node], step.outcome.reply
    verdicts = state.shape.verdicts(node)
    problems = [teams.malformation(state, step)]
    if state.shape.needs_verdict(node) and reply.verdict not in verdicts:
        given = (
            f"The verdict {reply.verdict!r} is not allowed." if reply.verdict else "There was no structured verdict."
        )
        problems += [given, reply.problem, f"It must be one of: {', '.join(verdicts)}."]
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


def report_name(name: str, copy: int) -> str:
    """Copies of a node would otherwise write over each other."""
    return f"item-{copy}/{name}" if copy else name


def declared_name(report: str) -> str:
    return re.sub(r"^item-\d+/", "", report)


def flaws(candidate: Candidate) -> list[Feedback]:
    """What git alone shows to be wrong."""
    found = [
        (candidate.conflicts, "These files conflict with other work that was merged in", "Resolve each conflict."),
        (candidate.out_of_scope, "These paths may not be changed", f"Restore them as they are in {candidate.clean}."),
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


def failed_checks(state: State, candidate: Candidate, checks: Iterable[Check]) -> dict[Check, Checked]:
    results = {check: state.checked(check, candidate.tree) for check in checks}
    return {check: result for check, result in results.items() if result and not result.passed}


def failures(state: State, candidate: Candidate, checks: Iterable[Check]) -> list[Feedback]:
    return [from_check(state, state.checks[candidate.tree, check]) for check in failed_checks(state, candidate, checks)]


def headline(state: State, step: Step) -> str:
    """Say how a check ended."""
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    if step.outcome.refused_by:
        return f"The repository's {step.outcome.refused_by} hook refused the commit"
    subject = "The commit hooks" if step.job.check == HOOKS else step.job.check.label
    return f"{subject} {describe(state, step)}"


def from_check(state: State, step: Step) -> Feedback:
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    title = headline(state, step)
    if only_routes(state, step) and (meaning := state.shape.nodes[step.node].description):
        return Feedback(title, f"{meaning}\n{step.outcome.output}", step.id)
    if not step.outcome.passed and fails_on_base(state, step.candidate, step.job.check):
        title += ". It also fails on the base, without this change, so some failures may be old ones"
    text = step.outcome.output
    if not step.outcome.passed and (edits := step.outcome.edits) and not hidden_from_writers(state):
        text += f"\nIt rewrote {', '.join(edits.paths[:10])}. To see how: git show {edits.commit}"
    return Feedback(title, text, step.id)


def fails_on_base(state: State, candidate: Candidate, check: Check) -> bool:
    result = state.checked_on_base(check, candidate)
    # Once a run has landed, the base holds its work.
    return check in state.shape.names and result is not None and not result.passed and not state.landings


def only_routes(state: State, step: Step) -> bool:
    return isinstance(step.job, RunCheck) and step.job.purpose == "node" and not state.shape.is_required(step.node)


def describe(state: State, step: Step) -> str:
    result = step.outcome
    assert isinstance(result, Checked)
    if only_routes(state, step) and (result.passed or result.code in (0, 1)):
        return f"answered {'yes' if result.passed else 'no'}"
    if result.passed:
        return "passed on a retry, so it is flaky" if result.flaky else "passed"
    if result.code is None:
        return "ran out of time"
    return f"was killed by signal {-result.code}" if result.code < 0 else f"failed (exit {result.code})"


def from_agent(step: Step) -> Feedback:
    assert step.reply
    findings = [f"- {finding.id}: {finding.message}" for finding in step.reply.findings]
    text = "\n".join([step.reply.summary, *findings]).strip()
    title = f"The verdict of {step.label} was {step.reply.verdict}" if step.reply.verdict else f"{step.label} is done"
    return Feedback(title, text, step.id)


# Which of a check's edits to tracked files become the next candidate.
#
# A formatter that mends a file has found a fault, whatever its exit code. Its edits cost no model call, and the new
# candidate is checked again. What the check also does to the base, such as stamping a file with the time, is left out.


def edits_to_take(state: State, candidate: Candidate, check: Check) -> TakeEdits | None:
    result, about_commit = state.checked(check, candidate.tree), state.evidence_of(candidate)
    if not (result and result.edits and _may_change(state, candidate)):
        return None
    if check in about_commit.edits_as_on_base or about_commit.edits_taken[check] >= MOST_PASSES:
        return None
    barred = _barred(state, candidate, check, result.edits)
    if not (result.passed or check in extra_checks(state, candidate)):
        # A test that fails may not have got as far as putting back a file that it had changed.
        barred |= set(result.edits.paths) - set(result.edits.of_the_change)
    paths = tuple(path for path in result.edits.paths if path not in barred)
    on_base = state.checked_on_base(check, candidate)
    edited_base = on_base.edits.commit if on_base and on_base.edits else None
    return TakeEdits(check, result.edits.commit, paths, edited_base) if paths else None


def edits_left_out(state: State, candidate: Candidate, check: Check) -> list[str]:
    """Return the files that the check rewrites because of the change, and that the candidate still has as they were."""
    result = state.checked(check, candidate.tree)
    if candidate.is_empty or not (result and result.edits):
        return []
    new = [path for path in result.edits.paths if (check, path) not in state.only_old_edits]
    return [path for path in new if path in result.edits.of_the_change or (check, path) not in state.edited_on_base]


def _may_change(state: State, candidate: Candidate) -> bool:
    """A check runs the writer's code, so it may not alter what a person or a program's queue has accepted."""
    about_commit = state.evidence_of(candidate)
    is_accepted = about_commit.approval or about_commit.land_request or state.queued or state.board
    return not (is_accepted or candidate.is_empty or flaws(candidate))


def _barred(state: State, candidate: Candidate, check: Check, edits: Edits) -> set[str]:
    """For the same reason, it may change only what every writer may see and change."""
    barred = set(scope.ungranted(state.spec, state.granted, scope.out_of_scope(state.spec, edits.paths)))
    if hidden := hidden_from_writers(state):
        # The writer's code could copy a hidden file into the change, where the writer would read it.
        formats = check in extra_checks(state, candidate)
        allowed = edits.of_the_change if formats else ()
        barred |= {path for path in edits.paths if path not in allowed or scope.matcher(hidden)(path)}
    return barred


def concerns(state: State, candidate: Candidate) -> Iterator[Concern]:
    if candidate.ignored:
        message = "The change seems to need these new files, and an ignore rule keeps them out of it"
        yield Concern(code="left-out", message=message, subjects=candidate.ignored.paths)
    if candidate.undone:
        message = "A check has undone all that the writer did to these files"
        yield Concern(code="left-out", message=message, subjects=candidate.undone)
    if state.board:
        for task, task_state in state.board.tasks.items():
            yield from (replace(each, task=task) for each in (task_state.status.concerns if task_state.status else ()))
        return  # it takes no edits from checks, and each task has answered for its own
    for check in required_checks(state, candidate):
        if paths := edits_left_out(state, candidate, check):
            message = f"These files are rewritten by {check.label}, and the change does not have those edits"
            if passes := state.evidence_of(candidate).edits_taken[check]:
                message += f". It has those of {passes} earlier {'pass' if passes == 1 else 'passes'}"
            yield Concern(code="left-out", message=message, subjects=tuple(paths))


def concern_as_feedback(concern: Concern) -> Feedback:
    title = f"Task {concern.task}: {concern.message}" if concern.task else concern.message
    return Feedback(title, "\n".join(concern.subjects))
