"""Puts a corrected test command into a graph whose slots have been filled."""

from typing import cast

from gatewright.graph import prose
from gatewright.graph.json_values import Document


def with_command(document: Document, old: str, new: str) -> Document:
    """Replace the command where a check runs it or prose quotes it. A longer command that contains it stays."""
    return cast(Document, _replaced(document, "", old, new))


def _replaced(value: object, key: str, old: str, new: str) -> object:
    match value:
        case dict():
            return {name: _replaced(item, name, old, new) for name, item in value.items()}
        case list():
            return [_replaced(item, key, old, new) for item in value]
        case str() if key == "run":
            return new if value == old else value
        case str() if f"`{old}`" in value:
            return value.replace(f"`{old}`", f"`{new}`")
        case str() if prose.command_in(value) == old.strip():
            return f"output of {new}"
    return value
