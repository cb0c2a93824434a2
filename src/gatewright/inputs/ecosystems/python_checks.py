"""Finds the linters, formatters and type checkers that a Python project configures, and what its set-up installs."""

import configparser
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewright.inputs.ecosystems import peek, table, toml_table


def checks(root: Path) -> Iterator[tuple[str, str]]:
    """Yield each name and command. A formatter rewrites files only if the project's own hook does."""
    tool, ini = table(toml_table(root / "pyproject.toml"), "tool"), _ini(root)
    hooks = re.findall(r"\bid: *([\w-]+)", peek(root / ".pre-commit-config.yaml"))
    ruff_files = [file for name in ("ruff.toml", ".ruff.toml") if (file := root / name).is_file()]
    if ruff_files or "ruff" in tool or {"ruff", "ruff-check"} & set(hooks):
        yield "ruff", "ruff check ."
    if "ruff-format" in hooks:
        yield "ruff-format", "ruff format ."
    elif "format" in (toml_table(ruff_files[0]) if ruff_files else table(tool, "ruff")):
        yield "ruff-format", "ruff format --check ."
    if "black" in hooks or "black" in tool:
        yield "black", "black ." if "black" in hooks else "black --check ."
    if "flake8" in ini:
        # flake8 would look into the `.venv` that `setup` makes, and the option replaces the project's own list.
        excluded = re.findall(r"[^,\s]+", ini["flake8"].get("extend-exclude", ini["flake8"].get("extend_exclude", "")))
        yield "flake8", f"flake8 --extend-exclude {shlex.quote(','.join(dict.fromkeys([*excluded, '.venv'])))}"
    if "mypy" in tool or "mypy" in ini:
        has_targets = {"files", "packages", "modules"} & set(ini["mypy"] if "mypy" in ini else table(tool, "mypy"))
        yield "mypy", "mypy" if has_targets else "mypy src" if (root / "src").is_dir() else "mypy ."
    # A project that has pyright verify its public types alone often fails pyright's full check.
    verifies_types = any("--verifytypes" in peek(root / name) for name in ("pyproject.toml", "tox.ini"))
    if ("pyright" in tool or (root / "pyrightconfig.json").is_file()) and not verifies_types:
        yield "pyright", "pyright"


def installed(root: Path, setup: str) -> set[str]:
    """Return the packages that a detected `setup` is certain to install."""
    pyproject, words = toml_table(root / "pyproject.toml"), shlex.split(setup)
    project, uv, poetry = (
        table(pyproject, "project"),
        table(pyproject, "tool", "uv"),
        table(pyproject, "tool", "poetry"),
    )
    all_groups = table(pyproject, "dependency-groups")
    extras = re.findall(r"(?:--extras? |\.\[)(\w+)", setup)
    groups = re.findall(r"--(?:group|with) (\w+)", setup)
    wanted = [line for name in re.findall(r"-r (\S+)", setup) for line in _requirements(root / name)]
    if {"-e", "uv", "poetry", "pdm"} & set(words):
        wanted += _list(project.get("dependencies"))
        wanted += [each for extra in extras for each in _list(table(project, "optional-dependencies").get(extra))]
    if "uv" in words:
        defaults = uv.get("default-groups", ["dev"])
        groups += list(all_groups) if defaults == "all" else _list(defaults)
        wanted += _list(uv.get("dev-dependencies"))
    if "poetry" in words:
        wanted += table(poetry, "dev-dependencies")
        for name, group in table(poetry, "group").items():
            wanted += table(group, "dependencies") if name in groups or not table(group).get("optional") else ()
    if "pipenv" in words:
        wanted += [name for key in ("packages", "dev-packages") for name in table(toml_table(root / "Pipfile"), key)]
    for name in groups:  # the list grows as groups include others
        for entry in _list(all_groups.get(str(name))):
            if isinstance(entry, str):
                wanted.append(entry)
            elif (included := table(entry).get("include-group")) not in groups:
                groups.append(included)
    return {re.split(r"[^\w.-]", str(each).strip().lower())[0] for each in wanted} - {""}


def _requirements(file: Path) -> list[str]:
    """Return the lines of a requirements file, and of those that it includes directly."""
    included = re.findall(r"^-r *(\S+)", peek(file), re.MULTILINE)
    return [line for each in (file, *(file.parent / name for name in included)) for line in peek(each).splitlines()]


def _ini(root: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    for name in ("tox.ini", "setup.cfg", ".flake8", ".mypy.ini", "mypy.ini"):
        with suppress(configparser.Error):
            parser.read_string(peek(root / name))
    return parser


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
