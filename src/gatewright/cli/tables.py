"""How several runs or questions look on a screen."""

from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.table import Column, Table
from rich.text import Text

from gatewright import Question
from gatewright.cli import render
from gatewright.cli.render import plain


def table_of(*columns: Column | str) -> Table:
    return Table(*columns, box=None, pad_edge=False, header_style="dim")


def numbers(*headers: str) -> list[Column]:
    return [Column(header, justify="right", no_wrap=True) for header in headers]


def inbox(questions: Sequence[Question]) -> RenderableType:
    parts: list[RenderableType] = []
    for question in questions:
        heading = Text.assemble(plain(question.run, "bold"), "  ", (render.title_of(question), "yellow"))
        parts += [Text(), heading, plain(question.message), render.commands(question)]
    return Group(*parts[1:]) if questions else plain("Nothing is waiting for you.")
