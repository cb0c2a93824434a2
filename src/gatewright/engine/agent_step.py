"""One dispatch of an agent. Its workspace is claimed from before it starts until its outcome is in the journal."""

from pathlib import Path

from gatewright.agents.harness import Request, load_harness
from gatewright.agents.prompt import write_prompt
from gatewright.core.briefing import Briefing
from gatewright.core.events import Metered, Replied, StepFinished
from gatewright.core.jobs import Abandoned, RunAgent, Worked
from gatewright.core.reply import Reply, Usage
from gatewright.engine import candidates, exhibits, preparation, reports, requests
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo.git import GitError
from gatewright.repo.workspace import Workspace


class Unsaved(GatewrightError):
    """An agent's outcome could not be recorded. The step stays open, so that `resume` tries again."""


def run_agent(order: Order, job: RunAgent, briefing: Briefing) -> None:
    node, spec = briefing.node, order.spec
    harness = load_harness(job.harness, spec.config.harnesses.get(job.harness), Path(spec.checkout))
    with order.site.pools.acquire("writer" if node.edits else "critic") as workspace:
        # If the change has broken `setup`, the agent is the one to mend it, and a check has said why.
        preparation.prepare(order, workspace, order.candidate.commit)
        item = {"GATEWRIGHT_ITEM": briefing.item.replace("\0", "")} if briefing.item else {}
        launch = preparation.launch(order, workspace, GATEWRIGHT_ROLE=node.role_name, **item)
        request = _request(order, job, briefing, workspace)
        if order.stop.is_set():
            raise preparation.Stopped
        workspace.claim(order.owner)
        try:
            reply = harness.run(
                request,
                launch,
                on_usage=lambda usage: order.record(Metered(order.step, usage)),
                on_action=lambda action: setattr(order, "action", action),
            )
            preparation.require_room_was_left(workspace, reply.problem if reply.ending == "crashed" else None)
            order.record(Replied(order.step, reply))
            _finish(order, workspace, reply)
        except (GatewrightError, OSError) as error:
            remedy = f"Nothing is lost. See to that, then: gatewright resume {spec.name}"
            raise Unsaved(f"The work of {node.id} in {workspace.path} could not be saved: {error}", remedy) from error


def recover_agent(order: Order, reply: Reply | None, usage: Usage) -> None:
    """Finish a dispatch whose engine died: with its reply if that was recorded, and with its edits in any case."""
    if workspace := order.site.pools.claimed(order.owner):
        with workspace:
            _finish(order, workspace, reply or Reply("interrupted", usage))
    elif (order.folder / "log").exists():
        lost = Reply("interrupted", usage, problem="Its workspace is gone, so its edits could not be kept.")
        order.record(StepFinished(order.step, Worked(lost)))
    else:
        order.record(StepFinished(order.step, Abandoned()))


def _request(order: Order, job: RunAgent, briefing: Briefing, workspace: Workspace) -> Request:
    node = briefing.node
    files = order.site.repo.files(order.candidate.commit)
    if missing := reports.untracked(briefing.needed, files):
        raise GatewrightError(f"{node.id} may not start without its evidence, and there is no {', '.join(missing)}.")
    for name in reports.untracked(
        [*(report.name for report in briefing.own_reports), *reports.exhibited(order)], files
    ):
        reports.remove(workspace.path, name)  # an ignored one may have survived, and must not pass as fresh
    prompt = write_prompt(order.spec, briefing, exhibits.gather(order, briefing, workspace.out, files))
    prompt = prompt.encode(errors="backslashreplace").decode()
    (order.folder / "prompt.md").write_text(prompt, encoding="utf-8")
    return requests.request(order, job, briefing, prompt, workspace.out)


def _finish(order: Order, workspace: Workspace, reply: Reply) -> None:
    try:
        outcome, saved = _collect(order, workspace, reply), True
    except (GitError, PermissionError) as error:
        # It is the agent's files that are at fault, so trying them again would fail for ever.
        problem = f"Its files could not be saved, and are kept in {workspace.path}: {error}"
        outcome, saved = Worked(Reply("crashed", reply.usage, problem=candidates.printable([problem])[0])), False
        workspace.claim(f"{order.owner}-unsaved")
    order.record(StepFinished(order.step, outcome))
    if saved:
        workspace.release_claim()


def _collect(order: Order, workspace: Workspace, reply: Reply) -> Worked:
    written = reports.collect(order, workspace)
    if order.shape.edits(order.node):
        candidate, discarded = candidates.snapshot(order, workspace)
        written = tuple(dict.fromkeys(written + reports.collect_ignored(order, workspace, candidate.commit)))
    else:
        candidate, discarded = None, candidates.printable(path for path in workspace.changed() if path not in written)
    lacking = reports.validate(order, reply.verdict, candidate or order.candidate)
    return Worked(reply, candidate, written, reports.digest(order), discarded[:100], lacking)
