"""This module has the words for how a program's tasks stand, which the terminal and the browser share."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from gatewright.core import evidence
from gatewright.core.questions import kind_of
from gatewright.core.state import State
from gatewright.events.receipt import run_named_in
from gatewright.journal.history import History
from gatewright.programs.parts import command_to_land, command_to_take_up
from gatewright.repo.repository import Repository
from gatewright.text import gist, headline, some
from gatewright.views import types as views

# The most pressing first.
WORDS = (
    *("waiting", "running", "queued", "interrupted", "paused", "halted", "cancelled", "skipped", "left out"),
    *("ready", "blocked", "integrated", "landed", "done"),
)
MOST_TESTS = 3
RULE = re.compile(r"\s*[-=_*#~!]{3}")  # a line that only divides a runner's output


def word(task: views.Task) -> str:
    """Return how the task stands. It has landed only once it is on the target."""
    if task.left_out:
        return "left out" if task.commit else "skipped"
    if task.state == "succeeded":
        return "done" if not task.landed else "landed" if task.on_target else "integrated"
    return "queued" if task.is_queued and task.state == "running" else task.state


def label(task: views.Task) -> str:
    """Return the same for a page or a picture, which has room for more than a word."""
    return "in the queue" if word(task) == "queued" else word(task)


def tally(tasks: Sequence[views.Task]) -> str:
    counts = Counter(map(word, tasks))
    return " · ".join(f"{counts[each]:,} {each}" for each in WORDS if counts[each])


def commands_for_parts(status: views.Status) -> dict[str, str]:
    """Return the commands that land the tasks that are done and take up those that are left out, by their purpose."""
    program, name, ways = status.program, status.name, {}
    if program and program.can_leave_out and status.state in ("waiting", "paused"):
        if program.held_up_by:
            purpose = "To approve the tasks that are done, and leave the rest for later:"
            ways[purpose] = command_to_land(name, program.held_up_by)
        elif any(each.category == "gate" for each in status.questions):
            ways["To leave out a task, and those that need it:"] = command_to_land(name, ["TASK"])
    if program and program.can_take_up:
        ways["To take up what was left out:"] = command_to_take_up(name, program.can_take_up)
    return ways


def why_it_stopped(task: State) -> str:
    """Return in a line what a task asks, or why it has ended without passing."""
    question = next(iter(task.owner.questions.values()), None)
    if task.ending and task.ending.outcome != "cancelled":
        return _with_cause(task, task.ending.reason)
    if task.ending and task.owner.asked:
        last = [*task.owner.asked.values()][-1]
        question = last.question if last.answer is None or last.answer.option in ("cancel", "replan") else None
    if question is None:
        return "It was cancelled." if task.ending else ""
    is_a_fault = kind_of(task, question).category == "problem" and not question.is_from_agent
    return _with_cause(task, question.message) if is_a_fault else gist(question.message)


def _with_cause(task: State, message: str) -> str:
    """Return the message's first line, and then the failing tests or else the most telling of its other lines."""
    first, *rest = message.strip().splitlines() or [""]
    for check, result in evidence.failed_required_checks(task, task.candidate).items():
        tests = [name for name in result.tests.failing if name not in result.tests.known] if result.tests else []
        said = [line.strip() for line in result.output.splitlines() if line.strip() and not RULE.match(line)]
        what = f"`{evidence.name_of(task, check) or check.command}` fails"
        return headline(f"{first} {what}: {some(tests, MOST_TESTS) if tests else ''.join(said[-1:])}".rstrip())
    return gist(" ".join([first, *(line for line in rest if not RULE.match(line))]))


def commits_on_target(repo: Repository, history: History) -> dict[str, str]:
    """Return, by its run's name, the commit that each task of a program has on the target. A replay gave it a new one.

    This runs git, so the journal is not to be held meanwhile.
    """
    with history.reading() as state:
        landings = [] if state.spec.upstream or not state.lead else [*state.landing.history]  # a forge makes its own
    found: dict[str, str] = {}
    for landing in landings:
        found |= _runs_between(repo, landing.candidate.base, landing.commit)
    return found


@lru_cache(maxsize=32)
def _runs_between(repo: Repository, base: str, tip: str) -> dict[str, str]:
    options = ("--first-parent", "--no-commit-header", "--format=%H %B%x00")
    # It fails if the target was rewound, and git has collected those commits.
    listed = repo.git.fields("rev-list", *options, tip, f"^{base}", "--", ok=(0, 128))
    commits = (each.lstrip().partition(" ") for each in listed)
    return {run_named_in(message): commit for commit, _, message in commits}
