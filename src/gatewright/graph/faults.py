"""Every way in which a value breaks a model, in plain words.

msgspec stops at the first fault and names neither map keys nor allowed values, so the faults are found by running
jsonschema-rs on the model's schema. The words come from the schema at the fault's place, not from the validator.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import filterfalse
from typing import TYPE_CHECKING, Any, Literal

from msgspec import Struct

from gatewright.graph.json_schema import Schema, choices, expectation, intended, part_of, schema_of
from gatewright.graph.json_values import KeyPath, plain
from gatewright.graph.wording import did_you_mean, listed, shown

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError


class Fault(Struct, frozen=True):
    """`problem` is the rest of a sentence that starts with the place."""

    path: KeyPath
    problem: str
    remedy: str
    kind: Literal["missing", "unknown", "value"] = "value"


def find_faults(value: object, model: type) -> list[Fault]:
    """Within each object, missing keys come first and then bad values, in the model's key order."""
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
    """The path, schema and value at the end of the validator's steps, which give a key of digits as a number."""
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
