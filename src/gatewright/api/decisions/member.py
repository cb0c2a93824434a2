"""A task's run as far as its program has heard of it, and the names that its actions share."""

from gatewright.api.decisions import budgets
from gatewright.api.decisions.terms import Json, integration_ref, moment, thread
from gatewright.core.events import RunStarted
from gatewright.core.jobs import Candidate, Checked, RunCheck
from gatewright.core.state import State, Step


class Member:
    def __init__(self, program: State, started: RunStarted) -> None:
        assert program.board and started.spec.member
        self.program, self.board = program, program.board
        self.state = State(started)
        self.name, self.task = started.spec.name, started.spec.member.task
        self.ref = integration_ref(program.spec.name)

    @property
    def epoch(self) -> int:
        return self.board.card(self.task).epoch

    @property
    def thread(self) -> str:
        return thread(self.name)

    @property
    def program_thread(self) -> str:
        return thread(self.program.spec.name)

    @property
    def queue_thread(self) -> str:
        return thread(self.program.spec.name, "queue")

    def lease(self, at: float, seconds: float | None = None) -> Json:
        """Unless a nearer limit is given, it can run out when the task's minutes do."""
        if seconds is None:
            seconds = 60 * max(budgets.most(self.state, "minutes") - self.state.spent["minutes"], 0)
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
        """The evidence of each required check that the engine has run on its tree."""
        steps = (self.state.checks.get((candidate.tree, check)) for check in self.state.shape.required_checks())
        return [self.check(step) for step in steps if step]

    def check(self, step: Step) -> Json:
        assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
        label = f"{'passed' if step.outcome.passed else 'failed'}: {step.job.check.command}"
        return {"kind": "check", "id": f"{self.name}/{step.id}", "label": label, "digest": step.candidate.tree}
