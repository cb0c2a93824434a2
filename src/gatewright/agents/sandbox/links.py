"""Keeps a step from replacing a link, such as ~/.claude/settings.json, in a folder that it may write.

Nothing can be mounted on a link, and the folder has to be the real one: a CLI renews its login by renaming a new file
into it, under a lock that the user's own CLI must see too. So the links are watched. A step that replaces one is ended,
and the link is put back.
"""

import uuid
from collections.abc import Mapping
from pathlib import Path


def changed(links: Mapping[Path, Path]) -> list[Path]:
    """Return the links that no longer lead to their targets."""
    return [link for link, target in links.items() if _target(link) != target]


def restore(links: Mapping[Path, Path]) -> list[str]:
    """Put the links back, and say so. What took a link's place is kept, since it may be the user's."""
    told = []
    for link in changed(links):
        aside = link.with_name(f"{link.name}.replaced-{uuid.uuid4().hex[:8]}")
        link.parent.chmod(link.parent.stat().st_mode | 0o700)
        try:
            link.rename(aside)
            told.append(f"the link {link} was replaced. It is back, and what took its place is in {aside}.")
        except FileNotFoundError:
            told.append(f"the link {link} was deleted. It is back.")
        link.symlink_to(links[link])
    return told


def _target(link: Path) -> Path | None:
    try:
        return link.readlink()
    except OSError:
        return None
