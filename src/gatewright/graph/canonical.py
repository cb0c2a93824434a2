"""This module writes the format's canonical form: one text for a document, however its author ordered and spaced it."""

import json

from gatewright.graph.document import Graph
from gatewright.graph.schema_errors import Document, Schema, intended, part_of, plain, schema_of


def canonical(document: Document) -> str:
    return json.dumps(_ordered(plain(document), schema_of(Graph)), indent=2, ensure_ascii=False) + "\n"


def _ordered(value: object, schema: Schema) -> object:
    if isinstance(value, list):
        items = part_of(intended(schema, value), 0)
        return [_ordered(item, items) for item in value]
    if isinstance(value, dict):
        parts = _known_parts(intended(schema, value))
        keys = [*(key for key in parts if key in value), *sorted(value.keys() - parts.keys())]
        return {key: _ordered(value[key], parts.get(key) or schema.get("additionalProperties") or {}) for key in keys}
    return value


def _known_parts(schema: Schema) -> dict[str, Schema]:
    # To other tools our own key is an unknown one, and they must arrive at the same text.
    parts = {key: part for key, part in schema.get("properties", {}).items() if key != "gatewright"}
    # The model puts a node's `kind` first, and the format its `id`.
    return {"id": parts["id"]} | parts if "kind" in parts and "id" in parts else parts
