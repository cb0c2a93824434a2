"""This module reads what a project's files say: Go modules, make targets and package indexes."""

import json
import os
import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import parse_toml
from gatewright.inputs.text_files import read_text

RULE = re.compile(r"^([\w-][\w -]*+):(?!:?=).*((?:\n\t.*)*)", re.MULTILINE)
SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "uv.toml", "Pipfile", ".cargo/config.toml")
REQUIREMENT_FILES = ("*requirements*.txt", "requirements/*.txt")
INDEX_OPTION = re.compile(r"^\s*(?:-[if]|--(?:extra-)?index-url|--find-links)[ =]*(\S+)", re.MULTILINE)
INDEX_SETTING = re.compile(r"^[^#;\n]*?(?:registry|index|url)[^\n]*", re.MULTILINE | re.IGNORECASE)
HOOK_REPOSITORY = re.compile(r"^[ \t-]*repo:\s*(\S+)", re.MULTILINE)


class Detected(Struct, frozen=True):
    test: str | None
    setup: str | None
    kind: str


def peek(path: Path) -> str:
    """Return a file's text, or none: a file that cannot be read only makes the guess poorer."""
    try:
        return read_text(path) if os.path.exists(path) else ""  # noqa: PTH110 (most are missing, and this never raises)
    except GatewrightError:
        return ""


def json_table(path: Path) -> dict[str, Any]:
    try:
        return table(json.loads(peek(path)))
    except (ValueError, RecursionError):
        return {}


def toml_table(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(peek(path), path)
    except GatewrightError:
        return {}


def table(value: object, *keys: str) -> dict[str, Any]:
    """Return the table under these keys, or an empty one if there is anything else."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


# How a Go module or workspace is tested


def detect(root: Path) -> Detected | None:
    return Detected(f"go test {found}", None, "go") if (found := packages(root)) else None


def packages(root: Path) -> str:
    """Return the arguments that name every package. At a workspace's root, `./...` leaves out the other modules."""
    modules = [module for module in workspace_modules(root) if not module.startswith(("/", ".."))]
    if not modules and (root / "go.mod").is_file():
        modules = ["."]
    return shlex.join("./..." if module == "." else f"./{module}/..." for module in modules)


def workspace_modules(root: Path) -> list[str]:
    """List the folders that go.work uses."""
    text = re.sub(r"//.*", "", peek(root / "go.work"))
    uses = re.findall(r"^[ \t]*use\b[ \t]*(?:\(([^)]*)|(.+))", text, re.MULTILINE)
    lines = (line.strip().strip('"`') for block, single in uses for line in (block or single).splitlines())
    return [posixpath.normpath(line) for line in lines if line]


# The targets of a makefile


def recipes(root: Path) -> dict[str, str]:
    """Return each target with the commands of its recipe."""
    makefile = peek(root / "GNUmakefile") or peek(root / "makefile") or peek(root / "Makefile")
    rules = RULE.findall(makefile.replace("\\\n", " "))
    return {target: re.sub(r"\n\t[@+-]*", "\n", recipe) for targets, recipe in rules for target in targets.split()}


# Finding the package indexes that a project's own files name


def index_addresses(folder: Path) -> Iterator[str]:
    """Yield texts that hold the addresses, for the project in this folder."""
    for name in SETTINGS_FILES:
        yield from INDEX_SETTING.findall(peek(folder / name))
    for file in (file for pattern in REQUIREMENT_FILES for file in folder.glob(pattern)):
        yield from INDEX_OPTION.findall(peek(file))
    tools = table(toml_table(folder / "pyproject.toml"), "tool")
    for tool in ("uv", "poetry", "pdm"):
        settings = table(tools, tool).items()
        yield from (str(value) for key, value in settings if key == "source" or "index" in key or key == "find-links")


def hook_repositories(root: Path) -> list[str]:
    """Return the repositories from which pre-commit installs the project's hooks."""
    return HOOK_REPOSITORY.findall(peek(root / ".pre-commit-config.yaml"))
