"""This module guards the settings in a folder that a step may write, where a read-only mount is not enough.

The folder has to be the real one: a CLI renews its login by renaming a new file into it, under a lock that the user's
own CLI must see too. That leaves two gaps, so both are watched while the step runs:

- Nothing can be mounted on a link, such as ~/.claude/settings.json. A step that replaces one is ended, and the link is
  put back.
- A mount is dropped when the user saves its file by renaming another over it. The step is stopped, to be started again.
"""

import uuid
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

STORES = ("/nix/store", "/gnu/store")  # No step can write there, so a new link into one is the user's.


def inodes(paths: Iterable[Path]) -> dict[Path, int]:
    found = {}
    for path in paths:
        with suppress(OSError):
            if not path.is_symlink():
                found[path] = path.lstat().st_ino
    return found


def has_changed(links: Mapping[Path, Path], watched: Mapping[Path, int]) -> bool:
    is_saved_anew = any(inode != watched[path] for path, inode in inodes(watched).items())
    return is_saved_anew or any(_target(link) != target for link, target in links.items())


def restore(links: Mapping[Path, Path]) -> list[str]:
    """Put the links back, and say so. What took a link's place is kept, since it may be the user's."""
    told = []
    for link, target in links.items():
        now = _target(link)
        if now == target or (now and ".." not in now.parts and any(map(now.is_relative_to, STORES))):
            continue
        aside = link.with_name(f"{link.name}.replaced-{uuid.uuid4().hex[:8]}")
        link.parent.chmod(link.parent.stat().st_mode | 0o700)
        try:
            link.rename(aside)
            told.append(f"the link {link} was replaced. It is back, and what took its place is in {aside}.")
        except FileNotFoundError:
            told.append(f"the link {link} was deleted. It is back.")
        link.symlink_to(target)
    return told


def _target(link: Path) -> Path | None:
    try:
        return link.readlink()
    except OSError:
        return None
