"""This module finds the decisions about a task's finished work: it is handed in, queued, and lands or not."""

from collections.abc import Iterator
from dataclasses import replace

from msgspec import json, to_builtins

from gatewright.core import evidence
from gatewright.core.state import Step
from gatewright.events import events as ev, jobs
from gatewright.events.jobs import Candidate
from gatewright.events.program_records import QueueSlot
from gatewright.journal.store import Entry
from gatewright.programs.decision_log.terms import Decision, Json, Member, effect, hex_digest
from gatewright.programs.queue import landing_of

Finding = tuple[str, str, Json]  # its id, its message and its evidence


class Admissions:
    def __init__(self, member: Member) -> None:
        self._member = member
        self._callback: Json = {}  # the latest
        self._admission: Json = {}
        self._onto: str | None = None  # while it has a place
        self._is_pending = False  # the admission has had no answer
        self._sealed: dict[str, str] = {}
        self._land_engine = 0
        self._unclosed: Step | None = None
        self._is_overdue = False

    def after(self, entry: Entry) -> Iterator[Decision]:
        own = self._member.state
        match entry.event:
            case ev.Queued(candidate):
                yield from self._call_back(entry, candidate, "approved", "has passed its checks and reviews")
            case ev.Placed(slot):
                if slot and slot.onto != self._onto:
                    yield self._request(entry, slot)
                self._onto = slot.onto if slot else None
            case ev.StepStarted(job=jobs.Land()):
                self._land_engine = self._member.program.engines
            case ev.StepFinished(step) if landing_of(own).queued:
                yield from self._stepped(own.ledger.steps[step])
            case ev.Routed() if self._is_pending and not landing_of(own).queued:
                titles = [item.title for arrival in entry.event.arrivals for item in arrival.feedback]
                yield self._blocked(("sent_back", "; ".join(titles) or "A person has a note for its builder", {}))
            case ev.Ended(outcome, reason) if not own.landing.history:
                is_unchanged = outcome == "succeeded" and own.candidate.is_empty
                disposition = "approved" if is_unchanged else "cancelled" if outcome == "cancelled" else "failed"
                yield from self._call_back(entry, own.candidate, disposition, f"has ended. {reason}".rstrip("."))
        if not landing_of(own).queued:
            self._onto, self._is_pending = None, False

    def closed(self) -> Iterator[Decision]:
        if not (step := self._unclosed):
            return
        assert isinstance(step.job, jobs.Land)
        member, commit, self._unclosed = self._member, step.job.commit, None
        facts = [{"kind": "commit", "id": commit}, {"kind": "receipt", "id": commit}, *member.checks(step.candidate)]
        if step.job.is_carried and (batch := step.job.receipt.batch):
            ran = {"kind": "check", "id": batch.runs[-1], "digest": batch.tree}
            facts += [{**ran, "label": f"passed on its batch: {check.command}"} for check in batch.checks]
        action = {"kind": "admission_complete", **self._landing(step.job), "beadsClosed": True, "evidence": facts}
        reason = f"Task {member.task} has landed as {commit[:10]}, and is closed."
        yield Decision(reason, "admission_complete", action, receipt=json.decode(json.encode(step.job.receipt)))

    def left_open(self, why: str) -> Iterator[Decision]:
        """Say that the task could not be closed. It is said once, however often closing is tried again."""
        if not self._unclosed or self._is_overdue:
            return
        land, self._is_overdue = self._unclosed.job, True
        assert isinstance(land, jobs.Land)
        blocked = self._blocked(("task_not_closed", why, {}))
        assert blocked.action
        reason = f"Task {self._member.task} has landed as {land.commit[:10]}, and is still open in Beads."
        yield replace(blocked, reason=reason, action=blocked.action | self._landing(land))

    def _call_back(self, entry: Entry, candidate: Candidate, disposition: str, news: str) -> Iterator[Decision]:
        member = self._member
        agents = [step for step in member.state.ledger.steps.values() if isinstance(step.job, jobs.RunAgent)]
        self._callback = {
            "phaseCallbackId": f"phase-callback:{member.name}:{entry.position}",
            "phaseId": member.task,
            "phaseCoordinatorThreadId": member.thread,
            "programCoordinatorThreadId": member.program_thread,
            "sourceThreadId": member.thread,
            "nonce": self._nonce(entry),
            "ownerResultIds": [member.result_id(step) for step in agents],
            "candidateCommit": candidate.commit,
            "disposition": disposition,
            "evidence": [{"kind": "commit", "id": candidate.commit}, *member.checks(candidate)],
        }
        reason = f"Task {member.task} {news}."
        if not agents:  # a callback has to name a result
            yield Decision(reason)
            return
        yield effect(reason, "deliver_phase_callback", **self._callback)
        noted = f"The program records that task {member.task} is {disposition}."
        yield effect(noted, "acknowledge_phase_callback", **self._callback)

    def _request(self, entry: Entry, slot: QueueSlot) -> Decision:
        member, callback = self._member, self._callback
        shared = {
            "phaseId": member.task,
            "integrationCoordinatorThreadId": member.queue_thread,
            "integrationRef": member.ref,
            "expectedParent": slot.onto,
            "candidateCommit": callback["candidateCommit"],
        }
        admission_id = f"admission:{member.name}:{entry.position}"
        self._admission, self._is_pending = {"admissionId": admission_id, **shared, "beadsTaskId": member.task}, True
        which = ", which has yet to land" if slot.onto != member.head.candidate.commit else ""
        return effect(
            f"Task {member.task} has a place in the landing queue, on {slot.onto[:10]}{which}.",
            "deliver_integration_admission_request",
            integrationAdmissionRequestId=f"integration-admission-request:{member.name}:{entry.position}",
            **shared,
            programCoordinatorThreadId=member.program_thread,
            sourceThreadId=member.program_thread,
            phaseCallbackId=callback["phaseCallbackId"],
            phaseCallbackNonce=callback["nonce"],
            **member.lease(entry.at),
            integrationAdmissionNonce=self._nonce(entry),
        )

    def _stepped(self, step: Step) -> Iterator[Decision]:
        if isinstance(step.outcome, jobs.Sealed):
            self._sealed[step.candidate.commit] = step.outcome.commit
        elif isinstance(step.outcome, jobs.Landed):
            self._unclosed, self._is_pending = step, False
        elif finding := self._finding(step):
            yield self._blocked(finding, self._sealed.get(step.candidate.commit))

    def _finding(self, step: Step) -> Finding | None:
        own = self._member.state
        match step.job, step.outcome:
            case _, jobs.Rebased(candidate) if candidate.conflicts:
                return "conflict", "It conflicts with the work ahead of it", {"paths": list(candidate.conflicts)}
            case jobs.RunCheck(_, "evidence"), jobs.Checked(refused_by=hook, output=output) if hook:
                return _hook_refused(hook, output)
            case jobs.RunCheck(check, "evidence"), jobs.Checked(False) if check in own.shape.required_checks():
                return "check_failed", f"`{check.command}` {evidence.describe(own, step)}", self._member.check(step)
            case _, jobs.HookRefused(hook, output):
                return _hook_refused(hook, output)
            case _, jobs.Blocked(problem):
                return "landing_blocked", problem, {}
            case jobs.Land(receipt) as job, jobs.Abandoned() if self._land_engine == self._member.program.engines:
                if job.is_carried:  # only the last task of its batch has the reason
                    return "landing_blocked", "Its batch could not land", {}
                return "integration_head_moved", "The branch has moved", {"expectedParent": receipt.parent}
        return None

    def _blocked(self, finding: Finding, prepared: str | None = None) -> Decision:
        name, message, facts = finding
        self._is_pending = False
        action = {
            "kind": "admission_blocked",
            **self._admission,
            "preparedCommit": prepared,
            "refUpdated": False,
            "beadsClosed": False,
            "finding": {"id": name, "message": message, **({"evidence": facts} if facts else {})},
        }
        return Decision(f"Task {self._member.task} cannot land as it is. {message}", "admission_blocked", action)

    def _landing(self, land: jobs.Land) -> Json:
        moved = {"expectedParent": land.receipt.parent, "preparedCommit": land.commit, "refUpdated": True}
        return self._admission | moved

    def _nonce(self, entry: Entry) -> str:
        return f"nonce:{hex_digest([self._member.name, entry.position, entry.at, to_builtins(entry.event)])}"


def _hook_refused(hook: str, output: str) -> Finding:
    return "hook_refused", f"The {hook} hook refused the commit", {"hook": hook, "output": output}
