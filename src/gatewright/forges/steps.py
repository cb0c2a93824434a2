"""This module performs the steps of a landing by pull request.

Each looks before it acts, so one that was cut short is simply done again.
"""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gatewright.engine import leaks
from gatewright.engine.candidates import examined, record_commit
from gatewright.engine.landing_step import write_receipts
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.jobs import Adopt, Adopted, Blocked, Candidate, Follow, Publish, Seen
from gatewright.events.receipt import Receipt
from gatewright.events.records import PullRequestSnapshot
from gatewright.forges import forge_for
from gatewright.forges.base import PullRequest, RepositoryAddress
from gatewright.forges.description import Description
from gatewright.repo import repository
from gatewright.repo.objects import is_ancestor
from gatewright.repo.rebase import rebase
from gatewright.repo.remote import Remote, keep_published
from gatewright.text import printable


def perform(context: StepContext, job: Publish | Follow | Adopt) -> Seen | Adopted | Blocked:
    step = _Step(context)
    try:
        if isinstance(job, Publish):
            return step.publish(job)
        return step.follow(job) if isinstance(job, Follow) else step.adopt(job)
    except GatewrightError as error:
        return Blocked(context.scrubber.text(printable([str(error)])[0]))


class _Step:
    def __init__(self, context: StepContext) -> None:
        assert context.spec.upstream
        self.context, self.repo, self.upstream = context, context.store.repo, context.spec.upstream
        self.branch = f"gatewright/{context.spec.name}"
        self.remote = Remote(self.repo, self.upstream.remote, context.stop)
        self.forge = forge_for(self.repo, RepositoryAddress(self.upstream.host, self.upstream.repository), context.stop)

    def publish(self, job: Publish) -> Seen:
        commit = job.receipt.commit
        lookup = replace(job.lookup, ours=(*job.lookup.ours, commit))
        pull = self.forge.find(self.branch, lookup)
        if pull and pull.snapshot.state != "open":
            return Seen(self._snapshot(pull))
        head = self.remote.tips(self.branch).get(self.branch)
        if head and head not in lookup.ours:
            if pull:
                return Seen(replace(pull.snapshot, head=head))
            raise GatewrightError(
                f"{self.remote.name} has a branch {self.branch} with somebody else's commits, up to {head[:10]}.",
                "It is never overwritten. Have it renamed or deleted, and try again.",
            )
        leaks.require_none(self.context, commit)
        write_receipts(self.context, job.receipt)
        keep_published(self.repo, self.context.spec.name, commit)
        self.remote.push(commit, self.branch, replacing=head)
        pull = self.forge.publish(self.branch, self.upstream.branch, lookup, self._description(job), pull)
        if pull.snapshot.state != "open":
            return Seen(self._snapshot(pull))
        return Seen(replace(pull.snapshot, head=commit), pushed=True)  # the forge takes a moment to notice a push

    def follow(self, job: Follow) -> Seen:
        pull = self.forge.find(self.branch, job.lookup)
        if pull is None:
            return Seen(None)
        seen = pull.snapshot
        if seen.state != "open" or seen.head != job.commit:
            return Seen(self._snapshot(pull))
        seen = self.forge.with_reviews_and_ci(seen, job.heard, self.context.scrubber.text)
        return Seen(replace(seen, conflicts=self._conflicts(pull)))

    def adopt(self, job: Adopt) -> Adopted:
        repo, before = self.repo, self.context.candidate
        head, tip = self.remote.fetch(self.branch), self.remote.fetch(self.upstream.branch)
        merged = rebase(repo, job.since, before.commit, head)
        # They may have brought in a later upstream, which is then no part of the change.
        theirs = repo.merge_base(head, tip)
        base = theirs if is_ancestor(repo.git, before.base, theirs) else before.base
        commit = record_commit(self.context, merged.tree, [before.commit, head], "adopt what others have pushed")
        conflicts = printable(merged.conflicts)
        after = Candidate(
            commit,
            merged.tree,
            base,
            repo.tree(base),
            conflicts=conflicts,
            ignored=before.ignored,
            undone=before.undone,
        )
        return Adopted(examined(self.context, after), head)

    def _snapshot(self, pull: PullRequest) -> PullRequestSnapshot:
        """Return the pull request as it is, but refuse to call it merged until the upstream has the merge."""
        seen = pull.snapshot
        if seen.state == "merged":
            self.remote.fetch(self.upstream.branch)
            if not (seen.merge and self.remote.had(self.upstream.branch, seen.merge)):
                message = f"{seen.url} was merged into {pull.base_branch}, and {self.upstream.name} does not have it."
                raise GatewrightError(message, "Try again once it does.")
        return seen

    def _conflicts(self, pull: PullRequest) -> bool:
        if pull.mergeable:
            return False
        work, tip = self.context.candidate, self.remote.fetch(self.upstream.branch)
        if tip == work.base:
            return False
        return pull.mergeable is False or bool(rebase(self.repo, work.base, work.commit, tip).conflicts)

    def _description(self, job: Publish) -> Description:
        spec, commit = self.context.spec, repository.find_commit(self.repo, job.receipt.commit)
        assert commit
        if spec.source:  # a program has a commit for each task, and none for the whole
            message = spec.issue.subject if spec.issue else spec.goal
        else:
            (message,) = printable([commit.message])
        return Description(
            message=message,
            receipt=job.receipt,
            summaries=job.summaries,
            account=job.account,
            refused_calls=job.refused_calls,
            tasks=list(self._tasks()),
            issue=spec.issue,
            scrubber=self.context.scrubber,
            done=self.context.program.known.finished - self.context.program.known.skipped,
        )

    def _tasks(self) -> Iterator[tuple[str, Receipt]]:
        for commit in self.context.series:
            with suppress(msgspec.DecodeError):
                own = msgspec.json.decode(repository.read_note(self.repo, commit) or b"", type=Receipt)
                yield self.repo.subjects(commit, 1)[0], own
