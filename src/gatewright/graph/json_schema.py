"""The JSON Schema of a msgspec model, in a form that can be walked beside a value and put into words."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from gatewright.graph.json_values import KeyPath
from gatewright.graph.wording import listed, shown

Schema = dict[str, Any]

CONTAINERS = {"object": dict, "array": list}
NOUNS = {
    "object": "an object",
    "array": "a list",
    "string": "a string",
    "boolean": "true or false",
    "integer": "a whole number",
    "number": "a number",
}


@cache
def schema_of(model: type) -> Schema:
    """The schema with its references written out, and without null: `None` in a model only means "left out"."""
    generated = msgspec.json.schema(model)
    definitions = generated.pop("$defs")

    def expand(schema: Schema) -> Schema:
        schema = dict(definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema)
        if "anyOf" in schema:
            schema["anyOf"] = [expand(option) for option in schema["anyOf"] if option.get("type") != "null"]
            return schema if len(schema["anyOf"]) > 1 else schema["anyOf"][0]
        if "properties" in schema:
            schema["properties"] = {key: expand(part) for key, part in schema["properties"].items()}
        for keyword in ("items", "additionalProperties"):
            if schema.get(keyword):
                schema[keyword] = expand(schema[keyword])
        if "propertyNames" in schema:
            # Negated twice, it gives one error for the object. Otherwise each bad key's error copies the whole object.
            schema["not"] = {"not": {"propertyNames": schema.pop("propertyNames")}}
        return schema

    return expand(generated)


def intended(schema: Schema, value: object) -> Schema:
    """The alternative that a value was meant to be, going by its `kind` or else its type. Failing that, them all."""
    options: list[Schema] = schema.get("anyOf", [])
    if "discriminator" in schema:
        kind = value.get("kind") if isinstance(value, dict) else None
        meant = (option for option in options if kind in option["properties"]["kind"]["enum"])
    else:
        meant = (option for option in options if type(value) is CONTAINERS.get(option.get("type", "")))
    return next(meant, schema)


def part_of(schema: Schema, step: str | int) -> Schema:
    """The schema of one key or item. It is empty where anything goes."""
    if isinstance(step, int):
        return schema.get("items") or {}
    return schema.get("properties", {}).get(step) or schema.get("additionalProperties") or {}


def unknown_keys(schema: Schema, value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, list[str]]]:
    """Each key that its object does not define, with the keys that it does."""
    schema = intended(schema, value)
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, part in parts:
        if "properties" in schema and step not in schema["properties"]:
            yield (*path, step), list(schema["properties"])
        elif isinstance(part, dict | list) and (inner := part_of(schema, step)):
            yield from unknown_keys(inner, part, (*path, step))


def choices(schema: Schema) -> list[str]:
    """The words that the schema allows."""
    values = (value for option in schema.get("anyOf", [schema]) for value in option.get("enum", ()))
    return [value for value in values if isinstance(value, str)]


def expectation(schema: Schema) -> str:
    """What the schema allows, to follow "should be"."""
    return listed(_alternatives(schema), "or")


def _alternatives(schema: Schema) -> list[str]:
    if "discriminator" in schema:
        return [NOUNS["object"]]
    if "anyOf" in schema:
        return [words for option in schema["anyOf"] for words in _alternatives(option)]
    if "enum" in schema:
        return [shown(value) for value in schema["enum"]]
    if "pattern" in schema:
        return [schema.get("description") or f"a string that matches {schema['pattern']}"]
    return [NOUNS[schema["type"]] + _qualifier(schema)]


def _qualifier(schema: Schema) -> str:
    match schema:
        case {"minimum": least, "maximum": most}:
            return f" from {least} to {most}"
        case {"minimum": least}:
            return f" of {least} or more"
        case {"exclusiveMinimum": floor}:
            return f" above {floor}"
        case {"minItems": 1} | {"minLength": 1}:
            return " that is not empty"
        case {"required": [_, *_] as keys}:
            return f" with {listed(map(shown, keys))}"
        case {"items": {"type": "string"}}:
            return " of strings"
    return ""
