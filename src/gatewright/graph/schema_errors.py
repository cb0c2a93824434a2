"""This module says in plain words where and how parsed JSON breaks a msgspec model."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Literal

import msgspec
from msgspec import Struct

from gatewright.text import did_you_mean, listed, shown

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError


Document = dict[str, Any]
KeyPath = tuple[str | int, ...]
DEEPEST = 64
SURROGATE = re.compile("[\ud800-\udfff]")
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


def plain(value: object, depth: int = 0) -> Any:
    """Return the value as JSON means it: `1.0` is `1`, and what JSON cannot hold (NaN, a date, undecoded bytes) is
    null.
    """
    match value:
        case str() if value.isascii() or not SURROGATE.search(value):
            return value
        case dict() if depth < DEEPEST:
            return {SURROGATE.sub("?", str(key)): plain(item, depth + 1) for key, item in value.items()}
        case list() | tuple() if depth < DEEPEST:
            return [plain(item, depth + 1) for item in value]
        case bool():
            return value
        case int() | float() if abs(value) <= sys.float_info.max:
            return int(value) if value == int(value) else value
    return None


def dotted(path: KeyPath) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def locate(document: Any, path: KeyPath) -> tuple[str, tuple[str, ...]]:
    """Return a place in a graph in plain words, such as `nodes[1] (critic): role`, and the id of what holds it."""
    if len(path) > 1 and isinstance(path[1], int) and (owner := _id_of(document[path[0]][path[1]])):
        head = f"{dotted(path[:2])} ({owner[0]})"
        return (f"{head}: {dotted(path[2:])}" if path[2:] else head), owner
    return dotted(path) or "the document", _id_of(document)


def _id_of(value: object) -> tuple[str, ...]:
    name = value.get("id") if isinstance(value, dict) else None
    return (name,) if isinstance(name, str) and name and name.isprintable() else ()


# The JSON Schema of a msgspec model, in a form that can be walked beside a value and put into words


@cache
def schema_of(model: type) -> Schema:
    """Return the schema with its references written out, and without null: `None` in a model only means "left out"."""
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
    """Return the alternative that a value was meant to be, going by its `kind` or else its type.

    Failing that, them all.
    """
    options: list[Schema] = schema.get("anyOf", [])
    if "discriminator" in schema:
        kind = value.get("kind") if isinstance(value, dict) else None
        meant = (option for option in options if kind in option["properties"]["kind"]["enum"])
    else:
        meant = (option for option in options if type(value) is CONTAINERS.get(option.get("type", "")))
    return next(meant, schema)


def part_of(schema: Schema, step: str | int) -> Schema:
    """Return the schema of one key or item. It is empty where anything goes."""
    if isinstance(step, int):
        return schema.get("items") or {}
    return schema.get("properties", {}).get(step) or schema.get("additionalProperties") or {}


def unknown_keys(schema: Schema, value: object, path: KeyPath = ()) -> Iterator[tuple[KeyPath, list[str]]]:
    """Yield each key that its object does not define, with the keys that it does."""
    schema = intended(schema, value)
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, part in parts:
        if "properties" in schema and step not in schema["properties"]:
            yield (*path, step), list(schema["properties"])
        elif isinstance(part, dict | list) and (inner := part_of(schema, step)):
            yield from unknown_keys(inner, part, (*path, step))


def choices(schema: Schema) -> list[str]:
    """Return the words that the schema allows."""
    values = (value for option in schema.get("anyOf", [schema]) for value in option.get("enum", ()))
    return [value for value in values if isinstance(value, str)]


def expectation(schema: Schema) -> str:
    """Return what the schema allows, to follow "should be"."""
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


# Finding every way in which a value breaks a model
#
# msgspec stops at the first fault and names neither map keys nor allowed values, so the faults are found by running
# jsonschema-rs on the model's schema. The words come from the schema at the fault's place, not from the validator.


class Fault(Struct, frozen=True):
    """`problem` is the rest of a sentence that starts with the place."""

    path: KeyPath
    problem: str
    remedy: str
    kind: Literal["missing", "unknown", "value"] = "value"


def find_faults(value: object, model: type) -> list[Fault]:
    """Return every fault of the value.

    Within each object, missing keys come first and then bad values, in the model's key order.
    """
    import jsonschema_rs

    schema = schema_of(model)
    errors = jsonschema_rs.validator_for(schema).iter_errors(plain(value))
    faults = dict.fromkeys(_explain(errors, schema, value))
    return sorted(faults, key=lambda fault: _order(fault, schema, value))


def unknown_key_remedy(key: str, known: list[str]) -> str:
    allowed = f"The keys here are {listed(known)}." if known else "No keys are defined here."
    return f"{did_you_mean(key, known) or 'Remove it.'} {allowed}"


def _explain(errors: Iterable["ValidationError"], root: Schema, document: object) -> Iterator[Fault]:
    for error in errors:
        path, schema, value = _follow(error.instance_path, root, document)
        details: dict[str, Any] = error.kind.as_dict()
        match error.kind.name:
            case "anyOf" if (option := intended(schema, value)) is not schema:
                yield from _explain(details["context"][schema["anyOf"].index(option)], root, document)
            case "anyOf" if "discriminator" in schema and isinstance(value, dict):
                kinds = {"enum": list(schema["discriminator"]["mapping"])}
                place = (*path, "kind")
                yield _bad_value(place, kinds, value["kind"]) if "kind" in value else _missing(place, kinds, value)
            case "required":
                known = intended(schema, value)["properties"]
                key = details["property"]
                yield _missing((*path, key), known[key], value.keys() - known.keys())
            case "additionalProperties" | "falseSchema" if isinstance(value, dict):
                known = list(intended(schema, value)["properties"])
                for key in (key for key in value if key not in known):
                    yield Fault((*path, key), "is not a known key", unknown_key_remedy(key, known), "unknown")
            case "not":
                yield from _bad_keys(path, schema["not"]["not"]["propertyNames"], value)
            case _:
                yield _bad_value(path, intended(schema, value), value)


def _follow(steps: Iterable[str | int], schema: Schema, value: Any) -> tuple[KeyPath, Schema, Any]:
    """Return the path, schema and value at the end of the validator's steps, which give a key of digits as a number."""
    path: KeyPath = ()
    for step in steps:
        key = str(step) if isinstance(value, dict) else step
        path, schema, value = (*path, key), part_of(intended(schema, value), key), value[key]
    return path, schema, value


def _order(fault: Fault, schema: Schema, value: Any) -> list[int]:
    ranks = []
    for step in fault.path:
        schema = intended(schema, value)
        if isinstance(step, int):
            ranks.append(step)
        elif step not in value:
            return [*ranks, -1]
        else:
            known = list(schema.get("properties", ()))
            ranks.append(known.index(step) if step in known else len(known))
        schema, value = part_of(schema, step), value[step]
    return ranks


def _missing(path: KeyPath, schema: Schema, strays: Iterable[str]) -> Fault:
    misspelt = next((key for key in sorted(strays) if did_you_mean(key, [str(path[-1])])), None)
    remedy = f"Did you mean {shown(path[-1])} for {shown(misspelt)}?" if misspelt else f"Add {shown(path[-1])}."
    return Fault(path, f"is missing; it should be {expectation(schema)}", remedy, "missing")


def _bad_keys(path: KeyPath, schema: Schema, keys: Iterable[str]) -> Iterator[Fault]:
    import jsonschema_rs

    for key in filterfalse(jsonschema_rs.validator_for(schema).is_valid, keys):
        remedy = did_you_mean(key, choices(schema)) or "Rename the key."
        yield Fault((*path, key), f"is not allowed as a key, which should be {expectation(schema)}", remedy)


def _bad_value(path: KeyPath, schema: Schema, value: object) -> Fault:
    return Fault(path, f"should be {expectation(schema)}, not {shown(value)}", _remedy(schema, value))


def _remedy(schema: Schema, value: object) -> str:
    types = {option.get("type") for option in schema.get("anyOf", [schema])}
    match value:
        case None:
            return "Give it a value, or leave an optional key out; null does not omit it."
        case str() if suggestion := did_you_mean(value, choices(schema)):
            return suggestion
        case str() if types & {"integer", "number", "boolean"} and re.fullmatch(r"[\d.]+|true|false", value):
            return f"Write it without quotes: {value}."
        case str() if types == {"array"} and schema["items"].get("type") == "string":
            return f"Put it in a list: [{shown(value)}]."
        case int() | float() if types == {"string"}:
            return "Put it in quotes."
    return "Change it to an allowed value."
