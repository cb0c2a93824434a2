"""This module makes a run's next candidate: from a workspace, from a check's edits, or by merging two."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.account import message_from
from gatewright.engine import leaks, unreadable
from gatewright.engine.step import StepContext
from gatewright.events.jobs import PERSON, Candidate, Edits, EditsTaken, Merge, Merged, SetAside, TakeEdits
from gatewright.events.receipt import TRAILER
from gatewright.process.run import Exit
from gatewright.repo import disk, ignored_files
from gatewright.repo.objects import Entries, tree_entries
from gatewright.repo.rebase import rebase, still_conflicted, with_files_of
from gatewright.repo.repository import Repository
from gatewright.repo.workspace import Workspace
from gatewright.text import printable

OF_A_SIGNAL = 128  # a shell adds this to the number of the signal that ended its command
BY_HAND = "Amend the tasks of {name}\n\nWhat was changed on its branch outside any task."


class Saved(NamedTuple):
    candidate: Candidate
    discarded: tuple[str, ...]
    set_aside: tuple[SetAside, ...]


def restore(context: StepContext, workspace: Workspace) -> None:
    """Give an editing step what the run has kept beside its candidate."""
    if context.candidate.ignored:
        workspace.put_back(context.candidate.ignored.commit)
    workspace.lend(context.set_aside)


def snapshot(context: StepContext, workspace: Workspace, reports: Collection[str] = ()) -> Saved:
    """Commit the workspace's files as the next candidate.

    `reports` are the paths that are kept as reports if git ignores them.
    """
    before, earlier = context.candidate, _ignored_files(context, context.candidate)
    taken = workspace.snapshot(
        base=before.base, limit_bytes=context.snapshot_bytes, whole=before.commit, ignored=earlier, reports=reports
    )
    tree, set_aside = (
        leaks.clean_tree(context, taken.tree),
        [leaks.clean_set_aside(context, s) for s in taken.set_aside],
    )
    for each in set_aside:
        context.store.repo.pin(context.spec.name, each.commit)
    unseen = {path: entry for path, entry in earlier.items() if workspace.hides(path)}
    commit = before.commit
    if tree != before.tree:
        author = "edited by hand" if context.step == PERSON else f"{context.node}, round {context.round + 1}"
        commit = record_commit(context, tree, [before.commit], author)
    touched = _changed(context, before.commit, commit)
    breaches = _breaches(context, commit, touched)
    candidate = Candidate(
        commit,
        tree,
        before.base,
        before.base_tree,
        out_of_scope=breaches,
        last_in_scope=(before.last_in_scope or before.commit) if breaches else None,
        conflicts=_conflicts(context, commit, touched),
        oversized=printable(map(context.scrubber.mask, taken.oversized)),
        ignored=_keep_ignored(context, {**unseen, **leaks.clean_files(context, taken.ignored)}),
        undone=before.undone if commit == before.commit else (),
    )
    aside = tuple(replace(each, name=printable([each.name])[0], paths=printable(each.paths)) for each in set_aside)
    return Saved(examined(context, candidate), printable(map(context.scrubber.mask, taken.left_out)), aside)


def merge(context: StepContext, job: Merge) -> Merged:
    """Merge the work of two parallel writers into one candidate. Conflicts are left marked for a writer to resolve."""
    repo, one, other = context.store.repo, context.candidate, job.other
    merged = rebase(repo, repo.merge_base(one.commit, other.commit), other.commit, one.commit)
    commit = record_commit(context, merged.tree, [one.commit, other.commit], f"join at {context.node}")
    ignored = {**_ignored_files(context, other), **_ignored_files(context, one)}
    ignored = {path: entry for path, entry in ignored.items() if path not in tree_entries(repo.git, commit)}
    candidate = Candidate(
        commit,
        merged.tree,
        one.base,
        one.base_tree,
        out_of_scope=one.out_of_scope + other.out_of_scope,
        last_in_scope=one.last_in_scope or other.last_in_scope,
        conflicts=tuple(sorted({*one.conflicts, *other.conflicts, *printable(merged.conflicts)})),
        ignored=_keep_ignored(context, ignored),
        secrets=other.secrets,  # so that its marks are looked for, even if this machine knows no secret
    )
    return Merged(examined(context, candidate))


def examined(context: StepContext, candidate: Candidate) -> Candidate:
    """Return the candidate with the secrets that it adds to its base, and with what its diff would not show."""
    found = () if candidate.is_empty else unreadable.concerns(context.store.repo, candidate.base, candidate.commit)
    masked = tuple(replace(each, subjects=tuple(map(context.scrubber.mask, each.subjects))) for each in found)
    return leaks.with_findings(context, replace(candidate, unreadable=masked))


def _ignored_files(context: StepContext, candidate: Candidate) -> Entries:
    return dict(tree_entries(context.store.repo.git, candidate.ignored.commit)) if candidate.ignored else {}


def _keep_ignored(context: StepContext, files: Entries) -> SetAside | None:
    """Store the ignored files as a commit.

    The same files give the same value, since an agent is known to be idle by comparing its candidates.
    """
    if not files:
        return None
    if files == _ignored_files(context, context.candidate):
        return context.candidate.ignored
    commit = ignored_files.commit_of(context.store.repo, files)
    context.store.repo.pin(context.spec.name, commit)
    return SetAside("ignored", "ignored files", commit, printable(sorted(files)))


def record_commit(context: StepContext, tree: str, parents: list[str], what: str) -> str:
    """Make a work-in-progress commit, and keep it from git's garbage collection."""
    # With the step in its message, no two steps make the same commit, and so none inherits another's evidence.
    commit = context.store.repo.commit(tree, parents, f"{context.spec.name}: {what}\n\nStep {context.step}\n")
    context.store.repo.pin(context.spec.name, commit)
    return commit


def _changed(context: StepContext, old: str, new: str) -> set[str]:
    return set(printable(change.path for change in context.store.repo.changes(old, new))) if old != new else set()


def _breaches(context: StepContext, commit: str, touched: set[str]) -> tuple[str, ...]:
    """Return the changed paths that agents may not change.

    A person may change anything, but that does not open the path to agents, so it matters who changed it last.
    """
    before = context.candidate
    existing = set(before.out_of_scope)
    if context.step == PERSON:
        return tuple(sorted(existing - touched))
    suspects = existing | {
        *scope.out_of_scope(context.spec, touched),
        *scope.not_owned(context.shape, context.node, touched),
    }
    if not suspects:
        return ()
    # What has been put back is no breach, and nor is clearing away what the run itself had added.
    differing = _changed(context, before.last_in_scope or before.commit, commit) & _changed(
        context, before.base, commit
    )
    return tuple(sorted(suspects & differing))


def _conflicts(context: StepContext, commit: str, touched: set[str]) -> tuple[str, ...]:
    """Return the paths that still conflict.

    Binary and deleted files conflict without markers, so they count until they are touched or a person has edited the
    work.
    """
    existing = context.candidate.conflicts
    marked = still_conflicted(context.store.repo, commit, existing)
    return tuple(path for path in existing if path in marked or (path not in touched and context.step != PERSON))


# Making a candidate of what a check does to tracked files


def save_edits(
    context: StepContext,
    workspace: Workspace,
    commit: str,
    endings: Iterable[Exit],
    apart_from: Sequence[str],
    *,
    with_staged: bool = False,
) -> Edits | None:
    """Keep the files that the check has rewritten, unless it was cut short and may have left them half done."""
    workspace.require_present()
    if not all(ended.code in range(OF_A_SIGNAL) for ended in endings):
        return None
    if (tree := workspace.tracked_edits(context.snapshot_bytes, with_staged=with_staged)) is None:
        return None
    repo, tree = context.store.repo, leaks.clean_tree(context, tree)
    paths = [path for path in _differing(repo, commit, tree) if not disk.is_within(path, apart_from)]
    if not paths:
        return None
    changed = set(_differing(repo, context.candidate.base, commit))
    edited = record_commit(context, with_files_of(repo, commit, tree, paths), [commit], "as a check left it")
    return Edits(edited, printable(paths), printable(path for path in paths if path in changed))


def take_edits(context: StepContext, job: TakeEdits) -> EditsTaken:
    """Make a candidate that has the edits that a check, such as a formatter, made to the change."""
    repo, before = context.store.repo, context.candidate
    edited = _without_old_edits(context, job.edited, job.edited_base) if job.edited_base else job.edited
    paths = [path for path in _differing(repo, before.commit, edited) if printable([path])[0] in job.paths]
    if not paths:
        return EditsTaken(None)
    tree = with_files_of(repo, before.tree, edited, paths)
    commit = record_commit(context, tree, [before.commit], f"edited by {job.check.label}")
    still_changed = set(_differing(repo, before.base, commit))
    undone = [path for path in paths if path not in still_changed and _differs_in_words(context, path)]
    after = replace(before, commit=commit, tree=tree, undone=(*before.undone, *printable(undone)))
    return EditsTaken(examined(context, after), printable(paths))


def _without_old_edits(context: StepContext, edited: str, edited_base: str) -> str:
    """Return the candidate's tree with those of the check's edits that it does not also make on the base.

    The candidate is first given the base's edits. What still differs between that and the edited tree is new. Where old
    and new edits cannot be told apart, a file of the change gets both, and any other gets neither.
    """
    repo, candidate = context.store.repo, context.candidate
    merged = rebase(repo, candidate.base, edited_base, candidate.commit)
    with_old = with_files_of(repo, merged.tree, candidate.commit, merged.conflicts)
    new = rebase(repo, repo.commit(with_old, [candidate.commit], "With the old edits"), edited, candidate.commit)
    changed = set(_differing(repo, candidate.base, candidate.commit))
    tree = with_files_of(repo, new.tree, edited, [path for path in new.conflicts if path in changed])
    return with_files_of(repo, tree, candidate.commit, [path for path in new.conflicts if path not in changed])


def _differs_in_words(context: StepContext, path: str) -> bool:
    """Return whether the change to this file is more than one of white space."""
    old, new = (
        context.store.repo.read(commit, path) or b"" for commit in (context.candidate.base, context.candidate.commit)
    )
    return b"".join(old.split()) != b"".join(new.split())


def _differing(repo: Repository, old: str, new: str) -> list[str]:
    return [change.path for change in repo.changes(old, new)]


# The message of the commit that would land


def message_for_hooks(context: StepContext) -> str:
    """Return the message as the commit hooks are to get it."""
    name = context.spec.name
    fallback = BY_HAND.format(name=name) if context.series else message_from(context.scrubber.mask(context.spec.goal))
    message, issue, member = (
        context.scrubber.mask(context.commit_message) or fallback,
        context.spec.issue,
        context.spec.member,
    )
    if issue and member and member.closes_issue:
        subject, _, body = message.partition("\n")  # The line goes first in the body, which may end with trailers.
        message = f"{subject}\n\nCloses {issue.reference}\n\n{body.strip()}"
    return with_trailer(message, name)


def message_for_the_whole(context: StepContext, proposed: str, after: Candidate) -> str:
    """Return a writer's message, behind the last one if it seems to be about this round alone.

    That is so if it has another subject, and the round has only changed files that the earlier rounds had not.
    """
    before, earlier = context.candidate, context.commit_message
    if before.is_empty or not earlier or not proposed or proposed in earlier:
        return proposed
    now = _changed(context, before.commit, after.commit)
    is_an_addition = bool(now) and now.isdisjoint(_changed(context, before.base, before.commit))
    has_same_subject = earlier.partition("\n")[0] in proposed
    return f"{earlier}\n\n{proposed}" if is_an_addition and not has_same_subject else proposed


def with_trailer(message: str, name: str) -> str:
    lines = [line.rstrip() for line in message.replace("\0", "").splitlines() if not line.startswith(f"{TRAILER}:")]
    text = "\n".join(lines).strip() or name
    _, _, last = text.rpartition("\n\n")
    joins_trailers = last != text and all(re.match(r"[\w-]+: ", line) for line in last.splitlines())
    return text + ("\n" if joins_trailers else "\n\n") + f"{TRAILER}: {name}\n"
