"""A tracker holds a program's tasks outside the run: in a plan file, in a task file, or in Beads."""

from pathlib import Path

from gatewright.events.program_records import Source
from gatewright.trackers.base import Tracker


def tracker_for(source: Source, root: Path) -> Tracker:
    """Return the tracker of a source that is outside the run. `root` is the user's checkout, never a workspace."""
    # They are imported on demand, since `status` needs none of them.
    if source.kind == "plan":
        from gatewright.trackers.plan_file import PlanFile

        return PlanFile(Path(source.name))
    if source.kind == "task-file":
        from gatewright.trackers.task_files.tracker import TaskFile

        return TaskFile(Path(source.name), root, source.tag)
    from gatewright.trackers.beads import BeadsDatabase, BeadsFile

    return BeadsDatabase(root, source.name) if source.kind == "bd" else BeadsFile(root, source.name)
