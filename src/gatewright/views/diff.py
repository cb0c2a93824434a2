"""This module shows a run's whole change, from whichever of its commits git still has."""

import codecs
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal, NamedTuple

from msgspec.structs import replace

from gatewright.core.state import LandedCommit, State
from gatewright.engine.store import RunStore
from gatewright.events.jobs import RunAgent
from gatewright.events.receipt import run_named_in
from gatewright.forges.pull_request import pull_request_of
from gatewright.repo import repository
from gatewright.repo.repository import Repository
from gatewright.text import printable
from gatewright.views import types as views

HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
FIELD = re.compile(rb"^(rename from|rename to|new file mode|deleted file mode|old mode|new mode|Binary) (.*)", re.M)
MODES = {b"100644": "not executable", b"100755": "executable", b"120000": "symbolic link", b"160000": "submodule"}


def change(repo: Repository, base: str, candidate: str, test: str | None) -> views.Change:
    from gatewright.suite.changes import SplitChange, is_test  # slow to import, and a screen shows only the files

    files = changed_files(repo, base, candidate)
    return views.Change(
        base=base,
        candidate=candidate,
        files=files,
        deleted_tests=tuple(file.path for file in files if file.status == "deleted" and is_test(file.path)),
        test_configuration=printable(SplitChange(repo, base, candidate, test or "").old_set_up),
    )


def changed_files(repo: Repository, base: str, candidate: str) -> tuple[views.ChangedFile, ...]:
    files = [
        views.ChangedFile(path=printable([file.path])[0], status=file.status, added=file.added, removed=file.removed)
        for file in repo.changes(base, candidate)
    ]
    if any(file.added is None for file in files):  # git may have taken text for binary
        as_text = {each.path: each for each in read_patch(repo.diff(base, candidate)) if not each.is_binary}
        files = [_recounted(file, as_text.get(file.path)) for file in files]
    return tuple(files)


def _recounted(file: views.ChangedFile, patch: "FilePatch | None") -> views.ChangedFile:
    return replace(file, added=patch.added, removed=patch.removed) if patch and file.added is None else file


def span(store: RunStore, state: State) -> tuple[str, str]:
    """Return the commits before and after."""
    if not state.landing.landed:
        return state.candidate.base, state.candidate.commit
    if state.spec.upstream:  # the merge may hold other people's work too
        return state.landing.history[-1].candidate.base, sealed(state, state.landing.history[-1])
    # Git may have collected either: the commit if the target was rewound, the candidate after `clean`.
    work = state.landing.history[-1].candidate
    if store.repo.contains(state.spec.target, state.landing.landed):
        return work.base, state.landing.landed
    if not state.spec.member or store.repo.tip(f"gatewright/{state.spec.name}"):
        return work.base, work.commit
    with store.history(state.spec.member.program).reading() as program:
        if commit := delivered(store.repo, program, state.spec.name):
            return commit.parents[0], commit.id
        return (program.landing.history[-1].commit,) * 2 if program.landing.history else (work.base, work.commit)


def delivered(repo: Repository, program: State, task: str) -> repository.Commit | None:
    """Return the commit that a program has landed for the run of one of its tasks."""
    for landing in reversed(program.landing.history):
        for commit in repository.line_of_descent(repo, sealed(program, landing), landing.candidate.base):
            if run_named_in(commit.message) == task:
                return commit
    return None


def sealed(state: State, landing: LandedCommit) -> str:
    """Return the commit that the receipt is about.

    GitHub makes its own merge, so there it is the one that was pushed.
    """
    pull_request = pull_request_of(state)
    return pull_request.merges[landing.commit] if pull_request else landing.commit


# Reading a patch into files and numbered lines
#
# Lines are read only on demand, since a page shows few of a large one.


class PatchLine(NamedTuple):
    sign: str  # +, - or a space; @ for the heading of a hunk, and \ for git's remark on the line before
    old: int
    new: int
    text: str


@dataclass(frozen=True)
class FilePatch:
    path: str
    old_path: str | None  # if it was renamed
    status: Literal["added", "modified", "deleted", "renamed"]
    mode: str  # in words, if it has changed or is unusual
    is_binary: bool
    added: int
    removed: int
    size: int  # in lines, with the unchanged ones
    hunks: bytes

    def lines(self) -> Iterator[PatchLine]:
        old = new = 0
        for line in self.hunks.decode(errors="replace").split("\n")[1:]:
            sign = line[0]
            if sign == "@" and (start := HUNK.match(line)):
                old, new = int(start[1]), int(start[2])
                yield PatchLine(sign, old, new, line)
            else:
                yield PatchLine(sign, old, new, line[1:])
                old += sign in " -"
                new += sign in " +"


def read_patch(patch: bytes) -> list[FilePatch]:
    """Split a patch into files. Every line of a file's content has a sign in front, so none can pass for a heading."""
    return [_file(section) for section in (b"\n" + patch.removesuffix(b"\n")).split(b"\ndiff --git ")[1:]]


def _file(section: bytes) -> FilePatch:
    header, start, rest = section.partition(b"\n@@ ")
    names, _, details = header.partition(b"\n")
    fields, hunks = dict(FIELD.findall(details)), start + rest
    created, renamed = fields.get(b"new file mode"), fields.get(b"rename to")
    mode = fields.get(b"new mode") or (created if created != b"100644" else None)
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    return FilePatch(
        # Unless it was renamed, the heading has one name twice, whatever spaces are in it.
        path=_name(renamed) if renamed else _name(names[len(names) // 2 + 1 :], b"b/"),
        old_path=_name(fields[b"rename from"]) if renamed else None,
        status="renamed"
        if renamed
        else "added"
        if created
        else "deleted"
        if b"deleted file mode" in fields
        else "modified",
        mode=MODES.get(mode or b"", ""),
        is_binary=b"Binary" in fields,
        added=added,
        removed=removed,
        size=added + removed + hunks.count(b"\n "),
        hunks=hunks,
    )


def _name(spelled: bytes, prefix: bytes = b"") -> str:
    if spelled.startswith(b'"'):
        spelled = codecs.decode(spelled[1:-1], "unicode_escape").encode("latin-1")
    return printable([os.fsdecode(spelled.removeprefix(prefix))])[0]


# Versions of the work, for a page to compare


class Version(views.View, frozen=True, kw_only=True):
    """A version is one state of the work, with the commits that it can be compared with."""

    commit: str
    base: str
    last_round: str | None  # the work as the latest round found it
    last_seen: str | None  # the work at the latest gate that a person answered


class Comparison(views.View, frozen=True, kw_only=True):
    files: list[FilePatch]
    includes_target: bool  # the work was rebased in between, so some of this may be the target's doing


def version(store: RunStore, state: State, question: str | None) -> Version:
    base, commit = span(store, state)
    work = state.candidate
    if asked := state.owner.questions.get(question or ""):
        work = state.visit_of(asked).candidate
        base, commit = work.base, work.commit
    answered = [each.question for each in state.owner.asked.values() if each.answer and each.question.code == "gate"]
    seen = [each.candidate for each in answered if each.candidate != work.commit]
    before = _start_of_last_round(state)
    return Version(
        commit=commit,
        base=base,
        last_round=before if before != work.commit else None,
        last_seen=seen[-1] if seen else None,
    )


def _start_of_last_round(state: State) -> str | None:
    agents = (step for step in state.ledger.steps.values() if isinstance(step.job, RunAgent))
    writers = [step for step in agents if state.shape.can_fix(step.node)]
    latest = list(takewhile(lambda step: step.round == writers[-1].round, reversed(writers)))
    return latest[-1].candidate.commit if latest and not latest[-1].candidate.is_empty else None


def compare(repo: Repository, version: Version, since: str | None) -> Comparison:
    files = read_patch(repo.diff(since or version.base, version.commit))
    if not since or (fork := repo.merge_base(since, version.base)) == version.base:
        return Comparison(files=files, includes_target=False)
    changes = (*repo.changes(fork, since), *repo.changes(version.base, version.commit))
    own = set(printable([change.path for change in changes]))
    return Comparison(files=[file for file in files if own & {file.path, file.old_path}], includes_target=True)
