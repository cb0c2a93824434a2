"""The one interface behind which every harness stands.

A harness only describes: what to start, and how to read what that prints. `dispatch.py` does the starting, so that no
harness can do without the supervisor, the sandbox or the limits.
"""

import os
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from gatewright.agents.environment import inherited
from gatewright.agents.providers import Provider, is_route
from gatewright.agents.request import Casting, Request
from gatewright.agents.scrubbing import without_login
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
    mutable: str = ".*"  # a pattern for the names in those that it may change. Whatever else is there is read-only
    private: tuple[Path, ...] = ()  # within those, the user's own history, which a step finds empty
    readable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # of its provider, and of its login's renewal, as `hosts` in gatewright.toml has them


@dataclass(frozen=True, kw_only=True)
class Openings:
    """What a harness's own sandbox has to allow, so that ordinary tools work in it."""

    writable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] | None = ()  # None for any
    variables: Mapping[str, str] = field(default_factory=dict)  # which lead package managers to caches in `writable`


@dataclass(frozen=True, kw_only=True)
class Surroundings:
    workspace: Path
    env: Mapping[str, str]
    scratch: Path  # an empty folder, at the same path inside the sandbox and out, that is deleted after the dispatch
    sandboxed: bool
    transcripts: Path | None  # where the footprint's are found from outside the sandbox
    openings: Openings = field(default_factory=Openings)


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
    oldest: ClassVar[str] = ""  # the first version that works, if that is known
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
        ours = self.models if casting.tier and self.has_usual_models(self._users_variables()) else {}
        by_tier = {**ours, **self.config.models}.get(casting.tier) if casting.tier else None
        return casting.model or casting.pins.get(self.name) or casting.pins.get(self.pin or self.program) or by_tier

    def has_usual_models(self, env: Mapping[str, str]) -> bool:
        """Return whether the names in `models` mean something to the provider that the user has set up."""
        return True

    def providers(self, env: Mapping[str, str]) -> list[Provider]:
        """Return the providers that its settings and these variables choose."""
        return []

    def carried(self) -> dict[str, str]:
        """Return the user's variables that choose its provider or log in to it."""
        chosen = self.providers(self._users_variables())
        found = {name: value for provider in chosen for name, value in provider.carried(os.environ).items()}
        # If gatewright.toml sends it somewhere else, the login for the user's usual provider must not go there.
        ours = [name for provider in chosen for name in provider.carried(self.config.env) if is_route(name)]
        if any(self.config.env[name] != found.get(name) for name in ours):
            return {name: value for name, value in found.items() if re.search("_USE_|REGION|PROJECT|LOCATION", name)}
        return found

    def project_routes(self) -> Iterator[tuple[Path, str, str]]:
        """Yield each file of the checkout that chooses a provider, with the variable and value to match."""
        yield from ()

    def require_same_provider(self) -> None:
        """Raise an error if code would go elsewhere than it does in the user's own sessions in this checkout."""
        # The file is not simply followed, since a stranger's could send the user's login anywhere.
        for file, name, value in self.project_routes():
            if name not in self.config.env and os.environ.get(name) != value:
                raise GatewrightError(
                    f"{file} chooses where {self.title} sends code, and a repository's files may not do that here.",
                    f"To follow it, export {name}={without_login(value)} and the login that goes with it. "
                    f'To use your usual login, put env = {{ {name} = "" }} under [harnesses.{self.name}] '
                    "in gatewright.toml.",
                )

    def environment(self, base: Mapping[str, str]) -> dict[str, str]:
        # A name that is already in `base` keeps that value, which has been cleaned of the checkout.
        passed = inherited((*self.inherits, *self.config.pass_env))
        return {**self.defaults, **self.carried(), **passed, **base, **self.config.env}

    def _users_variables(self) -> dict[str, str]:
        return {**os.environ, **self.config.env}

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


def needs_own_sandbox(request: Request, surroundings: Surroundings) -> bool:
    """Return whether the CLI has to confine itself. On Linux that needs bubblewrap, so it fails wherever ours does."""
    return request.wants_sandbox and not surroundings.sandboxed and sys.platform == "darwin"
