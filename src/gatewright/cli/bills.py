"""How what has been spent looks on a screen."""

from collections.abc import Mapping, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from gatewright import Cost
from gatewright.api.views import Grouping, Spent, Subtotal
from gatewright.cli import render
from gatewright.cli.output import NO_RUNS, dollars
from gatewright.cli.render import plain
from gatewright.cli.tables import numbers, table_of

BASES = {"harness": "reported", "prices": "price list", "estimate": "estimate", None: ""}


def bill(
    costs: Sequence[Cost], subtotals: Mapping[Grouping, Sequence[Subtotal]], by: Grouping | None, *, of_one: bool
) -> RenderableType:
    if not costs:
        return plain(NO_RUNS)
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
    table = table_of("Run", *numbers("Dispatches", "Time", "Tokens", "Cost"))
    for cost in costs:
        table.add_row(plain(cost.name), str(cost.spent.dispatches), *_spent(cost.spent))
    total = _dollars(sum(cost.spent.usd for cost in costs), any(cost.spent.estimated for cost in costs))
    table.add_row("Total", "", "", "", total, style="bold")
    return table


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
