"""This module keeps an agent or a check from using the commands with which a person decides."""

import os
from collections.abc import Iterable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.repo.pool import USER
from gatewright.repo.repository import Repository

SUPERVISOR = ("gatewright", "process", "supervisor.py")


def require_person(repo: Repository) -> None:
    """Refuse a process that descends from a step.

    A process can shed its environment, but on Linux even a daemon keeps its supervisor.

    Only this repository's steps count, so that a project whose tests run Gatewright can itself be worked on.
    """
    import psutil

    require_outside_sandbox(repo.root)
    ours = repo.state_dir  # an engine has the journal open, and a worker its step's lock
    for ancestor, engine in pairwise(psutil.Process().parents()):
        with suppress(psutil.Error, SystemError):  # on macOS, psutil may raise that for a process that it cannot read
            is_supervisor = _is_supervisor(ancestor.cmdline())
            if is_supervisor and any(Path(file.path).is_relative_to(ours) for file in engine.open_files()):
                raise _refusal()


def require_outside_sandbox(cwd: Path) -> None:
    """Refuse a command in a sandbox. The journal is out of reach there, so there would seem to be no such run."""
    with suppress(OSError):
        if _is_supervisor(os.fsdecode(Path("/proc/1/cmdline").read_bytes()).split("\0")):
            cwd = cwd.resolve()
            root = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), None)
            workspace = Path(os.environ.get("GATEWRIGHT_OUT", "/")).parent / "files"
            if root and (root == workspace or not os.access(root, os.W_OK)):
                raise _refusal()


def require_outside_workspace(root: Path) -> None:
    """Refuse a repository that is a workspace. A run that was started there would be outside its own run's limits."""
    if root.name == "files" and (root.parent.parent / USER).is_file():
        raise _refusal()


def _is_supervisor(command: Iterable[str]) -> bool:
    return any(Path(word).parts[-3:] == SUPERVISOR for word in command)


def _refusal() -> GatewrightError:
    remedy = "Only a person decides. An agent may end with a `question` or `scope` in its result."
    return GatewrightError("This command was run from inside a step of a run.", remedy)
