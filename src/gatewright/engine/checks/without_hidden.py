"""Gives an agent with hidden paths its own account of a required check.

A test runner prints a failing test's source and the values that it expected, and the code under test can print any
file. No filter would catch all of that. So a check that fails is run once more without the hidden files, and the agent
gets that output instead. The second run decides nothing.
"""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from gatewright.core.jobs import Blocked, Checked
from gatewright.engine import hiding
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.workspace import Workspace

FOLDER = "without-hidden"  # in the step's folder
ACCOUNT = "account"
_FAILURES = re.compile(r"\b(\d+) fail(?:ed|ing)\b|^\S fail (\d+)$", re.MULTILINE)  # as runners sum up


def folder_for(step_folder: Path, hidden: Sequence[str]) -> Path:
    return step_folder / FOLDER / hashlib.sha256(ascii(tuple(hidden)).encode()).hexdigest()[:12]


def write_accounts(
    order: Order, whole: Checked, slot: int, run: Callable[[Order, Workspace], Checked | Blocked]
) -> None:
    """Write one for each set of paths that is hidden from some agent. `run` runs the check."""
    for hidden in dict.fromkeys(filter(None, map(order.spec.config.hidden_from, order.shape.workers.values()))):
        folder, account = folder_for(order.folder, hidden), ""
        folder.mkdir(parents=True, exist_ok=True)
        if not whole.passed:
            with order.site.pools.acquire("check", hiding.patterns(hidden, Path(order.spec.checkout))) as workspace:
                workspace.slot = slot  # The check still holds that one, so no other has its ports or its database.
                seen = hiding.as_seen(order, workspace)
                apart = dataclasses.replace(order, candidate=seen, series=(), unseen=hidden, _folder=folder)
                account = _account(whole, run(apart, workspace))
        disk.write_durably(folder / ACCOUNT, account.encode(errors="replace"))


def leave_blanks(workspace: Workspace, command: str, files: list[str]) -> None:
    """Put back the hidden folders, and the files that the command names, empty. A runner stops at a missing path."""
    words = [word.removeprefix("./") for word in re.findall(r"""[^\s"';&|()]+""", command)]
    for path in filter(workspace.hides, files):
        if not any(disk.is_file(workspace.path, folder) for folder in disk.parents(path)):
            (workspace.path / path).parent.mkdir(parents=True, exist_ok=True)
            if any(fnmatchcase(path, word) for word in words):
                (workspace.path / path).touch()


def _account(whole: Checked, without: Checked | Blocked) -> str:
    if isinstance(without, Blocked):
        return "Its output is withheld, since it could quote hidden files, and it cannot be run without them."
    more = _failures(whole.output) - _failures(without.output)
    count = f"Hidden tests that failed: {more}. " if more > 0 else ""
    if without.passed:
        lead = "It passes without the hidden files, so what fails is hidden from you. Look for what the goal asks and "
        lead += "the work does not do yet."
    else:
        lead = "It fails without the hidden files too."
    return f"{count}{lead} This is its output without them:\n{without.output}"


def _failures(output: str) -> int:
    counts = _FAILURES.findall(output)
    return int("".join(counts[-1])) if counts else 0
