"""How a run's plan looks on a screen: in short when it starts, and in full for a dry run."""

from rich.console import Group, RenderableType
from rich.text import Text

from gatewright import Plan
from gatewright.api.views import PlannedStep
from gatewright.cli.render import Row, grid, plain


def summary(plan: Plan, name: str) -> RenderableType:
    agents = [f"{step.node} {step.does}: {_cast(step)}" for step in plan.steps if step.harness]
    rows = [("Run", plain(name, "bold")), *_head(plan), ("Agents", plain("\n".join(agents) or "none")), *_foot(plan)]
    return Group(grid([*rows, *_notes(plan)]), Text())


def in_full(plan: Plan) -> RenderableType:
    worst = plan.worst_case
    dollars = "with no limit in dollars"
    if worst.usd is not None:
        dollars = f"and ${worst.usd:,.2f}, plus the responses in flight when that is reached"
    rows = [
        *_head(plan),
        ("Steps", grid((step.node, _step(step)) for step in plan.steps)),
        *_foot(plan),
        ("At worst", plain(f"{worst.dispatches} dispatches {dollars}", "bold")),
    ]
    return Group(grid([*rows, *_notes(plan)]), Text(), plain("This was a dry run: nothing was started or spent."))


def _head(plan: Plan) -> list[Row]:
    lands = "A pull request is opened" if plan.upstream else "The work lands"
    return [
        ("Goal", plain(plan.goal if len(plan.goal) <= 600 else f"{plan.goal[:600]}...")),
        ("Graph", plain(plan.graph)),
        ("Target", plain(f"{plan.upstream or plan.target}, now at {plan.base[:10]}. {lands} {plan.landing}.")),
    ]


def _foot(plan: Plan) -> list[Row]:
    several = len({limit.loop for limit in plan.limits} - {None}) > 1
    limits = [f"{limit.text} of {limit.loop}" if several and limit.loop else limit.text for limit in plan.limits]
    if not any(limit.measure == "usd" for limit in plan.limits):
        limits.append("no limit in dollars, which are shown as API-equivalent")
    return [
        *([("Setup", plain(plan.setup, "cyan"))] if plan.setup else []),
        ("Commands", plain("\n".join(plan.commands) or "none", "cyan")),
        ("Limits", plain(" · ".join(limits))),
    ]


def _notes(plan: Plan) -> list[Row]:
    return [("Note", plain(warning, "yellow")) for warning in plan.warnings]


def _cast(step: PlannedStep) -> str:
    return ", ".join(filter(None, [step.harness, step.model, step.model and step.effort and f"{step.effort} effort"]))


def _step(step: PlannedStep) -> Text:
    text = plain(f"{step.does}: {_cast(step)}" if step.harness else step.does)
    for label, words in (("with", step.tools), ("then", step.then)):
        if words:
            text.append(plain(f"\n{label} {', '.join(words)}", "dim"))
    return text
