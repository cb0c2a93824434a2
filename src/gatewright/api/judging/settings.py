"""Which harness advises, from gatewright.toml at the root of the repository or, outside one, in the folder."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from gatewright.core.config import Config, HarnessConfig, Role
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import read_config
from gatewright.repo.repository import Repository

ROLE = "judge"


@dataclass(frozen=True)
class Settings:
    config: Config
    folder: Path
    checkout: Path | None

    @property
    def role(self) -> Role:
        return self.config.roles.get(ROLE, Role())

    @property
    def default_harness(self) -> str | None:
        """Never one that is merely installed: a file that was meant as facts would then cost money."""
        defined = list(self.config.harnesses)
        return self.role.harness or self.config.harness or (defined[0] if len(defined) == 1 else None)

    def harness(self, name: str) -> HarnessConfig:
        found = self.config.harnesses.get(name, HarnessConfig())
        command = (*map(self._anchored, found.command[:1]), *found.command[1:])
        return replace(found, command=command, executable=found.executable and self._anchored(found.executable))

    def _anchored(self, program: str) -> str:
        return str(self.folder / program) if os.sep in program and not program.startswith("~") else program


def read_settings(cwd: Path) -> Settings:
    checkout = None
    with suppress(GatewrightError):
        checkout = Repository.discover(cwd).root
    folder = checkout or cwd.absolute()
    return Settings(read_config(folder), folder, checkout)
