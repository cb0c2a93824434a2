"""A plan's text as plain values, with numbers as they were written, and the line of each place."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import PurePath

from gatewright.errors import GatewrightError
from gatewright.graph.json_values import KeyPath
from gatewright.inputs.config_file import parse_toml
from gatewright.inputs.graph_file import TOKEN, parse_json
from gatewright.inputs.toml_lines import line_of
from gatewright.trackers.yaml_text import parse_yaml

LineOf = Callable[[KeyPath], int | None]


def parse(text: str, origin: str) -> tuple[object, LineOf]:
    match PurePath(origin).suffix.lower():
        case ".yaml" | ".yml":
            value, lines = parse_yaml(text, origin)
            return value, lambda path: _nearest(path, lines)
        case ".json":
            parse_json(text, origin)
            json_lines = cache(lambda: _json_lines(text))
            return json.loads(text, parse_int=str, parse_float=str), lambda path: _nearest(path, json_lines())
        case ".toml":
            return parse_toml(text, origin, parse_float=str), lambda path: line_of(path, text)
    raise GatewrightError(
        f"{origin} is not named as a plan is.", "A plan's name ends in .yaml, .yml, .json or .toml, after its format."
    )


def _nearest(path: KeyPath, lines: dict[KeyPath, int]) -> int | None:
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), None)


def _json_lines(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    path: list[str | int] = []
    line, position = 1, 0
    for token in TOKEN.finditer(text):
        between, position = text[position : token.start()], token.end()
        line += between.count("\n")
        if token[0] in "]}":
            path.pop()
            continue
        if token["colon"]:
            path[-1] = json.loads(token["string"])
        elif path and isinstance(path[-1], int):
            path[-1] += between.count(",")
        lines.setdefault(tuple(path), line)
        line += token[0].count("\n")
        if token[0] in "[{":
            path.append(0 if token[0] == "[" else "")
    return lines
