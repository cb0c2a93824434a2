"""Why a journal, or one run in it, cannot be read."""

from collections.abc import Iterable
from pathlib import Path

from gatewright.errors import GatewrightError


class Unreadable(GatewrightError):
    pass


class Deleted(Unreadable):
    def __init__(self) -> None:
        super().__init__("The run has been deleted.", "List the runs with: gatewright status")


class TooNew(Unreadable):
    def __init__(self, what: str) -> None:
        super().__init__(f"A newer Gatewright wrote {what}.", "Upgrade Gatewright. This version has left it as it is.")


class DamagedFile(Unreadable):
    def __init__(self, path: Path, problem: str) -> None:
        remedy = (
            "Each run's work is on its branch: git branch --list 'gatewright/*'\n"
            f"Restore the file from a backup, or move it and any {path.name}-wal away to start a new journal."
        )
        super().__init__(f"The journal {path} is damaged: {problem}.", remedy)


class DamagedRun(Unreadable):
    def __init__(self, name: str, problem: str, workspaces: Iterable[Path] = ()) -> None:
        self.name, self.problem = name, problem
        edits = "".join(f"Edits that are on no branch are in {path}\n" for path in workspaces)
        remedy = (
            f"Unless it has landed, its work is on the branch gatewright/{name}. "
            f"To keep that: git branch saved-{name} gatewright/{name}\n"
            f"{edits}Then delete the run and its branch: gatewright clean {name} --force"
        )
        super().__init__(f"The journal of run {name} is damaged: {problem}.", remedy)
