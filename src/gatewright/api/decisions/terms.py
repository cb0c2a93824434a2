"""What every part of a document is written in."""

import hashlib
import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from gatewright.core.events import Refused

Json = dict[str, Any]
Code = Literal[
    "graph_snapshot",
    "recertification_required",
    "mutable_phase",
    "admission_complete",
    "admission_blocked",
    "budget_exhausted",
]


class UnsayableError(Exception):
    """No valid document would be true."""


@dataclass(frozen=True)
class Decision:
    """A document, less what the program's state adds to it."""

    reason: str
    code: Code = "graph_snapshot"
    action: Json | None = None  # None waits
    is_command: bool = False
    refusal: Refused | None = None
    receipt: Json | None = None


def effect(reason: str, kind: str, **fields: object) -> Decision:
    return Decision(reason, "mutable_phase", {"kind": kind, **fields})


def hex_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def digest(value: object) -> str:
    return f"sha256:{hex_digest(value)}"


def moment(at: float) -> str:
    try:
        return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    except (OverflowError, ValueError, OSError):
        raise UnsayableError("a time limit runs out after the year 9999, where the schema's dates end") from None


def thread(run: str, part: str = "") -> str:
    """Coordinators are code, so each is named after the run whose events it writes."""
    return f"thread:{run}:{part}" if part else f"thread:{run}"


def integration_ref(program: str) -> str:
    return f"refs/heads/gatewright/{program}"
