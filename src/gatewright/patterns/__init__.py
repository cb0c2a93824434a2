"""This package finds the built-in graphs, which lie beside this file."""

import re
from functools import cache
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.text import did_you_mean, listed, shown

SUFFIX = ".grooph.json"
PROGRAM_PATTERNS = Path(__file__).with_name("programs")  # those that `run` chooses for a program and its tasks
REVIEW_PATTERN = Path(__file__).with_name("commands") / f"review{SUFFIX}"


@cache
def built_in() -> dict[str, Path]:
    """Return each pattern's file by its name: the default, and then the rest from A to Z."""
    files = {file.name.removesuffix(SUFFIX): file for file in sorted(Path(__file__).parent.glob(f"*{SUFFIX}"))}
    return {"default": files["default"]} | files


def find_graph(graph: str | Path, cwd: Path) -> Path:
    """Return the path of a file, or else a built-in pattern."""
    is_name = isinstance(graph, str) and re.fullmatch(r"[\w -]{1,100}", graph)
    return find_pattern(str(graph)) if is_name and not (cwd / graph).is_file() else cwd / graph


def find_pattern(name: str) -> Path:
    patterns = built_in()
    if name not in patterns:
        remedy = f"{did_you_mean(name, patterns)} The patterns are {listed(patterns)}."
        raise GatewrightError(f"There is no pattern or file named {shown(name)}.", remedy.lstrip())
    return patterns[name]
