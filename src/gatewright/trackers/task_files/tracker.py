"""`TaskFile` reads a task file of any format as a program's source, and marks its tasks as done."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.events.program_records import Backlog, Source, Task
from gatewright.graph.schema_errors import KeyPath
from gatewright.inputs.json_file import read_document
from gatewright.inputs.text_files import read_text
from gatewright.text import shown
from gatewright.trackers.base import CommittedTracker, file_fingerprint
from gatewright.trackers.plan_file import read_plan
from gatewright.trackers.task_files import specs
from gatewright.trackers.task_files.checklist import read_checklist
from gatewright.trackers.task_files.json_lists import read_json_list
from gatewright.trackers.task_files.reading import Item, Reading
from gatewright.trackers.task_settings import link_faults, refuse_any

LIKE_JSON = re.compile(r"\s*(\{\s*\"|\[\s*\{)")
GOAL_KEY = re.compile(r"(?m)(^[ -]*|[{,]\s*)[\"']?goal[\"']? *[:=]")
BOM = "\ufeff"
Marks = dict[tuple[str, str], tuple[Item, str]]  # each item and the text of its mark, by its task's id and its name


def read_tasks(path: Path, root: Path) -> tuple[Source, Backlog]:
    """Read the file that `--plan` names, which is a plan or a task file."""
    if not (text := read_text(path)).strip():
        raise GatewrightError(f"{path} is empty.", "List the tasks in it, or check that it is the file you meant.")
    if reading := _recognised(text, path, _tag_in_use(path)):
        if not any(entry.wanted == "yes" for entry in reading.entries):
            raise GatewrightError(f"There is nothing to do in {path}.", f"It is read as {_summary(reading)}.")
        source = Source("task-file", str(path), tag=reading.tag, reading=_summary(reading))
        return source, TaskFile(path, root, reading.tag).read()
    if path.suffix.lower() in (".md", ".markdown") or not GOAL_KEY.search(text):
        raise _unknown_shape(path)
    return Source("plan", str(path)), read_plan(path)


class TaskFile(CommittedTracker):
    def __init__(self, file: Path, root: Path, tag: str = "") -> None:
        self._given, self._file, self._root, self._tag = file, file.resolve(), root.resolve(), tag
        self.path = os.path.relpath(self._file, self._root)

    def read(self) -> Backlog:
        if not (reading := _recognised(read_text(self._given), self._given, self._tag)):
            raise _unknown_shape(self._given)
        name = specs.name_in(self._root, self._file)
        return Backlog(
            title=reading.title or name,
            outcome=reading.title or name,
            tasks=_tasks(reading, self._given),
            background=specs.background(name, reading),
            documents=specs.documents(self._file, self._root, reading),
        )

    def fingerprint(self) -> object:
        return file_fingerprint(self._given)

    def with_task_closed(self, content: bytes, task: Task, reason: str) -> bytes:
        # An item that has been added or reworded since the task was built is not among the task's, and stays open.
        built = {(task.id, name) for name in task.items}
        return self._edited(content, lambda key, item, done: done if key in built and item.state == "open" else None)

    def with_tasks_of(self, content: bytes, other: bytes, tasks: Collection[str]) -> bytes:
        theirs = {key: mark for key, (_, mark) in self._marks(other)[0].items() if key[0] in tasks}
        return self._edited(content, lambda key, *_: theirs.get(key))

    def _edited(self, content: bytes, new_mark: Callable[[tuple[str, str], Item, str], str | None]) -> bytes:
        """Return the file with the marks for which `new_mark` gives a text replaced."""
        marks, done = self._marks(content)
        edits = [(item.mark, new) for key, (item, _) in marks.items() if (new := new_mark(key, item, done)) is not None]
        if not edits:
            return content
        bom, text, encoding = _decoded(content)
        parts, position = [bom], 0
        for (start, end), new in sorted(edits):
            parts += [text[position:start], new]
            position = end
        return "".join([*parts, text[position:]]).encode(encoding)

    def _marks(self, content: bytes) -> tuple[Marks, str]:
        """Return the marks in a committed version of the file, and the mark for done. An unreadable one has none."""
        with suppress(GatewrightError, UnicodeDecodeError):
            _, text, _ = _decoded(content)
            # Lines end as they do for `read`, and every character keeps its position.
            if reading := _recognised(text.replace("\r\n", " \n").replace("\r", "\n"), self._given, self._tag):
                items = ((entry.id, *named) for entry in reading.entries for named in entry.named_items().items())
                return {(task, name): (item, text[slice(*item.mark)]) for task, name, item in items}, reading.done_mark
        return {}, ""


def _decoded(content: bytes) -> tuple[str, str, str]:
    """Return the byte order mark, the text after it, and the encoding that turns them back into the same bytes."""
    encoding = json.detect_encoding(content).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        encoding += "-le" if content.startswith(b"\xff") else "-be"
    text = content.decode(encoding)
    return (BOM, text[1:], encoding) if text.startswith(BOM) else ("", text, encoding)


@lru_cache(maxsize=4)
def _recognised(text: str, path: Path, tag: str) -> Reading | None:
    """Read the text as the format that it looks like. It is cached, since each landing reads it several times."""
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml", ".toml"):
        return None  # a plan, whose goals may well hold checkboxes
    if suffix == ".json" or LIKE_JSON.match(text):
        return read_json_list(text, str(path), tag)
    return read_checklist(text, str(path))


def _tag_in_use(path: Path) -> str:
    """Return the tag that Task Master was last switched to."""
    state = path.parent.parent / "state.json"
    if state.parent.name != ".taskmaster" or not state.is_file():
        return ""
    match read_document(state):
        case {"currentTag": str(tag)}:
            return tag
    return ""


def _tasks(reading: Reading, path: Path) -> tuple[Task, ...]:
    entries, needs = reading.entries, list(_needs(reading))

    def place(at: KeyPath) -> tuple[str, KeyPath]:
        entry = entries[int(at[0])]
        return f"{path}:{entry.line}: task {shown(entry.id)}: ", tuple(
            "dependencies" if key == "needs" else key for key in at[1:]
        )

    refuse_any(link_faults([(entry.id, own) for entry, own in zip(entries, needs, strict=True)]), place)
    return tuple(
        Task(
            id=entry.id,
            goal=entry.title if entry.wanted == "done" else entry.goal,
            title=entry.title,
            needs=own,
            status=entry.status,
            wanted=entry.wanted,
            items=tuple(name for name, item in entry.named_items().items() if item.state == "open"),
        )
        for entry, own in zip(entries, needs, strict=True)
    )


def _needs(reading: Reading) -> Iterator[tuple[str, ...]]:
    """Yield what each entry needs. A finished one needs nothing, and has no part in the order of the others."""
    last: tuple[str, ...] = ()  # the unfinished entries so far that no later one comes after
    for entry in reading.entries:
        if entry.wanted == "done":
            yield ()
        elif entry.needs is None:
            yield last
            last = (entry.id,)
        else:
            yield tuple(dict.fromkeys(entry.needs))
            last += (entry.id,)


def _summary(reading: Reading) -> str:
    counts = Counter(item.state for entry in reading.entries for item in entry.items)
    left = f", {counts['left']:,} left as optional, deferred or dropped" if counts["left"] else ""
    return f"{reading.format}, with {counts['open']:,} open and {counts['finished']:,} finished items{left}"


def _unknown_shape(path: Path) -> GatewrightError:
    return GatewrightError(
        f"{path} has no tasks in a known shape: checkboxes (- [ ]) in Markdown, Task Master's or Ralph's JSON, "
        "or a plan whose tasks each have an id and a goal.",
        "To have agents make the tasks from it, give it with --brief in place of --plan.",
    )
