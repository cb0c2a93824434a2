"""This module has the values that every part of a document is written in."""

import hashlib
import json
import math
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from gatewright.core import limits
from gatewright.core.state import State, Step
from gatewright.events.events import Refused
from gatewright.events.jobs import Candidate, Checked, RunAgent, RunCheck
from gatewright.graph.document import Measure
from gatewright.programs import budgets
from gatewright.programs.state import ProgramState, the_program

Json = dict[str, Any]
Code = Literal[
    "graph_snapshot",
    "recertification_required",
    "mutable_phase",
    "admission_complete",
    "admission_blocked",
    "budget_exhausted",
]
NAMES = {
    "threads": "activeThreads",
    "helpers": "nativeHelpers",
    "helper_depth": "helperDepth",
    "turns": "providerTurns",
    "tokens": "tokens",
    "usd": "costMilliUsd",
    "minutes": "wallClockMinutes",
    "actions": "actions",
    "worktrees": "concurrentWorktrees",
    "cpu_ms": "cpuMillis",
    "memory_mib": "memoryMiB",
    "disk_mib": "diskMiB",
    "repairs": "repairs",
    "retries": "retries",
}
OF_A_TASK = ("dispatches", "minutes", "tokens")  # the limits behind its budgets that can be 0


class UnsayableError(Exception):
    """No valid document would be true."""


@dataclass(frozen=True)
class Decision:
    """A decision is a document, less what the program's state adds to it."""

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
    """Return a coordinator's name. Coordinators are code, so each is named after the run whose events it writes."""
    return f"thread:{run}:{part}" if part else f"thread:{run}"


def integration_ref(program: str) -> str:
    return f"refs/heads/gatewright/{program}"


# The limits that the engine enforces, under the schema's names and in its whole numbers


def of_program(state: State, program: ProgramState) -> Json:
    bounds = budgets.bounds(state, program)
    return {name: _budget(state, key, bounds[key].spent, bounds[key].limit) for key, name in NAMES.items()}


def of_task(own: State) -> Json:
    # Each attempt is a dispatch, so that limit binds them even where they have none of their own.
    caps = [bound.limit for bound in [limits.attempts(own)] if bound]
    attempts = sum(step.spent["dispatches"] for step in own.ledger.steps.values() if isinstance(step.job, RunAgent))
    return {
        "attempts": _budget(own, "attempts", attempts, min([*caps, most(own, "dispatches")])),
        "wallClockMinutes": _budget(own, "minutes", own.ledger.spent["minutes"], most(own, "minutes")),
        "tokens": _budget(own, "tokens", own.ledger.spent["tokens"], most(own, "tokens")),
    }


def most(own: State, measure: Measure) -> float:
    limit = limits.worst_case(own, measure)
    assert limit is not None, "a task has a default for each"
    return limit


def require_limit(run: str, key: str, limit: object) -> None:
    if limit == 0:
        raise UnsayableError(f"{run} has had a limit of 0 on {key}, and the schema's least is 1")


def _budget(state: State, key: str, spent: float, limit: float) -> Json:
    require_limit(state.spec.name, key, limit)
    scale = 1000 if key == "usd" else 1
    # Rounded so that `used` reaches `limit` exactly when the budget is used up.
    whole = math.ceil if spent >= limit else math.floor
    return {"used": whole(round(spent * scale, 6)), "limit": math.ceil(round(limit * scale, 6))}


# A task's run as far as its program has heard of it, and the names that its actions share


class Member:
    def __init__(self, head: State, state: State) -> None:
        assert state.spec.member
        self.head, self.program = head, the_program(head)
        self.state = state
        self.name, self.task = state.spec.name, state.spec.member.task
        self.ref = integration_ref(head.spec.name)

    @property
    def epoch(self) -> int:
        return self.program.task_state(self.task).epoch

    @property
    def thread(self) -> str:
        return thread(self.name)

    @property
    def program_thread(self) -> str:
        return thread(self.head.spec.name)

    @property
    def queue_thread(self) -> str:
        return thread(self.head.spec.name, "queue")

    def lease(self, at: float, seconds: float | None = None) -> Json:
        """Return a lease. Unless a nearer limit is given, it can run out when the task's minutes do."""
        if seconds is None:
            seconds = 60 * max(most(self.state, "minutes") - self.state.ledger.spent["minutes"], 0)
        return {
            "leaseId": f"lease:{self.name}:{self.epoch}",
            "leaseEpoch": self.epoch,
            "expiresAt": moment(at + seconds),
        }

    def attempt_id(self, step: Step) -> str:
        return f"attempt:{self.name}:{step.id}"

    def result_id(self, step: Step) -> str:
        return f"owner-result:{self.attempt_id(step)}"

    def checks(self, candidate: Candidate) -> list[Json]:
        """Return the evidence of each required check that the engine has run on its tree."""
        steps = (
            self.state.evidence.checks.get((candidate.tree, check)) for check in self.state.shape.required_checks()
        )
        return [self.check(step) for step in steps if step]

    def check(self, step: Step) -> Json:
        assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
        label = f"{'passed' if step.outcome.passed else 'failed'}: {step.job.check.command}"
        return {"kind": "check", "id": f"{self.name}/{step.id}", "label": label, "digest": step.candidate.tree}
