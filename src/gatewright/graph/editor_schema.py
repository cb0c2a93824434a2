"""The JSON Schema that an editor uses to complete, explain and check a graph file."""

from gatewright.graph.descriptions import BY_KEY, BY_TYPE
from gatewright.graph.document import Graph
from gatewright.graph.json_schema import Schema, schema_of
from gatewright.graph.schema import CEILINGS

KEPT = ("type", "enum", "pattern", "minimum", "maximum", "minLength", "minItems", "required", "description")


def editor_schema() -> Schema:
    schema = _for_editors(schema_of(Graph))
    for key, ceiling in CEILINGS.items():
        schema["properties"][key]["maxItems"] = ceiling
    schema["properties"]["$schema"] = {"type": "string", "description": "Where an editor finds this schema."}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",  # the newest draft that every editor knows in full
        "title": "grooph format 0",
        "description": "Who builds, who checks, who decides and when to stop.",
        **schema,
    }


def _for_editors(schema: Schema) -> Schema:
    made = {keyword: schema[keyword] for keyword in KEPT if schema.get(keyword, []) != []}
    if schema.get("default") not in (None, "") and not isinstance(schema["default"], dict | list | tuple):
        made["default"] = schema["default"]
    if "properties" in schema:
        descriptions = BY_KEY | BY_TYPE.get(schema["title"], {})
        parts = schema["properties"].items()
        made["properties"] = {key: _for_editors(part) | {"description": descriptions[key]} for key, part in parts}
    if "anyOf" in schema:
        made["anyOf"] = [_for_editors(option) for option in schema["anyOf"]]
    if "not" in schema:
        made["propertyNames"] = schema["not"]["not"]["propertyNames"]
    for keyword in ("items", "additionalProperties"):
        if keyword in schema:
            made[keyword] = schema[keyword] and _for_editors(schema[keyword])
    return made
