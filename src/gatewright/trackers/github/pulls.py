"""Finding, opening and updating a run's one pull request."""

from msgspec import Struct

from gatewright.core.pull_request.records import Lookup, Sighting
from gatewright.trackers.github.client import Client, Refused
from gatewright.trackers.github.description import spliced


class End(Struct, frozen=True):
    ref: str
    sha: str


class Pull(Struct, frozen=True, kw_only=True):
    number: int
    html_url: str
    state: str
    head: End
    base: End
    body: str | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None  # until it is merged, that of a trial
    mergeable: bool | None = None  # None until GitHub has worked it out

    @property
    def sighting(self) -> Sighting:
        return Sighting(
            number=self.number,
            url=self.html_url,
            state="merged" if self.merged_at else "open" if self.state == "open" else "closed",
            head=self.head.sha,
            merge=self.merge_commit_sha if self.merged_at else None,
        )


def find(client: Client, branch: str, lookup: Lookup) -> Pull | None:
    if lookup.number:
        return client.call("GET", f"{client.home}/pulls/{lookup.number}", Pull)
    owner = client.address.repository.partition("/")[0]
    for pull in client.pages(f"{client.home}/pulls", Pull, head=f"{owner}:{branch}", state="all"):
        # Its body names the commit too, which still tells once somebody else has pushed.
        is_ours = any(commit == pull.head.sha or commit in (pull.body or "") for commit in lookup.ours)
        if is_ours and pull.number not in lookup.past:
            return pull
    return None


def create(client: Client, branch: str, base: str, lookup: Lookup, title: str, description: str) -> Pull:
    fields = {"head": branch, "base": base, "title": title, "body": spliced("", description)}
    try:
        return client.call("POST", f"{client.home}/pulls", Pull, fields)
    except Refused:
        # Only the answer may have been lost, or a request of an engine that was killed may have come first.
        if pull := find(client, branch, lookup):
            return update(client, pull, description)
        raise


def update(client: Client, pull: Pull, description: str) -> Pull:
    """Its title, and what people have added to its body, are theirs."""
    if (body := spliced(pull.body or "", description)) == pull.body:
        return pull
    return client.call("PATCH", f"{client.home}/pulls/{pull.number}", Pull, {"body": body})
