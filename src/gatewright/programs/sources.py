"""Reads a program's tasks from wherever they are kept, and notices when that may have changed."""

import time
from functools import lru_cache
from pathlib import Path

from gatewright.events.program_records import Backlog, Source, Task
from gatewright.events.records import Spec
from gatewright.inputs.text_files import read_text

LOOK_SECONDS = 0.5
ASK_SECONDS = 60  # a database cannot be watched


def read(source: Source, root: Path, goal: str) -> Backlog:
    """For a source that is outside the run."""
    from gatewright.trackers import beads

    match source.kind:
        case "plan":
            return plan_in(read_text(Path(source.name)), source.name, Path(source.name).absolute().parent)
        case "bd" | "beads-file":
            return beads.read_epic(root, source.name, source.kind)[1]
    title = goal.strip().partition("\n")[0].strip("# ")
    return Backlog(title=title, outcome=goal, tasks=(Task(id="task", goal=goal, title=title),))


@lru_cache(maxsize=1)
def plan_in(text: str, origin: str, folder: Path, *, by_agent: bool = False) -> Backlog:
    """A plan is read again after every landing, and parsing a large one takes longer than the landing."""
    from gatewright.trackers.plan_file import parse_plan

    return parse_plan(text, origin, folder, by_agent=by_agent)


class SourceWatcher:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._looked = time.monotonic()
        self._seen = self._look()

    def sees_a_change(self) -> bool:
        if time.monotonic() - self._looked < LOOK_SECONDS:
            return False
        before, self._seen, self._looked = self._seen, self._look(), time.monotonic()
        return self._seen != before

    def _look(self) -> object:
        match self._spec.source:
            case Source("plan", name):
                return _stamp(Path(name))
            case Source("beads-file"):
                from gatewright.trackers.beads import FILE

                return _stamp(Path(self._spec.checkout, FILE))
            case Source("bd"):
                return time.monotonic() // ASK_SECONDS
        return None


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        facts = path.stat()
    except OSError:
        return None
    return facts.st_mtime_ns, facts.st_size
