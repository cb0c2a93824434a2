"""A page has `<!-- generated: NAME -->` and `<!-- end -->` around each block that is made from the source."""

import re

from tests.manual.reference import commands, json_fields, questions, settings
from tests.manual.reference.markdown import REFERENCE

BLOCK = re.compile(r"(?ms)^<!-- generated: ([\w ]+)\b[^\n]*-->\n.*?^<!-- end -->$")


def stale_pages(folder=REFERENCE):
    """Return the pages that differ from the source, each with the text that it should have."""
    unplaced = commands.blocks() | settings.blocks() | questions.blocks() | json_fields.blocks()

    def filled(match):
        opening = f"<!-- generated: {match[1]}. Edit the source, then run `make reference`. -->"
        return f"{opening}\n\n{unplaced.pop(match[1])}\n\n<!-- end -->"

    before = {page: page.read_text(encoding="utf-8") for page in folder.glob("*.md")}
    after = {page: BLOCK.sub(filled, text) for page, text in before.items()}
    assert not unplaced, f"No page has markers for these blocks: {', '.join(unplaced)}"
    return {page: text for page, text in after.items() if text != before[page]}
