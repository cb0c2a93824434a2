"""These records describe a `setup` command, split into what can be reused and what has to run for every check."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Update:
    """An update says how to go on from the packages of another lock file, in place of installing from nothing.

    `prepare` is given the folder that holds the installed ones, the earlier lock file and this one. `complete` is given
    that folder after `command`. Both may delete files, and return False if a new install might give other files.
    """

    lock: str  # the lock file's text
    settings: str  # all else in the inputs that decides how a package is installed, which must not have changed
    prepare: Callable[[Path, str, str], bool]
    command: str  # runs in place of the install's own, and fails if that would
    complete: Callable[[Path], bool]


@dataclass(frozen=True)
class Install:
    """An install is a command that runs none of the project's code, and reads none of its files but `inputs`."""

    command: str
    inputs: tuple[str, ...]
    is_locked: bool  # whether the inputs name exact versions
    afterwards: Callable[[Path], None] | None = None  # deletes what must be installed again for every check
    update: Update | None = None  # only for a split's first install


@dataclass(frozen=True)
class Split:
    """A split's installs and then `finish` leave what the whole command would. Paths start at the folder where it runs.

    A command may have {NAME} for one of the programs, since an installed package may bring another of that name.
    """

    programs: tuple[str, ...]
    folders: tuple[str, ...]  # what the installs fill
    installs: tuple[Install, ...]
    finish: str  # empty if the installs do it all
