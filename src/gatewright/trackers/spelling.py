"""Values as people write them, put into the form that a model asks for. What does not fit is left to `find_faults`."""

import re
from typing import Any

from gatewright.graph.json_schema import Schema, schema_of
from gatewright.inputs.config_file import number_or_word


def respelt(value: object, model: type) -> Any:
    return _respelt(value, schema_of(model))


def _respelt(value: object, schema: Schema) -> object:
    kind = schema.get("type")
    if value is None:
        return None
    if kind == "object":
        return _table(value, schema["properties"])
    if kind == "array":
        return [_respelt(item, schema["items"]) for item in (value if isinstance(value, list) else [value])]
    if kind == "string":
        return value if isinstance(value, dict | list) else str(value).lower() if type(value) is bool else str(value)
    return number_or_word(value) if isinstance(value, str) else value


def _table(value: object, known: dict[str, Schema]) -> object:
    if isinstance(value, str) and "mode" in known:
        return {"mode": value}
    if not isinstance(value, dict):
        return value
    table = {}
    for written, part in value.items():
        key = written if written in known else snake_case(written)
        if key not in known or (key != written and (key in value or key in table)):
            table[written] = part
        elif part is not None:
            table[key] = _respelt(part, known[key])
    return table


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower().replace("_mi_b", "_mib")
