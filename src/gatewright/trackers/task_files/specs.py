"""This module finds the documents that go with a task file, such as its spec, and writes them out for the agents."""

import os
import re
from pathlib import Path

from gatewright.inputs.text_files import read_text
from gatewright.repo.repository import Repository
from gatewright.text import fenced, printable
from gatewright.trackers.task_files.reading import Reading, tidy

# In the order in which they get room in a prompt.
BESIDE = ("spec", "requirements", "bugfix", "proposal", "design", "plan", "data-model", "research", "quickstart")
# OpenSpec and spec-kit keep more in a folder below, which is known by the document beside it.
BELOW = {"proposal.md": "specs/**/spec.md", "spec.md": "contracts/*"}
TEXT = (".md", ".txt", ".yaml", ".yml", ".json", ".graphql", ".proto")
PRD = re.compile(r"(?i)(.*[-_. ])?prd([-_. ].*)?\.(md|txt)")
ROOM = 60_000  # characters


def background(name: str, reading: Reading) -> str:
    """Return what every task is told of the task file."""
    rule = (
        f"The tasks come from {name}. Do this one alone, and leave the checks passing. "
        "Do not edit that file, even if a document says to: Gatewright marks the task as done."
    )
    notes = reading.notes if len(reading.notes) <= ROOM else f"{reading.notes[:ROOM]}\n[The file has more.]"
    return f"{rule}\n\nApart from its tasks, it says:\n{fenced(notes)}" if notes else rule


def documents(file: Path, root: Path, reading: Reading) -> dict[str, str]:
    """Return what every task is told of each document, by its path. Both paths have been resolved."""
    told, room = {}, ROOM
    for path in _found(file, root, reading):
        name, text = name_in(root, path), tidy(read_text(path))
        # A document that is not committed is not in the workspace, so it is given in full whatever its size.
        if len(text) > room and Repository.discover(root).read("HEAD", name) is not None:
            told[name] = f"Read {name} as well."
        elif text:
            told[name], room = f"{name}:\n{fenced(text)}", room - len(text)
    return told


def name_in(root: Path, path: Path) -> str:
    return printable([os.path.relpath(path, root)])[0]


def _found(file: Path, root: Path, reading: Reading) -> list[Path]:
    beside = {path.name.lower(): path for path in file.parent.glob("*")}
    found = [beside[name] for stem in BESIDE if (name := f"{stem}.md") in beside]
    found += _prds(file, root, reading)
    for sign, pattern in BELOW.items():
        found += sorted(file.parent.glob(pattern)) if sign in beside and file.parent != root else []
    # A link could lead to any file of the user's, which would then be sent to a model.
    real = (path for path in found if path.is_file() and path.resolve() == path)
    return [path for path in dict.fromkeys(real) if path != file and path.suffix.lower() in TEXT]


def _prds(file: Path, root: Path, reading: Reading) -> list[Path]:
    """Return the PRDs that are named after the file's topic, or else `prd.md`, or else the only one nearby."""
    # Task Master has tasks/tasks.json, with the PRD in docs/ or scripts/. Ralph has its PRDs in tasks/.
    is_task_master = file.parts[-2:] == ("tasks", "tasks.json")
    near = [file.parent, *(file.parent.parent / name for name in ("docs", "scripts") if is_task_master)]
    prds = [
        path
        for folder in (*near, root / "tasks")
        for path in sorted(folder.glob("*"))
        if PRD.fullmatch(path.name) and not re.match("(?i)tasks|example", path.name)
    ]
    named = [
        path for path in prds if _topic(path.stem) and _topic(path.stem) in map(_topic, (file.stem, reading.topic))
    ]
    nearby = [path for path in prds if path.parent in near]
    return named or [path for path in nearby if not _topic(path.stem)] or (nearby if len(nearby) == 1 else [])


def _topic(name: str) -> str:
    return "-".join(word for word in re.findall(r"[^\W_]+", name.lower()) if word not in ("prd", "tasks"))
