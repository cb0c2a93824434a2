"""The sandbox: bubblewrap, around a supervisor and all that it starts. docs/sandbox.md says what it protects."""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.agents import mounts, places
from gatewright.agents.harness import Footprint, Harness
from gatewright.agents.mounts import Rule, each
from gatewright.agents.search_path import outside, real
from gatewright.errors import GatewrightError

__all__ = ["Sandbox", "SandboxFailed", "find_bubblewrap", "unavailable"]

ISOLATION = ("--unshare-pid", "--as-pid-1", "--unshare-ipc", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
TEMPORARY = "/tmp"
READ_ONLY = re.compile(r"read-only file ?system|\bEROFS\b", re.IGNORECASE)
HINT = 'The sandbox refused a write. If it is needed, a person can add writable = ["FOLDER"] to gatewright.toml.'


class SandboxFailed(GatewrightError):
    """The command never ran, so nothing is known about it."""

    def __init__(self, said: str) -> None:
        remedy = "Check `readable`, `writable` and `check_network` in gatewright.toml, or run: gatewright doctor"
        super().__init__(f"The sandbox could not start: {said.strip()[-600:] or 'it gave no reason'}", remedy)


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    program: str
    rules: tuple[Rule, ...]
    fixed: tuple[Rule, ...]  # no setting and no harness can lift these
    additions: Path  # keeps what tools add to HOME
    transcripts: Path | None = None  # holds stand-ins for the harnesses' own, if those are not for this agent to read
    network: bool = True

    def command(self, cwd: Path) -> list[str]:
        """What goes before the supervisor's own command."""
        network = () if self.network else ("--unshare-net",)
        return [self.program, *ISOLATION, *network, *mounts.options(self.rules, self.fixed), "--chdir", str(cwd), "--"]

    def transcripts_of(self, name: str, footprint: Footprint) -> Path | None:
        """Where they are found from outside."""
        if self.transcripts and footprint.transcripts:
            return self.transcripts / name.replace(os.sep, "_")
        return footprint.transcripts

    def admitting(self, harness: Harness, program: Path, env: Mapping[str, str]) -> "Sandbox":
        """With what a harness needs. Its folders and settings are made first, since only what exists can be mounted."""
        config, footprint = harness.config, harness.footprint(env)
        own, kept = footprint.transcripts, self.transcripts_of(harness.name, footprint)
        writable = places.made(map(places.expanded, config.writable))
        for folder in filter(None, (*footprint.state, own, kept)):
            real(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, text in footprint.settings.items():
            _make_setting(real(path), text)
        named = places.named_in(config.command[1:])
        scripts = [path for path in named if places.is_script(path, first=str(path) == config.command[1])]
        rules = [
            *places.surroundings(env, self.additions),
            *self.rules,
            *places.variables(config.env),
            *each("show", places.with_folders([program, *named])),
            *each("read", [*footprint.readable, *map(places.expanded, config.readable)]),
            *each("write", [*writable, *footprint.state]),
            *([Rule("write", own) if own == kept else Rule("replace", own, kept)] if own else []),
            *each("read", footprint.settings),
            *each("read", [*places.installations(program), *scripts]),
        ]
        return replace(self, rules=tuple(rules))


def _make_setting(path: Path, text: str | None) -> None:
    if text is None:
        path.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def hinted(failure: str) -> str:
    """The output of something that failed in the sandbox, with what to do if the sandbox was the cause."""
    return f"{failure.rstrip()}\n{HINT}" if READ_ONLY.search(failure) else failure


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
