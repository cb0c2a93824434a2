"""Wraps every effect of this process, to write down the points before and after it and to fail at a chosen one.

A point's name is the same in every run: who (a step's thread, the driver or the landing process), which effect, and
how many times they have had that effect. Run as a module, this is the landing process with the same wrapping.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from itertools import dropwhile
from pathlib import Path

from gatewright.repo import batch
from gatewright.repo.git import Git
from gatewright.repo.repository import REFLOG_MESSAGE
from tests.crashes.disks import fill

ROOT = Path(__file__).parents[2]
MOVER = "gatewright.repo.mover"
# Whatever is not listed counts as an effect, so that new ones are swept without anyone thinking of it.
READS = {
    *("cat-file", "check-ignore", "diff-index", "diff-tree", "for-each-ref", "ls-files", "ls-tree", "merge-base"),
    *("rev-list", "rev-parse", "show-ref", "status", "var", "version"),
    *("config -z", "config --type=bool", "symbolic-ref --quiet", "worktree list"),
}
# The first builder and the base's check start together, and one of them makes the folder for workspaces.
BY_WHOEVER_IS_FIRST = ("file pool-key", "file repository")
BATCH_STARTS = "placed+step-started+placed+step-started"


class Points:
    def __init__(self, process):
        self._process = process
        self._seen = Counter()

    def before(self, effect):
        """Returns what to call once the effect is over."""
        thread = threading.current_thread()
        who = self._process if thread is threading.main_thread() else thread.name
        if effect in BY_WHOEVER_IS_FIRST:
            who = "step 1 or 2"
        self._seen[who, effect] += 1
        name = f"{effect} #{self._seen[who, effect]} by {who}"
        self.reach(f"before {name}")
        return lambda: self.reach(f"after {name}")

    def reach(self, point):
        trace = Path(os.environ["CRASH_TRACE"])
        with trace.open("a") as file:
            file.write(f"{point}\n")
        # Only once, since an engine that is spared starts another landing process.
        is_chosen = point == os.environ.get("CRASH_AT") and trace.read_text().splitlines().count(point) == 1
        if is_chosen or _is_chosen_in_batch(trace):
            if filler := os.environ.get("CRASH_FILLS"):
                fill(Path(filler))
                return
            if self._process == "mover" and not os.environ.get("CRASH_SPARES_ENGINE"):
                os.kill(os.getppid(), signal.SIGKILL)
            os.kill(os.getpid(), signal.SIGKILL)


def _is_chosen_in_batch(trace):
    """Any task may be the last of a batch, so the points of its landing go by number and not by name."""
    if not (number := os.environ.get("CRASH_IN_BATCH")):
        return False
    return len([*dropwhile(lambda point: BATCH_STARTS not in point, trace.read_text().splitlines())]) == int(number)


def wrap_engine():
    points = Points("driver")
    _wrap_git(points)
    _wrap_renames(points)
    _wrap_journal(points)
    _wrap_mover(points)


def _wrap_git(points):
    start, update_refs = Git.start, batch.update_refs

    def updated(*args):
        """One process may serve many of these, so the request is the effect."""
        after = points.before("git update-ref")
        try:
            update_refs(*args)
        finally:
            after()

    def started(git, *args):
        if args[0] in READS or " ".join(args[:2]) in READS or REFLOG_MESSAGE in args:
            return start(git, *args)
        after = points.before(f"git {args[0]}")
        process = start(git, *args)
        _after_communicating(process, after)
        return process

    Git.start, batch.update_refs = started, updated


def _after_communicating(process, after):
    communicate = process.communicate

    def communicated(*args):
        output = communicate(*args)
        after()
        return output

    process.communicate = communicated


def _wrap_renames(points):
    """That is how a claim, a workspace's state, a landing's intent and the user's index come into place."""
    replace = Path.replace

    def replaced(path, target):
        after = points.before(f"file {'intent' if target.parent.name == 'landing' else target.name}")
        result = replace(path, target)
        after()
        return result

    Path.replace = replaced


def _wrap_journal(points):
    from gatewright.journal.database import Database
    from gatewright.journal.store import Journal

    transaction, append, written = Database.transaction, Journal.append, []

    def appended(journal, run, position, event):
        entry = append(journal, run, position, event)
        if (tag := event.__struct_config__.tag) != "elapsed":  # alone, it comes by the clock
            written.append(tag)
        return entry

    @contextmanager
    def committed(database):
        with database.mutex:
            written.clear()
            with transaction(database):
                yield
                after = written and points.before(f"journal {'+'.join(written)}")
            if after:
                after()

    Journal.append, Database.transaction = appended, committed


def _wrap_mover(points):
    class Popen(subprocess.Popen):
        def __init__(self, args, **options):
            if MOVER not in args:
                super().__init__(args, **options)
                return
            after = points.before("process mover")
            args = [__name__ if word == MOVER else word for word in args]
            super().__init__(args, env=os.environ | {"PYTHONPATH": str(ROOT)}, **options)
            points.reach("during process mover #1 by driver")  # it goes on alone, and `resume` has to wait for it
            _after_communicating(self, after)

    subprocess.Popen = Popen


if __name__ == "__main__":
    mover_points = Points("mover")
    _wrap_git(mover_points)
    _wrap_renames(mover_points)
    sys.argv[0] = MOVER
    runpy.run_module(MOVER, run_name="__main__")
