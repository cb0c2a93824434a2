"""Keeps files of the repository from an agent, which works on a stand-in for the candidate that lacks them."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.core.config import Config
from gatewright.core.jobs import Candidate
from gatewright.engine.order import Order
from gatewright.repo.redaction import redact
from gatewright.repo.workspace import Workspace


def patterns(entries: Iterable[str], checkout: Path) -> tuple[str, ...]:
    """Those of `hidden`'s entries that are about the repository. The others are left to the sandbox."""
    return tuple(entry for entry in entries if not _is_elsewhere(entry, checkout))


def _is_elsewhere(entry: str, checkout: Path) -> bool:
    if entry.startswith("~/"):
        return True
    # `/data/` may be a folder of the machine's and of the repository's, and then it is safer to hide both.
    ours = entry.startswith(f"{checkout}/") or os.path.lexists(checkout / entry.strip("/"))
    return entry.startswith("/") and os.path.lexists(entry) and not ours


def configured(config: Config, checkout: Path) -> tuple[str, ...]:
    """Every role's patterns."""
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    entries = (*config.hidden, *(entry for table in tables for entry in table.hidden))
    return patterns(dict.fromkeys(entries), checkout)


def warnings(config: Config, checkout: Path, files: list[str]) -> Iterator[str]:
    for pattern in configured(config, checkout):
        copied = [str(path.relative_to(checkout)) for copy in config.copy for path in checkout.glob(copy)]
        # With a slash, since a submodule or a copied folder is listed like a file.
        paths = (path + end for end in ("", "/") for path in (*files, *copied))
        if not scope.matches_any(pattern.removeprefix("!"), paths):
            yield f"`hidden` names {pattern}, which matches no file yet. Patterns start at {checkout}."


def as_seen(order: Order, workspace: Workspace) -> Candidate:
    """The candidate as the workspace is to have it."""
    repo, whole = order.site.repo, order.candidate
    if not workspace.hidden:
        return whole
    # Work that is out of scope is told to restore files from `clean`, so that has a stand-in too.
    stand_ins = redact(repo, [whole.base, whole.clean or whole.base, whole.commit], workspace.hides)
    commit, base = stand_ins[whole.commit], stand_ins[whole.base]
    repo.pin(order.spec.name, commit)  # the snapshot needs it, however long after a crash
    clean = whole.clean and stand_ins[whole.clean]
    return replace(whole, commit=commit, tree=repo.tree(commit), base=base, base_tree=repo.tree(base), clean=clean)
