"""Lists what every step sees of the operating system."""

import functools
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gatewright.agents.sandbox.mounts import Rule, each
from gatewright.agents.search_path import real

TEMPORARY = "/tmp"
PROGRAMS = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /home/linuxbrew/.linuxbrew
    /run/current-system /var/cache/fontconfig /var/lib/ca-certificates /var/lib/dpkg
"""
NAME_SERVICES = ("/etc/resolv.conf", "/var/lib/sss/pipes")  # the first is often a link into /run
PRIVATE = (TEMPORARY, "/var/tmp", "/dev/shm", "/run", "/var/run")
NEVER_HIDDEN = (Path("/"), Path("/usr"), Path("/usr/local"))


def rules() -> list[Rule]:
    return [
        *each("private", map(Path, PRIVATE)),
        *each("read", map(Path, [*PROGRAMS.split(), *NAME_SERVICES])),
        *each("deny", _closed_to_other_users()),
    ]


def around(checkout: Path) -> list[Rule]:
    """Return the rules that keep the checkout absent. In /opt or /usr/src, its neighbours may be projects too."""
    parent = real(checkout).parent
    is_in_the_system = any(map(parent.is_relative_to, PROGRAMS.split())) and parent not in NEVER_HIDDEN
    return each("hide", [parent, checkout] if is_in_the_system else [checkout])


def own_installation() -> list[Path]:
    """Return what the supervisor runs on."""
    return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]]


@functools.cache
def _closed_to_other_users() -> list[Path]:
    """Return what in /etc this user may read and others may not. For root that is the passwords and private keys."""
    return list(_closed_in("/etc"))


def _closed_in(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            needed = stat.S_IXOTH if entry.is_dir() else stat.S_IROTH
            if not entry.stat().st_mode & needed:
                yield from [Path(entry)] if os.access(entry, os.R_OK) else []
            elif entry.is_dir():
                yield from _closed_in(entry.path)
