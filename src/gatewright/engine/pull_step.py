"""The steps of a landing by pull request. Each looks before it acts, so one that was cut short is simply done again."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from gatewright.core.jobs import Adopt, Adopted, Blocked, Candidate, Follow, Publish, Seen
from gatewright.core.pull_request.records import Sighting
from gatewright.core.receipt import Receipt
from gatewright.engine import leaks
from gatewright.engine.candidates import printable, record_commit
from gatewright.engine.landing_step import write_receipts
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo import notes
from gatewright.repo.objects import is_ancestor
from gatewright.repo.rebase import rebase
from gatewright.repo.remote import Remote, keep_published
from gatewright.trackers.github import ci, pulls, reviews
from gatewright.trackers.github.address import Address
from gatewright.trackers.github.client import Client
from gatewright.trackers.github.description import Description


def perform(order: Order, job: Publish | Follow | Adopt) -> Seen | Adopted | Blocked:
    step = _Step(order)
    try:
        if isinstance(job, Publish):
            return step.publish(job)
        return step.follow(job) if isinstance(job, Follow) else step.adopt(job)
    except GatewrightError as error:
        return Blocked(order.scrubber.text(printable([str(error)])[0]))


class _Step:
    def __init__(self, order: Order) -> None:
        assert order.spec.upstream
        self.order, self.repo, self.upstream = order, order.site.repo, order.spec.upstream
        self.branch = f"gatewright/{order.spec.name}"
        self.remote = Remote(self.repo, self.upstream.remote, order.stop)
        self.client = Client(self.repo, Address(self.upstream.host, self.upstream.repository), order.stop)

    def publish(self, job: Publish) -> Seen:
        commit = job.receipt.commit
        lookup = replace(job.lookup, ours=(*job.lookup.ours, commit))
        pull = pulls.find(self.client, self.branch, lookup)
        if pull and pull.state != "open":
            return Seen(self._sighting(pull))
        head = self.remote.tips(self.branch).get(self.branch)
        if head and head not in lookup.ours:
            if pull:
                return Seen(replace(pull.sighting, head=head))
            raise GatewrightError(
                f"{self.remote.name} has a branch {self.branch} with somebody else's commits, up to {head[:10]}.",
                "It is never overwritten. Have it renamed or deleted, and try again.",
            )
        leaks.require_none(self.order, commit)
        write_receipts(self.order, job.receipt)
        keep_published(self.repo, self.order.spec.name, commit)
        self.remote.push(commit, self.branch, replacing=head)
        told = self._description(job)
        if pull:
            pull = pulls.update(self.client, pull, told.body)
        else:
            pull = pulls.create(self.client, self.branch, self.upstream.branch, lookup, told.title, told.body)
        if pull.state != "open":
            return Seen(self._sighting(pull))
        return Seen(replace(pull.sighting, head=commit), pushed=True)  # GitHub takes a moment to notice a push

    def follow(self, job: Follow) -> Seen:
        if not (pull := pulls.find(self.client, self.branch, job.lookup)):
            return Seen(None)
        if pull.state != "open" or pull.head.sha != job.commit:
            return Seen(self._sighting(pull))
        requests = reviews.requested_changes(self.client, pull.number, job.heard)
        requests = [replace(each, text=self.order.scrubber.text(each.text)) for each in requests]
        failures, pending = ci.results(self.client, pull.head.sha, job.heard, self.order.scrubber.text)
        objections = (*requests, *failures)
        return Seen(replace(pull.sighting, objections=objections, pending=pending, conflicts=self._conflicts(pull)))

    def adopt(self, job: Adopt) -> Adopted:
        repo, before = self.repo, self.order.candidate
        head, tip = self.remote.fetch(self.branch), self.remote.fetch(self.upstream.branch)
        merged = rebase(repo, job.since, before.commit, head)
        # They may have brought in a later upstream, which is then no part of the change.
        theirs = repo.merge_base(head, tip)
        base = theirs if is_ancestor(repo.git, before.base, theirs) else before.base
        commit = record_commit(self.order, merged.tree, [before.commit, head], "adopt what others have pushed")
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
        return Adopted(leaks.examined(self.order, after), head)

    def _sighting(self, pull: pulls.Pull) -> Sighting:
        if pull.merged_at:
            self.remote.fetch(self.upstream.branch)
            if not (pull.merge_commit_sha and self.remote.had(self.upstream.branch, pull.merge_commit_sha)):
                raise GatewrightError(
                    f"{pull.html_url} was merged into {pull.base.ref}, and {self.upstream.name} does not have it.",
                    "Try again once it does.",
                )
        return pull.sighting

    def _conflicts(self, pull: pulls.Pull) -> bool:
        if pull.mergeable:
            return False
        work, tip = self.order.candidate, self.remote.fetch(self.upstream.branch)
        return tip != work.base and (
            pull.mergeable is False or bool(rebase(self.repo, work.base, work.commit, tip).conflicts)
        )

    def _description(self, job: Publish) -> Description:
        spec, commit = self.order.spec, notes.find_commit(self.repo, job.receipt.commit)
        assert commit
        return Description(
            message=(spec.issue.subject if spec.issue else spec.goal)
            if spec.source
            else printable([commit.message])[0],
            receipt=job.receipt,
            summaries=job.summaries,
            tasks=list(self._tasks()),
            issue=spec.issue,
            scrubber=self.order.scrubber,
        )

    def _tasks(self) -> Iterator[tuple[str, Receipt]]:
        for commit in self.order.series:
            with suppress(msgspec.DecodeError):
                own = msgspec.json.decode(notes.read_note(self.repo, commit) or b"", type=Receipt)
                yield self.repo.subjects(commit, 1)[0], own
