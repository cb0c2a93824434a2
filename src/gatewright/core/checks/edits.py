"""Which of a check's edits to tracked files become the next candidate.

A formatter that mends a file has found a fault, whatever its exit code. Its edits cost no model call, and the new
candidate is checked again. What the check also does to the base, such as stamping a file with the time, is left out.
"""

from gatewright.core import evidence, scope
from gatewright.core.jobs import Candidate, Edits, TakeEdits
from gatewright.core.state import State
from gatewright.graph.shape import Check

MOST_PASSES = 2  # of one check, between one writer's work and the next


def to_take(state: State, candidate: Candidate, check: Check) -> TakeEdits | None:
    result, dossier = state.checked(check, candidate.tree), state.dossier(candidate)
    if not (result and result.edits and _may_change(state, candidate)):
        return None
    if check in dossier.edits_as_on_base or dossier.edits_taken[check] >= MOST_PASSES:
        return None
    barred = _barred(state, candidate, check, result.edits)
    if not (result.passed or check in evidence.extra_checks(state, candidate)):
        # A test that fails may not have got as far as putting back a file that it had changed.
        barred |= set(result.edits.paths) - set(result.edits.of_the_change)
    paths = tuple(path for path in result.edits.paths if path not in barred)
    on_base = state.checked_on_base(check, candidate)
    edited_base = on_base.edits.commit if on_base and on_base.edits else None
    return TakeEdits(check, result.edits.commit, paths, edited_base) if paths else None


def left_out(state: State, candidate: Candidate, check: Check) -> list[str]:
    """Return the files that the check rewrites because of the change, and that the candidate still has as they were."""
    result = state.checked(check, candidate.tree)
    if candidate.is_empty or not (result and result.edits):
        return []
    new = [path for path in result.edits.paths if (check, path) not in state.only_old_edits]
    return [path for path in new if path in result.edits.of_the_change or (check, path) not in state.edited_on_base]


def _may_change(state: State, candidate: Candidate) -> bool:
    """A check runs the writer's code, so it may not alter what a person or a program's queue has accepted."""
    dossier = state.dossier(candidate)
    is_accepted = dossier.approval or dossier.land_request or state.queued or state.board
    return not (is_accepted or candidate.is_empty or evidence.flaws(candidate))


def _barred(state: State, candidate: Candidate, check: Check, edits: Edits) -> set[str]:
    """For the same reason, it may change only what every writer may see and change."""
    barred = set(scope.ungranted(state.spec, state.granted, scope.out_of_scope(state.spec, edits.paths)))
    if hidden := evidence.hidden_from_writers(state):
        # The writer's code could copy a hidden file into the change, where the writer would read it.
        formats = check in evidence.extra_checks(state, candidate)
        allowed = edits.of_the_change if formats else ()
        barred |= {path for path in edits.paths if path not in allowed or scope.matcher(hidden)(path)}
    return barred
