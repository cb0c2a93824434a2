"""What the journal stores about GitHub."""

from typing import Literal

from gatewright.core.reply import Record

PullState = Literal["open", "closed", "merged"]


class Upstream(Record, frozen=True, kw_only=True):
    """The branch that stands for the target, and where it is kept."""

    remote: str
    branch: str
    host: str
    repository: str  # OWNER/NAME

    @property
    def name(self) -> str:
        return f"{self.remote}/{self.branch}"


class Issue(Record, frozen=True, kw_only=True):
    reference: str  # as GitHub links it: #7, or OWNER/NAME#7
    subject: str  # never a stranger's words


class Lookup(Record, frozen=True, kw_only=True):
    """How to tell the run's pull request from any other that has had a branch of that name."""

    number: int | None  # once the journal has it
    ours: tuple[str, ...]  # the commits that a push may replace
    past: tuple[int, ...] = ()  # pull requests that the run is done with


class Objection(Record, frozen=True, kw_only=True):
    key: str  # so that it is heard once
    title: str
    text: str
    is_review: bool = False


class Sighting(Record, frozen=True, kw_only=True):
    """A pull request, as it was when it was looked at."""

    number: int
    url: str
    state: PullState
    head: str
    merge: str | None = None  # the commit on the upstream
    conflicts: bool = False
    objections: tuple[Objection, ...] = ()
    pending: int = 0  # checks of its CI
