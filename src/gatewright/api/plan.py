"""Describes what a run is going to do, before it has spent anything."""

from pathlib import Path

from gatewright.agents.catalogue import load_harness
from gatewright.api import views
from gatewright.api.status import limit_views
from gatewright.core import limits
from gatewright.core.state import State
from gatewright.engine.requests import casting
from gatewright.graph import prose
from gatewright.graph.document import Agent, CheckNode, Gate, Merge, Node, StopNode


def plan(state: State) -> views.Plan:
    shape, spec = state.shape, state.spec
    checks = [*shape.required_checks(), *shape.checks.values(), *shape.commands_in(prose.artifacts(shape.graph))]
    gated = bool(shape.landing_gates) and state.land is not False
    return views.Plan(
        goal=spec.goal,
        graph=shape.graph.name,
        target=spec.target,
        base=state.candidate.base,
        steps=tuple(_step(state, node) for node in shape.graph.nodes),
        setup=spec.config.setup,
        commands=tuple(dict.fromkeys(check.command for check in checks)),
        landing="on approval" if gated else "on success" if state.land else "on request",
        limits=tuple(limit_views(state)),
        worst_case=views.WorstCase(
            dispatches=int(limits.worst_case(state, "dispatches") or 0), usd=limits.worst_case(state, "usd")
        ),
        warnings=spec.warnings,
        upstream=spec.upstream.name if spec.upstream else None,
    )


def _step(state: State, node: Node) -> views.PlannedStep:
    then = tuple(f"{edge.to}{f' on {edge.result}' if edge.result else ''}" for edge in state.shape.outgoing[node.id])
    kind = str(node.__struct_config__.tag)
    if not (agent := state.shape.workers.get(node.id)):
        return views.PlannedStep(node=node.id, kind=kind, does=_does(node), then=then)
    config = state.spec.config
    name = config.harness_of(agent)
    harness = load_harness(name, config.harnesses.get(name), Path(state.spec.checkout))
    cast = casting(config, agent, name)
    model, tools = harness.model(cast), harness.tools(cast)
    return views.PlannedStep(
        node=node.id, kind=kind, does=_does(node), then=then, harness=name, model=model, effort=cast.effort, tools=tools
    )


def _does(node: Node) -> str:
    match node:
        case Agent(by="person"):
            return "is yours to do"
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
