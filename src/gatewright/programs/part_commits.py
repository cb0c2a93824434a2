"""This module makes the commit that a program goes on from, once a person has left tasks out or taken them up.

It is one more commit on the program's branch. So a rebase and a person's edits stay, and so do the tasks' own commits.
"""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from gatewright.core.state import State
from gatewright.errors import GatewrightError
from gatewright.events.jobs import Candidate
from gatewright.programs import parts
from gatewright.programs.state import the_program
from gatewright.repo import rebase
from gatewright.repo.repository import Repository, find_commit
from gatewright.text import listed, printable, some
from gatewright.trackers import tracker_for
from gatewright.trackers.base import CommittedTracker

MOST_FILES = 5


def without(repo: Repository, state: State, tasks: Sequence[str]) -> Candidate:
    """Return the candidate with the changes of these tasks undone, or refuse if other work is built on them."""
    work, commits = state.candidate, _commits(state, tasks)
    for commit in (each for each in reversed(the_program(state).series) if each in commits):
        task, parent = commits[commit], _parent(repo, commits[commit], commit)
        work, conflicts = _apply(repo, state, work, task, commit, parent, f"leave out {task}")
        # Undoing a repair could bring back the conflict that it resolved.
        touched = [change.path for change in repo.changes(parent, commit)]
        marked = set(rebase.still_conflicted(repo, work.commit, touched)) - set(state.candidate.conflicts)
        if paths := sorted({*conflicts, *marked}):
            raise _conflict_error(repo, state, tasks, commit, paths)
    return work


def restored(repo: Repository, state: State, work: Candidate, tasks: Sequence[str]) -> Candidate:
    """Return the work with the changes of those tasks that had passed. It may have conflicts, for a repair task."""
    commits = _commits(state, tasks)
    for commit in (each for each in the_program(state).built if each in commits):
        task = commits[commit]
        work, conflicts = _apply(repo, state, work, task, _parent(repo, task, commit), commit, f"take up {task}")
        work = replace(work, conflicts=tuple(dict.fromkeys([*work.conflicts, *printable(conflicts)])))
    return work


def _commits(state: State, tasks: Sequence[str]) -> dict[str, str]:
    return {commit: task for task in tasks if (commit := the_program(state).status(task).landed)}


def _parent(repo: Repository, task: str, commit: str) -> str:
    if not (found := find_commit(repo, commit)):
        remedy = "Add it to the program's source under a new id, to have it built again."
        raise GatewrightError(f"Git no longer has {commit[:10]}, the commit of task {task}.", remedy)
    return found.parents[0]


def _apply(
    repo: Repository, state: State, work: Candidate, task: str, old: str, new: str, what: str
) -> tuple[Candidate, list[str]]:
    """Make the change from `old` to `new` on the work, and return the result with the files that conflict."""
    assert state.spec.source
    merged = rebase.rebase(repo, old, new, work.commit)
    tree, conflicts = merged.tree, list(merged.conflicts)
    tracker = tracker_for(state.spec.source, Path(state.spec.checkout)) if state.spec.source.is_outside else None
    # Git never merges a closing, since it would conflict with that of the task on the next line.
    if isinstance(tracker, CommittedTracker) and (content := repo.read(work.tree, tracker.path)):
        content = tracker.with_tasks_of(content, repo.read(new, tracker.path) or b"", [task])
        tree = rebase.with_content(repo, tree, tracker.path, content)
        conflicts = [path for path in conflicts if path != tracker.path]
    # With the position in its message, it is a new commit, and so inherits no evidence.
    commit = repo.commit(tree, [work.commit], f"{state.spec.name}: {what}\n\nPosition {state.position}\n")
    repo.pin(state.spec.name, commit)
    return Candidate(commit, tree, work.base, work.base_tree, conflicts=work.conflicts), conflicts


def _conflict_error(
    repo: Repository, state: State, tasks: Sequence[str], commit: str, paths: list[str]
) -> GatewrightError:
    program, name = the_program(state), state.spec.name
    owners = _commits(state, list(program.tasks))
    later = (each for each in program.series[program.series.index(commit) + 1 :] if owners[each] not in tasks)
    others = [
        owners[each]
        for each in later
        if any(change.path in paths for change in repo.changes(_parent(repo, owners[each], each), each))
    ]
    message = (
        f"Task {owners[commit]} cannot be left out, since {listed(others) if others else 'other work'} "
        f"would then conflict in {some(printable(paths), MOST_FILES)}."
    )
    if others:
        return GatewrightError(message, f"Leave out more: {parts.command_to_land(name, [*tasks, *others])}")
    return GatewrightError(message, f"Have a builder take it out: gatewright reject {name} -m TEXT")
