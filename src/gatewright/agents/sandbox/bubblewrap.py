"""Describes one step's sandbox, and finds the bubblewrap that is to make it."""

import functools
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.agents.environment import home
from gatewright.agents.harness import Footprint
from gatewright.agents.network.hosts import Network
from gatewright.agents.sandbox import caches
from gatewright.agents.sandbox.mounts import ROOT, Mounts, Rule, each
from gatewright.agents.sandbox.system import TEMPORARY
from gatewright.agents.sandbox.user_folders import locate_all
from gatewright.agents.search_path import outside, real
from gatewright.errors import GatewrightError

ISOLATION = ("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
HOSTS_FILE = Path("/etc/hosts")


class SandboxFailed(GatewrightError):
    """The command never ran, so nothing is known about it."""

    def __init__(self, said: str) -> None:
        remedy = "Check `readable`, `writable` and `network` in gatewright.toml, or run: gatewright doctor"
        super().__init__(f"The sandbox could not start: {said.strip()[-600:] or 'it gave no reason'}", remedy)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    program: str
    folder: Path  # holds the step's HOME, and the files that are written for it
    rules: tuple[Rule, ...] = ()
    fixed: tuple[Rule, ...] = ()  # no setting and no harness can lift these
    too_wide: frozenset[Path] = frozenset()  # folders that are not shown just because something names them
    transcripts: Path  # holds stand-ins for the harnesses' own, which have the user's other conversations
    network: Network = field(default_factory=Network)
    watched: Mapping[Path, int] = field(default_factory=dict)  # read-only entries of a writable folder, with inodes

    @property
    def home(self) -> Path:
        return home_in(self.folder)

    @functools.cached_property
    def mounts(self) -> Mounts:
        rules = list(self.rules)
        if names := self.network.hosts_file_lines():
            rules.append(Rule("text", real(HOSTS_FILE), text=names + HOSTS_FILE.read_text(errors="replace")))
        return Mounts(rules, self.fixed)

    def command(self, cwd: Path) -> list[str]:
        """Return what goes before the supervisor's own command."""
        texts = self.folder / "settings"
        shutil.rmtree(texts, ignore_errors=True)  # those of `setup` hold logins
        texts.mkdir(mode=0o700, parents=True)
        self.home.mkdir(mode=0o700, exist_ok=True)
        network = () if self.network.mode == "open" else ("--unshare-net",)
        return [self.program, *ISOLATION, *network, *self.mounts.options(texts), "--chdir", str(cwd), "--"]

    def home_rules(self, env: Mapping[str, str]) -> list[Rule]:
        """Return the rules that give tools somewhere to write, wherever these variables send them."""
        users = real(home(env))
        folders = locate_all("$XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_RUNTIME_DIR", env)
        elsewhere = [folder for folder in folders if not folder.is_relative_to(home(env))]
        return [*each("private", elsewhere), *([] if users == ROOT else [Rule("replace", home(env), self.home)])]

    def opening(self, readable: Iterable[str], writable: Iterable[str], users_home: Path) -> list[Rule]:
        """Return the rules for these settings. A writable folder is made, since only what exists can be mounted."""
        folders = [Path(place).expanduser() for place in writable]
        for folder in folders:
            with suppress(OSError):  # one that cannot be made could not have been written to either
                folder.mkdir(parents=True)
        shown = (path for place in readable for path in caches.around(Path(place).expanduser(), users_home))
        return [*each("read", shown), *each("write", folders)]

    def transcripts_of(self, name: str, footprint: Footprint) -> Path | None:
        """Return where they are found from outside."""
        return footprint.transcripts and self.transcripts / name.replace(os.sep, "_")


def home_in(folder: Path) -> Path:
    """Return the stand-in for HOME of the sandboxes that have this folder."""
    return folder / "home"


def unavailable(*untrusted: Path) -> GatewrightError | None:
    """Why there can be no sandbox on this machine, if there can be none."""
    found = find_bubblewrap(untrusted)
    return found if isinstance(found, GatewrightError) else None


def find_bubblewrap(untrusted: Iterable[Path]) -> str | GatewrightError:
    """One that works, and is in none of the folders that a run changes."""
    if sys.platform != "linux":
        return GatewrightError("The sandbox needs Linux.", "Use a Linux container or virtual machine to have one.")
    entries = os.environ.get("PATH", os.defpath)
    for folder in untrusted:
        entries = os.pathsep.join(outside(folder, entries))
    if program := shutil.which("bwrap", path=os.pathsep.join(filter(os.path.isabs, entries.split(os.pathsep)))):
        return _probe(program) or program
    remedy = "Install it with your package manager, for example: sudo apt install bubblewrap"
    return GatewrightError("bubblewrap (bwrap) is not installed.", remedy)


@functools.cache
def _probe(program: str) -> GatewrightError | None:
    layout = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--tmpfs", TEMPORARY)
    argv = [program, *ISOLATION, *layout, "--", "/bin/sh", "-c", ":"]
    try:
        done = subprocess.run(argv, cwd="/", env={}, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
    except (OSError, subprocess.TimeoutExpired) as error:
        return GatewrightError(f"bubblewrap could not be run: {error}.", "Install it again.")
    if done.returncode == 0:
        return None
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0].partition(". ")[0].rstrip(".")
    return GatewrightError(
        f"bubblewrap does not work here ({said or f'exit {done.returncode}'}).",
        "It needs user namespaces. Allow them in the container's options, with sysctl, or on Ubuntu with an AppArmor "
        "profile for bwrap.",
    )
