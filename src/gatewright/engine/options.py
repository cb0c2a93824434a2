"""What a run or a program is asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.events.config import Limits
from gatewright.inputs.config_file import garbled, refusal
from gatewright.inputs.text_files import require_size

PROFILES = ("patch", "standard", "full")


@dataclass(frozen=True, kw_only=True)
class StartOptions:
    cwd: Path
    goal: str | None
    graph: str | Path | None
    slots: Mapping[str, str]
    name: str | None
    harness: str | None
    test: str | None
    limits: Limits
    allow: tuple[str, ...]
    onto: str | None
    land: bool | None
    pr: bool | None = None  # None leaves it to gatewright.toml
    issue: str | None = None
    plan: str | Path | None = None
    beads: str | None = None
    brief: str | Path | None = None
    profile: str | None = None

    def __post_init__(self) -> None:
        texts = {**vars(self), "set": "".join(chain(*self.slots.items())), "allow": "".join(self.allow)}
        for name, value in texts.items():
            if isinstance(value, str):
                require_size(value, "The goal" if name == "goal" else f"--{name}")
        if faults := list(garbled(self.test, ("test",))):
            raise refusal([("--", fault) for fault in faults])
        given = [name for name in ("plan", "beads", "brief") if getattr(self, name) is not None]
        if len(given) > 1:
            raise GatewrightError(f"--{given[0]} and --{given[1]} are two sources of tasks.", "Give one of them.")
        if given and not str(getattr(self, given[0])).strip():
            raise GatewrightError(f"--{given[0]} is empty.", "Name the file or the epic.")
        if self.profile is not None and (not self.brief or self.profile not in PROFILES):
            remedy = f"Give --brief FILE, and one of: {', '.join(PROFILES)}"
            raise GatewrightError(f"--profile {self.profile} cannot be used here.", remedy)

    @property
    def names_a_source(self) -> bool:
        return bool(self.plan or self.beads or self.brief)
