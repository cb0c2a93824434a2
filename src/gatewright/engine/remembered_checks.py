"""This module remembers for a day how each check ended on a tree, so that runs from one base need not all check it.

The base of one run is often what the last has landed. A result from here only ever explains a failure: nothing lands
on it, and a failure that may be the machine's has the base checked again.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from gatewright import deadline
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Checked, RunCheck
from gatewright.graph.shape import Check
from gatewright.inputs.detect import is_manifest
from gatewright.repo import disk
from gatewright.repo.repository import Repository
from gatewright.suite import memory

FOLDER = "checked"


def key_for(context: StepContext, check: Check, tree: str, *more: object) -> str:
    """Return a name for all that a check's result depends on."""
    config = context.spec.config
    variables = [os.environ.get(name) for name in ("PATH", *config.pass_env)]
    parts = [tree, check.command, check.predicate, config.of_checks, variables, *more]
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


def wait_for_others(context: StepContext, job: RunCheck) -> BinaryIO:
    """Wait until no other run is making this check, and return a lock that has the next one wait in turn."""
    return deadline.lock_unless_stopped(_file(context, job).with_suffix(".lock"), context.stop)


def recall(context: StepContext, job: RunCheck) -> Checked | None:
    file = _file(context, job)
    with suppress(FileNotFoundError, ValueError):  # another run may be writing it
        if time.time() - file.stat().st_mtime < memory.LONGEST_SECONDS:
            word, code = file.read_text(encoding="ascii").split()
            return Checked(word == "passed", int(code), "")
    return None


def remember(context: StepContext, job: RunCheck, result: Checked) -> None:
    if job.check not in context.shape.configured_checks or not (result.passed or job.purpose == "base"):
        return
    file = _file(context, job)
    if result.edits or result.obstacles or result.code is None:
        file.unlink(missing_ok=True)  # each run needs those for itself
        return
    if job.purpose != "base" and context.is_sandboxed and _changes_dependencies(context):
        return  # once it is the base, it has to be checked for its downloads to be kept
    file.parent.mkdir(exist_ok=True)
    file.write_text(f"{'passed' if result.passed else 'failed'} {result.code}\n", encoding="ascii")


def _changes_dependencies(context: StepContext) -> bool:
    changes = context.store.repo.changes(context.candidate.base, context.candidate.commit)
    return any(is_manifest(change.path) for change in changes)


def forget_all(repo: Repository) -> None:
    disk.remove(repo.state_dir / FOLDER)
    memory.forget_runs(repo)


def _file(context: StepContext, job: RunCheck) -> Path:
    return context.store.repo.state_dir / FOLDER / key_for(context, job.check, job.tree(context.candidate))
