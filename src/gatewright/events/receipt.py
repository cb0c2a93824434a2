"""A receipt is what a landed commit carries in git notes: the evidence for it, who let it land, the models and the
cost.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import UNSET, DecodeError, Struct, UnsetType, json

TRAILER = "Gatewright-Run"


class ReceiptPart(Struct, frozen=True, kw_only=True):
    """A part of a receipt writes out every field, since people and other versions read it."""


class SuiteSummary(ReceiptPart, frozen=True, kw_only=True):
    """This sums up a check's results by test. Each list has at most the first hundred names."""

    passed: int
    failed: int
    skipped: int
    failing: tuple[str, ...] = ()
    known: tuple[str, ...] = ()  # those of them whose failure the owner has accepted
    added: tuple[str, ...] = ()
    proven: tuple[str, ...] = ()  # new or changed tests that fail without the change, and pass with it
    fixed: tuple[str, ...] = ()  # tests of the base that fail without the change, and pass with it


class PassedCheck(ReceiptPart, frozen=True, kw_only=True):
    command: str
    tree: str
    flaky: bool
    name: str | None = None
    tests: SuiteSummary | None = None
    proof: str = ""


class Concern(ReceiptPart, frozen=True, kw_only=True):
    """A concern is a fact about a candidate that a person should see before it lands."""

    code: str
    message: str
    subjects: tuple[str, ...]
    task: str | None = None
    reason: str | UnsetType = UNSET  # the writer's, if it gave one for changing tests


class PassedReview(ReceiptPart, frozen=True, kw_only=True):
    node: str
    candidate: str
    harness: str
    model: str | None


class Consent(ReceiptPart, frozen=True, kw_only=True):
    how: Literal["gate", "land", "--land"]  # an approval, the command, or the option with which the run was started
    by: str
    gate: str | None = None
    candidate: str | None = None


class AgentCost(ReceiptPart, frozen=True, kw_only=True):
    role: str
    harness: str
    model: str | None
    dispatches: int
    usd: float


class Batch(ReceiptPart, frozen=True, kw_only=True):
    """A batch is several tasks' commits that landed in one move. These checks passed on the last of them."""

    parent: str  # of the first
    commit: str  # the last
    tree: str
    runs: tuple[str, ...]
    checks: tuple[PassedCheck, ...]


class Receipt(ReceiptPart, frozen=True, kw_only=True, omit_defaults=True):
    receipt: Literal[1]
    run: str
    graph: str
    target: str
    commit: str
    tree: str
    parent: str
    candidates: tuple[str, ...]  # the one with this tree, then those that it was cleanly rebased from
    checks: tuple[PassedCheck, ...]
    reviews: tuple[PassedReview, ...]
    approved: Consent
    agents: tuple[AgentCost, ...]
    usd: float  # the cost of the whole run so far, as in `agents`
    estimated: bool
    tokens: int
    dispatches: int
    keep: tuple[str, ...] = ()  # the ignored paths that its checks could take over from earlier ones
    concerns: tuple[Concern, ...] = ()
    # These two are only for the commits of a program, and are otherwise left out.
    program: "Receipt | None" = None  # in a program, the receipt of all that landed together. See briefs.md#receipts
    #: That of the commit from which this one was replayed. None of it is about this tree.
    original: "Receipt | None" = None
    batch: Batch | None = None  # if a task's commit landed with others


def encode(receipt: Receipt) -> bytes:
    return json.format(json.encode(receipt))


def decode(note: bytes) -> Receipt:
    """Return the receipt in a git note. Raise ValueError if it is damaged."""
    try:
        return json.decode(note, type=Receipt)
    except (DecodeError, RecursionError) as error:
        raise ValueError(error) from None


def run_named_in(message: str) -> str:
    names = [line.removeprefix(f"{TRAILER}: ") for line in message.splitlines() if line.startswith(f"{TRAILER}: ")]
    return names[-1] if names else ""


def discrepancies(receipt: Receipt, commit: str, tree: str, parents: list[str], message: str) -> Iterator[str]:
    """Yield each way in which the receipt does not describe this commit."""
    for what, stated, actual in (
        ("commit", receipt.commit, commit),
        ("tree", receipt.tree, tree),
        ("parent", receipt.parent, " ".join(parents)),
    ):
        if stated != actual:
            yield f"It is for the {what} {stated[:10]}, not {actual[:10] or 'none'}."
    if f"{TRAILER}: {receipt.run}" not in message.splitlines():
        yield f"It is for the run {receipt.run}, which the commit does not name."
    yield from gaps(receipt, tree)


def gaps(receipt: Receipt, tree: str) -> Iterator[str]:
    """Yield each piece of evidence that is missing for this tree."""
    yield from (f"`{check.command}` passed on another tree." for check in receipt.checks if check.tree != tree)
    if batch := receipt.batch:
        yield from (f"`{each.command}` did not pass on its batch." for each in batch.checks if each.tree != batch.tree)
    for review in receipt.reviews:
        if review.candidate not in receipt.candidates:
            yield f"The review by {review.node} is of another candidate."
    if receipt.program and receipt.approved == receipt.program.approved and not receipt.candidates:
        return  # it claims nothing for itself, and rests on its program's evidence
    if receipt.approved.how != "--land" and receipt.approved.candidate not in receipt.candidates:
        yield "The approval is of another candidate."
    if not (receipt.checks or receipt.batch or receipt.reviews or receipt.approved.how == "gate"):
        yield "It holds no check, review or approval."
