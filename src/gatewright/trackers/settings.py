"""What a task may set for itself, in a plan or in an issue's metadata."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from gatewright.core.config import PROGRAM_LIMITS, Command, Limits, Pattern, Section, Team
from gatewright.core.scope import require_patterns
from gatewright.errors import GatewrightError
from gatewright.graph.faults import Fault
from gatewright.graph.json_values import KeyPath
from gatewright.graph.wording import shown
from gatewright.inputs.config_file import garbled
from gatewright.patterns import built_in, find_graph

Name = Annotated[str, Meta(pattern=r"\S", description="a name")]


class Settings(Section, frozen=True, kw_only=True):
    """None leaves a setting to the defaults."""

    paths: tuple[Pattern, ...] | None = None
    checks: tuple[Command, ...] | None = None
    graph: Name | None = None
    harness: Name | None = None
    limits: Limits = Limits()
    team: Team | None = None


def setting_faults(settings: Settings, folder: Path, at: KeyPath) -> Iterator[Fault]:
    """What the types alone do not rule out."""
    for index, pattern in enumerate(settings.paths or ()):
        if flaw := _pattern_flaw(pattern, folder):
            yield Fault((*at, "paths", index), *flaw)
    for index, command in enumerate(settings.checks or ()):
        yield from garbled(command, (*at, "checks", index))
    for key in (key for key in PROGRAM_LIMITS if getattr(settings.limits, key) is not None):
        yield Fault((*at, "limits", key), "is for a whole program", f"Give it as an option: --limit {key}=N")
    if settings.graph:
        try:
            _graph(settings.graph, folder)
        except GatewrightError as error:
            yield Fault((*at, "graph"), f"is {shown(settings.graph)}, which is no pattern or file", error.remedy)
    if settings.team and settings.team.mode == "layered_hybrid" and not settings.team.criteria:
        remedy = "Make team a table with mode and criteria, a list of what the team's work is judged against."
        yield Fault((*at, "team"), "is layered_hybrid, which needs criteria", remedy)


def owners_settings(settings: Settings, folder: Path, at: KeyPath) -> Iterator[Fault]:
    """What an agent may not set, since it would be choosing what is spent and which programs are trusted."""
    for key in ("limits", "harness"):
        if getattr(settings, key) != getattr(Settings(), key):
            yield Fault((*at, key), "is for the owner to set", "Leave it out.")
    if settings.graph and (settings.graph not in built_in() or (folder / settings.graph).is_file()):
        remedy = f"Leave it out, or name one of: {', '.join(built_in())}"
        yield Fault((*at, "graph"), f"is {shown(settings.graph)}, and only a built-in pattern may be named", remedy)


def task_fields(layers: Sequence[Settings], folder: Path) -> dict[str, Any]:
    """A later layer replaces an earlier one's setting, except that limits combine key by key."""
    fields = {key: value for layer in layers for key, value in _given(layer).items()}
    fields["limits"] = Limits(**{key: value for layer in layers for key, value in _given(layer.limits).items()})
    if "graph" in fields:
        fields["graph"] = _graph(fields["graph"], folder)
    return {key: fields[key] for key in Settings.__struct_fields__ if key in fields}


def _given(section: Section) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(section).items() if value is not None}


def _graph(graph: str, folder: Path) -> str:
    try:
        path = find_graph(graph, folder)
        if path.is_file():
            return graph if path == built_in().get(graph) else str(path.resolve())
    except OSError as error:
        raise GatewrightError(f"{graph} cannot be read.", f"{error.strerror}.") from None
    raise GatewrightError(f"{path} does not exist.", f"Name a pattern, or a file's path from {folder}.")


@lru_cache(maxsize=1024)
def _pattern_flaw(pattern: str, folder: Path) -> tuple[str, str] | None:
    if re.search(r"\\(\w|$)", pattern):
        return f"is {shown(pattern)}, with a backslash", "Separate folders with /."
    if ", " in pattern or "\n" in pattern:
        return f"is {shown(pattern)}, which looks like several paths", "Make a list of them."
    try:
        require_patterns([pattern], str(folder))
    except GatewrightError as error:
        return f"is of no use: {error.message.removesuffix('.')}", error.remedy
    return None
