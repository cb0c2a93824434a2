"""These functions write the Markdown that the generated blocks share."""

import re
from pathlib import Path

REFERENCE = Path(__file__).parents[3] / "docs/reference"


def anchor(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def link(target):
    """Return a link to a page of the reference, or to a section of one, with its heading for text."""
    page, _, section = target.partition("#")
    headings = re.findall(r"(?m)^#+ (.+)$", (REFERENCE / page).read_text(encoding="utf-8"))
    found = [heading for heading in headings if not section or anchor(heading) == section]
    assert found, f"{page} has no heading for #{section}"
    return f"[{found[0]}]({target})"


def sentence(text):
    """Return the text with a capital, and with each `See page.md#section` as a link."""
    text = re.sub(r"(?<=See )[\w/-]+\.md(#[\w-]+)?", lambda match: link(match[0]), text)
    return text[:1].upper() + text[1:]


def either(words):
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def table(header, rows):
    """Return a table, without the columns that are empty in every row."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    first, *rest = (
        "| " + " | ".join(cell.replace("|", r"\|").removesuffix(".") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    )
    return "\n".join([first, "|---" * len(columns) + "|", *rest])
