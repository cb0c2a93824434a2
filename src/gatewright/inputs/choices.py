"""A file of named multiple-choice questions, in the form that a choice server takes."""

from dataclasses import dataclass
from typing import Any, Literal

import msgspec

from gatewright.errors import GatewrightError
from gatewright.graph.faults import Fault, find_faults
from gatewright.graph.wording import did_you_mean, listed, shown
from gatewright.inputs.source import Source, refuse


class Choice(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    type: Literal["choice"]
    instructions: Any = None
    criteria: dict[str, Any]  # each label, and when it applies

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(self.criteria)


@dataclass(frozen=True)
class Choices:
    place: str
    by_name: dict[str, Any]

    def pick(self, name: str, asked_at: str) -> Choice:
        """Only a question that is asked is checked, since a file may hold other kinds for other programs."""
        if name not in self.by_name:
            known = f"In {self.place} there is {listed(map(shown, self.by_name))}."
            raise GatewrightError(
                f"{asked_at}: there is no question {shown(name)}.",
                f"{did_you_mean(name, self.by_name)} {known}".strip(),
            )
        value = self.by_name[name]
        refuse(self.place, find_faults(value, Choice) or _unusable_labels(value["criteria"]), (name,))
        return msgspec.convert(value, Choice)


def read_choices(source: Source) -> Choices:
    document = source.json()
    if not isinstance(document, dict) or not document or document.get("type") == "choice":
        raise GatewrightError(
            f"{source.name} is not an object of named questions.",
            'Write it as {"manager": {"type": "choice", "instructions": "...", "criteria": {"LABEL": "..."}}}.',
        )
    return Choices(source.name, document)


def _unusable_labels(criteria: dict[str, Any]) -> list[Fault]:
    if len(criteria) < 2:
        return [Fault(("criteria",), "has fewer than two labels", "Give each label, and when it applies.")]
    return [
        Fault(("criteria",), f"has the label {shown(label)}", "Use visible characters, with no space at either end.")
        for label in criteria
        if not label or label != label.strip() or not label.isprintable()
    ]
