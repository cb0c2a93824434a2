"""The one interface behind which every harness stands.

A harness only describes: what to start, and how to read what that prints. `dispatch.py` does the starting, so that no
harness can do without the supervisor, the sandbox or the limits.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from gatewright.agents.request import Casting, Request
from gatewright.agents.search_path import find_program
from gatewright.agents.stream import Stream
from gatewright.core.config import HarnessConfig
from gatewright.errors import GatewrightError
from gatewright.graph.document import Tier


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """What a harness needs of the user's files and of the network, which the sandbox would otherwise deny it."""

    state: tuple[Path, ...] = ()  # writable folders, made if they are missing, and closed to every other step
    # Within those, what could make it run code or take orders later: read-only. Each has the text to make it with if it
    # is missing, or None for a folder.
    settings: Mapping[Path, str | None] = field(default_factory=dict)
    transcripts: Path | None = None  # within those, the folder of its conversations
    readable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # of its provider, and of its login's renewal, as `hosts` in gatewright.toml has them


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    workspace: Path
    env: Mapping[str, str]
    scratch: Path  # an empty folder, at the same path inside the sandbox and out, that is deleted after the dispatch
    sandboxed: bool
    transcripts: Path | None  # where the footprint's are found from outside the sandbox


@dataclass(frozen=True, kw_only=True)
class Invocation:
    arguments: Sequence[str]  # after the program
    stdin: str
    stream: Stream
    env: Mapping[str, str] = field(default_factory=dict)  # these override the surroundings'


class Harness(ABC):
    title: ClassVar[str]
    program: ClassVar[str]  # its name on PATH
    install: ClassVar[str] = ""  # the command that installs it
    tested: ClassVar[str] = ""  # the version
    pin: ClassVar[str] = ""  # its key in a node's `model.pin`, if not its program's name
    models: ClassVar[Mapping[Tier, str]] = {}
    inherits: ClassVar[tuple[str, ...]] = ()  # the variables that say where its login is kept. Never a key
    defaults: ClassVar[Mapping[str, str]] = {}  # variables that the user may override
    own_sandbox: ClassVar[str] = ""  # what `doctor` should say of it, where Gatewright's is not to be had

    def __init__(self, name: str, config: HarnessConfig, checkout: Path) -> None:
        self.name = name
        self.config = config
        self.checkout = checkout

    @abstractmethod
    def invoke(self, request: Request, surroundings: Surroundings) -> Invocation: ...

    def require(self) -> str:
        """The path of its program, which this never runs."""
        name = self.config.executable or self.program
        if program := find_program(name, self.checkout):
            return program
        install = f"Install it with `{self.install}`" if self.install else "Install it"
        raise GatewrightError(
            f"{self.title} ({name}) was not found or is not executable.",
            f"{install}, or set `executable` under [harnesses.{self.name}] in gatewright.toml.",
        )

    def model(self, casting: Casting) -> str | None:
        by_tier = {**self.models, **self.config.models}.get(casting.tier) if casting.tier else None
        return casting.model or casting.pins.get(self.name) or casting.pins.get(self.pin or self.program) or by_tier

    def tools(self, casting: Casting) -> tuple[str, ...]:
        return tuple(sorted(casting.capabilities))

    def loads(self, casting: Casting) -> str:
        """In plain words, the instructions and settings that such an agent takes in besides its prompt."""
        return "whatever its program reads"

    def footprint(self, env: Mapping[str, str]) -> Footprint:
        return Footprint()

    def login(self, env: Mapping[str, str]) -> str | None:
        """In plain words, how it would log in. None if it has no way to, and empty if that cannot be told."""
        return ""

    def how_to_log_in(self) -> str:
        return "Check its login."


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())
