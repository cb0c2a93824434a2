"""This module writes a pull request's title and body: what the change is, the evidence for it, and what it cost."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from gatewright.core import limits
from gatewright.events.receipt import TRAILER, AgentCost, Receipt, SuiteSummary
from gatewright.events.records import IssueReference
from gatewright.process.masking import Scrubber
from gatewright.text import fenced, some, without_unseen

BEGIN, END = "<!-- gatewright: from here to its end mark, an update replaces this -->", "<!-- gatewright: end -->"
LONGEST_BODY = 65_536  # GitHub's limit
LONGEST_OURS = 60_000
LONGEST_TITLE = 200  # GitHub takes 256
LONGEST_QUOTE = 6_000
LONGEST_NAME = 300
MOST_TESTS = 20
_UNCLOSED = re.compile(r"^ {0,3}<!--.*", re.S | re.M)  # at the start of a line, it hides all the rest
_DEFINITION = re.compile(r"^ {0,3}\[[^\]\n]*\]: *(?:#|<>)(?: .*)?$", re.M)  # Markdown's own comment: [x]: # (words)
_CLOSING = re.compile(
    r"\b(close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b(?=[:\s*_`\[<(]*(?:(?:[\w.-]+/[\w.-]+)?#|GH-|https?://\S+/(?:issues|pull)/)\d)",
    re.I,
)
_MENTION = re.compile(r"(?<![^\W_])@(?=\w)")


@dataclass(frozen=True, kw_only=True)
class Description:
    """This class writes the body. Text from an agent, a file or an issue goes in only through `_name` or `_quote`."""

    message: str  # the commit's, or a program's goal
    receipt: Receipt
    summaries: Mapping[str, str]  # by critic
    account: str = ""  # the writers' own
    refused_calls: Sequence[str] = ()
    tasks: Sequence[tuple[str, Receipt]]  # the subject of each one's commit, and what it landed with
    issue: IssueReference | None
    scrubber: Scrubber
    done: Collection[str] = ()  # the ids of a program's tasks that are part of the work

    @property
    def title(self) -> str:
        subject = self.scrubber.text(self.message).strip().partition("\n")[0].lstrip("# ")
        return inert(subject)[:LONGEST_TITLE].strip() or self.receipt.run

    @property
    def body(self) -> str:
        head = ["\n".join(self._links(self.issue))] if self.issue else []
        head += [f"Gatewright run {self._name(self.receipt.run)}, at commit {self.receipt.commit}."]
        cost = "\n".join(self._cost())
        room = LONGEST_OURS - len("".join([*head, cost]).encode()) - 200
        for part in (*self._change(), *self._evidence(), *self._tasks()):
            if (room := room - len(part.encode()) - 2) < 0:
                head.append("The rest does not fit here. See `gatewright log`.")
                break
            head.append(part)
        return "\n\n".join([*head, cost])

    def _links(self, issue: IssueReference) -> list[str]:
        """Return the lines that close each issue whose work is all here."""
        closes = issue.closes or {issue.reference: ()}
        closed = [reference for reference, tasks in closes.items() if all(task in self.done for task in tasks)]
        partly = [] if issue.reference in closed else [f"Part of {issue.reference}"]
        return [*partly, *(f"Closes {reference}" for reference in closed)]

    def _change(self) -> Iterator[str]:
        lines = [line for line in self.message.splitlines() if not line.startswith(f"{TRAILER}: ")]
        yield self._quote("\n".join(lines))
        if self.account:
            yield "### What its builder says"
            yield self._quote(self.account)
        if self.refused_calls:
            yield "Its harness refused these tool calls:"
            yield self._quote("\n".join(self.refused_calls))

    def _evidence(self) -> Iterator[str]:
        receipt, consent = self.receipt, self.receipt.approved
        yield "### Evidence"
        for check in receipt.checks:
            yield f"- {self._name(check.command)} passed on this very tree{', on a retry: flaky' * check.flaky}."
            if check.proof:
                yield self._quote("\n".join([check.proof, *_named_tests(check.tests)]))
        if not receipt.checks:
            yield "- No command checks this work."
        if receipt.keep:
            kept = ", ".join(map(self._name, receipt.keep))
            yield f"- Unlike a fresh clone, checks could start with what earlier ones left in {kept}."
        for concern in receipt.concerns[:20]:
            yield f"- A concern{f' about the task {self._name(concern.task)}' if concern.task else ''}:"
            reason = f"\nIts builder says: {concern.reason}" if concern.reason else ""
            yield self._quote(f"{concern.message}: {', '.join(concern.subjects)}{reason}")
        for review in receipt.reviews:
            yield f"- {self._name(review.node)} passed it, with {self._cast(review.harness, review.model)}."
            if summary := self.summaries.get(review.node):
                yield self._quote(summary)
        who = self._name(consent.by.partition(" <")[0])
        if consent.gate:
            yield f"- {who} approved it at {self._name(consent.gate)}."
        else:
            yield f"- {who} asked for it to be published{'' if consent.how == 'land' else ' on success'}, at no gate."

    def _tasks(self) -> Iterator[str]:
        if self.tasks:
            yield "### Tasks"
        for subject, own in self.tasks:
            passed = [*(check.command for check in own.checks), *(review.node for review in own.reviews)]
            evidence = f"passed {', '.join(map(self._name, passed))}" if passed else "has no evidence of its own"
            yield f"- {self._name(subject)}: {self._name(own.run)} {evidence}, for {_dollars(own)}."

    def _cost(self) -> Iterator[str]:
        receipt = self.receipt
        yield "### Cost\n"
        estimated = " Some of it is estimated." if receipt.estimated else ""
        yield f"{_dollars(receipt)}, {receipt.tokens:,} tokens and {receipt.dispatches} dispatches.{estimated}\n"
        alike: dict[tuple[str, str, str | None], list[AgentCost]] = defaultdict(list)
        for worker in (worker for each in (receipt, *(own for _, own in self.tasks)) for worker in each.agents):
            alike[worker.role, worker.harness, worker.model].append(worker)
        for (role, harness, model), workers in list(alike.items())[:20]:
            usd, times = sum(each.usd for each in workers), sum(each.dispatches for each in workers)
            spent = f"${usd:,.2f} for {limits.amount('dispatches', times)}"
            yield f"- {self._name(role)} with {self._cast(harness, model)}: {spent}"

    def _cast(self, harness: str, model: str | None) -> str:
        return self._name(f"{harness}, {model}" if model else harness)

    def _name(self, text: str) -> str:
        return span(clipped(self.scrubber.text(text), LONGEST_NAME))

    def _quote(self, text: str) -> str:
        return block(clipped(self.scrubber.text(text), LONGEST_QUOTE))


def spliced(body: str, ours: str) -> str:
    """Return the body with our part replaced."""
    before, begun, rest = body.partition(BEGIN)
    _, ended, after = rest.rpartition(END)
    marked = f"{BEGIN}\n\n{ours}\n\n{END}"
    whole = f"{before}{marked}{after if ended else ''}" if begun or not body else f"{body}\n\n{marked}"
    return whole if len(whole) <= LONGEST_BODY else marked


def _named_tests(tests: SuiteSummary | None) -> list[str]:
    lists = {"Proven": tests.proven, "Fixed": tests.fixed, "Accepted": tests.known} if tests else {}
    return [f"{what}: {some(names, MOST_TESTS)}" for what, names in lists.items() if names]


def _dollars(receipt: Receipt) -> str:
    return f"{'~' * receipt.estimated}${receipt.usd:,.2f}"


def as_shown_on_forge(markdown: str | None) -> str:
    """Return what a person who read it on GitHub saw."""
    text = without_unseen(markdown or "")
    while (start := text.find("<!--")) >= 0 and (end := text.find("-->", start + 2)) >= 0:
        text = text[:start] + text[end + 3 :]
    return _DEFINITION.sub("", _UNCLOSED.sub("", text)).strip()


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}\n[{len(text) - most} more characters are left out]"


def quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())


def inert(text: str) -> str:
    """Return text that mentions nobody and closes nothing, even once a squash has made it a commit's message."""
    return _MENTION.sub("@\u200b", _CLOSING.sub(r"\1 issue", without_unseen(text)))


def block(text: str) -> str:
    return fenced(inert(text).strip())


def span(text: str) -> str:
    words = " ".join(inert(text).split())
    ticks = "`" * (max(map(len, re.findall("`+", words)), default=0) + 1)
    return f"{ticks} {words} {ticks}" if "`" in words else f"`{words}`"
