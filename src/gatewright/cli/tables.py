"""How several runs, questions or charges look on a screen."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gatewright import Cost, Question, Status
from gatewright.api.views import Spent
from gatewright.cli import render
from gatewright.cli.render import plain

NO_RUNS = 'There are no runs yet. Start one with: gatewright run "what you want done"'


def _table(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def _numbers(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


def runs(statuses: Sequence[Status]) -> RenderableType:
    table = _table(Column("Run", overflow="fold"), Column("State", no_wrap=True), *_numbers("Round", "Spent"), "")
    for status in statuses:
        now = [f"{each.node} is {each.doing}" for each in status.active]
        about = next(iter([*(question.message for question in status.questions), *now, status.reason or status.goal]))
        cells = (str(status.round + 1), render.dollars(status.spent), plain(about.partition("\n")[0][:120], "dim"))
        table.add_row(plain(status.name, "bold"), render.state(status), *cells)
    return table if statuses else plain(NO_RUNS)


def inbox(questions: Sequence[Question]) -> RenderableType:
    parts: list[RenderableType] = []
    for question in questions:
        heading = Text.assemble(plain(question.run, "bold"), "  ", (render.TITLES[question.code], "yellow"))
        parts += [Text(), heading, plain(question.message), render.commands(question)]
    return Group(*parts[1:]) if questions else plain("Nothing is waiting for you.")


def _spent(spent: Spent) -> list[str]:
    return [render.duration(spent.minutes * 60), f"{spent.tokens:,}", render.dollars(spent)]


def charges(cost: Cost) -> RenderableType:
    table = _table(*_numbers("Step", "Round"), "Node", "Agent", *_numbers("Time", "Tokens", "Cost"))
    for charge in cost.charges:
        agent = plain(" ".join(filter(None, [charge.harness, charge.model])))
        table.add_row(str(charge.step), str(charge.round + 1), plain(charge.node), agent, *_spent(charge.spent))
    table.add_row("", "", "Total", "", *_spent(cost.spent), style="bold")
    return Group(table, *_footnotes([cost]))


def costs(costs: Sequence[Cost]) -> RenderableType:
    table = _table("Run", *_numbers("Dispatches", "Time", "Tokens", "Cost"))
    for cost in costs:
        table.add_row(plain(cost.name), str(cost.spent.dispatches), *_spent(cost.spent))
    about = "~" if any(cost.spent.estimated for cost in costs) else ""
    table.add_row("Total", "", "", "", f"{about}${sum(cost.spent.usd for cost in costs):,.2f}", style="bold")
    return Group(table, *_footnotes(costs)) if costs else plain(NO_RUNS)


def _footnotes(costs: Sequence[Cost]) -> list[Text]:
    notes = {
        "~ is estimated: the harness did not report the cost.": any(cost.spent.estimated for cost in costs),
        'With usd = "unlimited", dollars are API-equivalent.': any(cost.flat_rate for cost in costs),
    }
    return [plain(note, "dim") for note, applies in notes.items() if applies]
