"""Remembers for a day how each check ended on a tree, so that runs from the same base need not all check it.

The base of one run is often what the last has landed. A result from here only ever explains a failure: nothing lands
on it, and a failure that may be the machine's has the base checked again.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from gatewright.core.jobs import Checked, RunCheck
from gatewright.engine.order import Order
from gatewright.inputs.detect import is_manifest
from gatewright.repo import disk
from gatewright.repo.repository import Repository

FOLDER = "checked"
LONGEST_SECONDS = 24 * 3600


def recall(order: Order, job: RunCheck) -> Checked | None:
    file = _file(order, job)
    with suppress(FileNotFoundError, ValueError):  # another run may be writing it
        if time.time() - file.stat().st_mtime < LONGEST_SECONDS:
            verdict, code = file.read_text(encoding="ascii").split()
            return Checked(verdict == "passed", int(code), "")
    return None


def remember(order: Order, job: RunCheck, result: Checked) -> None:
    if job.check not in order.shape.names or not (result.passed or job.purpose == "base"):
        return
    file = _file(order, job)
    if result.edits or result.obstacles or result.code is None:
        file.unlink(missing_ok=True)  # each run needs those for itself
        return
    if job.purpose != "base" and order.is_sandboxed and _changes_dependencies(order):
        return  # once it is the base, it has to be checked for its downloads to be kept
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"{'passed' if result.passed else 'failed'} {result.code}\n", encoding="ascii")


def _changes_dependencies(order: Order) -> bool:
    changes = order.site.repo.changes(order.candidate.base, order.candidate.commit)
    return any(is_manifest(change.path) for change in changes)


def forget_all(repo: Repository) -> None:
    disk.remove(repo.state_dir / FOLDER)


def _file(order: Order, job: RunCheck) -> Path:
    config = order.spec.config
    variables = [os.environ.get(name) for name in ("PATH", *config.pass_env)]
    key = ascii([job.tree(order.candidate), job.check, config.of_checks, variables])
    return order.site.repo.state_dir / FOLDER / hashlib.sha256(key.encode()).hexdigest()
