"""One dispatch of an agent. Its workspace is claimed from before it starts until its outcome is in the journal."""

from collections.abc import Callable
from pathlib import Path

from gatewright.agents.harness import Request, load_harness
from gatewright.agents.prompt import write_prompt
from gatewright.core.briefing import Briefing
from gatewright.core.config import Role
from gatewright.core.events import Event, Metered, Replied, StepFinished
from gatewright.core.jobs import Abandoned, RunAgent, Worked
from gatewright.core.reply import Reply, Usage
from gatewright.engine import candidates, exhibits, preparation, reports
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo.workspace import Workspace

Record = Callable[[Event], None]


class Unsaved(GatewrightError):
    """An agent's edits could not be saved. The step stays open, so that `resume` tries again."""


def run_agent(order: Order, job: RunAgent, briefing: Briefing, record: Record) -> None:
    node, spec = briefing.node, order.spec
    harness = load_harness(job.harness, spec.config.harnesses.get(job.harness), Path(spec.checkout))
    with order.site.pools.acquire("writer" if node.edits else "critic") as workspace:
        # If the change has broken `setup`, the agent is the one to mend it, and a check has said why.
        preparation.prepare(order, workspace, order.candidate.commit)
        launch = preparation.launch(order, workspace, GATEWRIGHT_ROLE=node.role_name)
        request = _request(order, job, briefing, workspace)
        if order.stop.is_set():
            raise preparation.Stopped
        workspace.claim(order.owner)
        try:
            reply = harness.run(
                request,
                launch,
                on_usage=lambda usage: record(Metered(order.step, usage)),
                on_action=lambda action: setattr(order, "action", action),
            )
            record(Replied(order.step, reply))
        except (GatewrightError, OSError) as error:
            raise Unsaved(f"The step of {node.id} broke off: {error}", _resume(order)) from error
        _finish(order, workspace, reply, record)


def recover_agent(order: Order, reply: Reply | None, usage: Usage, record: Record) -> None:
    """Finish a dispatch whose engine died: with its reply if that was recorded, and with its edits in any case."""
    interrupted = Reply("interrupted", usage)
    if workspace := order.site.pools.claimed(order.owner):
        with workspace:
            _finish(order, workspace, reply or interrupted, record)
    else:
        launched = reply or usage != Usage()  # and somebody has deleted its workspace since
        record(StepFinished(order.step, Worked(interrupted) if launched else Abandoned()))


def _request(order: Order, job: RunAgent, briefing: Briefing, workspace: Workspace) -> Request:
    node = briefing.node
    files = order.site.repo.files(order.candidate.commit)
    for name in reports.untracked((report.name for report in briefing.own_reports), files):
        reports.remove(workspace.path, name)  # an ignored one may have survived, and must not pass as fresh
    prompt = write_prompt(order.spec, briefing, exhibits.gather(order, briefing, workspace.out, files))
    prompt = prompt.encode(errors="backslashreplace").decode()
    (order.folder / "prompt.md").write_text(prompt, encoding="utf-8")
    role = order.spec.config.roles.get(node.role_name, Role())
    return Request(
        prompt=prompt,
        out=workspace.out,
        capabilities=node.capabilities,
        isolated=node.is_critic,
        verdicts=briefing.verdicts,
        verdict_required=briefing.needs_verdict,
        tier=node.model.tier if node.model else None,
        pins=node.model.pin if node.model else {},
        model=role.model,
        effort=role.effort or node.effort,
        skills=node.skills,
        budget_usd=job.budget_usd,
        silence=order.silence,
    )


def _finish(order: Order, workspace: Workspace, reply: Reply, record: Record) -> None:
    try:
        written = _collect_reports(order, workspace)
        if order.shape.edits(order.node):
            candidate, discarded = candidates.snapshot(order, workspace)
        else:
            candidate = None
            discarded = candidates.printable(path for path in workspace.changed() if path not in written)
        record(StepFinished(order.step, Worked(reply, candidate, written, discarded[:100])))
    except (GatewrightError, OSError) as error:
        raise Unsaved(f"The work in {workspace.path} could not be saved: {error}", _resume(order)) from error
    workspace.release_claim()


def _collect_reports(order: Order, workspace: Workspace) -> tuple[str, ...]:
    """Safe to repeat after a crash: a report is removed from the workspace only once it is kept."""
    node = order.shape.agents[order.node]
    names = [output.name for output in order.shape.outputs(node)]
    own = [report.name for report in order.shape.reports(node)]
    loose = reports.untracked(own, order.site.repo.files(order.candidate.commit)) if own else []
    # A node that cannot edit may also have written over a tracked file of its report's name.
    overwritten = set(own).intersection(workspace.changed()) if not node.edits and own != loose else set()
    for name in names:
        at_bare_name = (name in loose or name in overwritten) and reports.keep(order, workspace.path, name)
        if not at_bare_name and not reports.is_kept(order, name):
            reports.keep(order, workspace.out, name)
        if name in loose:
            reports.remove(workspace.path, name)
    return tuple(name for name in names if reports.is_kept(order, name))


def _resume(order: Order) -> str:
    return f"Nothing is lost. See to that, then: gatewright resume {order.spec.name}"
