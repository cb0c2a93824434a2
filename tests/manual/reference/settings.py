"""These tables list the settings of gatewright.toml, from the records in `events/config.py`."""

import json

from msgspec import inspect as types

from gatewright.core import limits
from gatewright.events.config import PROGRAM_LIMITS, Config, Limits
from gatewright.programs import budgets, orders
from tests.manual.reference.fields import in_words, meanings
from tests.manual.reference.markdown import table

# A limit that nobody has set is None in its record. These are the values that the engine then uses.
LIMIT_DEFAULTS = {
    **{key: f"{n:,} for each task" for key, n in budgets.FOR_EACH_TASK.items() if key in PROGRAM_LIMITS},
    **{key: f"{n} times `parallel`" for key, n in budgets.FOR_EACH_BUILDER.items()},
    **{key: f"{n:,.0f}" for key, n in (limits.RUN_DEFAULTS | limits.STEP_DEFAULTS | budgets.FIXED).items()},
    "parallel": f"{limits.STEP_DEFAULTS['parallel']}, or {limits.PROGRAM_DEFAULTS['parallel']} in a program",
    "rounds": "The graph's",
    "task_usd": "As `usd`",
    "task_minutes": "As `minutes`",
    "task_tokens": f"As `tokens`, or else {orders.TASK_TOKENS:,}",
}
DETECTED = ("harness", "test", "setup")


def blocks():
    """Return a block for each kind of table that the file can have, named after its record."""
    found, records = {}, [types.type_info(Config)]
    for record in records:
        rows = {field.name: _row(record, field, records) for field in record.fields}
        if record.cls is Limits:
            found["settings ProgramLimits"] = _table([rows.pop(key) for key in PROGRAM_LIMITS])
        found[f"settings {record.cls.__name__}"] = _table(rows.values())
    return found


def _table(rows):
    return table(["Key", "Type", "Default", "Meaning"], rows)


def _row(record, field, records):
    def note_table(nested):
        if all(nested.cls is not known.cls for known in records):
            records.append(nested)
        return "table"

    meaning = meanings(record.cls)[field.name]
    assert meaning, f"Say what {record.cls.__name__}.{field.name} means, in a comment beside it."
    kind = in_words(field.type, record=note_table, mapping="table", nullable=False)
    return f"`{field.name}`", kind, _default(record.cls, field), meaning


def _default(cls, field):
    if cls is Limits:
        return LIMIT_DEFAULTS.get(field.name, "No limit")
    if cls is Config and field.name in DETECTED:
        return "Detected"
    return f"`{json.dumps(field.default)}`" if isinstance(field.default, str | int | float) else ""
