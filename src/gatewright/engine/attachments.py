"""This module keeps the files that a person attaches to a goal, and gives each agent its own copy of them.

They are stored with the run and handed over in $GATEWRIGHT_OUT. That is outside the workspace, so they never land.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path

from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Config, HarnessConfig
from gatewright.events.records import Spec
from gatewright.inputs.text_files import read_bytes
from gatewright.process.environment import real
from gatewright.process.sandbox import paths
from gatewright.repo import disk
from gatewright.run_name import RunName
from gatewright.text import escaped, printable

FOLDER = "attached-files"  # in the run's folder, and in an agent's $GATEWRIGHT_OUT
MOST_PATHS = 200  # that are looked up for one goal, which may quote a long log
MOST_WARNINGS = 5
_START = r"(?:file://)?((?:~|\.\.)?/"
# A path is in quotes, or has a backslash before each space, as a terminal writes a file that is dropped on it.
_PATH = re.compile(rf"""["'`]{_START}[^"'`\n]+)|(?<![\w/.:~]){_START}(?:\\.|[^\s"'`<>()\[\]])+)""")


def read(files: Iterable[Path]) -> dict[str, bytes]:
    """Return each file's content, under the name by which agents will know it."""
    found: dict[str, bytes] = {}
    for file in files:
        name, content = escaped(printable([file.name])[0]), read_bytes(file)
        if found.setdefault(name, content) != content:
            raise GatewrightError(
                f"Two attached files are named {name}.", "Rename one, so that agents can tell them apart."
            )
    return found


def keep(store: RunStore, run: str, contents: dict[str, bytes]) -> None:
    folder = folder_of(store, run)
    for name, content in sorted(contents.items()):
        folder.mkdir(parents=True, exist_ok=True)
        disk.write_durably(folder / name, content)


def folder_of(store: RunStore, run: str) -> Path:
    """Return where a run's attachments are stored. A task has those of its program."""
    return store.folder(RunName.parse(run).head) / FOLDER


def stored(store: RunStore, spec: Spec) -> list[Path]:
    """Return the run's attachments, or raise an error if one has been deleted."""
    files = [folder_of(store, spec.name) / name for name in spec.attachments]
    for file in files:
        if not file.is_file():
            raise GatewrightError(f"The attached file {file.name} is gone.", f"Copy it to {file} again.")
    return files


def hand_over(store: RunStore, spec: Spec, out: Path) -> list[Path]:
    """Copy the attachments into an agent's folder, and return the copies."""
    if spec.attachments:
        (out / FOLDER).mkdir(exist_ok=True)
    return [shutil.copyfile(file, out / FOLDER / file.name) for file in stored(store, spec)]


def warnings(goal: str, cwd: Path, spec: Spec, attached: Collection[Path]) -> list[str]:
    """Warn of the files that the goal names and that agents have no way to read."""
    settings: list[Config | HarnessConfig] = [spec.config, *spec.config.harnesses.values()]
    opened = [Path(place).expanduser() for each in settings for place in (*each.readable, *each.writable)]
    system = [rule.path for rule in paths.system_rules() if rule.access == "read"]
    within_reach = [*map(real, [Path(spec.checkout), *attached, *opened, *system])]
    files = (file for file in _files_named(goal, cwd) if not any(map(real(file).is_relative_to, within_reach)))
    return [
        f"The goal names {path}, which is outside the repository, so agents may be refused it. "
        f"To give them a copy, start with: --attach {shlex.quote(path)}"
        for path in printable(map(str, dict.fromkeys(files)))[:MOST_WARNINGS]
    ]


def _files_named(goal: str, cwd: Path) -> Iterator[Path]:
    for match in islice(_PATH.finditer(goal), MOST_PATHS):
        name = match[1] or re.sub(r"\\(.)", r"\1", match[2]).rstrip(".,;:!?")
        path = paths.existing(name if name.startswith("~") else os.path.normpath(cwd.absolute() / name))
        if path and path.is_file():
            yield path
