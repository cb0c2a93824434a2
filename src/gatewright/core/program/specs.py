"""What a task's run starts with."""

import json

from msgspec import json as codec
from msgspec.structs import asdict, replace

from gatewright.core import events as ev
from gatewright.core.config import Config, Limits
from gatewright.core.jobs import Candidate
from gatewright.core.program import orders, teams
from gatewright.core.program.backlog import Task
from gatewright.core.program.board import Board, Card
from gatewright.core.program.records import GOAL
from gatewright.core.records import Membership, Spec
from gatewright.core.state import State
from gatewright.graph.schema import to_graph

TASK_TOKENS = 10**9  # too wide to stop honest work
OF_ANY_RUN = ("usd", "dispatches", "minutes", "tokens", "turns", *orders.SHARED)


def run_name(program: str, task: str) -> str:
    return f"{program}.{task}"


def mould_key(task: Task) -> str:
    """Tasks that differ in nothing else share a mould."""
    return codec.encode([task.graph, task.harness, task.team]).decode()


def opening(state: State, board: Board, card: Card, tip: Candidate) -> list[ev.Event]:
    """The first events of its run, which starts from the program's tip."""
    program, task, mould = state.spec, card.task, board.moulds[mould_key(card.task)]
    document = json.dumps(mould.document).replace(json.dumps(GOAL)[1:-1], json.dumps(task.goal)[1:-1])
    team = task.team or program.config.team
    assert program.source
    spec = Spec(
        name=run_name(program.name, task.id),
        goal=mould.goal.replace(GOAL, task.goal),
        document=json.loads(document),
        config=teams.cast(task_config(program.config, task), team, to_graph(mould.document)),
        target=f"gatewright/{program.name}",
        checkout=program.checkout,
        owner=program.owner,
        land=True,
        allow=task.paths,
        guarded=(*program.guarded, *mould.guarded, *card.guarded),
        commands=mould.commands,
        tracked=mould.tracked,
        issue=program.issue if program.source.kind == "goal" and not card.is_repair else None,
        member=Membership(
            program=program.name,
            task=task.id,
            context=board.context,
            checks=task.checks,
            within=program.allow,
            team=team,
            closes_in_file=program.source.kind == "beads-file" and not card.is_repair,
            may_replan=state.shape.replans,
            target=program.target,
            by_pull_request=program.upstream is not None,
        ),
        has_hooks=program.has_hooks,
    )
    start = Candidate(tip.commit, tip.tree, tip.commit, tip.tree, conflicts=tip.conflicts)
    return [ev.RunStarted(spec, start), *([ev.LimitsSet(task.limits)] if task.limits != Limits() else [])]


def task_config(config: Config, task: Task) -> Config:
    """The limits of gatewright.toml that any run has are each task's."""
    limits = {key: getattr(config.limits, key) for key in OF_ANY_RUN}
    limits |= {key: value for key, value in asdict(orders.task_limits(config.limits)).items() if value is not None}
    limits["tokens"] = TASK_TOKENS if limits["tokens"] is None else limits["tokens"]
    return replace(config, harness=task.harness or config.harness, limits=Limits(**limits))
