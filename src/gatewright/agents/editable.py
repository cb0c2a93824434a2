"""Editable installs that point at the user's checkout. Through one, a check would test the wrong code."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gatewright.agents.pythons import environments, site_folders
from gatewright.agents.search_path import real

# `'name': '/path'` in setuptools' finders, and `map_module('name', '/path')` in those of hatch and pdm.
_MAPPING = re.compile(r"""['"]([\w.]+)['"]\s*[:,]\s*(['"])(/.+?)\2""")


@dataclass(frozen=True)
class EditableInstall:
    environment: Path
    paths: tuple[str, ...]  # import roots, relative to the checkout


def editable_installs(checkout: Path, commands: Iterable[str]) -> list[EditableInstall]:
    installs = (EditableInstall(path, _paths(path, real(checkout))) for path in environments(checkout, commands))
    return [install for install in installs if install.paths]


def _paths(environment: Path, checkout: Path) -> tuple[str, ...]:
    roots = {real(root) for site in site_folders(environment) for root in _import_roots(site)}
    if environment.is_relative_to(checkout):  # its own files are not the project's
        roots = {root for root in roots if not root.is_relative_to(environment)}
    return tuple(sorted(str(root.relative_to(checkout)) for root in roots if root.is_relative_to(checkout)))


def _import_roots(site: Path) -> list[Path]:
    roots: list[Path] = []
    with suppress(OSError):
        for entry in list(os.scandir(site)):
            if entry.name.endswith((".pth", ".egg-link", ".py")) or entry.is_symlink():
                with suppress(OSError):
                    roots += _named_by(Path(entry))
    return roots


def _named_by(entry: Path) -> Iterator[Path]:
    if entry.suffix in (".pth", ".egg-link"):
        for line in entry.read_text(errors="replace").splitlines():
            if line.strip() not in ("", ".") and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                yield from _behind_links(entry.parent / line.rstrip())
    elif entry.suffix == ".py" and "editable" in entry.name:
        for module, _, path in _MAPPING.findall(entry.read_text(errors="replace")):
            yield _above(Path(path.removesuffix("/__init__.py")), module.count(".") + 1)
    elif entry.is_symlink():  # flit install --symlink
        yield real(entry).parent


def _behind_links(folder: Path) -> Iterator[Path]:
    """Setuptools' strict mode imports from a tree of links to the real files."""
    if not folder.name.startswith("__editable__"):
        yield folder
        return
    for link in folder.rglob("*.py"):
        yield _above(real(link), len(link.relative_to(folder).parts))


def _above(path: Path, levels: int) -> Path:
    return path.joinpath(*[".."] * levels)
