"""A `Reading` is what a task file says, in terms that are the same for every format."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

# An item is left when it is unfinished and not to be done now, as an optional or a deferred one is.
ItemState = Literal["open", "finished", "left"]
LONGEST_SLUG = 24  # so that two of them fit in a task's id in any script


@dataclass(frozen=True)
class Item:
    """An item is one thing that can be marked as done: a checkbox, a task, a subtask or a story."""

    name: str
    state: ItemState
    mark: tuple[int, int]  # the span of the text that says whether it is done


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An entry is the items that are built and landed together, as one task."""

    id: str
    title: str
    goal: str  # what is left to do
    items: tuple[Item, ...]
    line: int
    status: str  # in the file's own word
    wanted: Literal["yes", "done", "held"]
    needs: tuple[str, ...] | None = None  # None puts it after all the entries before it

    def named_items(self) -> dict[str, Item]:
        """Return the items by names that find them again after the file has been edited."""
        return dict(zip(told_apart((item.name for item in self.items), " #"), self.items, strict=True))


@dataclass(frozen=True, kw_only=True)
class Reading:
    format: str  # in words
    entries: tuple[Entry, ...]
    done_mark: str
    title: str = ""
    notes: str = ""  # what the file says outside its entries
    tag: str = ""  # the list that was read, in a file that has several
    topic: str = ""  # a name that its PRD may share


def told_apart(names: Iterable[str], joint: str) -> Iterator[str]:
    """Yield the names, with a number after each that has come before."""
    taken: set[str] = set()
    counts: Counter[str] = Counter()
    for name in names:
        unique = name
        while unique.casefold() in taken:
            counts[name.casefold()] += 1
            unique = f"{name}{joint}{counts[name.casefold()] + 1}"
        taken.add(unique.casefold())
        yield unique


def slug(text: str) -> str:
    """Return the text's first words in a form that can be a task's id."""
    words = "-".join(re.findall(r"\d+(?:\.\d+)+|[^\W_]+", text.lower()))
    return (words if len(words) <= LONGEST_SLUG else words[:LONGEST_SLUG].rsplit("-", 1)[0]).strip(".") or "task"


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\0", "").strip()


def tidy_line(text: str) -> str:
    return " ".join(tidy(text).split())
