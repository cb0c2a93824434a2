"""A run's name is a word. A task's is its program's name and its own id, with a dot between them."""

from typing import NamedTuple


class RunName(NamedTuple):
    head: str  # the run that an engine drives: this one, or a task's program
    task: str | None = None

    @classmethod
    def parse(cls, name: str) -> "RunName":
        """Split a name at its first dot. A task's id may have more, and no other name has any."""
        head, _, task = name.partition(".")
        return cls(head, task or None)

    @property
    def program(self) -> str | None:
        return self.head if self.task else None

    def __str__(self) -> str:
        return f"{self.head}.{self.task}" if self.task else self.head
