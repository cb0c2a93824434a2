"""This module describes what a run is going to do, before it has spent anything."""

from graphlib import TopologicalSorter
from pathlib import Path

from gatewright.core import limits
from gatewright.core.state import State
from gatewright.engine.agent_step import casting
from gatewright.events.config import Config, Role
from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Gate, Merge, Node, StopNode
from gatewright.graph.shape import Shape
from gatewright.harnesses.registry import load_harness
from gatewright.isolation import steps
from gatewright.programs.revisions import task_graphs
from gatewright.programs.state import ProgramState, the_program
from gatewright.repo.repository import Repository
from gatewright.views import types as views
from gatewright.views.log import title
from gatewright.views.status import limit_views


def plan(repo: Repository, state: State) -> views.Plan:
    shape, spec = state.shape, state.spec
    graphs, root = task_graphs(repo, state, spec.config), Path(spec.checkout)
    tasks = _tasks(the_program(state)) if state.lead else ()
    commands = [command for each in (shape, *(graph.shape for graph in graphs)) for command in _commands(each)]
    commands += [command for task in tasks if task.wave for command in task.checks]
    gated = bool(shape.landing_gates) and state.landing.is_wanted is not False
    return views.Plan(
        goal=spec.goal,
        graph=shape.graph.name,
        target=spec.target,
        base=state.candidate.base,
        steps=_steps(shape, spec.config, spec.writers, root),
        setup=spec.config.setup,
        commands=tuple(dict.fromkeys(commands)),
        landing="on approval" if gated else "on success" if state.landing.is_wanted else "on request",
        limits=tuple(limit_views(state)),
        worst_case=views.WorstCase(
            dispatches=int(limits.worst_case(state, "dispatches") or 0), usd=limits.worst_case(state, "usd")
        ),
        sandbox=steps.describe_sandbox(spec.config, root),
        warnings=spec.warnings,
        attachments=spec.attachments,
        from_ref=spec.from_ref,
        upstream=spec.upstream.name if spec.upstream else None,
        parallel=int(limits.step_limit(state, "parallel")) if state.lead else None,
        tasks=tasks,
        reading=(spec.source and spec.source.reading) or None,
        task_graphs=tuple(
            views.TaskGraph(
                graph=each.shape.graph.name,
                tasks=tuple(each.tasks),
                steps=_steps(each.shape, each.config, spec.writers, root),
            )
            for each in graphs
        ),
    )


def _commands(shape: Shape) -> list[str]:
    checks = [*shape.required_checks(), *shape.checks.values(), *shape.commands_in(prose.artifacts(shape.graph))]
    return [check.command for check in checks]


def _tasks(program: ProgramState) -> tuple[views.PlannedTask, ...]:
    needs = {
        name: program.blocked_by(task_state) for name, task_state in program.tasks.items() if name in program.unfinished
    }
    waves: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        if name in needs and program.tasks[name].task.wanted != "held" and all(need in waves for need in needs[name]):
            waves[name] = 1 + max((waves[need] for need in needs[name]), default=0)
    return tuple(
        views.PlannedTask(
            id=task.id,
            title=title(task),
            wave=waves.get(task.id),
            status=task.status,
            needs=task.needs,
            paths=task.paths,
            checks=task.checks,
            items=task.items,
        )
        for task in (task_state.task for task_state in program.tasks.values())
    )


def _steps(shape: Shape, config: Config, writers: Role, root: Path) -> tuple[views.PlannedStep, ...]:
    return tuple(_step(shape, config, writers, root, node) for node in shape.graph.nodes)


def _step(shape: Shape, config: Config, writers: Role, root: Path, node: Node) -> views.PlannedStep:
    then = tuple(f"{edge.to}{f' on {edge.result}' if edge.result else ''}" for edge in shape.outgoing[node.id])
    kind = str(node.__struct_config__.tag)
    if not (agent := shape.dispatched_agents.get(node.id)):
        return views.PlannedStep(node=node.id, kind=kind, does=_does(node), then=then)
    name = config.harness_of(agent)
    harness = load_harness(name, config.harnesses.get(name), root)
    cast = casting(config, agent, name, writers)
    model, tools = harness.model(cast), (*harness.tools(cast), *cast.extras)
    return views.PlannedStep(
        node=node.id, kind=kind, does=_does(node), then=then, harness=name, model=model, effort=cast.effort, tools=tools
    )


def _does(node: Node) -> str:
    match node:
        case Agent(by="person"):
            return "is yours to do"
        case Agent() if node.runs_tasks:
            return "runs each task, and lands it on the program's branch"
        case Agent(role="lead"):
            return "passes the work on"
        case Agent():
            work = "edits files" if node.edits else "reviews" if node.is_critic else "reads and reports"
            return work + (f", and cannot be undone ({', '.join(node.irreversible)})" if node.irreversible else "")
        case CheckNode():
            return f"runs `{node.check.run}`"
        case Gate():
            return f"asks you: {node.prompt}"
        case Merge():
            return "merges parallel work"
        case StopNode():
            return "succeeds" if node.outcome == "success" else "halts"
