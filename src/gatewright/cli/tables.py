"""How several runs or questions look on a screen."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gatewright import Question, Status
from gatewright.api.narration import gist
from gatewright.cli import boards, render
from gatewright.cli.render import plain

NO_RUNS = 'There are no runs yet. Start one with: gatewright run "what you want done"'


def table_of(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def numbers(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


def runs(statuses: Sequence[Status]) -> RenderableType:
    table = table_of(Column("Run", overflow="fold"), Column("State", no_wrap=True), *numbers("Round", "Spent"), "")
    for status in statuses:
        now = [f"{each.node} is {each.doing}" for each in status.active]
        if status.tasks:
            now = [boards.tally(status.tasks)]
        about = next(iter([*map(_asked, status.questions), *now, status.reason or status.goal]))
        cells = (str(status.round + 1), render.dollars(status.spent), plain(about.partition("\n")[0][:120], "dim"))
        table.add_row(plain(status.name, "bold"), render.state(status), *cells)
    return table if statuses else plain(NO_RUNS)


def _asked(question: Question) -> str:
    return f"{question.task}: {gist(question.message)}" if question.task else question.message


def inbox(questions: Sequence[Question]) -> RenderableType:
    parts: list[RenderableType] = []
    for question in questions:
        heading = Text.assemble(plain(question.run, "bold"), "  ", (render.title_of(question), "yellow"))
        parts += [Text(), heading, plain(question.message), render.commands(question)]
    return Group(*parts[1:]) if questions else plain("Nothing is waiting for you.")
