"""This module runs a split `setup`, leaving out the installs whose results are still there, unchanged, from an earlier
check.

Nothing is trusted but by comparing it with the record, and an install is recorded before any of the project's code
runs. So a kill at any point costs at most another install.
"""

import hashlib
import os
import shlex
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from gatewright.inputs.shell_commands import folder_of, in_folder, without_folder
from gatewright.installs.npm import split_npm
from gatewright.installs.python import split_pip, split_uv
from gatewright.installs.split import Install, Split
from gatewright.process.run import Exit
from gatewright.process.sandbox import tool_settings
from gatewright.repo import disk
from gatewright.repo.disk import Stamps
from gatewright.repo.objects import Listing
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace

RECORD = "dependencies.record"
ASIDE = "dependencies"
# Without a lock file, a fresh clone gets new releases. With one, the limit is for changes to the machine.
UNLOCKED_SECONDS, LOCKED_SECONDS = 3600, 24 * 3600
VERSION_FILES = (".python-version", ".nvmrc", ".node-version", ".tool-versions", "mise.toml", ".mise.toml")


class Installed(msgspec.Struct, frozen=True):
    key: str
    made: float  # seconds since the epoch
    stamps: Stamps | None  # None if the set-up works only when it is run whole
    update_key: str = ""  # the same for all installs that can be updated to one another
    lock: str = ""  # the text of the lock file, for such an install


class InstallRecord(msgspec.Struct, frozen=True):
    folders: tuple[bytes, ...] = ()
    installs: tuple[Installed, ...] = ()


def set_aside(workspace: Workspace) -> InstallRecord:
    """Move the recorded folders out of the workspace's files, so that a reset does not delete them."""
    earlier, aside = _load_record(workspace.folder / RECORD), workspace.folder / ASIDE
    disk.make_empty(aside)
    for folder in map(os.fsdecode, earlier.folders):
        with suppress(OSError):  # then it counts as missing
            if disk.look(workspace.path, folder):
                (aside / folder).parent.mkdir(parents=True, exist_ok=True)
                (workspace.path / folder).rename(aside / folder)
    return earlier


@dataclass(frozen=True)
class SplitSetup:
    workspace: Workspace
    folder: str  # where the commands run
    split: Split
    folders: tuple[bytes, ...]  # what the installs fill, from the workspace's root
    keys: tuple[str, ...]  # of each install
    update_key: str
    programs: Mapping[str, str]  # where each of the split's programs is

    def must_run_whole(self, earlier: InstallRecord) -> bool:
        return any(each.stamps is None and self._is_current(each) for each in earlier.installs)

    def remember_to_run_whole(self) -> None:
        installs = (Installed(self.keys[-1], time.time(), None),)
        _save_record(self.workspace.folder / RECORD, InstallRecord((), installs))

    def run(self, earlier: InstallRecord, run: Callable[[str], Exit]) -> Exit | None:
        """Return how the first command to fail ended, if one did."""
        done = self._bring_back(earlier) or self._update(earlier, run)
        with ThreadPoolExecutor(1) as deleter:
            # The installer need not wait for this. What it cannot delete, the next `set_aside` will.
            deleter.submit(shutil.rmtree, self.workspace.folder / ASIDE, ignore_errors=True)
            for install, key in list(zip(self.split.installs, self.keys, strict=True))[len(done) :]:
                if (result := run(self._command(install.command))).code != 0:
                    return result
                if install.afterwards:
                    install.afterwards(self.workspace.path / self.folder)
                done = self._record(done, install, key, time.time())
            if self.split.finish and (result := run(self._command(self.split.finish))).code != 0:
                return result
        return None

    def _command(self, template: str) -> str:
        for name, path in self.programs.items():
            template = template.replace(f"{{{name}}}", shlex.quote(path))
        return in_folder(self.folder, template)

    def _bring_back(self, earlier: InstallRecord) -> list[Installed]:
        """Put back the folders as the latest install that is intact left them. Return it and those before it."""
        done = list(earlier.installs)
        while done and not (self._is_current(done[-1]) and self._restore(done[-1])):
            done.pop()
        if done:
            self._move_back()
        return done

    def _update(self, earlier: InstallRecord, run: Callable[[str], Exit]) -> list[Installed]:
        """Update the packages of another lock file to this one's. Return the install, if that could be done."""
        root, aside, install = self.workspace.path, self.workspace.folder / ASIDE, self.split.installs[0]
        outdated = next((each for each in earlier.installs if each.update_key == self.update_key), None)
        if not (update := install.update) or not outdated or not 0 <= time.time() - outdated.made < LOCKED_SECONDS:
            return []
        if not (self._restore(outdated) and update.prepare(aside / self.folder, outdated.lock, update.lock)):
            return []
        self._move_back()
        if run(self._command(update.command)).code == 0 and update.complete(root / self.folder):
            return self._record([], install, self.keys[0], outdated.made)  # most packages are as old as they were
        for folder in map(os.fsdecode, self.folders):
            disk.remove_within(root, folder)
        return []

    def _restore(self, installed: Installed) -> bool:
        """Delete what was added to the folders that are set aside. Return whether they are now as it left them."""
        aside = self.workspace.folder / ASIDE
        if installed.stamps is None or (added := disk.additions_since(aside, self.folders, installed.stamps)) is None:
            return False
        for path in added:
            disk.remove(aside / os.fsdecode(path))
        return True

    def _move_back(self) -> None:
        aside = self.workspace.folder / ASIDE
        for folder in map(os.fsdecode, self.folders):
            if os.path.lexists(aside / folder):
                (aside / folder).rename(self.workspace.path / folder)

    def _record(self, done: list[Installed], install: Install, key: str, made: float) -> list[Installed]:
        """Save the record with one more install, and return all that it holds."""
        taken = disk.take_stamps(self.workspace.path, self.folders)
        update_key, lock = (self.update_key, install.update.lock) if install.update else ("", "")
        installs = (*done, Installed(key, made, taken, update_key, lock))
        _save_record(self.workspace.folder / RECORD, InstallRecord(self.folders, installs))
        return list(installs)

    def _is_current(self, installed: Installed) -> bool:
        if installed.key not in self.keys:
            return False
        is_locked = self.split.installs[self.keys.index(installed.key)].is_locked
        return 0 <= time.time() - installed.made < (LOCKED_SECONDS if is_locked else UNLOCKED_SECONDS)


def split_setup(
    setup: str, workspace: Workspace, tree: Listing, fresh: Fresh, env: Mapping[str, str]
) -> SplitSetup | None:
    """Return the command's parts, if it is one that we know and nothing else supplies the folders that it fills."""
    folder, command = folder_of(setup), without_folder(setup)
    prefix, root = f"{folder}/" if folder else "", workspace.path / folder
    files = [path.removeprefix(prefix) for path in tree if path.startswith(prefix)]
    if not files:
        return None
    split = split_uv(command, root, files) or split_pip(command, root, files) or split_npm(command, root, files)
    if not split:
        return None
    folders = [prefix + each for each in split.folders]
    if any(os.path.lexists(workspace.path / each) or fresh.keeps(f"{each}/") for each in folders):
        return None
    programs = {name: found for name in split.programs if (found := shutil.which(name, path=env["PATH"]))}
    if len(programs) < len(split.programs):
        return None
    machine = _machine(map(Path, programs.values()), env)
    versions = [workspace.path / above / name for above in ("", *disk.parents(prefix)) for name in VERSION_FILES]
    key = hashlib.sha256(ascii([setup, folders, tree.submodules, machine, *map(_digest, versions)]).encode())
    update = split.installs[0].update
    update_key = hashlib.sha256(ascii([key.hexdigest(), update and update.settings]).encode()).hexdigest()
    keys = []
    for install in split.installs:
        key.update(
            ascii([install.command, install.inputs, *(_digest(root / path) for path in install.inputs)]).encode()
        )
        keys.append(key.hexdigest())
    return SplitSetup(workspace, folder, split, tuple(map(os.fsencode, folders)), tuple(keys), update_key, programs)


def _machine(programs: Iterable[Path], env: Mapping[str, str]) -> list[object]:
    """Return what tells one installer, interpreter and set of settings from another."""
    identities = [(program.resolve(), program.stat().st_ctime_ns) for program in programs]
    return [sorted(env.items()), identities, *map(_digest, tool_settings.files(env))]


def _digest(path: Path) -> str | None:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


# The record of what each install left, by which any later change to it is found
#
# It is kept beside the workspace's files, where the sandbox lets no step look.


def _load_record(path: Path) -> InstallRecord:
    try:
        return msgspec.msgpack.decode(disk.read_if_present(path), type=InstallRecord)
    except msgspec.DecodeError:
        return InstallRecord()


def _save_record(path: Path, record: InstallRecord) -> None:
    """Write the record without syncing it: one that is lost or cut short only costs an install."""
    path.write_bytes(msgspec.msgpack.encode(record))
