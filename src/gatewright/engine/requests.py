"""Turns a node of the graph into what a harness is asked for."""

from dataclasses import replace
from pathlib import Path

from gatewright.agents.request import Casting, Request
from gatewright.core.briefing import Briefing
from gatewright.core.config import Config
from gatewright.core.jobs import RunAgent
from gatewright.engine.order import Order
from gatewright.graph.document import Agent


def casting(config: Config, node: Agent, harness: str) -> Casting:
    return Casting(
        capabilities=node.capabilities,
        isolated=node.is_critic,
        tier=node.model.tier if node.model else None,
        pins=node.model.pin if node.model else {},
        model=config.model_of(node, harness),
        effort=config.effort_of(node),
        skills=node.skills,
    )


def request(order: Order, job: RunAgent, briefing: Briefing, prompt: str, out: Path) -> Request:
    shared = [edge for edge in order.shape.graph.edges if edge.isolation == "shared"]
    cast = casting(order.spec.config, briefing.node, job.harness)
    if order.helpers and not order.helpers.total:
        cast = replace(cast, capabilities=cast.capabilities - {"spawn-agents"})
    return Request(
        **vars(cast),
        prompt=prompt,
        out=out,
        verdicts=briefing.verdicts,
        verdict_required=briefing.needs_verdict,
        budget_usd=min((left for left in (job.budget_usd, order.program_usd_left) if left is not None), default=None),
        silence=order.silence,
        lists_items=bool(briefing.spreads_to),
        gives_score=briefing.metric is not None,
        remembered=any(order.node in (edge.source, edge.to) for edge in shared),
        wants_sandbox=order.spec.config.sandbox != "off",
        helpers=order.helpers,
    )
