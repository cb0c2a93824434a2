"""The moves that stay at a node: start a step, try again, or ask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gatewright.core import evidence
from gatewright.core.state import State, Visit
from gatewright.events.events import Asked, Cause, Ended, Event, Repeated, StepStarted
from gatewright.events.jobs import Job
from gatewright.events.records import Feedback, Question, QuestionCode
from gatewright.graph.document import Gate, StopNode


@dataclass(frozen=True)
class NextRound:
    """An event that ends a pass of these loops, and so has to wait until their other branches have finished it."""

    loops: tuple[str, ...]
    event: Event


Proposal = Event | NextRound | None  # None waits for a step of another branch


def start(state: State, visit: Visit, job: Job) -> StepStarted:
    return StepStarted(len(state.steps) + 1, visit.node, job, visit.copy)


def repeat(visit: Visit, cause: Cause, times: float, problem: str) -> Repeated | None:
    return Repeated(visit.node, cause, problem, visit.copy) if visit.retry or visit.repeats[cause] < times else None


def blocked(state: State, visit: Visit, code: QuestionCode, problem: str, *more: str) -> Event:
    """Trying again cannot help until a person has seen to it."""
    return repeat(visit, "blocked", 0, problem) or ask(
        state, visit, code, problem, ["retry", *more, *rework(state, visit)]
    )


def patience(state: State, cap: int) -> float:
    """The engine's own caps yield to the owner's standing grant. The graph's stops and the budgets do not."""
    return math.inf if state.repairs == "unlimited" else cap + state.repairs


def halt(visit: Visit, headline: str, feedback: Sequence[Feedback] = ()) -> Ended:
    return Ended("halted", explain(headline, feedback), visit.node, visit.copy)


def remedies(state: State, visit: Visit) -> list[str]:
    """The answers that only make sense for some faults."""
    node, candidate = state.shape.agents.get(visit.node), visit.candidate
    # No check or critic changes what a person has said of the work.
    is_open = "" not in visit.answers and not visit.objection
    at_review = bool(node and node.is_critic and visit.step)
    at_guard = isinstance(state.shape.nodes[visit.node], Gate | StopNode)
    offered = {
        "allow": candidate.out_of_scope,
        "recheck": is_open and evidence.failed_checks(state, candidate, evidence.required_checks(state, candidate)),
        "review": is_open and (at_review or (at_guard and evidence.failed_reviews(state, candidate))),
    }
    return [option for option, applies in offered.items() if applies]


def rework(state: State, visit: Visit) -> list[str]:
    """The answer that sends the work back to its writer, if it is anywhere else."""
    has_writer = len(visit.heads) == 1 and state.evidence_of(visit.candidate).writer
    return ["rework"] if has_writer and not state.shape.can_fix(visit.node) else []


def ask(state: State, visit: Visit, code: QuestionCode, message: str, options: Sequence[str], **more: Any) -> Asked:
    # At a gate or a person's step the graph names the options, and "cancel" could be one of them.
    replan = ["replan"] if state.spec.member and state.spec.member.may_replan else []
    options = tuple(options) if code in ("gate", "step") else (*options, *replan, "cancel")
    commit = visit.candidate.commit
    return Asked(
        Question(f"q{len(state.asked) + 1}", code, visit.node, commit, message, options, copy=visit.copy, **more)
    )


def explain(headline: str, feedback: Sequence[Feedback]) -> str:
    """A message for a person: what happened, then the end of each reason."""
    reasons = ["\n".join([f"{item.title}:" if item.text else f"{item.title}.", *_tail(item.text)]) for item in feedback]
    return "\n".join([headline, *reasons])


def _tail(text: str) -> list[str]:
    return [f"  {line[:300]}" for line in text.splitlines() if line.strip()][-12:]
