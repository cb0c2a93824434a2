"""A `setup` command, taken apart into what can be reused and what has to run for every check."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Install:
    """A command that runs none of the project's code, and reads none of its files but `inputs`."""

    command: str
    inputs: tuple[str, ...]
    is_locked: bool  # whether the inputs name exact versions
    afterwards: Callable[[Path], None] | None = None  # deletes what must be installed again for every check


@dataclass(frozen=True)
class Split:
    """The installs and then `finish` leave what the whole command would. Paths start at the folder where it runs."""

    programs: tuple[str, ...]
    folders: tuple[str, ...]  # what the installs fill
    installs: tuple[Install, ...]
    finish: str  # with {NAME} for one of the programs, since an installed package may bring another of that name
