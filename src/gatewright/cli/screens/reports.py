"""This module shows lists of runs and questions, costs, explanations, receipts and replays."""

from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Column, Table
from rich.text import Text

from gatewright import Bill, Cost, Explanation, Question, ReceiptCheck, Replay, Status
from gatewright.cli.output import NO_RUNS, dollars
from gatewright.cli.screens import run as render
from gatewright.cli.screens.run import Row, about_tests, concern, grid, kept, outlook, plain
from gatewright.text import harmless
from gatewright.views.types import Grouping, Spent, Subtotal

BASES = {"harness": "reported", "prices": "price list", "estimate": "estimate", None: ""}
LEAST_NAME = 5  # columns, however narrow the terminal is


def table_of(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def numbers(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


def inbox(questions: Sequence[Question]) -> RenderableType:
    parts: list[RenderableType] = []
    for question in questions:
        heading = Text.assemble(plain(question.run, "bold"), "  ", (question.title, "yellow"))
        parts += [Text(), heading, plain(question.message), render.Answers(question)]
    return Group(*parts[1:]) if questions else plain("Nothing is waiting for you.")


# Costs


def bill(found: Cost | Bill, by: Grouping | None) -> RenderableType:
    costs, subtotals, of_one = found.runs if isinstance(found, Bill) else [found], found.by, isinstance(found, Cost)
    if isinstance(found, Bill) and not costs:
        return plain("Nothing was spent in that period." if found.since or found.until else NO_RUNS)
    if by:
        return Group(_by_kind(by, subtotals.get(by, ())), *_footnotes(costs))
    groupings: list[Grouping] = ["role", "model", "round"] if of_one else ["role", "model"]
    rows = [(f"By {name}", plain(", ".join(map(_brief, subtotals[name])))) for name in groupings if subtotals[name]]
    is_program = any(charge.task not in (None, costs[0].name) for charge in costs[0].charges)
    table = _runs(costs) if not of_one else _tasks(costs[0], subtotals["task"]) if is_program else _charges(costs[0])
    return Group(table, Text(), render.grid(rows), *_footnotes(costs))


def _brief(subtotal: Subtotal) -> str:
    return f"{subtotal.name} {_dollars(subtotal.usd, subtotal.estimated)}"


def _dollars(usd: float, estimated: bool) -> str:
    return f"{'~' * estimated}${usd:,.2f}"


def _spent(spent: Spent) -> list[str]:
    return [render.duration(spent.minutes * 60), f"{spent.tokens:,}", dollars(spent)]


def _charges(cost: Cost) -> RenderableType:
    table = table_of(*numbers("Step", "Round"), "Node", "Agent", *numbers("Time", "Tokens", "Cost"), "")
    for charge in cost.charges:
        agent = plain(" ".join(filter(None, [charge.harness, charge.model])))
        place = str(charge.step), str(charge.round + 1), plain(charge.node)
        table.add_row(*place, agent, *_spent(charge.spent), plain(BASES[charge.basis], "dim"))
    table.add_row("", "", "Total", "", *_spent(cost.spent), style="bold")
    return table


def _tasks(cost: Cost, subtotals: Sequence[Subtotal]) -> RenderableType:
    table = table_of("Task", *numbers("Agents", "Tokens", "Cost"))
    for each in subtotals:
        table.add_row(plain(each.name), str(each.dispatches), f"{each.tokens:,}", _dollars(each.usd, each.estimated))
    table.add_row("Total", "", *_spent(cost.spent)[1:], style="bold")
    return table


def _runs(costs: Sequence[Cost]) -> RenderableType:
    rows = [[c.name + " (cleaned)" * c.cleaned, str(c.spent.dispatches), *_spent(c.spent)] for c in costs]
    total = _dollars(sum(cost.spent.usd for cost in costs), any(cost.spent.estimated for cost in costs))
    return LongTable([["Run", "Dispatches", "Time", "Tokens", "Cost"], *rows, ["Total", "", "", "", total]])


@dataclass(frozen=True)
class LongTable:
    """This table has a heading, rows of a name with numbers, and a total. A `Table` takes a millisecond for a row."""

    rows: Sequence[Sequence[str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names = [harmless(row[0]) for row in self.rows]
        _, *widths = (max(map(len, column)) for column in zip(*self.rows, strict=True))
        room = max(min(max(map(cell_len, names)), options.max_width - sum(widths) - 2 * len(widths)), LEAST_NAME)

        def lines(name: str, row: Sequence[str]) -> str:
            first, *rest = chop_cells(name, room) if cell_len(name) > room else [name]
            return "\n".join(["  ".join([set_cell_size(first, room), *map(str.rjust, row[1:], widths)]), *rest, ""])

        heading, *body, total = map(lines, names, self.rows)
        yield from (Segment(heading, Style(dim=True)), *map(Segment, body), Segment(total, Style(bold=True)))


def _by_kind(by: Grouping, subtotals: Sequence[Subtotal]) -> RenderableType:
    table = table_of(by.title(), *numbers("Input", "Cache read", "Cache write", "Output", "Tokens", "Cost"))
    for each in subtotals:
        tokens = (each.input, each.cache_read, each.cache_write, each.output, each.tokens)
        table.add_row(plain(each.name), *(f"{count:,}" for count in tokens), _dollars(each.usd, each.estimated))
    return table


def _footnotes(costs: Sequence[Cost]) -> list[Text]:
    notes = {
        "~ is estimated: the harness did not report the cost.": any(cost.spent.estimated for cost in costs),
        'With usd = "unlimited", dollars are API-equivalent.': any(cost.flat_rate for cost in costs),
    }
    return [plain(note, "dim") for note, applies in notes.items() if applies]


# Explanations, receipts and replays


def explanation(why: Explanation) -> RenderableType:
    rows: list[Row] = [
        ("Run", Text.assemble(plain(why.name, "bold"), plain(f", at position {why.position} of its journal"))),
        ("Facts", plain("\n".join(why.facts))),
        ("Work", plain(why.manager.reason)),
        ("Decision", plain(why.conductor.reason)),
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
        *_batch(check),
        *(
            (
                "Check",
                Group(plain(each.command + " (flaky)" * each.flaky, "cyan"), *about_tests(each.proof, each.tests)),
            )
            for each in receipt.checks
        ),
        *kept(receipt.keep),
        *map(concern, receipt.concerns),
        *(("Review", plain(each.node)) for each in receipt.reviews),
        ("Approved", plain(f"by {consent.by} {how}")),
        *([("Agents", plain("\n".join(agents)))] if agents else []),  # a program's are in its tasks' receipts
        ("Cost", plain(f"{'~' * receipt.estimated}${receipt.usd:,.2f}")),
    ]


def _batch(check: ReceiptCheck) -> list[Row]:
    if not (batch := check.receipt and check.receipt.batch):
        return []
    commands = ", ".join(each.command for each in batch.checks)
    runs = ", ".join(batch.runs)
    return [("Batch", plain(f"{runs} landed together. At {batch.commit[:10]} they passed: {commands}"))]


def replay(result: Replay) -> RenderableType:
    parts: list[RenderableType] = []
    for difference in result.differences:
        recorded, derived = (msgspec.json.encode(e).decode() for e in (difference.recorded, difference.derived))
        rows = [("  recorded", plain(recorded)), ("  derived", plain(derived))]
        parts += [plain(f"At position {difference.position}:", "bold"), grid(rows)]
    if count := len(result.differences):
        return Group(*parts, plain(f"{count} of {result.decisions} decisions would be made differently now.", "red"))
    return plain(f"All {result.decisions} decisions follow from the journal.", "green")
