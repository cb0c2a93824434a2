"""Which paths a run may change. Patterns are those of .gitignore."""

import re
from collections.abc import Callable, Iterable

from gatewright.core.events import Spec
from gatewright.errors import GatewrightError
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


def out_of_scope(spec: Spec, paths: Iterable[str]) -> list[str]:
    guarded = ["/" + re.sub(r"([\\*?\[\] ])", r"\\\1", path) for path in spec.guarded]
    allow, protect, unprotect, by_default = map(
        _matcher, (spec.allow or ["*"], spec.config.protect, spec.config.unprotect, (*SETTINGS, *guarded))
    )
    return [path for path in paths if not allow(path) or protect(path) or (by_default(path) and not unprotect(path))]


def trespasses(shape: Shape, node: str, paths: Iterable[str]) -> list[str]:
    """The paths that another node owns, or that lie outside what this one does."""
    reserved, own = (_matcher(f"/{name}" for name in names) for names in (shape.reserved_from(node), shape.turf(node)))
    confined = bool(shape.turf(node))
    return [path for path in paths if not own(path) and (confined or reserved(path))]


def require_patterns(patterns: Iterable[str], checkout: str) -> None:
    for pattern in patterns:
        if ".." in pattern.split("/") or pattern.startswith(f"{checkout}/"):
            raise GatewrightError(f"{pattern!r} can match nothing.", "Write it from the repository's root.")
        try:
            _matcher([pattern])
        except (ValueError, re.error) as error:
            raise GatewrightError(f"{pattern!r} is not a path pattern.", "Write it as in .gitignore.") from error


def matches_any(pattern: str, paths: Iterable[str]) -> bool:
    return any(map(_matcher([pattern]), paths))


def _matcher(patterns: Iterable[str]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    lines = ["*" if pattern in (".", "./") else re.sub(r"^\./", "/", pattern) for pattern in patterns]
    return GitIgnoreSpec.from_lines(lines).match_file
