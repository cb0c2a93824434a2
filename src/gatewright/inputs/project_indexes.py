"""Finds the package indexes that a project's own files name."""

import re
from collections.abc import Iterator
from pathlib import Path

from gatewright.inputs.ecosystems import peek, table, toml_table

SETTINGS_FILES = (".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", "uv.toml", "Pipfile", ".cargo/config.toml")
REQUIREMENT_FILES = ("*requirements*.txt", "requirements/*.txt")
INDEX_OPTION = re.compile(r"^\s*(?:-[if]|--(?:extra-)?index-url|--find-links)[ =]*(\S+)", re.MULTILINE)
INDEX_SETTING = re.compile(r"^[^#;\n]*?(?:registry|index|url)[^\n]*", re.MULTILINE | re.IGNORECASE)
HOOK_REPOSITORY = re.compile(r"^[ \t-]*repo:\s*(\S+)", re.MULTILINE)


def addresses(folder: Path) -> Iterator[str]:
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
