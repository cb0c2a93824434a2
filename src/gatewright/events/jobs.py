"""A job is an effect that the core can ask for, and an outcome is how it turned out."""

from typing import Literal

from msgspec import field

from gatewright.events.program_records import Attachment, Revision
from gatewright.events.receipt import Concern, Receipt, SuiteSummary
from gatewright.events.records import Lookup, PullRequestSnapshot
from gatewright.events.replies import Record, Reply
from gatewright.graph.shape import Check

PERSON = 0  # in place of a step's number, when a person does the work


class SetAside(Record, frozen=True):
    """Work that an agent made and that is not in its candidate. It is kept as a commit, on a ref of the run."""

    kind: Literal["stash", "branch", "nested", "ignored"]
    name: str  # of the stash, the branch or the nested repository's folder
    commit: str
    paths: tuple[str, ...]


class Candidate(Record, frozen=True):
    """A candidate is the commit that the work has reached, with what git shows to be wrong with it."""

    commit: str
    tree: str
    base: str  # the target's commit that the change is measured against
    base_tree: str
    out_of_scope: tuple[str, ...] = ()
    last_in_scope: str | None = field(default=None, name="clean")  # a commit, if this one has paths out of scope
    conflicts: tuple[str, ...] = ()
    oversized: tuple[str, ...] = ()  # left out of the snapshot
    ignored: SetAside | None = None  # new files that it seems to need, and that an ignore rule keeps out of it
    undone: tuple[str, ...] = ()  # files that its writer changed, and that a check has put back as the base has them
    secrets: tuple[str, ...] = ()  # a line for each place where it adds one, with the variable's name
    unreadable: tuple[Concern, ...] = ()  # what a reviewer could not see in its diff

    @property
    def is_empty(self) -> bool:
        return self.tree == self.base_tree


class Tagged(Record, frozen=True, tag_field="type"):
    """The journal stores a record of this kind under its tag, so classes may be renamed and tags may not."""


class RunAgent(Tagged, frozen=True, tag="agent"):
    harness: str
    estimate_usd: float
    budget_usd: float | None
    continues: str | None = None  # a conversation
    resumes: str | None = None  # that of its own attempt which was cut short. It does without, if that is gone


class RunCheck(Tagged, frozen=True, tag="check"):
    check: Check
    # Only a node's own check is a dispatch. The others are the engine gathering evidence.
    # With "clash", a check that has failed on a rebased change is run to find which of the new commits is the cause.
    purpose: Literal["node", "evidence", "base", "clash"]
    may_recall: bool = False  # for a base check beside a writer: another run's result on that base will do
    width: int = 1  # how many of the places under `check_parallel` it may use, for runs side by side
    since: str | None = None  # for a batch, the commit that stands for the base
    passed_on: Candidate | None = None  # for a clash, the change as it was before it was rebased

    def tree(self, candidate: Candidate) -> str:
        return candidate.base_tree if self.purpose == "base" else candidate.tree


class TakeEdits(Tagged, frozen=True, tag="take-edits"):
    """Make the next candidate from what a check did to these tracked files, less what it also does to the base."""

    check: Check
    edited: str  # a commit
    paths: tuple[str, ...]
    edited_base: str | None


class Merge(Tagged, frozen=True, tag="merge"):
    """Combine the candidate with what a parallel writer made."""

    other: Candidate


class Seal(Tagged, frozen=True, tag="seal"):
    """Build the one commit that would land, or rebase the candidate if the target has moved."""

    onto: str | None = None  # in a queue, in place of the target's tip
    message: str | None = None  # as the commit hooks have left it


class SyncProgram(Tagged, frozen=True, tag="survey"):
    """Bring a program and its surroundings together: read its source, update its tracker, and certify it."""

    close: tuple[str, ...] = ()
    reopen: tuple[str, ...] = ()
    recertify: bool = False  # accept what is found
    catch_up: bool = False  # start from where the target is now
    winds_up: bool = False  # the program is ending, so its source is not read again


class Land(Tagged, frozen=True, tag="land"):
    """Move the target to the sealed commit. Each task of a batch has such a step, and the last one's does the work."""

    receipt: Receipt
    ahead: tuple[Receipt, ...] = ()  # of the other commits of its batch

    @property
    def commit(self) -> str:
        return self.receipt.commit

    @property
    def is_carried(self) -> bool:
        """Return whether a later commit of its batch takes this one along. Its outcome is recorded with that one's."""
        return self.receipt.batch is not None and self.receipt.batch.commit != self.commit


class Publish(Tagged, frozen=True, tag="publish"):
    """Push the sealed commit, and open or update the pull request. This takes the place of `Land`."""

    receipt: Receipt
    lookup: Lookup
    summaries: dict[str, str] = field(default_factory=dict)  # by critic, with its minor findings
    account: str = ""  # the writers' own
    refused_calls: tuple[str, ...] = ()


class Follow(Tagged, frozen=True, tag="follow"):
    """Look at the pull request, and hear its reviews and CI if it shows this commit."""

    lookup: Lookup
    commit: str | None = None
    heard: tuple[str, ...] = ()


class Adopt(Tagged, frozen=True, tag="adopt"):
    """Combine the candidate with what others have pushed to the pull request."""

    since: str


class Wait(Tagged, frozen=True, tag="wait"):
    """Sit out a usage limit or an outage: for this long, and until that time if it is later."""

    seconds: float
    until: float | None = None


PullJob = Publish | Follow | Adopt
Job = RunAgent | RunCheck | TakeEdits | Merge | Seal | Land | Wait | SyncProgram | PullJob


def is_dispatch(job: Job) -> bool:
    return isinstance(job, RunAgent) or (isinstance(job, RunCheck) and job.purpose == "node")


def is_base_check(job: Job) -> bool:
    """Return whether it checks the base. Such a step belongs to the run: no visit waits for it unless it needs to."""
    return isinstance(job, RunCheck) and job.purpose == "base"


class Worked(Tagged, frozen=True, tag="worked"):
    """An agent's dispatch has ended, well or badly."""

    reply: Reply
    candidate: Candidate | None = None  # from a node that edits
    reports: tuple[str, ...] = ()
    digest: str = ""  # of the reports
    discarded: tuple[str, ...] = ()
    # For each output that has a contract, the sections that it misses.
    lacking: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # If it wrote a program's plan: the tasks as a gate shows them, or else what is wrong with it.
    outline: str = ""
    plan_faults: str = ""
    set_aside: tuple[SetAside, ...] = ()  # in this dispatch


class Edits(Record, frozen=True):
    """These are the tracked files that a check has rewritten, and a commit that has them as it left them."""

    commit: str
    paths: tuple[str, ...]
    of_the_change: tuple[str, ...] = ()  # those of them that the change touches


class Obstacle(Record, frozen=True):
    """An obstacle is something outside the code that a failed check's output says is missing."""

    kind: Literal[
        "setup", "tool", "package", "path", "variable", "ref", "service", "host", "network", "permission", "branch"
    ]  # `network` is no guess: the sandbox refused the host that is its subject
    subject: str
    remedy: str

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}"


class Checked(Tagged, frozen=True, tag="checked"):
    """A check has passed or failed."""

    passed: bool
    code: int | None  # None if it ran out of time
    output: str
    flaky: bool = False
    reports: tuple[str, ...] = ()
    digest: str = ""
    items: tuple[str, ...] = ()
    only_stderr: bool = field(default=False, name="complained")  # it printed on standard error alone
    fresh: bool = False  # False if it is recalled from another run, or is an earlier version's. Nothing lands on those
    edits: Edits | None = None
    obstacles: tuple[Obstacle, ...] = ()
    # For a check that runs tests:
    tests: SuiteSummary | None = None  # None if no results by test could be read
    proof: str = ""  # what its runs show about the change, in words
    concerns: tuple[Concern, ...] = ()
    has_only_old_failures: bool = False  # each test that keeps it from passing fails on the base too
    # For the commit hooks:
    refused_by: str = ""  # the first that failed
    message: str | None = None  # the commit message, as they left it
    # For a check that runs tests, if it has passed:
    may_weaken_tests: bool = False  # the change edits tests of the base, or how they are run


class Clash(Tagged, frozen=True, tag="clash"):
    """The change passes a check up to this commit of the target, and fails it from there on."""

    commit: str | None  # None if that could not be found out
    run: str = ""  # that landed it, if any did
    subject: str = ""


class EditsTaken(Tagged, frozen=True, tag="edits-taken"):
    candidate: Candidate | None  # None if the check makes the same edits on the base
    paths: tuple[str, ...] = ()


class Merged(Tagged, frozen=True, tag="merged"):
    candidate: Candidate


class Rebased(Tagged, frozen=True, tag="rebased"):
    """The target had moved, so the candidate was rebased and not sealed. It must be checked again."""

    candidate: Candidate
    overlap: bool  # the target changed a file that the candidate changed too


class HookRefused(Tagged, frozen=True, tag="hook-refused"):
    """A commit hook refused the work. Only earlier versions wrote this: a refusal is now a failed check."""

    hook: str
    output: str


class HooksFound(Tagged, frozen=True, tag="hooks-found"):
    """The repository has gained commit hooks since the run started, and they have yet to see the work."""


class Restacked(Tagged, frozen=True, tag="restacked"):
    """The run's target is another run's branch, which earlier versions allowed. It takes that run's target."""

    target: str
    on: str


class Sealed(Tagged, frozen=True, tag="sealed"):
    """The commit that would land has been built."""

    commit: str


class Landed(Tagged, frozen=True, tag="landed"):
    pass


class Waited(Tagged, frozen=True, tag="waited"):
    pass


class ProgramSynced(Tagged, frozen=True, tag="surveyed"):
    found: Attachment
    head: str | None  # of the program's branch
    revision: Revision | None = None
    closed: tuple[str, ...] = ()
    reopened: tuple[str, ...] = ()
    troubles: tuple[str, ...] = ()
    candidate: Candidate | None = None  # what the program goes on from, if that is new


class Seen(Tagged, frozen=True, tag="seen"):
    """The forge has been asked about the pull request."""

    snapshot: PullRequestSnapshot | None = field(name="sighting")  # unless there is no pull request
    pushed: bool = False


class Adopted(Tagged, frozen=True, tag="adopted"):
    candidate: Candidate
    head: str


class Blocked(Tagged, frozen=True, tag="blocked"):
    """The job could not be done, for a reason that is not the work's fault. That is a question, not a result."""

    problem: str
    environment: bool = False  # `setup` or a check cannot run even with no change made
    refused_hosts: tuple[str, ...] = ()


class Abandoned(Tagged, frozen=True, tag="abandoned"):
    """The job was stopped, or overtaken by the target, and left nothing behind."""


Outcome = (
    Worked
    | Checked
    | Clash
    | Merged
    | Rebased
    | EditsTaken
    | HookRefused
    | HooksFound
    | Restacked
    | Sealed
    | Landed
    | Waited
    | ProgramSynced
    | Blocked
    | Abandoned
    | Seen
    | Adopted
)
