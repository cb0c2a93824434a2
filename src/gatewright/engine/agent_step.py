"""One dispatch of an agent. Its workspace is claimed from before it starts until its outcome is in the journal."""

from dataclasses import replace
from pathlib import Path

from msgspec import structs

from gatewright.agents.catalogue import load_harness
from gatewright.agents.dispatch import Watcher, dispatch
from gatewright.agents.harness import Harness
from gatewright.agents.process import Launch
from gatewright.agents.prompt import MOVED, write_prompt
from gatewright.agents.request import Request
from gatewright.core.briefing import Briefing
from gatewright.core.events import Conversing, Metered, Prepared, Replied, StepFinished
from gatewright.core.jobs import Abandoned, Candidate, RunAgent, Worked
from gatewright.core.records import Spec
from gatewright.core.reply import Reply, Usage
from gatewright.engine import candidates, exhibits, hiding, plans, preparation, reports, requests, secrecy
from gatewright.engine.confinement import steps
from gatewright.engine.order import Order
from gatewright.engine.quotations import Quotations
from gatewright.errors import GatewrightError
from gatewright.repo.git import GitError
from gatewright.repo.workspace import Vanished, Workspace


class Unsaved(GatewrightError):
    """An agent's outcome could not be recorded. The step stays open, so that `resume` tries again."""


def run_agent(order: Order, job: RunAgent, briefing: Briefing) -> None:
    node, spec = briefing.node, order.spec
    checkout = Path(spec.checkout)
    harness = load_harness(job.harness, secrecy.harness_config(spec.config, job.harness, checkout), checkout)
    hidden = hiding.patterns(spec.config.hidden_from(node), checkout)
    with order.site.pools.acquire("writer" if node.edits else "critic", hidden) as workspace:
        seen = hiding.as_seen(order, workspace)
        preparation.prepare(order, workspace, seen, spec.config.hidden_from(node))
        if node.edits:
            candidates.restore(order, workspace)
        quotations = Quotations(order, spec.config.hidden_from(node), seen, briefing.persons_words)
        briefing = replace(briefing, item=briefing.item and quotations.mask(briefing.item))
        if spec.is_repair:  # its goal has what the program's critic said
            spec = structs.replace(spec, goal=quotations.mask(spec.goal))
        item = {"GATEWRIGHT_ITEM": briefing.item.replace("\0", "")} if briefing.item else {}
        variables = {"GATEWRIGHT_ROLE": node.role_name, **item}
        launch = preparation.launch(order, workspace, spec.config.hidden_from(node), variables=variables)
        if not launch.sandbox and spec.config.sandbox != "off":
            launch = replace(launch, openings=steps.openings(spec.config, checkout, workspace, launch.env, order.hosts))
        request = _request(order, spec, job, briefing, workspace, seen)
        if order.stop.is_set():
            raise preparation.Stopped
        if spec.member:
            (path,) = candidates.printable([str(workspace.path.resolve())])
            order.record(Prepared(order.step, path, f"refs/heads/gatewright/{spec.name}", seen.commit, order.timeout))
        workspace.claim(order.owner)
        try:
            reply = _converse(order, job, harness, request, replace(launch, scratch=workspace.scratch), workspace)
            preparation.require_room_was_left(workspace, reply.problem if reply.ending == "crashed" else None)
            order.record(Replied(order.step, reply))
            _finish(order, workspace, reply)
        except (GatewrightError, OSError) as error:
            remedy = f"Nothing is lost. See to that, then: gatewright resume {spec.name}"
            raise Unsaved(f"The work of {node.id} in {workspace.path} could not be saved: {error}", remedy) from error


def _converse(
    order: Order, job: RunAgent, harness: Harness, request: Request, launch: Launch, workspace: Workspace
) -> Reply:
    used = Usage()

    def meter(usage: Usage) -> None:
        nonlocal used
        used = usage
        order.record(Metered(order.step, usage))

    watcher = Watcher(
        on_usage=meter,
        on_action=lambda action: setattr(order, "action", action),
        on_conversation=lambda conversation: order.record(Conversing(order.step, conversation)),
    )

    def attempt(continues: str | None) -> Reply:
        moved = MOVED.format(workspace=launch.cwd) if continues and not harness.config.command else ""
        told = replace(request, continues=continues, prompt=moved + request.prompt)
        try:
            return dispatch(harness, told, launch, watcher)
        except OSError:
            if not workspace.has_vanished:
                raise
            return Reply("crashed", used)  # `_finish` says why.

    if job.resumes:
        # A kill can leave a conversation in a state that its harness cannot read.
        reply = attempt(job.resumes)
        if reply.usage.tokens or reply.failure not in ("forgotten", "crash"):
            return reply
    return attempt(job.continues)


def recover_agent(order: Order, reply: Reply) -> None:
    """Finish a dispatch whose engine died: with what is known of its reply, and with its edits in any case."""
    if workspace := order.site.pools.claimed(order.owner):
        with workspace:
            _finish(order, workspace, reply)
    elif (order.folder / "log").exists():
        lost = Reply("interrupted", reply.usage, problem="Its workspace is gone, so its edits could not be kept.")
        order.record(StepFinished(order.step, Worked(lost)))
    else:
        order.record(StepFinished(order.step, Abandoned()))


def _request(
    order: Order, spec: Spec, job: RunAgent, briefing: Briefing, workspace: Workspace, seen: Candidate
) -> Request:
    node = briefing.node
    wanted = [*(report.name for report in briefing.own_reports), *reports.exhibited(order)]
    files = order.site.repo.files_at(order.candidate.commit, [*briefing.needed, *wanted])
    if missing := reports.untracked(briefing.needed, files):
        raise GatewrightError(f"{node.id} may not start without its evidence, and there is no {', '.join(missing)}.")
    for name in reports.untracked(wanted, files):
        reports.remove(workspace.path, name)  # an ignored one may have survived, and must not pass as fresh
    prompt = write_prompt(spec, briefing, exhibits.gather(order, briefing, workspace, seen), order.helpers)
    prompt = prompt.encode(errors="backslashreplace").decode()
    (order.folder / "prompt.md").write_text(order.scrubber.mask(prompt), encoding="utf-8")
    return requests.request(order, job, briefing, prompt, workspace.out)


def _finish(order: Order, workspace: Workspace, reply: Reply) -> None:
    is_kept = False
    try:
        workspace.require_present()
        outcome = _collect(order, workspace, reply)
    except (Vanished, GitError, PermissionError) as error:
        order.site.require_in_place()
        # It is the workspace that is at fault, so trying it again would fail for ever. A crash has a limit of retries.
        is_kept = workspace.holds_files
        if isinstance(error, Vanished):
            problem = f"{error} What is left there is kept." if is_kept else str(error)
        else:
            problem = f"Its files could not be saved, and are kept in {workspace.path}: {error}"
        outcome = Worked(Reply("crashed", reply.usage, problem=candidates.printable([problem])[0], failure="crash"))
        if is_kept:
            workspace.claim(f"{order.owner}-unsaved")
    order.record(StepFinished(order.step, outcome))
    if not is_kept:
        workspace.release_claim()


def _collect(order: Order, workspace: Workspace, reply: Reply) -> Worked:
    written = reports.collect(order, workspace)
    if order.shape.edits(order.node):
        candidate, discarded, set_aside = candidates.snapshot(order, workspace, reports.exhibited(order))
        written = tuple(dict.fromkeys(written + reports.collect_ignored(order, workspace, candidate.commit)))
    else:
        candidate, set_aside = None, ()
        discarded = candidates.printable(path for path in workspace.changed() if path not in written)
    lacking = reports.validate(order, reply.verdict, candidate or order.candidate)
    outline, faults = plans.examine(order, written)
    return Worked(
        reply, candidate, written, reports.digest(order), discarded[:100], lacking, outline, faults, set_aside
    )
