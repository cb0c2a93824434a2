"""These functions give what the writers say of their work: their summaries, and the message of the commit."""

import textwrap

from gatewright.core.state import State, Step
from gatewright.events.jobs import Worked
from gatewright.text import without_heading_mark


def account(state: State) -> str:
    """Return the writers' summaries of all that has yet to land, oldest first. An old warning may still hold."""
    steps = [step for step in writers_steps(state) if step.reply and step.reply.summary]
    if len(steps) == 1 and steps[0].reply:
        return steps[0].reply.summary
    is_one_writer = len({step.place for step in steps}) == 1
    labels = [f"Round {step.round + 1}" + ("" if is_one_writer else f", {step.label}") for step in steps]
    return "\n".join(f"{label}: {step.reply.summary}" for label, step in zip(labels, steps, strict=True) if step.reply)


def refused_calls(state: State) -> tuple[str, ...]:
    """Return the tool calls that the writers' harnesses would not make. The work may lack something for that."""
    return tuple(
        dict.fromkeys(call for step in writers_steps(state) if step.reply for call in step.reply.refused_calls)
    )


def writers_steps(state: State) -> list[Step]:
    """Return the writers' finished steps whose work is in the candidate."""
    steps = (step for step in state.ledger.steps.values() if step.id not in state.work.steps_undone)
    finished = (step for step in steps if isinstance(step.outcome, Worked) and step.outcome.reply.ending == "finished")
    is_reopened = state.landing.history and not state.landing.landed
    since = state.work.landed_at if is_reopened else 0
    return [step for step in finished if state.shape.edits(step.node) and step.opened > since]


def proposed_message(state: State) -> str:
    """Return the commit message, or an empty string if the goal is to serve as one."""
    if state.work.commit_message:
        return state.work.commit_message
    if state.spec.issue:
        return state.spec.issue.subject  # the goal may quote a stranger
    # A note may have turned the work away from the goal, which would then be a false title.
    last = next((step.reply for step in reversed(writers_steps(state))), None) if state.owner.has_steered else None
    return message_from(last.summary) if last and last.summary else ""


def message_from(text: str) -> str:
    """Return a goal or a summary in the form of a commit message."""
    text = without_heading_mark(text).strip()
    first_line = text.partition("\n")[0]
    subject = first_line if len(first_line) <= 72 else first_line[:69].rsplit(" ", 1)[0] + "..."
    body = "\n".join(textwrap.fill(line, 72) for line in text.splitlines())
    return subject if subject == text else f"{subject}\n\n{body}"
