"""This module finds the decisions about a task's agents: their workspaces, launches, stops and results."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec import to_builtins

from gatewright.core import evidence
from gatewright.core.reviews import follow_up
from gatewright.core.state import Step
from gatewright.events import events as ev
from gatewright.events.config import Team
from gatewright.events.jobs import Abandoned, RunAgent, Worked
from gatewright.journal.store import Entry
from gatewright.programs.decision_log import terms
from gatewright.programs.decision_log.terms import Decision, Json, Member, digest, effect, thread
from gatewright.programs.task_status import ci_state

VERDICTS = {"pass": "approved", "fail": "rejected"}
TOLD = {
    "succeeded": "has finished",
    "failed": "has failed",
    "cancelled": "was stopped",
    "t3_restart_interrupted": "was cut short when its engine died",
    "launch_rejected": "could not start",
}


@dataclass
class Attempt:
    engine: int  # which of the program's started it
    lease: Json
    launch: Json = field(default_factory=dict)  # empty until its workspace is ready
    has_replied: bool = False


def team_policy(team: Team) -> Json:
    policy: Json = {"mode": team.mode}
    if team.mode != "solo":
        policy |= {"maxHelpers": team.max_helpers, "maxConcurrent": team.max_concurrent, "maxDepth": team.max_depth}
    if team.mode == "layered_hybrid":
        policy |= {"maxRounds": team.max_rounds, "criteria": list(team.criteria)}
    return policy


class Attempts:
    def __init__(self, member: Member, prompt: Callable[[str, int], str]) -> None:
        self._member = member
        self._prompt = prompt
        self._open: dict[int, Attempt] = {}

    def after(self, entry: Entry) -> Iterator[Decision]:
        member = self._member
        match event := entry.event:
            case ev.StepStarted(step, job=RunAgent()):
                self._open[step] = Attempt(member.program.engines, member.lease(entry.at))
            case ev.Prepared(step):
                self._open[step].lease = member.lease(entry.at, event.seconds)
                yield from self._launched(member.state.ledger.steps[step], self._open[step], event)
            case ev.Replied(step):
                self._open[step].has_replied = True
            case ev.StepFinished(step) if step in self._open:
                yield from self._ended(member.state.ledger.steps[step], self._open.pop(step))

    def _launched(self, step: Step, attempt: Attempt, prepared: ev.Prepared) -> Iterator[Decision]:
        member, own = self._member, self._member.state
        assert own.spec.member and isinstance(step.job, RunAgent)
        owner, prompt = thread(member.name, step.label), self._prompt(member.name, step.id)
        bound = {"phaseId": member.task, "ownerThreadId": owner, "permit": self._permit(step, attempt, prepared)}
        policy = team_policy(own.spec.member.team)
        attempt.launch = bound | {"attemptId": member.attempt_id(step), "prompt": prompt, "teamPolicy": policy}
        yield effect(f"A workspace is ready for {self._who(step)}.", "bind_prepared_worktree", **bound)
        reason = f"The engine launches {self._who(step)} with {step.job.harness}."
        if not self._is_review(step):
            yield effect(reason, "launch_owner_attempt", **attempt.launch)
            return
        yield effect(
            reason,
            "launch_review_owner",
            phaseId=member.task,
            attemptId=member.attempt_id(step),
            reviewOwnerThreadId=owner,
            candidateId=step.candidate.commit,
            **self._review(step),
            prompt=prompt,
        )

    def _permit(self, step: Step, attempt: Attempt, prepared: ev.Prepared) -> Json:
        member, own = self._member, self._member.state
        assert member.program.found
        return {
            "programId": member.head.spec.name,
            "phaseId": member.task,
            "phaseCoordinatorThreadId": member.thread,
            **attempt.lease,
            "repositoryIdentity": member.program.found.repository,
            "repositoryRoot": own.spec.checkout,
            "gitCommonDir": member.program.found.common_dir,
            "realPath": prepared.path,
            "expectedIntegrationHead": step.candidate.base,
            "integrationRef": member.ref,
            "budgetIdentity": digest(terms.of_task(own)),
            "symbolicBranch": prepared.branch.removeprefix("refs/heads/"),
            "startingCommit": prepared.commit,
            "clean": True,
            "declaredPaths": list(dict.fromkeys(own.spec.allow)),
        }

    def _ended(self, step: Step, attempt: Attempt) -> Iterator[Decision]:
        member, kind = self._member, self._terminal_kind(step, attempt)
        if kind == "cancelled" and attempt.launch:
            yield effect(f"The engine has stopped {self._who(step)}.", "cancel_owner_attempt", **attempt.launch)
        made = step.outcome.candidate if isinstance(step.outcome, Worked) else None
        result: Json = {
            "ownerResultId": member.result_id(step),
            "programId": member.head.spec.name,
            "phaseId": member.task,
            "phaseCoordinatorThreadId": member.thread,
            "ownerThreadId": thread(member.name, step.label),
            "attemptId": member.attempt_id(step),
            "ownerKind": "review" if self._is_review(step) else "implementation",
            "terminalKind": kind,
            "resultDigest": digest(to_builtins(step.outcome)),
            "evidence": [
                *([{"kind": "log", "id": f"{member.name}/{step.id}"}] if attempt.launch else []),
                *([{"kind": "commit", "id": made.commit}] if made else []),
            ],
        }
        if kind == "succeeded" and (judgement := self._judgement(step)):
            result["reviewDecision"] = judgement
        reason = f"The attempt of {self._who(step)} {TOLD[kind]}."
        yield effect(reason, "acknowledge_owner_result", phaseId=member.task, ownerResult=result, **attempt.lease)

    def _terminal_kind(self, step: Step, attempt: Attempt) -> str:
        ending = step.reply.ending if step.reply else None
        if ending == "interrupted" or isinstance(step.outcome, Abandoned):
            is_orphan = attempt.engine != self._member.program.engines and not attempt.has_replied
            return "t3_restart_interrupted" if is_orphan else "cancelled"
        if not step.spent["dispatches"]:
            return "launch_rejected"
        return "succeeded" if ending == "finished" else "failed"

    def _judgement(self, step: Step) -> Json | None:
        own, reply = self._member.state, step.reply
        if not (self._is_review(step) and reply and reply.verdict in VERDICTS) or evidence.malformation(own, step):
            return None
        return self._review(step) | {
            "verdict": VERDICTS[reply.verdict],
            "findings": [{"id": finding.id, "message": finding.message} for finding in reply.findings],
            "ciState": ci_state(own, step.candidate),
            "evidence": self._member.checks(step.candidate),
        }

    def _review(self, step: Step) -> Json:
        return {
            "reviewId": f"review:{self._member.name}:{step.id}",
            "candidateCommit": step.candidate.commit,
            "reviewKind": "focused" if follow_up(self._member.state, step) else "broad",
        }

    def _is_review(self, step: Step) -> bool:
        return self._member.state.shape.agents[step.node].is_critic

    def _who(self, step: Step) -> str:
        return f"{step.label} of task {self._member.task}"
