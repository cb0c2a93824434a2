"""This module finds the issues that have a label, who added it, and when each issue was last changed."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct

from gatewright.forges.base import Issue, IssueChange, Labelling
from gatewright.forges.github.client import Client
from gatewright.forges.github.issues import User

MOST_NODES = 100  # in one query
EVENTS = {
    "RenamedTitleEvent": ("RENAMED_TITLE_EVENT", "got another title"),
    "ReopenedEvent": ("REOPENED_EVENT", "was reopened"),
    "SubIssueAddedEvent": ("SUB_ISSUE_ADDED_EVENT", "got another sub-issue"),
}
# The REST API does not say when a body was edited: a comment or a label moves `updated_at` too.
QUERY = """query($ids: [ID!]!) {{ nodes(ids: $ids) {{ ... on Issue {{
  id lastEditedAt timelineItems(last: 1, itemTypes: [{types}]) {{ nodes {{ __typename {times} }} }}
}} }} }}"""


class Listed(Struct, frozen=True):
    number: int
    pull_request: dict[str, Any] | None = None


class Label(Struct, frozen=True):
    name: str


class IssueEvent(Struct, frozen=True):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class TimelineItem(Struct, frozen=True, rename={"kind": "__typename", "at": "createdAt"}):
    kind: str
    at: datetime


class Timeline(Struct, frozen=True):
    nodes: list[TimelineItem]


class IssueHistory(Struct, frozen=True, rename="camel"):
    id: str
    last_edited_at: datetime | None
    timeline_items: Timeline


class Histories(Struct, frozen=True):
    nodes: list[IssueHistory]


def labelled(client: Client, label: str) -> list[int]:
    listed = client.pages(f"{client.home}/issues", Listed, labels=label, state="open", sort="created", direction="asc")
    return list(dict.fromkeys(each.number for each in listed if each.pull_request is None))


def labelling(client: Client, number: int, label: str) -> Labelling | None:
    events = client.pages(f"{client.home}/issues/{number}/events", IssueEvent)
    about = (each for each in events if each.label and each.label.name.casefold() == label.casefold())
    last = max(about, key=lambda each: (each.created_at, each.id), default=None)
    if last is None or last.event != "labeled" or last.actor is None:
        return None
    return Labelling(last.id, last.actor.login, client.may_write(last.actor.login), last.created_at.timestamp())


def changes(client: Client, issues: Sequence[Issue]) -> Iterator[IssueChange]:
    # A host without sub-issues refuses a query that names their event.
    kinds = [kind for kind in EVENTS if kind != "SubIssueAddedEvent" or len(issues) > 1]
    types, times = (EVENTS[kind][0] for kind in kinds), (f"... on {kind} {{ createdAt }}" for kind in kinds)
    query = QUERY.format(types=", ".join(types), times=" ".join(times))
    for first in range(0, len(issues), MOST_NODES):
        references = {issue.key: issue.reference for issue in issues[first : first + MOST_NODES]}
        for history in client.query(query, Histories, ids=[*references]).nodes:
            if history.last_edited_at:
                yield IssueChange(references[history.id], "was edited", history.last_edited_at.timestamp())
            for item in history.timeline_items.nodes:
                yield IssueChange(references[history.id], EVENTS[item.kind][1], item.at.timestamp())
