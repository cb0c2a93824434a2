"""Checking the set-up before a run depends on it."""

from collections.abc import Callable
from pathlib import Path

from gatewright.api.views import Checkup
from gatewright.engine.doctor.diagnosis import Diagnosis


def doctor(
    *,
    cwd: str | Path = ".",
    watch: Callable[[Diagnosis], None] = lambda _: None,
    on_command: Callable[[str], None] = lambda _: None,
) -> Checkup:
    """`watch` gets each diagnosis as it is made, and `on_command` gets `setup` and `test` before they run."""
    from gatewright.engine.doctor.checkup import Doctor

    examiner = Doctor(watch, on_command)
    examiner.examine(Path(cwd).absolute())
    return Checkup(ok=examiner.ok, diagnoses=tuple(examiner.diagnoses))
