"""Tells a writer of the work that it made and that is not in its candidate."""

import shlex

from gatewright.core import moves
from gatewright.core.events import Event
from gatewright.core.jobs import RunAgent, SetAside, Worked
from gatewright.core.records import Feedback
from gatewright.core.state import State, Step, Visit

MOST_PATHS = 20
PLACES = {"stash": "the stash {}", "branch": "the branch {}", "nested": "the nested repository {}"}


def tell_at_once(state: State, visit: Visit, step: Step) -> Event | None:
    """Give the writer one more dispatch in this round, if its last has left something out that it has not heard of."""
    assert isinstance(step.outcome, Worked)
    before, now = step.candidate.ignored, visit.candidate.ignored
    is_newly_ignored = now is not None and not set(now.paths) <= set(before.paths if before else ())
    if not (state.shape.mends(visit.node) and (is_newly_ignored or step.outcome.set_aside)):
        return None
    return moves.repeat(visit, "left-out", 1, "Some of its work is not in the change.")


def feedback(state: State, visit: Visit) -> list[Feedback]:
    """Return what the writer's last dispatch set aside, and the files that are still ignored."""
    dispatches = (step for step in reversed(state.steps.values()) if isinstance(step.job, RunAgent))
    outcomes = (step.outcome for step in dispatches if step.place == visit.place and step.spent["dispatches"])
    last = next((outcome for outcome in outcomes if isinstance(outcome, Worked)), None)
    items = [*(last.set_aside if last else ()), visit.candidate.ignored]
    return [_advice(item) for item in items if item]


def place_of(item: SetAside) -> str:
    return PLACES[item.kind].format(item.name)


def _advice(item: SetAside) -> Feedback:
    paths = shlex.join(item.paths[:MOST_PATHS])
    more = f" ...and {len(item.paths) - MOST_PATHS} more" if len(item.paths) > MOST_PATHS else ""
    if item.kind == "ignored":
        text = (
            f"Git ignores these new files, so they will not land, and no check has them: {paths}{more}\n"
            "If the change needs one, add it with `git add -f PATH`, or correct the ignore rule. If not, delete it."
        )
        return Feedback("An ignore rule keeps files out of the change", text)
    text = (
        f"Only the files in the working directory are your change. That work is kept as commit {item.commit}, "
        f"and differs in: {paths}{more}\n"
        f"See it with `git show {item.commit}`, and take a file with `git checkout {item.commit} -- PATH`."
    )
    return Feedback(f"The work that you left in {place_of(item)} is not in the change", text)
