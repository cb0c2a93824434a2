"""What is known for and against the candidate, put as the feedback that a worker would get."""

from collections.abc import Iterable

from gatewright.core.events import Feedback
from gatewright.core.jobs import Candidate, Checked
from gatewright.core.state import State, Step
from gatewright.graph.document import Gate
from gatewright.graph.shape import Check


def defects(state: State) -> list[Feedback]:
    reviews = [state.reviews[node] for node in state.shape.required_reviews if _verdict(state, node) == "fail"]
    return [*flaws(state.candidate), *failures(state, state.shape.required_checks()), *map(from_agent, reviews)]


def missing_checks(state: State, before: Gate | None = None) -> list[Check]:
    return [check for check in state.shape.required_checks(before) if state.checked(check) is None]


def missing_reviews(state: State) -> list[str]:
    return [node for node in state.shape.required_reviews if _verdict(state, node) not in ("pass", "fail")]


def _verdict(state: State, critic: str) -> str | None:
    step = state.reviews.get(critic)
    return step.reply.verdict if step and step.reply and not malformation(state, step) else None


def malformation(state: State, step: Step) -> str:
    """What is wrong with the form of an agent's result, if anything."""
    assert step.reply
    node, verdict = state.shape.agents[step.node], step.reply.verdict
    verdicts = state.shape.verdicts(node)
    problems = []
    if state.shape.needs_verdict(node) and verdict not in verdicts:
        given = f"The verdict {verdict!r} is not allowed." if verdict else "There was no structured verdict."
        problems += [given, step.reply.problem, f"It must be one of: {', '.join(verdicts)}."]
    written = getattr(step.outcome, "reports", ())
    for report in state.shape.reports(node):
        if report.mandatory and report.name not in written:
            problems.append(f"The report {report.name} was not written under $GATEWRIGHT_OUT.")
    return " ".join(filter(None, problems))


def flaws(candidate: Candidate) -> list[Feedback]:
    """What git alone shows to be wrong."""
    found = [
        (candidate.conflicts, "The target has moved, and these files conflict with it", "Resolve each conflict."),
        (candidate.out_of_scope, "These paths may not be changed", f"Restore them as they are in {candidate.base}."),
        (
            candidate.oversized,
            "These paths are too large to be part of a change, and were left out",
            "Do not create them, or add them to .gitignore.",
        ),
    ]
    return [Feedback(title, "\n".join([*paths, "", remedy])) for paths, title, remedy in found if paths]


def failures(state: State, checks: Iterable[Check]) -> list[Feedback]:
    return [from_check(state, check) for check in checks if (result := state.checked(check)) and not result.passed]


def from_check(state: State, check: Check) -> Feedback:
    step = state.checks[state.candidate.tree, check]
    assert isinstance(step.outcome, Checked)
    title = f"`{check.command}` {describe(step.outcome)}"
    if not step.outcome.passed and fails_on_base(state, check):
        title += ". It also fails on the base, without this change, so some failures may be old ones"
    return Feedback(title, step.outcome.output, step.id)


def fails_on_base(state: State, check: Check) -> bool:
    result = state.checked(check, state.candidate.base_tree)
    return result is not None and not result.passed


def describe(result: Checked) -> str:
    if result.passed:
        return "passed on a retry, so it is flaky" if result.flaky else "passed"
    if result.code is None:
        return "ran out of time"
    return f"was killed by signal {-result.code}" if result.code < 0 else f"failed (exit {result.code})"


def from_agent(step: Step) -> Feedback:
    assert step.reply
    findings = [f"- {finding.id}: {finding.message}" for finding in step.reply.findings]
    text = "\n".join([step.reply.summary, *findings]).strip()
    return Feedback(f"The verdict of {step.node} was {step.reply.verdict or 'done'}", text, step.id)
