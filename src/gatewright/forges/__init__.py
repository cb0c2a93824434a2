"""A forge, such as GitHub, supplies issues to start from and pull requests to land by."""

import threading
from typing import TYPE_CHECKING

from gatewright.repo.repository import Repository

if TYPE_CHECKING:
    from gatewright.forges.base import Forge, RepositoryAddress


def forge_for(repo: Repository, address: "RepositoryAddress", stop: threading.Event) -> "Forge":
    """Return the forge that has the repository at this address. Any host is taken for a GitHub."""
    from gatewright.forges.github.forge import GitHub  # on demand, since `status` needs none of it

    return GitHub(repo, address, stop)
