"""This module checks what a task may set for itself, in a plan or in an issue's metadata."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from gatewright.core.scope import require_patterns
from gatewright.errors import GatewrightError
from gatewright.events.config import PROGRAM_LIMITS, Command, Limits, Pattern, Section, Team
from gatewright.events.program_records import MOST_TASKS
from gatewright.graph.schema_errors import Fault, KeyPath, Schema, schema_of
from gatewright.graph.topology import cycles, reach
from gatewright.inputs.config_file import MOST_LISTED, garbled, number_or_word, refusal
from gatewright.patterns import built_in, find_graph
from gatewright.text import did_you_mean, shown

Name = Annotated[str, Meta(pattern=r"\S", description="a name")]
# About the bytes that a backlog may take up once everything that its tasks share is written out for each.
HEAVIEST = 2**24
LONGEST_ID = 100
LONGEST_CYCLE_SHOWN = 12


class TaskSettings(Section, frozen=True, kw_only=True):
    """These are a task's own settings. None leaves a setting to the defaults."""

    paths: tuple[Pattern, ...] | None = None
    checks: tuple[Command, ...] | None = None
    graph: Name | None = None
    harness: Name | None = None
    limits: Limits = Limits()
    team: Team | None = None


def setting_faults(settings: TaskSettings, folder: Path, at: KeyPath) -> Iterator[Fault]:
    """Yield the faults that the types alone do not rule out."""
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


def owners_settings(settings: TaskSettings, folder: Path, at: KeyPath) -> Iterator[Fault]:
    """Yield a fault for each setting with which an agent would choose what is spent or which programs are trusted."""
    for key in ("limits", "harness"):
        if getattr(settings, key) != getattr(TaskSettings(), key):
            yield Fault((*at, key), "is for the owner to set", "Leave it out.")
    if settings.graph and (settings.graph not in built_in() or (folder / settings.graph).is_file()):
        remedy = f"Leave it out, or name one of: {', '.join(built_in())}"
        yield Fault((*at, "graph"), f"is {shown(settings.graph)}, and only a built-in pattern may be named", remedy)


def task_fields(layers: Sequence[TaskSettings], folder: Path) -> dict[str, Any]:
    """Combine layers of settings.

    A later layer replaces an earlier one's setting, except that limits combine key by key.
    """
    fields = {key: value for layer in layers for key, value in _given(layer).items()}
    fields["limits"] = Limits(**{key: value for layer in layers for key, value in _given(layer.limits).items()})
    if "graph" in fields:
        fields["graph"] = _graph(fields["graph"], folder)
    return {key: fields[key] for key in TaskSettings.__struct_fields__ if key in fields}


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


# Putting values as people write them into the form that a model asks for
#
# What does not fit is left to `find_faults`.


def respelt(value: object, model: type) -> Any:
    return _respelt(value, schema_of(model))


def _respelt(value: object, schema: Schema) -> object:
    kind = schema.get("type")
    if value is None:
        return None
    if kind == "object":
        return _table(value, schema["properties"])
    if kind == "array":
        return [_respelt(item, schema["items"]) for item in (value if isinstance(value, list) else [value])]
    if kind == "string":
        return value if isinstance(value, dict | list) else str(value).lower() if type(value) is bool else str(value)
    return number_or_word(value) if isinstance(value, str) else value


def _table(value: object, known: dict[str, Schema]) -> object:
    if isinstance(value, str) and "mode" in known:
        return {"mode": value}
    if not isinstance(value, dict):
        return value
    table = {}
    for written, part in value.items():
        key = written if written in known else snake_case(written)
        if key not in known or (key != written and (key in value or key in table)):
            table[written] = part
        elif part is not None:
            table[key] = _respelt(part, known[key])
    return table


def snake_case(key: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", key).lower().replace("_mi_b", "_mib")


# Saying all at once what is wrong with a source of tasks


def refuse_any(faults: Iterable[Fault], place: Callable[[KeyPath], tuple[str, KeyPath]]) -> None:
    """`place` splits a fault's path into words for where it starts, and the rest.

    Faults past those listed are never worked out, since a suggestion among thousands of ids is slow.
    """
    found = list(islice(faults, MOST_LISTED + 1))
    placed = [(place(fault.path), fault) for fault in found[:MOST_LISTED]]
    if placed:
        error = refusal([(words, Fault(rest, fault.problem, fault.remedy)) for (words, rest), fault in placed])
        if len(found) > MOST_LISTED:
            raise GatewrightError(error.message, f"These are the first {MOST_LISTED}. {error.remedy}")
        raise error


def require_size(name: str, tasks: int, weight: int = 0) -> None:
    if tasks > MOST_TASKS:
        message = f"{name} has {tasks:,} tasks, and a program takes at most {MOST_TASKS:,}."
        raise GatewrightError(message, "Split it into several programs.")
    if weight > HEAVIEST:
        message = f"{name} is too large once what its tasks share is written out for each of them."
        raise GatewrightError(message, "Split it into several programs.")


# Whether tasks can be told apart and put in order
#
# A fault's path starts with its task's index.


def link_faults(tasks: Sequence[tuple[str, Sequence[str]]]) -> Iterator[Fault]:
    """Yield what is wrong with the tasks' ids and needs."""
    yield from _id_faults([name for name, _ in tasks])
    index_of = {name: index for index, (name, _) in enumerate(tasks)}
    for index, (name, needs) in enumerate(tasks):
        for position, need in enumerate(needs):
            if need == name:
                yield Fault((index, "needs", position), "is the task itself", "Remove it.")
            elif need not in index_of:
                remedy = did_you_mean(need, index_of.keys() - {name}) or "Add that task, or remove the need."
                yield Fault((index, "needs", position), f"is {shown(need)}, which is no task's id", remedy)
    others = {name: [need for need in needs if need != name and need in index_of] for name, needs in tasks}
    for members in cycles(others):
        problem = f"form a cycle: {_spelt_out(_cycle_among(members, others))}"
        yield Fault((index_of[members[0]], "needs"), problem, "Remove one of these needs.")


def _id_faults(names: Sequence[str]) -> Iterator[Fault]:
    taken: dict[str, str] = {}
    for index, name in enumerate(names):
        if not _fits_a_branch(name):
            yield Fault(
                (index, "id"),
                "cannot be part of the name of a run and its branch",
                f"Use up to {LONGEST_ID} bytes of letters, digits, _, - and single dots. "
                "Do not start with - or a dot, or end with a dot or .lock.",
            )
        elif (earlier := taken.get(name.casefold())) == name:
            yield Fault((index, "id"), "is also that of an earlier task", "Give each task its own id.")
        elif earlier:
            remedy = "Rename one: their branches would be the same file on some disks."
            yield Fault((index, "id"), f"differs only in case from {shown(earlier)}", remedy)
        taken.setdefault(name.casefold(), name)


def _fits_a_branch(name: str) -> bool:
    well_formed = re.fullmatch(r"\w[\w.-]*", name) and len(name.encode()) <= LONGEST_ID
    return bool(well_formed) and ".." not in name and not name.endswith((".", ".lock"))


def _cycle_among(members: list[str], needs: Mapping[str, list[str]]) -> list[str]:
    """Return a shortest way from the first member back to itself."""
    first = members[0]
    before = reach({name: needs[name] for name in members}, needs[first])
    backwards = [first]
    while (previous := before[backwards[-1]]) is not None:
        backwards.append(previous)
    return [first, *reversed(backwards)]


def _spelt_out(cycle: list[str]) -> str:
    if (hidden := len(cycle) - LONGEST_CYCLE_SHOWN) > 1:
        half = LONGEST_CYCLE_SHOWN // 2
        cycle = [*cycle[:half], f"({hidden:,} more)", *cycle[-half:]]
    return " -> ".join(cycle)
