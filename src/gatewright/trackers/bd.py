"""The one door to `bd`."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import msgspec
from msgspec import Struct

from gatewright import clock
from gatewright.agents.search_path import find_program
from gatewright.errors import GatewrightError
from gatewright.locks import wait_for_lock
from gatewright.repo.repository import Repository
from gatewright.trackers.issues import records

LONGEST_SECONDS = 120.0
BUSY = "database is locked"
BUSY_PAUSE_SECONDS = 0.25


class Relative(Struct, frozen=True):
    id: str
    status: str
    dependency_type: str


class Shown(Struct, frozen=True):
    """An issue as `bd show` gives it, where a link is the whole issue at its other end."""

    id: str
    status: str
    close_reason: str = ""
    dependencies: tuple[Relative, ...] = ()
    dependents: tuple[Relative, ...] = ()


@dataclass(frozen=True)
class Bd:
    program: str
    root: Path

    def show(self, name: str) -> Shown:
        output = self.run("show", name, "--json")
        try:
            found = msgspec.convert(records(msgspec.json.decode(output)), list[Shown])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._failure(("show", name), f"its answer cannot be read: {error}") from None
        # It takes part of an id for the whole, and would go on to change the wrong issue.
        if [issue.id for issue in found] != [name]:
            raise self._failure(("show", name), "no issue has exactly that id")
        return found[0]

    def run(self, *args: str) -> bytes:
        deadline = clock.now() + LONGEST_SECONDS
        while True:
            code, stdout, stderr = self._once(args, deadline - clock.now())
            if code == 0:
                return stdout
            said = _complaint(stderr) or _complaint(stdout) or f"it exited with {code}"
            if BUSY not in said or clock.now() + BUSY_PAUSE_SECONDS > deadline:
                raise self._failure(args, said)
            time.sleep(BUSY_PAUSE_SECONDS)

    def _once(self, args: tuple[str, ...], seconds: float) -> tuple[int, bytes, bytes]:
        # Files, because a database server that it starts could keep a pipe open long after it has ended.
        with TemporaryFile() as stdout, TemporaryFile() as stderr:
            try:
                done = subprocess.run(
                    [self.program, *args],
                    cwd=self.root,
                    stdin=subprocess.DEVNULL,
                    stdout=stdout,
                    stderr=stderr,
                    timeout=seconds,
                )
            except subprocess.TimeoutExpired:
                raise self._failure(args, f"it did not finish in {LONGEST_SECONDS:g} seconds") from None
            except OSError as error:
                raise self._failure(args, str(error.strerror)) from None
            stdout.seek(0)
            stderr.seek(0)
            return done.returncode, stdout.read(), stderr.read()

    def _failure(self, args: tuple[str, ...], said: str) -> GatewrightError:
        command = " ".join(("bd", *args[:2]))
        return GatewrightError(f"`{command}` failed: {said}", f"See that it works in {self.root}, and try again.")


@contextmanager
def turn_at_bd(root: Path) -> Iterator[Bd]:
    """One at a time for the repository, since its embedded database takes no more."""
    if not (program := find_program("bd", root)):
        raise GatewrightError("bd was not found on PATH.", "Install Beads, or put its folder on PATH.")
    with wait_for_lock(Repository.discover(root).state_dir / "locks" / ".bd"):
        yield Bd(program, root)


def _complaint(output: bytes) -> str:
    """Errors come as text or as JSON, on either stream."""
    text = output.decode(errors="replace").strip()
    try:
        return str(records(msgspec.json.decode(text))[0]["error"])
    except (msgspec.DecodeError, LookupError, TypeError):
        return text[:2000]
