"""The part of a document that shows the whole program as it stands."""

from gatewright.api.decisions import budgets
from gatewright.api.decisions.attempts import team_policy
from gatewright.api.decisions.terms import Json, digest, integration_ref, moment
from gatewright.api.decisions.walk import Walk
from gatewright.core import events as ev
from gatewright.core.fold import apply
from gatewright.core.program import specs
from gatewright.core.program.board import Card
from gatewright.core.state import State


class Graph:
    def __init__(self, walk: Walk) -> None:
        self._walk = walk
        self._rehearsals: dict[object, State] = {}

    @property
    def head(self) -> str:
        board = self._walk.board
        return ("integration_ref_mismatch" in board.failures and board.head) or self._walk.state.candidate.commit

    def at(self, time: float, receipts: list[Json]) -> Json:
        walk, spec, board = self._walk, self._walk.state.spec, self._walk.board
        found = board.found or board.attachment
        assert found
        title, build, ref = board.title or _first_line(spec.goal) or spec.name, found.build, integration_ref(spec.name)
        return {
            "programId": spec.name,
            "title": title,
            "outcome": board.outcome or spec.goal or title,
            # Until an agent has written the plan, the goal is all the source that there is.
            "beadsRevision": f"sha256:{walk.source_digest}" if walk.source_digest else digest(spec.goal),
            "graphDigest": digest({task: card.task.needs for task, card in board.cards.items()}),
            "observedAt": moment(time),
            "budgets": budgets.of_program(walk.state, board),
            "phases": [self._phase(card) for card in board.cards.values()],
            "sourceIdentity": {
                "sourceCommit": walk.start.base,
                "sourceDigest": f"sha256:{build.on_disk}",
                "installedDigest": f"sha256:{build.loaded}",
                "schemaGeneration": f"sha256:{build.events}",
                "adapterDigest": f"sha256:{build.adapters}",
                "generationId": f"dirtyloops:{build.engine}",
                "parity": "current" if build.loaded == build.on_disk else "stale",
            },
            "repository": {
                "repositoryId": found.repository,
                "head": self.head,
                "gitCommonDir": found.common_dir,
                "symbolicRef": ref,
                "integrationRef": ref,
            },
            "receipts": receipts,
        }

    def _phase(self, card: Card) -> Json:
        walk, board, task = self._walk, self._walk.board, card.task
        own = walk.tasks[task.id].member.state if task.id in walk.tasks else self._rehearsed(card)
        assert own.spec.member
        blockers = [] if card.standing or card.is_done else board.blocked_by(card)
        is_held = card.skipped or (task.wanted == "held" and not card.standing)
        return {
            "phaseId": task.id,
            "title": task.title or _first_line(task.goal) or task.id,
            "beadsStatus": walk.statuses.get(task.id, task.status),
            "state": "integrated" if card.is_done else "blocked" if blockers or is_held else "ready",
            "dependencyIds": list(task.needs),
            "blockedBy": blockers,
            "blockerPath": board.blocker_path(card) if blockers else [],
            "policy": {
                "declaredPaths": list(task.paths),
                "admissionChecks": [check.command for check in own.shape.required_checks()],
                "requiredReviews": list(own.shape.required_reviews()),
                "teamPolicy": team_policy(own.spec.member.team),
            },
            "budgets": budgets.of_task(own),
        }

    def _rehearsed(self, card: Card) -> State:
        """The state in which the task's run would begin, or that of another with the same graph, checks and limits."""
        walk, task = self._walk, card.task
        orders = [order for order in card.orders if isinstance(order, ev.LimitsSet)]
        key = (specs.mould_key(task), walk.state.spec.config.team, task.checks, task.limits, *orders)
        if key not in self._rehearsals:
            started, *following = specs.opening(walk.state, walk.board, card, walk.start)
            assert isinstance(started, ev.RunStarted)
            self._rehearsals[key] = State(started)
            for event in (*following, *orders):
                apply(self._rehearsals[key], event)
        return self._rehearsals[key]


def _first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip("# ")
