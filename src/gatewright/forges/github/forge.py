"""`GitHub` is the forge that is reached through the user's `gh`."""

import threading
from collections.abc import Callable, Collection, Sequence

from msgspec.structs import replace

from gatewright.errors import GatewrightError
from gatewright.events.records import Lookup, PullRequestSnapshot
from gatewright.forges.base import Forge, Issue, IssueChange, Labelling, PullRequest, RepositoryAddress
from gatewright.forges.description import Description
from gatewright.forges.github import labels, pulls
from gatewright.forges.github.client import Client
from gatewright.forges.github.issues import read_issue
from gatewright.repo.repository import Repository


class GitHub(Forge):
    def __init__(self, repo: Repository, address: RepositoryAddress, stop: threading.Event) -> None:
        self._client = Client(repo, address, stop)

    @property
    def requests_made(self) -> int:
        return self._client.requests_made

    def require_write_access(self) -> str:
        about, repository = self._client.about, self._client.present_name
        if about.get("archived") or (about.get("permissions") or {}).get("push") is False:
            remedy = (
                "Ask for write access. Or run with --no-pr --no-land, and push the run's branch to a fork yourself."
            )
            raise GatewrightError(f"You cannot push to {repository}, so the work could not be published.", remedy)
        return repository

    def issue(self, given: str) -> Issue:
        return read_issue(self._client, given)

    def labelled(self, label: str) -> list[int]:
        return labels.labelled(self._client, label)

    def labelling(self, number: int, label: str) -> Labelling | None:
        return labels.labelling(self._client, number, label)

    def changes(self, issues: Sequence[Issue]) -> list[IssueChange]:
        return list(labels.changes(self._client, issues))

    def find(self, branch: str, lookup: Lookup) -> PullRequest | None:
        return pulls.find(self._client, branch, lookup)

    def publish(
        self, branch: str, base: str, lookup: Lookup, description: Description, existing: PullRequest | None
    ) -> PullRequest:
        if existing:
            return pulls.update(self._client, existing, description.body)
        return pulls.create(self._client, branch, base, lookup, description.title, description.body)

    def with_reviews_and_ci(
        self, pull: PullRequestSnapshot, heard: Collection[str], mask: Callable[[str], str]
    ) -> PullRequestSnapshot:
        reviews = pulls.requested_changes(self._client, pull.number, heard)
        failures, pending, unread = pulls.ci_results(self._client, pull.head, heard, mask)
        objections = (*(replace(each, text=mask(each.text)) for each in reviews), *failures)
        return replace(pull, objections=objections, pending=pending, unread=unread)
