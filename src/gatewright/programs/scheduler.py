"""The scheduler chooses which task gets a lease next."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from gatewright.core import limits
from gatewright.core.state import State
from gatewright.events.events import Leased
from gatewright.programs.state import ProgramState, TaskState

_PART = re.compile(r"\\.|\[[^\]]+\]|.")


def is_certified(state: State, program: ProgramState) -> bool:
    """Return whether the program has seen its source and its branch as they are now.

    Nothing starts or lands on an old view of the source and the branch.
    """
    return program.is_synced(state) and not program.failures


def awaits_base(state: State, program: ProgramState) -> bool:
    """Return whether a check of gatewright.toml has yet to pass on what the program starts from."""
    if state.work.dispatched or program.accepts_red_base:
        return False
    results = (state.evidence.checked(check, state.work.latest.tree) for check in state.shape.configured_checks)
    return not all(result and result.passed for result in results)


def needs_repair(state: State, program: ProgramState) -> bool:
    visit = state.work.visits[program.node, 0]
    return (
        program.begun
        and program.mended != visit.opened
        and (visit.returned or (state.owner.has_unheard_note and not program.unfinished))
    )


def next_lease(state: State, program: ProgramState) -> Leased | None:
    if (
        not program.ready
        or state.owner.paused
        or (program.node, 0) not in state.work.visits
        or not is_certified(state, program)
    ):
        return None
    if awaits_base(state, program) or needs_repair(state, program):
        return None
    building = sum(task not in program.queue for task in program.leases)
    is_full = building >= limits.step_limit(state, "parallel")
    takes_new_work = not (is_full or is_backed_up(state, program))
    for task_state in program.ready:
        if not (takes_new_work or task_state.status):
            break
        # One in the queue needs no builder yet, but it may be sent back to one.
        if (task_state.task.id in program.queue or not is_full) and _may_build(state, program, task_state):
            return Leased(task_state.task.id, task_state.epoch + 1)
    return None


def is_backed_up(state: State, program: ProgramState) -> bool:
    """Return whether the queue is so long that more work would only go stale in it."""
    queued = sum(task in program.queue for task in program.leases)
    return queued >= limits.step_limit(state, "parallel") + state.spec.config.check_parallel


def is_held_by_conflicts(state: State, program: ProgramState, task_state: TaskState) -> bool:
    """Return whether the task cannot start, since only a repair may while the program's work has conflicts."""
    has_conflicts = bool(state.work.visits[program.node, 0].candidate.conflicts)
    return has_conflicts and not (task_state.status or task_state.is_repair)


def _may_build(state: State, program: ProgramState, task_state: TaskState) -> bool:
    if (program.replans and not task_state.status) or is_held_by_conflicts(state, program, task_state):
        return False
    return not rivals(program, task_state)


def rivals(program: ProgramState, task_state: TaskState) -> list[str]:
    """Return the tasks under way whose paths overlap this one's."""
    paths = task_state.task.paths
    return [task for task in program.leases if overlaps(paths, program.task_state(task).task.paths)] if paths else []


# Whether two tasks' paths could both hold one file
#
# Here a pattern starts at the root, unless it is a bare glob.


@lru_cache(maxsize=65_536)
def overlaps(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return any(_patterns_meet(a, b) for a in one for b in other if not a.startswith("!") and not b.startswith("!"))


def _patterns_meet(one: str, other: str) -> bool:
    a, b = _folders(one), _folders(other)
    return _meet([*a, *_contents(one, b)], [*b, *_contents(other, a)], "**", _names_meet)


def _folders(pattern: str) -> list[str]:
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    is_bare_glob = len(names) == 1 and not pattern.startswith(("/", "./")) and re.search(r"[*?\[]", pattern)
    return ["**", *names] if is_bare_glob else names


def _contents(pattern: str, other: list[str]) -> list[str]:
    """Return a pattern's parts, with those for a folder's contents.

    A name with a suffix is only taken for a folder by one that spells it out, or *.md would overlap *.py.
    """
    return [] if re.search(r"[^/.]\.[^/]+$", pattern) and "**" in other else ["**"]


def _names_meet(one: str, other: str) -> bool:
    return _meet(_PART.findall(one), _PART.findall(other), "*", _letters_meet)


def _letters_meet(one: str, other: str) -> bool:
    is_set = [part == "?" or (part.startswith("[") and len(part) > 1) for part in (one, other)]
    if all(is_set):
        return True
    return (
        fnmatchcase(other[-1], one) if is_set[0] else fnmatchcase(one[-1], other) if is_set[1] else one[-1] == other[-1]
    )


def _meet(one: Sequence[str], other: Sequence[str], anything: str, parts_meet: Callable[[str, str], bool]) -> bool:
    """Return whether some sequence matches both, where `anything` stands for any number of parts."""

    @cache
    def meet(i: int, j: int) -> bool:
        if i == len(one) or j == len(other):
            return all(part == anything for part in (*one[i:], *other[j:]))
        if anything in (one[i], other[j]):
            return meet(i + 1, j) or meet(i, j + 1)
        return parts_meet(one[i], other[j]) and meet(i + 1, j + 1)

    return meet(0, 0)
