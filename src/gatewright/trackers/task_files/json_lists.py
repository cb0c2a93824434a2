"""This module reads the two task files that are JSON: Task Master's `tasks.json` and Ralph's `prd.json`."""

import json
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from gatewright.errors import GatewrightError
from gatewright.graph.schema_errors import KeyPath, dotted
from gatewright.graph.topology import cycles, finishing_order
from gatewright.inputs.json_file import parse_json, value_spans
from gatewright.text import headline, listed, shown
from gatewright.trackers.task_files.reading import Entry, Item, ItemState, Reading, slug, tidy, tidy_line, told_apart
from gatewright.trackers.task_settings import require_size, snake_case

Table = dict[str, Any]
STATES: dict[str, ItemState] = {"pending": "open", "todo": "open", "in-progress": "open"}
STATES |= {"done": "finished", "completed": "finished"}
CANCELLED = ("cancelled", "canceled")
PRIORITIES = {"critical": 0, "high": 1, "medium": 2, "low": 3}
DEFAULT_TAG = "master"
NEEDS = ("dependencies", "dependsOn", "depends_on")
# These keys place a task or record its progress. Any other describes the work, and goes into its goal.
BOOKKEEPING = {"id", "title", "status", "passes", "priority", "subtasks", "branchName", "assignee", *NEEDS}
BOOKKEEPING |= {"createdAt", "updatedAt", "previousStatus", "parentId", "parentTaskId"}
BOOKKEEPING |= {"complexity", "recommendedSubtasks", "expansionPrompt"}


def read_json_list(text: str, origin: str, tag: str) -> Reading | None:
    """Return None if it is neither format. `tag` picks one of Task Master's lists, and may be empty."""
    document = parse_json(text, origin)
    top = document if isinstance(document, dict) else {}
    places: dict[KeyPath, Any] = {(): document, **{(key,): value for key, value in top.items()}}
    for at, value in places.items():
        if _lists(value, "passes") or (at == ("userStories",) and _lists(value, "title")):
            return _File(text, origin, at, value).ralph(top)
    if _lists(top.get("tasks"), "status"):
        return _File(text, origin, ("tasks",), top["tasks"]).task_master("", top.get("metadata"))
    tags = [key for key, value in top.items() if isinstance(value, dict) and _lists(value.get("tasks"), "status")]
    if not tags:
        return None
    tag = tag or (DEFAULT_TAG if DEFAULT_TAG in tags else tags[0] if len(tags) == 1 else "")
    if tag not in tags:
        problem = f"has no tasks under the tag {shown(tag)}" if tag else "has several tags, and none is in use"
        raise GatewrightError(f"{origin} {problem}.", f"Choose {listed(tags, 'or')} with: task-master use-tag TAG")
    reading = _File(text, origin, (tag, "tasks"), top[tag]["tasks"]).task_master(tag, top[tag].get("metadata"))
    others = f", of {len(tags)} that `task-master use-tag` chooses from" if len(tags) > 1 else ""
    return replace(reading, format=f"{reading.format} (the tag {tag}{others})")


def _lists(value: object, key: str) -> bool:
    """Return whether the value is a list of tasks that have this key. Those of a plan have a goal and no such key."""
    tasks = [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
    return any(key in task for task in tasks) and (key != "status" or not any("goal" in task for task in tasks))


class _File:
    def __init__(self, text: str, origin: str, at: KeyPath, tasks: list[Any]) -> None:
        require_size(origin, len(tasks))
        self.origin, self.spans = origin, value_spans(text)
        self.tasks: list[tuple[KeyPath, Table]] = [((*at, index), task) for index, task in enumerate(tasks)]
        self.list_key = at[:1]

    def ralph(self, top: Table) -> Reading:
        self._require("passes", (bool, type(None)), 'Give it "passes": false, or true if it is finished.')
        titles = [_title(story) for _, story in self.tasks]
        made_up = told_apart(map(slug, titles), "-")
        entries = []
        for (at, story), title, name in zip(self.tasks, titles, made_up, strict=True):
            item = Item(title, "finished" if story["passes"] else "open", self.spans[(*at, "passes")][:2])
            entry = Entry(
                id=_text(story.get("id")) or name,
                title=title,
                goal=_described(title, story),
                items=(item,),
                line=self.spans[at].line,
                status="done" if story["passes"] else "open",
                wanted="done" if story["passes"] else "yes",
                needs=tuple(_needs(story)) if any(key in story for key in NEEDS) else None,
            )
            entries.append(entry)
        title = tidy_line(_text(top.get("project") or top.get("title") or top.get("name")))
        return Reading(
            format="Ralph's stories",
            entries=_needed_first(self._by_priority(entries)),
            done_mark="true",
            title=title,
            notes=_described("", top, apart_from={"project", *self.list_key}),
            topic=_text(top.get("branchName")).rpartition("/")[2],
        )

    def task_master(self, tag: str, metadata: object) -> Reading:
        self._require("id", (int, float, str), "Give it a number that no other task has.")
        self._require("status", (str,), 'Give it "status": "pending", or "done" if it is finished.')
        entries = [self._task(at, task) for at, task in self.tasks]
        # A subtask may need one of another task. Tasks are built whole, so that holds only if it makes no cycle.
        ids = {entry.id for entry in entries}
        wider = {
            entry.id: tuple(dict.fromkeys([*(entry.needs or ()), *_needed_by_subtasks(task, ids)]))
            for entry, (_, task) in zip(entries, self.tasks, strict=True)
        }
        linked = {name: [need for need in needs if need in ids] for name, needs in wider.items()}
        in_cycles = {name for members in cycles(linked) for name in members}
        entries = [entry if entry.id in in_cycles else replace(entry, needs=wider[entry.id]) for entry in entries]
        title = tidy_line(_text(metadata.get("projectName"))) if isinstance(metadata, dict) else ""
        return Reading(
            format="Task Master's tasks",
            entries=self._by_priority(entries),
            done_mark='"done"',
            title=title or ("" if tag == DEFAULT_TAG else tag),
            tag=tag,
            topic=tag,
        )

    def _task(self, at: KeyPath, task: Table) -> Entry:
        name, title, status = _text(task["id"]), _title(task), _status(task)
        state = STATES.get(status, "left")
        items, parts = [Item(title, state, self.spans[(*at, "status")][:2])], [_described(title, task)]
        for index, subtask in _subtasks(task):
            number = f"{name}.{_text(subtask.get('id', index + 1)).rpartition('.')[2]}"
            own = STATES.get(_status(subtask), "left")
            # Task Master itself takes a task's status to settle those of its subtasks.
            own = "left" if own == "open" and state != "open" else own
            if span := self.spans.get((*at, "subtasks", index, "status")):
                items.append(Item(f"{number} {_title(subtask)}", own, span[:2]))
            if own == "open":
                parts.append(_described(f"## Subtask {number}: {_title(subtask)}", subtask))
        return Entry(
            id=name,
            title=title,
            goal="\n\n".join(parts),
            items=tuple(items),
            line=self.spans[at].line,
            status=status,
            wanted="yes" if state == "open" else "done" if state == "finished" or status in CANCELLED else "held",
            needs=tuple(need.partition(".")[0] for need in _needs(task) if not need.startswith(f"{name}.")),
        )

    def _require(self, key: str, types: tuple[type, ...], remedy: str) -> None:
        for at, task in self.tasks:
            if not (isinstance(task, dict) and key in task and isinstance(task[key], types)):
                line = self.spans[at].line
                raise GatewrightError(f"{self.origin}:{line}: {dotted(at)} has no usable {shown(key)}.", remedy)

    def _by_priority(self, entries: list[Entry]) -> tuple[Entry, ...]:
        ranks = [_rank(task.get("priority")) for _, task in self.tasks]
        return tuple(entries[index] for index in sorted(range(len(entries)), key=ranks.__getitem__))


def _needed_first(entries: tuple[Entry, ...]) -> tuple[Entry, ...]:
    """Move each story before those that need it. One that names no needs would otherwise wait for them in turn."""
    needs = {entry.id: (entry.needs or ()) if entry.wanted == "yes" else () for entry in entries}
    places = {name: place for place, name in enumerate(finishing_order(needs))}
    return tuple(sorted(entries, key=lambda entry: places[entry.id]))


def _rank(priority: object) -> tuple[bool, float]:
    """Return a key that puts numbers first, lowest first, and then words. A missing priority counts as medium."""
    word = _text(priority).lower()
    try:
        return False, float(word.removeprefix("p"))
    except ValueError:
        return True, PRIORITIES.get(word, PRIORITIES["medium"])


def _status(task: Table) -> str:
    return _text(task.get("status")).lower().replace("_", "-").replace(" ", "-") or "pending"


def _title(task: Table) -> str:
    given = task.get("title") or task.get("name") or task.get("description") or task.get("id")
    return tidy_line(headline(_text(given)))


def _subtasks(task: Table) -> Iterator[tuple[int, Table]]:
    subtasks = task.get("subtasks")
    for index, subtask in enumerate(subtasks if isinstance(subtasks, list) else ()):
        yield index, subtask if isinstance(subtask, dict) else {"title": subtask}


def _needs(task: Table) -> list[str]:
    given: object = next((task[key] for key in NEEDS if task.get(key)), [])
    return [_text(need) for need in (given if isinstance(given, list) else [given])]


def _needed_by_subtasks(task: Table, ids: Collection[str]) -> Iterator[str]:
    for _, subtask in _subtasks(task):
        if STATES.get(_status(subtask)) == "open":
            dotted_needs = (need.partition(".")[0] for need in _needs(subtask) if "." in need)
            yield from (need for need in dotted_needs if need in ids and need != _text(task["id"]))


def _described(title: str, task: Table, apart_from: Collection[object] = ()) -> str:
    """Return the title, and then each field that describes the work, under its name."""
    parts = [title]
    for key, value in task.items():
        text = "\n".join(f"- {_text(each)}" for each in value) if isinstance(value, list) else _text(value)
        if text and text != title and key not in BOOKKEEPING and key not in apart_from:
            parts.append(text if key == "description" else f"{snake_case(key).replace('_', ' ').capitalize()}:\n{text}")
    return "\n\n".join(filter(None, parts))


def _text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else tidy(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
