"""The message of the commit that would land."""

import re
import textwrap

from gatewright.engine.step import StepContext
from gatewright.events.receipt import TRAILER

BY_HAND = "Amend the tasks of {name}\n\nWhat was changed on its branch outside any task."


def proposed(context: StepContext) -> str:
    """Return the message as the commit hooks are to get it."""
    name = context.spec.name
    fallback = BY_HAND.format(name=name) if context.series else _from_goal(context.scrubber.mask(context.spec.goal))
    return with_trailer(context.scrubber.mask(context.commit_message) or fallback, name)


def _from_goal(goal: str) -> str:
    goal = re.sub(r"^\s*#+ +", "", goal)  # a brief starts with a heading
    first_line = goal.strip().partition("\n")[0]
    subject = first_line if len(first_line) <= 72 else first_line[:69].rsplit(" ", 1)[0] + "..."
    body = "\n".join(textwrap.fill(line, 72) for line in goal.strip().splitlines())
    return subject if subject == goal.strip() else f"{subject}\n\n{body}"


def with_trailer(message: str, name: str) -> str:
    lines = [line.rstrip() for line in message.replace("\0", "").splitlines() if not line.startswith(f"{TRAILER}:")]
    text = "\n".join(lines).strip() or name
    _, _, last = text.rpartition("\n\n")
    joins_trailers = last != text and all(re.match(r"[\w-]+: ", line) for line in last.splitlines())
    return text + ("\n" if joins_trailers else "\n\n") + f"{TRAILER}: {name}\n"
