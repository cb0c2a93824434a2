"""This module describes one step's sandbox, and finds the bubblewrap that is to make it."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.process.environment import home, outside, real
from gatewright.process.network.hosts import Network
from gatewright.process.sandbox import paths
from gatewright.process.sandbox.mounts import Mounts, Rule, each
from gatewright.process.sandbox.paths import TEMPORARY, locate_all

ISOLATION = ("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
HOSTS_FILE = Path("/etc/hosts")
OVERLAY = (sys.executable, "-I", "-S", str(Path(__file__).with_name("overlay.py")))


class SandboxFailed(GatewrightError):
    """The command never ran, so nothing is known about it."""

    def __init__(self, said: str) -> None:
        remedy = "Check `readable`, `writable` and `network` in gatewright.toml, or run: gatewright doctor"
        super().__init__(f"The sandbox could not start: {said.strip()[-600:] or 'it gave no reason'}", remedy)


@dataclass(frozen=True, kw_only=True)
class Footprint:
    """A footprint is what a harness needs of the user's files and of the network, and the sandbox would deny it."""

    state: tuple[Path, ...] = ()  # writable folders, made if they are missing, and closed to every other step
    # Within those, what could make it run code or take orders later: read-only. Each has the text to make it with if it
    # is missing, or None for a folder.
    settings: Mapping[Path, str | None] = field(default_factory=dict)
    transcripts: Path | None = None  # within those, the folder of its conversations
    mutable: str = ".*"  # a pattern for the names in those that it may change. Whatever else is there is read-only
    private: tuple[Path, ...] = ()  # within those, the user's own history, which a step finds empty
    needed: str = ".*"  # a pattern for the other names that it reads. The rest are empty, unless a setting names them
    # Files with more in them than a step needs. Each has a function from its text and the names of the step's MCP
    # servers to the text that the step finds there, or to None for the file itself. It may raise a ValueError.
    trimmed: Mapping[Path, Callable[[str, Collection[str]], str | None]] = field(default_factory=dict)
    readable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] = ()  # of its provider, and of its login's renewal, as `hosts` in gatewright.toml has them
    copied: tuple[Path, ...] = ()  # folders in whose place it gets a copy of the settings and the login in them
    original: "Footprint | None" = None  # that of the CLI whose folders are copied, if an adapter knows what it needs


@dataclass(frozen=True, kw_only=True)
class Openings:
    """Openings are what a harness's own sandbox has to allow, so that ordinary tools work in it."""

    writable: tuple[Path, ...] = ()
    hosts: tuple[str, ...] | None = ()  # None for any
    variables: Mapping[str, str] = field(default_factory=dict)  # which lead package managers to caches in `writable`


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
    overlays: Mapping[Path, Path] = field(default_factory=dict)  # for a folder, a shared one whose files it also shows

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
        mounts = self.mounts.options(texts, self.overlays)
        first = _mounting(self.overlays, self.folder / "overlays") if self.overlays else ()
        return [*first, self.program, *ISOLATION, *network, *mounts, "--chdir", str(cwd), "--"]

    def home_rules(self, env: Mapping[str, str]) -> list[Rule]:
        """Return the rules that give tools somewhere to write, wherever these variables send them."""
        users = real(home(env))
        folders = locate_all("$XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_RUNTIME_DIR", env)
        elsewhere = [folder for folder in folders if not folder.is_relative_to(home(env))]
        return [*each("private", elsewhere), *([] if users == Path("/") else [Rule("replace", home(env), self.home)])]

    def opening(self, readable: Iterable[str], writable: Iterable[str], users_home: Path) -> list[Rule]:
        """Return the rules for these settings. A writable folder is made, since only what exists can be mounted."""
        folders = [Path(place).expanduser() for place in writable]
        for folder in folders:
            with suppress(OSError):  # one that cannot be made could not have been written to either
                folder.mkdir(parents=True)
        shown = (path for place in readable for path in paths.apart_from_caches(Path(place).expanduser(), users_home))
        return [*each("read", shown), *each("write", folders)]

    def transcripts_of(self, name: str, footprint: Footprint) -> Path | None:
        """Return where they are found from outside."""
        return footprint.transcripts and self.transcripts / name.replace(os.sep, "_")


def home_in(folder: Path) -> Path:
    """Return the stand-in for HOME of the sandboxes that have this folder."""
    return folder / "home"


def unavailable(*untrusted: Path) -> GatewrightError | None:
    """Return why there can be no sandbox on this machine, if there can be none."""
    found = find_bubblewrap(untrusted)
    return found if isinstance(found, GatewrightError) else None


def find_bubblewrap(untrusted: Iterable[Path]) -> str | GatewrightError:
    """Return a bubblewrap that works and is in none of the folders that a run changes, or else the error to report."""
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


@functools.cache
def can_mount_overlays(program: str, folder: Path) -> bool:
    """Return whether a step could change shared files on this folder's disk. Only trying it tells."""
    with tempfile.TemporaryDirectory(dir=folder, prefix="trial") as trial:
        upper, lower = Path(trial, "upper"), Path(trial, "lower")
        upper.mkdir()
        (lower / "folder").mkdir(parents=True)
        (lower / "folder/file").touch()
        layout = ("--ro-bind", "/", "/", "--bind", str(upper), str(upper), "--chdir", str(upper))
        change = "echo >> folder/file && rm -r folder && mkdir folder && ! test -e folder/file"
        argv = [*_mounting({upper: lower}, Path(trial, "work")), program, *ISOLATION, *layout, "/bin/sh", "-c", change]
        try:
            done = subprocess.run(argv, cwd="/", stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired):
            return False
        return done.returncode == 0


def _mounting(overlays: Mapping[Path, Path], work: Path) -> list[str]:
    """Return what goes before bubblewrap's own command."""
    return [*OVERLAY, str(work), *(str(folder) for pair in overlays.items() for folder in pair), "--"]
