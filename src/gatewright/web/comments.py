"""Turns comments on lines of a diff into the note that the builder reads."""

import msgspec
from starlette.exceptions import HTTPException

QUOTED = 300  # characters of a line


class Comment(msgspec.Struct, frozen=True):
    commit: str  # that was on screen when it was written
    path: str
    line: int
    removed: bool  # the line is on the old side, and so is its number
    text: str  # of the line
    body: str


def with_comments(note: str, encoded: str, commit: str) -> str:
    try:
        comments = msgspec.json.decode(encoded, type=list[Comment])
    except msgspec.DecodeError as error:
        raise HTTPException(400, f"The comments cannot be read: {error}.") from error
    ordered = sorted((each for each in comments if each.body.strip()), key=lambda each: (each.path, each.line))
    return "\n\n".join([note.strip(), *(_told(each, commit) for each in ordered)]).strip()


def _told(comment: Comment, commit: str) -> str:
    removed = " (a removed line, by its old number)" if comment.removed else ""
    earlier = "" if comment.commit == commit else f" (as of commit {comment.commit[:10]})"
    quoted = " ".join(comment.text[:QUOTED].splitlines())
    return f"{comment.path}:{comment.line}{removed}{earlier}\n> {quoted}\n{comment.body.strip()}"
