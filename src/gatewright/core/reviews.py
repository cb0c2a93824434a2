"""These rules make reviews converge.

A critic with no memory can find new faults for ever, and a writer that cannot answer can never win an argument. So:

- A finding is *blocking* or *minor*. Minor ones go to the gate, and never start a round.
- A writer gives a *response* to each finding: it has mended it, or it disputes it.
- A critic's next review gets its findings, those responses, and what has changed since. It settles those, and looks
  for damage from the repair. It never gets the writer's summary or its transcript.
- A finding that is disputed twice goes to the person.

    critic    fail, F1 "The lock is taken too late"
    builder   disputes F1: "The caller holds it already"      the files may stay as they are
    critic    fail, F1 stands
    builder   disputes F1 again, so the run asks `disputed`
"""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from gatewright.core.state import State, Step, Visit
from gatewright.events.jobs import Worked
from gatewright.events.replies import Finding, Reply, Response

DISPUTE = "/dispute"  # the subject of the question


@dataclass(frozen=True)
class FollowUp:
    """A follow-up is what a critic is told of its own last review."""

    findings: tuple[Finding, ...]
    summary: str  # only if that review failed the work with no finding
    responses: tuple[Response, ...]
    since: str | None  # the commit that it saw, unless the target has moved since
    has_failed: bool


def settled(reply: Reply, overruled: list[Finding]) -> Reply:
    """Return a required critic's reply with a severity for each finding, and the verdict that follows from those."""
    if reply.verdict not in ("pass", "fail") or not reply.findings:
        return reply

    def graded(finding: Finding) -> Finding:
        # An id does not tell, since a critic may number each review's findings from one.
        if any(finding.message == each.message for each in overruled):
            return replace(finding, severity="minor")
        return replace(finding, severity=finding.severity or ("blocking" if reply.verdict == "fail" else "minor"))

    findings = tuple(map(graded, reply.findings))
    return replace(reply, findings=findings, verdict="fail" if any(map(is_blocking, findings)) else "pass")


def is_blocking(finding: Finding) -> bool:
    return finding.severity != "minor"


def name_of(review: Step, finding: Finding) -> str:
    return f"the finding {finding.id} of {review.label} in round {review.round + 1}"


def in_words(finding: Finding) -> str:
    about = ", ".join(filter(None, [finding.severity, finding.place]))
    return f"{finding.id} ({about}): {finding.message}" if about else f"{finding.id}: {finding.message}"


# What each side is told


def follow_up(state: State, step: Step) -> FollowUp | None:
    """Return the review that this one follows up, or None if the critic is to look at the whole afresh."""
    if not state.shape.agents[step.node].is_critic:
        return None
    reviews = (each for each in _finished(state, range(step.id - 1, 0, -1)) if each.place == step.place)
    last = next((each for each in reviews if each.verdict in ("pass", "fail")), None)
    if last is None or last.opened < state.work.began_afresh_at:
        return None
    assert last.reply
    responses = _responses(state, last, before=step)
    has_failed, has_same_base = last.verdict == "fail", last.candidate.base == step.candidate.base
    has_news = last.candidate.tree != step.candidate.tree or bool(responses)
    if not (has_news and (has_failed or has_same_base)):
        return None
    summary = last.reply.summary if has_failed and not last.reply.findings else ""
    since = last.candidate.commit if has_same_base else None
    return FollowUp(last.reply.findings, summary, responses, since, has_failed)


def _responses(state: State, review: Step, before: Step) -> tuple[Response, ...]:
    """Return the writers' latest response to each finding of a review."""
    ids = {finding.id for finding in review.reply.findings} if review.reply else set()
    later = (each for each in _finished(state, range(review.id + 1, before.id)) if state.shape.edits(each.node))
    given = {each.id: each for step in later if step.reply for each in step.reply.responses if each.id in ids}
    return tuple(given.values())


def _finished(state: State, numbers: range) -> Iterator[Step]:
    """Yield those of the steps in which an agent has finished."""
    steps = (state.ledger.steps[number] for number in numbers)
    return (step for step in steps if isinstance(step.outcome, Worked) and step.outcome.reply.ending == "finished")


def own_summaries(state: State, step: Step) -> list[str]:
    """Return what a writer has said of its earlier rounds."""
    own = (each for each in state.ledger.summarised if each.place == step.place)
    kept = (each for each in own if each.id not in state.work.steps_undone)
    return [f"Round {each.round + 1}: {each.reply.summary}" for each in kept if each.reply]


def findings_at(state: State, visit: Visit) -> list[tuple[Step, Finding]]:
    """Return the blocking findings for which the work has come back, each with its review."""
    steps = (state.ledger.steps[item.step] for item in visit.feedback if item.step)
    reviews = (step for step in steps if step.reply and step.verdict == "fail")
    return [(step, each) for step in reviews if step.reply for each in step.reply.findings if is_blocking(each)]


# Disputes


def disputed(state: State, visit: Visit) -> list[tuple[Step, Finding, Response]]:
    """Return the findings that the visit's writer has just disputed."""
    reply = visit.step.reply if visit.step else None
    responses = {each.id: each for each in reply.responses if each.is_disputed} if reply else {}
    return [(step, each, responses[each.id]) for step, each in findings_at(state, visit) if each.id in responses]


def for_the_person(state: State, visit: Visit) -> list[tuple[Step, Finding, Response]]:
    """Return those of them that had been disputed before, and that the critic has stood by."""

    def was_disputed(review: Step, finding: Finding) -> bool:
        earlier = follow_up(state, review)
        return earlier is not None and any(each.id == finding.id and each.is_disputed for each in earlier.responses)

    return [
        (review, finding, said) for review, finding, said in disputed(state, visit) if was_disputed(review, finding)
    ]


def both_sides(state: State, visit: Visit) -> str:
    lines = [f"{visit.node} and its critic have twice disagreed."]
    for review, finding, response in for_the_person(state, visit):
        lines += [f"{review.label} says, in {in_words(finding)}", f"{visit.node} answers: {response.message}"]
    return "\n".join(lines)
