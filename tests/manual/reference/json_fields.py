"""These tables list the fields of what `--json` prints, from the records that it encodes."""

import re

from msgspec import NODEFAULT, inspect as types

import gatewright
from gatewright.api import watching, worker
from gatewright.judging import results
from gatewright.views.types import Cleaned, Initialised
from tests.manual.reference.fields import in_words, meanings, summary
from tests.manual.reference.markdown import anchor, table

PUBLIC = """Status Plan Change Cost Bill LogEntry Explanation Replay ReceiptCheck Checkup Validation Pattern Drawing
Exported Judgement Advice Evaluation"""
PRINTED = [*(getattr(gatewright, name) for name in PUBLIC.split()), Initialised, Cleaned, watching.News, worker.News]
# These share a class name with another record.
TITLES = {results.Bill: "JudgeCost", watching.News: "WatchNews", worker.News: "WorkerNews"}


def blocks():
    sections = {}
    for record in types.multi_type_info(PRINTED):
        _describe(record, sections)
    titles = [*map(_title, sections)]
    assert len(set(titles)) == len(titles), "Two records have one name. Give one of them another in TITLES."
    return {"json": "\n\n".join(sections.values())}


def _title(cls):
    return TITLES.get(cls, cls.__name__)


def _describe(record, sections):
    """Add the record's section, and after it those of the records within it."""
    if (cls := record.cls) in sections:
        return
    sections[cls] = ""

    def link_to(nested):
        _describe(nested, sections)
        return f"[{_title(nested.cls)}](#{anchor(_title(nested.cls))})"

    rows = [
        (
            f"`{field.encode_name}`",
            in_words(field.type, record=link_to, mapping="map") + ", or absent" * _may_be_absent(record, field),
            re.sub(r"\bNone\b(?! of)", "`null`", meanings(cls).get(field.name, "")),
        )
        for field in record.fields
    ]
    parts = [f"### {_title(cls)}", summary(cls), table(["Field", "Type", "Meaning"], rows)]
    sections[cls] = "\n\n".join(filter(None, parts))


def _may_be_absent(record, field):
    omits_defaults = isinstance(record, types.StructType) and record.cls.__struct_config__.omit_defaults
    is_unset = field.default is NODEFAULT and field.default_factory is NODEFAULT
    return not field.required and (omits_defaults or is_unset)
