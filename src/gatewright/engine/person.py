"""Keeps an agent or a check from using the commands with which a person decides."""

from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from gatewright.engine.site import Site
from gatewright.errors import GatewrightError


def require_person(site: Site) -> None:
    """By descent, which unlike the environment a process cannot shed: on Linux even a daemon keeps its supervisor.

    Only this repository's steps count, so that a project whose tests run Gatewright can itself be worked on.
    """
    import psutil

    from gatewright.agents.tree import SUPERVISOR

    for ancestor, engine in pairwise(psutil.Process().parents()):
        with suppress(psutil.Error):
            is_supervisor = any(Path(word).parts[-3:] == SUPERVISOR.parts[-3:] for word in ancestor.cmdline())
            if is_supervisor and any(file.path == str(site.journal.path) for file in engine.open_files()):
                remedy = "Only a person decides. An agent may end with a `question` or `scope` in its result."
                raise GatewrightError("This command was run from inside a step of a run.", remedy)
