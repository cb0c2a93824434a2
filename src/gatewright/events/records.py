"""These records are what events carry and the state keeps: a run's spec, arrivals at nodes, and questions."""

from typing import Any, Literal

from msgspec import field

from gatewright.events.config import Config, Limits, Role, Team
from gatewright.events.program_records import Source
from gatewright.events.replies import Record

REPAIR = "repair-"  # starts the id of a task that mends a program's work
# These are reserved values of `Question.subject`: that of an agent's request, the prefix for questions about a
# program's tasks, and that of a share of the daily budget. No edge or stop can have such a name.
AGENT_ASKS = "/petition"
PROGRAM = "/program"
DAILY_SHARE = "/daily-share"
ABOUT_NODE = ""  # the subject of a question that is about its node itself
PullState = Literal["open", "closed", "merged"]


class Membership(Record, frozen=True, kw_only=True):
    """A membership is what makes a run a task of a program."""

    program: str
    task: str
    context: str = ""
    checks: tuple[str, ...] = ()
    within: tuple[str, ...] = ()  # all that the program may change
    team: Team = Team()
    closes_in_file: bool = False  # its commit closes it in the Beads file or the task file
    may_replan: bool = False
    target: str = ""  # its program's, which is where its commit ends up
    by_pull_request: bool = False  # its program lands that way
    closes_issue: bool = False  # it is a sub-issue, which its commit's message closes


class IssueReference(Record, frozen=True, kw_only=True):
    reference: str  # as GitHub links it: #7, or OWNER/NAME#7
    subject: str  # never a stranger's words
    # If its sub-issues are the run's tasks: each issue that the run can finish, with the tasks which that takes.
    closes: dict[str, tuple[str, ...]] = field(default_factory=dict)


class Upstream(Record, frozen=True, kw_only=True):
    """An upstream is the remote branch that a pull request is merged into."""

    remote: str
    branch: str
    host: str
    repository: str  # OWNER/NAME

    @property
    def name(self) -> str:
        return f"{self.remote}/{self.branch}"


class Spec(Record, frozen=True, kw_only=True):
    """A spec is what a run was started with. Later changes to the user's files do not reach it."""

    name: str
    goal: str
    document: dict[str, Any]
    config: Config
    target: str
    checkout: str
    owner: str = ""  # who started it
    harness: str | None = None  # as given with --harness, which outlasts a reload
    writers: Role = field(default_factory=Role)  # the --model and --effort of agents that edit. These outlast it too
    attachments: tuple[str, ...] = ()  # the names of the files that were attached to the goal
    from_ref: str | None = None  # as given with --from. Its work is in the first candidate
    land: bool | None = None  # None lands on approval at a landing gate
    allow: tuple[str, ...] = ()
    guarded: tuple[str, ...] = ()  # files that judge the work: the graph, checklists, the checks' scripts
    commands: tuple[str, ...] = ()  # each `output of CMD` that starts with a real program
    tracked: tuple[str, ...] = ()  # the paths that the graph names and the base has
    warnings: tuple[str, ...] = ()
    source: Source | None = None  # of its tasks, if it is a program
    task_graph: str | None = None  # for those that name none
    slots: dict[str, str] = field(default_factory=dict)  # for their graphs
    member: Membership | None = None
    upstream: Upstream | None = None  # if it lands by pull request
    issue: IssueReference | None = None
    has_hooks: bool = False  # the repository has commit hooks, which are then a required check
    is_review: bool = False  # it only judges a person's own work
    has_tests: bool = False  # the base has files that look like tests
    stacked_on: str | None = None  # the run from whose work it started, and after which it lands
    test_in_file: str | None = None  # as gatewright.toml last had it, so that a reload can tell a correction

    @property
    def is_repair(self) -> bool:
        """Return whether this is the task that a program adds for work that has come back to it."""
        return self.member is not None and self.member.task.startswith(REPAIR)

    @property
    def destination(self) -> str:
        """Return the branch that landing moves, as a person knows it.

        A pull request leaves the local one where it is.
        """
        return self.upstream.name if self.upstream else self.target


class Feedback(Record, frozen=True):
    """Feedback is one reason why work is sent on or back, and the step whose log or reports say more."""

    title: str
    text: str = ""
    step: int | None = None


class Arrival(Record, frozen=True):
    """An arrival is work that reaches a node. It begins a visit there."""

    node: str
    edges: tuple[str, ...] = ()
    feedback: tuple[Feedback, ...] = ()
    returned: bool = False  # by a failure, so that changing nothing is no progress
    items: tuple[str, ...] = ()
    copy: int = 0  # from 1, if the node runs once for each item
    source_copy: int = 0
    authorised: bool = False  # a person said yes on the way
    back_to: str | None = None  # the gate or stop that wants this review


class PassResult(Record, frozen=True):
    """This record sums up one pass of a loop, so that the loop's stops can tell whether there is progress."""

    fingerprint: str = ""
    score: float | None = None
    invalid: bool = False


class Question(Record, frozen=True):
    """A question is what a run is waiting for a person to decide."""

    id: str
    code: str  # its row in the table of `core/questions.py`
    node: str
    candidate: str
    message: str
    options: tuple[str, ...]
    refusals: tuple[str, ...] = ()  # the options that say no
    copy: int = 0
    loop: str | None = None
    subject: str = ABOUT_NODE  # or else an edge, a stop as LOOP/INDEX, or what the rule that asked needs to remember
    raise_to: Limits | None = None  # what the option `raise` would set
    paths: tuple[str, ...] = ()  # what an agent asks to be allowed to change
    hosts: tuple[str, ...] = ()  # what the option `allow` would let steps reach

    @property
    def is_from_agent(self) -> bool:
        return self.subject == AGENT_ASKS

    @property
    def is_about_tasks(self) -> bool:
        return self.subject.startswith(PROGRAM)


# What the journal stores about a pull request


class Lookup(Record, frozen=True, kw_only=True):
    """A lookup says how to tell the run's pull request from any other that has had a branch of that name."""

    number: int | None  # once the journal has it
    ours: tuple[str, ...]  # the commits that a push may replace
    past: tuple[int, ...] = ()  # pull requests that the run is done with


class Objection(Record, frozen=True, kw_only=True):
    key: str  # so that it is heard once
    title: str
    text: str
    is_review: bool = False


class PullRequestSnapshot(Record, frozen=True, kw_only=True):
    """This record shows a pull request, as it was when it was looked at."""

    number: int
    url: str
    state: PullState
    head: str
    merge: str | None = None  # the commit on the upstream
    conflicts: bool = False
    objections: tuple[Objection, ...] = ()
    pending: int = 0  # checks of its CI
    unread: tuple[str, ...] = ()  # the parts of its CI that the user's token may not read
