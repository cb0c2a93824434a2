"""These functions say which paths a run may change. Patterns are those of .gitignore."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from gatewright.errors import GatewrightError
from gatewright.events.records import Spec
from gatewright.graph.shape import Shape

# An agent that could change these would be changing how the next one is run.
SETTINGS = (
    "/gatewright.toml",
    ".claude/",
    ".mcp.json",
    ".codex/",
    ".agents/",
    ".gemini/",
    ".opencode/",
    "opencode.json",
    "opencode.jsonc",
)
TRACKER = "/.beads/"  # only the engine closes a task


def out_of_scope(spec: Spec, paths: Iterable[str]) -> list[str]:
    """Return the paths that are protected, or outside what the run and its program were started with."""
    allow, is_protected = matcher(spec.allow or ["*"]), _protection(spec)
    within = matcher((spec.member and spec.member.within) or ["*"])
    return [path for path in paths if not (allow(path) and within(path)) or is_protected(path)]


def ungranted(spec: Spec, grants: Iterable[str], paths: Iterable[str]) -> tuple[str, ...]:
    """Return the paths that none of the owner's grants opens.

    A grant opens a protected path only if it is aimed there, so that `*` does not open the checks' own scripts.
    """
    grants, is_protected = list(grants), _protection(spec)
    aimed = [grant for grant in grants if any(is_protected(_as_path(grant) + end) for end in ("", "/"))]
    widely, pointedly = matcher(grants), matcher(aimed)

    def is_granted(path: str) -> bool:
        if literal(path) in grants:
            return True
        return pointedly(path) if is_protected(path) else widely(path)

    return tuple(path for path in paths if not is_granted(path))


def literal(path: str) -> str:
    """Return the pattern that matches that file or folder alone."""
    return "/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path)


def _as_path(pattern: str) -> str:
    return re.sub(r"\\(.)", r"\1", pattern).removeprefix("./").lstrip("/")


def _protection(spec: Spec) -> Callable[[str], bool]:
    defaults = (*SETTINGS, *([TRACKER] if spec.member else ()), *map(literal, spec.guarded))
    protect, unprotect, by_default = map(matcher, (spec.config.protect, spec.config.unprotect, defaults))
    return lambda path: protect(path) or (by_default(path) and not unprotect(path))


def not_owned(shape: Shape, node: str, paths: Iterable[str]) -> list[str]:
    """Return the paths that another node owns, or that lie outside what this one owns."""
    reserved, own = (
        matcher(f"/{name}" for name in names) for names in (shape.reserved_from(node), shape.owned_paths(node))
    )
    confined = bool(shape.owned_paths(node))
    return [path for path in paths if not own(path) and (confined or reserved(path))]


def require_patterns(patterns: Iterable[str], checkout: str) -> None:
    for pattern in patterns:
        if ".." in pattern.split("/") or pattern.startswith(f"{checkout}/"):
            raise GatewrightError(f"{pattern!r} can match nothing.", "Write it from the repository's root.")
        try:
            matcher([pattern])
        except (ValueError, re.error) as error:
            raise GatewrightError(f"{pattern!r} is not a path pattern.", "Write it as in .gitignore.") from error


def matches_any(pattern: str, paths: Iterable[str]) -> bool:
    return any(map(matcher([pattern]), paths))


def matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    return _matcher(tuple(patterns))


@lru_cache(maxsize=1024)
def _matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    lines = ["*" if pattern in (".", "./") else re.sub(r"^\./", "/", pattern) for pattern in patterns]
    return GitIgnoreSpec.from_lines(lines).match_file
