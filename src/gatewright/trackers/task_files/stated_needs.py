"""This module finds where a checklist says that one numbered item needs another, as in "T002 depends on T005"."""

import re
from collections.abc import Iterator, Mapping

_NUMBER = r"\b(?:(?:phase|step) )?T?\d++(?:\.\d++)*+(?![a-z])"
NUMBER = re.compile(_NUMBER, re.IGNORECASE)
_LIST = rf"(?:{_NUMBER}(?:[-\u2013,&/ ]|and |tasks? )*+)++"
# Words that have other uses, as in "after 5 seconds", count only before what is plainly a task.
_STATEMENT = re.compile(
    r"(?<![a-z])(?<!not )(?:depends? on|depends|dependenc(?:y|ies)|deps|blocked by"
    r"|(?:after|needs|requires|(?P<is_reversed>before|blocks?))(?= (?:T\d|tasks? |phase |step )))"
    rf"[:*_# ]*+(?:tasks? )?(?P<others>{_LIST})",
    re.IGNORECASE,
)


def number_of(label: str) -> str:
    """Return the words by which a statement names this label, or "" if it has none."""
    return match[0].casefold() if (match := NUMBER.search(label)) else ""


def stated_needs(line: str, own: int | None, places: Mapping[str, int]) -> Iterator[tuple[int, int]]:
    """Yield pairs of places, of which the first needs the second.

    `places` has the place of each number. The line speaks of the first number in it, or else of its `own` place.
    """

    def named_in(text: str) -> list[int]:
        return [places[number] for number in NUMBER.findall(text.casefold()) if number in places]

    statements = list(_STATEMENT.finditer(line))
    if not statements or (subject := next(iter(named_in(line[: statements[0].start()])), own)) is None:
        return
    for statement in statements:
        for other in named_in(statement["others"]):
            yield (other, subject) if statement["is_reversed"] else (subject, other)
