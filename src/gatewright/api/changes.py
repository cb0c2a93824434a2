"""A run's whole change, from whichever of its commits git still has."""

from gatewright.api import views
from gatewright.core.receipt import run_named_in
from gatewright.core.state import Landing, State
from gatewright.engine.candidates import printable
from gatewright.engine.site import Site
from gatewright.inputs.test_files import is_test, is_test_config
from gatewright.repo import notes
from gatewright.repo.repository import Repository


def change(repo: Repository, base: str, candidate: str) -> views.Change:
    files = [
        views.ChangedFile(path=printable([file.path])[0], status=file.status, added=file.added, removed=file.removed)
        for file in repo.changes(base, candidate)
    ]
    return views.Change(
        base=base,
        candidate=candidate,
        files=tuple(files),
        deleted_tests=tuple(file.path for file in files if file.status == "deleted" and is_test(file.path)),
        test_configuration=tuple(file.path for file in files if is_test_config(file.path)),
    )


def span(site: Site, state: State) -> tuple[str, str]:
    """The commits before and after."""
    if not state.landed:
        return state.candidate.base, state.candidate.commit
    if state.trail:  # the merge may hold other people's work too
        return state.landings[-1].candidate.base, sealed(state, state.landings[-1])
    # Git may have collected either: the commit if the target was rewound, the candidate after `clean`.
    work = state.landings[-1].candidate
    if site.repo.contains(state.spec.target, state.landed):
        return work.base, state.landed
    if not state.spec.member or site.repo.tip(f"gatewright/{state.spec.name}"):
        return work.base, work.commit
    with site.history(state.spec.member.program).reading() as program:
        if commit := delivered(site.repo, program, state.spec.name):
            return commit.parents[0], commit.id
        return (program.landings[-1].commit,) * 2 if program.landings else (work.base, work.commit)


def delivered(repo: Repository, program: State, task: str) -> notes.Commit | None:
    """The commit that a program has landed for the run of one of its tasks."""
    for landing in reversed(program.landings):
        for commit in notes.line_of_descent(repo, sealed(program, landing), landing.candidate.base):
            if run_named_in(commit.message) == task:
                return commit
    return None


def sealed(state: State, landing: Landing) -> str:
    """GitHub makes the merge, so the receipt is about the commit that was pushed."""
    return state.trail.merges[landing.commit] if state.trail else landing.commit
