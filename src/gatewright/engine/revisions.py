"""Turns what a program's source says into what the program takes up, with each new task's graph checked."""

import hashlib
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatewright.core.config import Config
from gatewright.core.program import revising
from gatewright.core.program.backlog import Backlog, Task
from gatewright.core.program.records import GOAL, Mould, Revision
from gatewright.core.program.specs import mould_key
from gatewright.core.records import Spec
from gatewright.engine import preflight
from gatewright.engine.specifying import Wish, specify
from gatewright.errors import GatewrightError
from gatewright.graph.document import CheckNode
from gatewright.graph.schema import to_graph
from gatewright.patterns import PROGRAM_PATTERNS
from gatewright.repo.repository import Repository

ANY_TASK = Task(id="", goal="")  # one that sets nothing for itself, as a repair does not


def revise(
    repo: Repository, program: Spec, tip: str, had: revising.Known, backlog: Backlog, context: str = ""
) -> Revision | None:
    """None if nothing has changed. A task whose graph or harness cannot be used holds up the whole revision."""
    digest = hashlib.sha256(msgspec.json.encode([backlog, context])).hexdigest()
    if digest == had.digest:
        return None
    changed, removed, refusals = revising.differences(had, backlog)
    moulds: dict[str, Mould] = {}
    for task in (ANY_TASK, *changed):
        if (key := mould_key(task)) not in had.moulds and key not in moulds:
            try:
                spec = task_spec(repo, program, program.config, tip, task)
            except GatewrightError as error:
                raise GatewrightError(f"Task {task.id}: {error.message}", error.remedy) if task.id else error from None
            moulds[key] = Mould(**{field: getattr(spec, field) for field in Mould.__struct_fields__})
    files = repo.files(tip) if any(task.checks for task in changed) else []
    about = [f"This is one task of a program: {backlog.title}", backlog.outcome != backlog.title and backlog.outcome]
    return Revision(
        digest=digest,
        title=backlog.title,
        outcome=backlog.outcome,
        context="\n\n".join(text for text in (*about, context) if text),
        tasks=tuple(changed),
        removed=tuple(removed),
        moulds=moulds,
        guarded={task.id: preflight.guarded_scripts(task.checks, repo.root, files) for task in changed if task.checks},
        refusals=tuple(refusals),
    )


def task_spec(repo: Repository, program: Spec, config: Config, tip: str, task: Task, cwd: Path | None = None) -> Spec:
    """`cwd` is where the program is being started. The commands that are detected from there then stay in `config`."""
    wish = Wish(
        cwd=cwd or repo.root,
        goal=GOAL,
        graph=task.graph or program.task_graph or PROGRAM_PATTERNS / "task.grooph.json",
        slots={} if task.graph else program.slots,
        team=task.team or config.team,
    )
    spec = specify(repo, wish, replace(config, harness=task.harness or config.harness), tip)
    made = to_graph(spec.document)
    if spec.source:
        raise GatewrightError(f"The graph {made.id} runs tasks, and a task cannot.", "Give it another graph.")
    if any(isinstance(node, CheckNode) and GOAL in (node.check.run or "") for node in made.nodes) or any(
        GOAL in command for command in spec.commands
    ):
        remedy = "Have the command read $GATEWRIGHT_TASK instead."
        raise GatewrightError(f"The graph {made.id} puts {{{{task}}}} in a command, where a goal would be run.", remedy)
    return spec
