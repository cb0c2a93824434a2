"""PATH without the user's checkout, whose programs would act on the checkout instead of the candidate."""

import os
import shutil
from functools import lru_cache
from pathlib import Path


def find_program(name: str, checkout: Path) -> str | None:
    """The absolute path of a program. A bare name is looked up, and a relative path is the repository's own file."""
    if os.sep in name:
        return shutil.which(str(checkout.absolute() / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
    return shutil.which(name, path=os.pathsep.join(search_path(checkout)))


def search_path(checkout: Path) -> list[str]:
    entries = outside(checkout.absolute(), os.environ.get("PATH", os.defpath))
    return [entry for entry in entries if entry.startswith(os.sep)]


@lru_cache(maxsize=8)  # every step asks several times
def outside(checkout: Path, path_list: str) -> tuple[str, ...]:
    """The entries that do not lead into the checkout. A relative one will lead into the workspace."""
    root = real(checkout)

    def inside(entry: Path) -> bool:
        # The parents count too: `.venv` may be a link out of the checkout to an environment that points back at it.
        return entry.is_absolute() and any(real(path).is_relative_to(root) for path in (entry, *entry.parents))

    return tuple(entry for entry in path_list.split(os.pathsep) if entry and not inside(Path(os.path.normpath(entry))))


def real(path: Path) -> Path:
    """Unlike Path.resolve, this does not raise on a loop of links."""
    return Path(os.path.realpath(path))
