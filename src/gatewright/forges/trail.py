"""What is known about a run's pull request. Only `bookkeeping.py` changes it."""

from dataclasses import dataclass, field

from gatewright.events.jobs import Candidate
from gatewright.events.records import Lookup, PullRequestSnapshot, Question


@dataclass
class PullRequestState:
    # From the intent and not the outcome, since a push can outlive the engine that began it.
    offers: dict[str, Candidate] = field(default_factory=dict)
    absorbed: list[str] = field(default_factory=list)  # other people's heads, which were adopted or merged
    published: str | None = None  # the offer that the pull request is known to show
    seen: PullRequestSnapshot | None = None
    is_fresh: bool = False  # nothing has happened since that calls for another look
    choice: str = ""  # a person's answer to what was seen
    heard: list[str] = field(default_factory=list)
    past: list[int] = field(default_factory=list)
    merges: dict[str, str] = field(default_factory=dict)  # each merge commit, and the offer behind it
    asked_about: tuple[Question, PullRequestSnapshot] | None = (
        None  # what counts in the latest question, if it was about this
    )
    asks_again: bool = False  # the question before that one came to the same

    @property
    def current(self) -> PullRequestSnapshot | None:
        return self.seen if self.seen and self.seen.number not in self.past else None

    @property
    def lookup(self) -> Lookup:
        number = self.current.number if self.current else None
        return Lookup(number=number, ours=(*self.offers, *self.absorbed), past=tuple(self.past))

    def shows(self, candidate: Candidate) -> bool:
        return self.published is not None and self.offers[self.published].commit == candidate.commit

    def offer_behind(self, head: str) -> str:
        """Somebody else's head was made from the last that was pushed."""
        return head if head in self.offers else self.published or next(reversed(self.offers))
