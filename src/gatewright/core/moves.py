"""These functions build the events that keep the work at its node: start a step, try again, ask, or halt."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from gatewright.core import evidence, questions
from gatewright.core.state import State, Visit
from gatewright.events.events import Asked, Cause, Ended, Event, Repeated, StepStarted
from gatewright.events.jobs import Job
from gatewright.events.records import ABOUT_NODE, Feedback, Question
from gatewright.graph.document import Agent, Gate, StopNode

TAIL_LINES = 12
LONGEST_LINE = 300


@dataclass(frozen=True)
class NextRound:
    """This holds an event that ends a pass of some loops. It has to wait until their other branches have finished."""

    loops: tuple[str, ...]
    event: Event


# What a rule wants to happen next at a visit. None means that the visit waits for a step that is under way.
Proposal = Event | NextRound | None


def start(state: State, visit: Visit, job: Job) -> StepStarted:
    return StepStarted(len(state.ledger.steps) + 1, visit.node, job, visit.copy)


def repeat(visit: Visit, cause: Cause, times: float, problem: str) -> Repeated | None:
    """Return another attempt, unless the visit has had `times` for this cause and nobody has granted more."""
    if visit.retry or visit.repeats[cause] < times:
        return Repeated(visit.node, cause, problem, visit.copy)
    return None


def repeat_if_granted(visit: Visit, problem: str) -> Repeated | None:
    """Return another attempt only once a person has asked for one."""
    return repeat(visit, "blocked", 0, problem)


def with_granted_repairs(state: State, cap: int) -> float:
    """Return one of the engine's own caps, raised by the owner's grant. No grant raises a stop or a budget."""
    repairs = state.owner.extra_attempts
    return math.inf if repairs == "unlimited" else cap + repairs


def blocked(state: State, visit: Visit, code: str, problem: str, *more_options: str) -> Event:
    """Ask a person to see to a problem that another attempt cannot mend. Once they have, try again."""
    if again := repeat_if_granted(visit, problem):
        return again
    return ask(state, visit, code, problem, ["retry", *more_options, *rework_option(state, visit)])


def halt(visit: Visit, headline: str, feedback: Sequence[Feedback] = ()) -> Ended:
    return Ended("halted", explain(headline, feedback), visit.node, visit.copy)


def ask(state: State, visit: Visit, code: str, message: str, options: Sequence[str], **more: Any) -> Asked:
    """Return a question about the visit's candidate. `code` names a row of `questions.py`."""
    number, commit = len(state.owner.asked) + 1, visit.candidate.commit
    question = Question(f"q{number}", code, visit.node, commit, message, tuple(options), copy=visit.copy, **more)
    if questions.kind_of(state, question).has_graphs_options:
        return Asked(question)
    may_replan = state.spec.member is not None and state.spec.member.may_replan
    ways_out = ("replan", "cancel") if may_replan else ("cancel",)
    return Asked(msgspec.structs.replace(question, options=(*options, *ways_out)))


def rework_option(state: State, visit: Visit) -> list[str]:
    """Return the option that sends the work back to its writer, if it has one and is somewhere else."""
    has_writer = len(visit.candidates) == 1 and state.evidence.of(visit.candidate).writer is not None
    return ["rework"] if has_writer and not state.shape.can_fix(visit.node) else []


def options_for_faults(state: State, visit: Visit) -> list[str]:
    """Return the options that could set aside what is wrong with the visit's work."""
    candidate = visit.candidate
    options = ["allow"] if candidate.out_of_scope else []
    if ABOUT_NODE in visit.answers or visit.objection:
        return options  # no check or critic changes what a person has said of the work
    if evidence.failed_required_checks(state, candidate):
        options.append("recheck")
    node = state.shape.nodes[visit.node]
    has_just_reviewed = isinstance(node, Agent) and node.is_critic and visit.step is not None
    is_held_by_review = isinstance(node, Gate | StopNode) and bool(evidence.failed_reviews(state, candidate))
    if has_just_reviewed or is_held_by_review:
        options.append("review")
    return options


def explain(headline: str, feedback: Sequence[Feedback]) -> str:
    """Return a message for a person: what happened, and then the end of each reason."""
    lines = [headline]
    for item in feedback:
        lines.append(f"{item.title}:" if item.text else f"{item.title}.")
        written = [line for line in item.text.splitlines() if line.strip()]
        lines += [f"  {line[:LONGEST_LINE]}" for line in written[-TAIL_LINES:]]
    return "\n".join(lines)
