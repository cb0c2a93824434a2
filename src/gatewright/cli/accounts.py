"""How explanations, receipts and replays look on a screen."""

import msgspec
from rich.console import Group, RenderableType
from rich.text import Text

from gatewright import Explanation, ReceiptCheck, Replay, Status
from gatewright.api.views import Label
from gatewright.cli.render import Row, concern, grid, kept, outlook, plain


def explanation(why: Explanation) -> RenderableType:
    def label(each: Label) -> Text:
        return Text.assemble(plain(each.reason), plain(f" ({each.label})", "dim"))

    rows: list[Row] = [
        ("Run", Text.assemble(plain(why.name, "bold"), plain(f", at position {why.position} of its journal"))),
        ("Facts", plain("\n".join(why.facts))),
        ("Manager", label(why.manager)),
        ("Conductor", label(why.conductor)),
        ("Next", Group(plain("\n".join(why.next)), *(plain(f"  {command}", "cyan") for command in why.commands))),
    ]
    return grid(rows)


def verification(check: ReceiptCheck, status: Status | None) -> RenderableType:
    verdict = plain("\n".join(check.problems), "red") if check.problems else plain("✓ matches the commit", "green")
    rows = [("Commit", plain(check.commit[:10])), *_receipt(check), ("Receipt", verdict)]
    if status is None:
        last: RenderableType = plain("No check was run again. That takes the run's name, where it ran.", "dim")
    elif status.task:
        last = plain(f"To run the checks again, verify its program: {status.name.partition('.')[0]}", "dim")
    elif not status.verified:
        last = plain("The run has no required check to run again.", "dim")
    elif check.problems and status.verified.passed:
        last = plain(f"The checks pass at {status.verified.commit[:10]}, but the landing is not verified.", "red")
    else:
        last = outlook(status)
    return Group(grid(rows), Text(), last)


def _receipt(check: ReceiptCheck) -> list[Row]:
    if not (receipt := check.receipt):
        return []
    consent, program = (receipt.program or receipt).approved, receipt.program
    replayed = f"from {receipt.original.commit[:10]}, so its own tree was not checked" if receipt.original else ""
    how = {"gate": f"at {consent.gate}", "land": "with `land`", "--land": "beforehand, with --land"}[consent.how]
    agents = [f"{agent.role}: {agent.harness} {agent.model or ''}".strip() for agent in receipt.agents]
    return [
        ("Run", plain(f"{receipt.run}, for {(program or receipt).target}")),
        *([("Program", plain(f"{program.run}, checked as a whole at {program.commit[:10]}"))] if program else []),
        *([("Replayed", plain(replayed))] if replayed else []),
        *(("Check", plain(each.command + " (flaky)" * each.flaky, "cyan")) for each in receipt.checks),
        *kept(receipt.keep),
        *map(concern, receipt.concerns),
        *(("Review", plain(each.node)) for each in receipt.reviews),
        ("Approved", plain(f"by {consent.by} {how}")),
        *([("Agents", plain("\n".join(agents)))] if agents else []),  # a program's are in its tasks' receipts
        ("Cost", plain(f"{'~' * receipt.estimated}${receipt.usd:,.2f}")),
    ]


def replay(result: Replay) -> RenderableType:
    parts: list[RenderableType] = []
    for difference in result.differences:
        recorded, derived = (msgspec.json.encode(e).decode() for e in (difference.recorded, difference.derived))
        rows = [("  recorded", plain(recorded)), ("  derived", plain(derived))]
        parts += [plain(f"At position {difference.position}:", "bold"), grid(rows)]
    if count := len(result.differences):
        return Group(*parts, plain(f"{count} of {result.decisions} decisions would be made differently now.", "red"))
    return plain(f"All {result.decisions} decisions follow from the journal.", "green")
