"""This module reads a plan, which lists tasks in a YAML, JSON or TOML file."""

import json
import unicodedata
from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from itertools import chain
from pathlib import Path, PurePath
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from gatewright.errors import GatewrightError
from gatewright.events.config import Section, Sentence
from gatewright.events.program_records import Backlog, Task
from gatewright.graph.schema_errors import Fault, KeyPath, find_faults, plain
from gatewright.inputs.config_file import line_of, parse_toml
from gatewright.inputs.json_file import parse_json, value_spans
from gatewright.inputs.text_files import LARGEST_MB, read_text
from gatewright.text import shown
from gatewright.trackers.base import Tracker, file_fingerprint
from gatewright.trackers.task_settings import (
    Name,
    TaskSettings,
    link_faults,
    owners_settings,
    refuse_any,
    require_size,
    respelt,
    setting_faults,
    task_fields,
)
from gatewright.trackers.yaml_text import parse_yaml

SHAPE = "A plan has a title and a list of tasks, each with an id and a goal."
LineOf = Callable[[KeyPath], int | None]


class _Entry(TaskSettings, frozen=True):
    id: Name
    goal: Sentence
    title: str = ""
    needs: tuple[str, ...] = ()


class _Plan(Section, frozen=True, kw_only=True):
    title: str = ""
    outcome: str = ""
    defaults: TaskSettings = TaskSettings()
    tasks: Annotated[tuple[_Entry, ...], Meta(min_length=1)]


class PlanFile(Tracker):
    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> Backlog:
        return plan_in(read_text(self._path), str(self._path), self._path.absolute().parent)

    def fingerprint(self) -> object:
        return file_fingerprint(self._path)


@lru_cache(maxsize=1)
def plan_in(text: str, origin: str, folder: Path, *, by_agent: bool = False, untitled: str = "") -> Backlog:
    """Cache `parse_plan`. A plan is read again after every landing, and a large one takes longer than the landing."""
    return parse_plan(text, origin, folder, by_agent=by_agent, untitled=untitled)


def read_plan(path: Path) -> Backlog:
    return parse_plan(read_text(path), str(path), path.absolute().parent)


def parse_plan(text: str, origin: str, folder: Path, *, by_agent: bool = False, untitled: str = "") -> Backlog:
    """`origin` names the text in messages, and its suffix gives the format. Graph files are found from `folder`.

    A plan with no title gets `untitled`, or else its file's name.
    """
    document, line_of = _document(text, origin)

    def place(path: KeyPath) -> tuple[str, KeyPath]:
        where = f"{origin}:{line}: " if (line := line_of(path)) else f"{origin}: "
        match path:
            case ("tasks", int(index), _, *_) if isinstance(name := document["tasks"][index].get("id"), str):
                return f"{where}task {shown(name)}: ", path[2:]
        return where, path

    refuse_any(find_faults(document, _Plan), place)
    plan = msgspec.convert(plain(document), _Plan)
    require_size(origin, len(plan.tasks), len(plan.tasks) * len(msgspec.json.encode(plan.defaults)))
    links = [(_tidy(entry.id), _needs(entry)) for entry in plan.tasks]
    unlinked = (Fault(("tasks", *fault.path), fault.problem, fault.remedy) for fault in link_faults(links))
    refuse_any(chain(unlinked, _setting_faults(plan, folder, by_agent)), place)
    tasks = (
        Task(
            id=name,
            goal=_tidy(entry.goal),
            title=_tidy(entry.title),
            needs=tuple(dict.fromkeys(needs)),
            **task_fields([plan.defaults, entry], folder),
        )
        for entry, (name, needs) in zip(plan.tasks, links, strict=True)
    )
    title = _tidy(plan.title) or untitled or PurePath(origin).stem
    return Backlog(title=title, outcome=_tidy(plan.outcome) or title, tasks=tuple(tasks))


def _document(text: str, origin: str) -> tuple[dict[str, Any], LineOf]:
    if len(text) > LARGEST_MB * 2**20:
        raise GatewrightError(f"{origin} is larger than {LARGEST_MB} MB.", "Split it into several programs.")
    value, line_of = parse(text.removeprefix("\ufeff"), origin)
    if not value:
        raise GatewrightError(f"{origin}:1: the plan is empty.", SHAPE)
    document = {"tasks": value} if isinstance(value, list) else value
    if not isinstance(document, dict):
        raise GatewrightError(f"{origin}:1: this is {shown(value)}, not a plan.", SHAPE)
    if isinstance(tasks := document.get("tasks"), list):
        require_size(origin, len(tasks))
    skipped = 1 if isinstance(value, list) else 0
    return respelt(document, _Plan), lambda path: line_of(path[skipped:])


def _setting_faults(plan: _Plan, folder: Path, by_agent: bool) -> Iterator[Fault]:
    entries = ((("tasks", index), entry) for index, entry in enumerate(plan.tasks))
    for at, settings in chain([(("defaults",), plan.defaults)], entries):
        yield from (by_agent and list(owners_settings(settings, folder, at))) or setting_faults(settings, folder, at)


def _needs(entry: _Entry) -> list[str]:
    """Return a task's needs. No id holds a comma, so `needs: a, b` can mean only one thing."""
    return [name for need in entry.needs for name in map(_tidy, need.split(",")) if name]


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


# Reading a plan's text as plain values, with numbers as they were written, and the line of each place


def parse(text: str, origin: str) -> tuple[object, LineOf]:
    match PurePath(origin).suffix.lower():
        case ".yaml" | ".yml":
            value, lines = parse_yaml(text, origin)
            return value, lambda path: _nearest(path, lines)
        case ".json":
            parse_json(text, origin)
            json_lines = cache(lambda: {path: span.line for path, span in value_spans(text).items()})
            return json.loads(text, parse_int=str, parse_float=str), lambda path: _nearest(path, json_lines())
        case ".toml":
            return parse_toml(text, origin, parse_float=str), lambda path: line_of(path, text)
    raise GatewrightError(
        f"{origin} is not named as a plan is.", "A plan's name ends in .yaml, .yml, .json or .toml, after its format."
    )


def _nearest(path: KeyPath, lines: dict[KeyPath, int]) -> int | None:
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), None)
