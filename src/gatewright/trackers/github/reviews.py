"""The changes that people with write access have requested."""

from collections.abc import Collection

from gatewright.core.pull_request.records import Objection
from gatewright.trackers.github.client import Client
from gatewright.trackers.github.issues import Post
from gatewright.trackers.github.text import clipped, visible

LONGEST = 40_000
# A review that only comments leaves its author's verdict as it was.
VERDICTS = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")


class Review(Post, frozen=True, kw_only=True):
    id: int
    state: str


class Comment(Post, frozen=True, kw_only=True):
    pull_request_review_id: int | None = None
    path: str
    line: int | None = None  # None once it is outdated, or if it is about the whole file
    original_line: int | None = None
    start_line: int | None = None
    side: str | None = None


def requested_changes(client: Client, number: int, heard: Collection[str]) -> list[Objection]:
    path = f"{client.home}/pulls/{number}"
    reviews = client.pages(f"{path}/reviews", Review)  # oldest first
    latest = {review.user.login: review for review in reviews if review.user and review.state in VERDICTS}
    standing = {
        login: review
        for login, review in latest.items()
        if review.state == "CHANGES_REQUESTED" and _key(review) not in heard and client.may_write(login)
    }
    comments = list(client.pages(f"{path}/comments", Comment)) if standing else []
    return [_objection(login, review, comments) for login, review in standing.items()]


def _key(review: Review) -> str:
    return f"review/{review.id}"


def _objection(login: str, review: Review, comments: list[Comment]) -> Objection:
    own = (each for each in comments if (each.pull_request_review_id, each.user) == (review.id, review.user))
    parts = [visible(review.body), *(f"{_place(comment)}:\n{visible(comment.body)}" for comment in own)]
    title = f"{login}, who has write access, requested changes on the pull request"
    text = clipped("\n\n".join(filter(None, parts)), LONGEST)
    return Objection(key=_key(review), title=title, text=text, is_review=True)


def _place(comment: Comment) -> str:
    if not (line := comment.line or comment.original_line):
        return comment.path
    lines = f"lines {comment.start_line} to {line}" if comment.start_line else f"line {line}"
    version = " of the base" if comment.side == "LEFT" else "" if comment.line else " of an earlier version"
    return f"{comment.path}, {lines}{version}"
