"""A run's name, which is also the end of its branch's."""

import itertools
import re
import unicodedata
from collections.abc import Collection

from gatewright.engine.site import Site
from gatewright.errors import GatewrightError

FILLER = {"a", "an", "the", "to", "of", "in", "on", "for", "and", "so", "that", "it", "is", "with", "when"}


def require_free(site: Site, name: str, taken: Collection[str] = ()) -> str:
    """`taken` are the names that a remote has branches for."""
    if not re.fullmatch(r"\w[\w-]{0,59}", name):
        raise GatewrightError(f"{name!r} cannot name a run.", "Use up to 60 letters, digits, dashes and underscores.")
    if site.journal.spelling(name):
        remedy = f"Choose another --name, or go on with that run: gatewright resume {name}"
        raise GatewrightError(f"The name {name} is in use by another run.", remedy)
    if name.casefold() in {*_branch_names(site), *taken}:
        raise GatewrightError(f"The name {name} is in use by a branch, gatewright/{name}.", "Choose another --name.")
    return name


def _branch_names(site: Site) -> set[str]:
    return {branch.split("/")[1].casefold() for branch in site.repo.branches() if branch.startswith("gatewright/")}


def invent(site: Site, about: str, taken: Collection[str]) -> str:
    plain = unicodedata.normalize("NFKD", about).encode("ascii", "ignore").decode()
    words = [word for word in re.findall(r"[a-z0-9]+", plain.lower()) if word not in FILLER]
    stem = "-".join(words[:4])[:40].rstrip("-") or "run"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    branches = {*_branch_names(site), *taken}
    return next(name for name in names if name not in branches and not site.journal.spelling(name))
