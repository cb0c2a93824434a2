"""This module performs one dispatch of an agent.

It takes a workspace, writes the prompt, runs the harness, and saves the agent's edits as the next candidate. The
workspace is claimed from before the agent starts until its outcome is in the journal, so a crash loses no edit.
"""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from msgspec import structs

from gatewright import text
from gatewright.core import reviews
from gatewright.core.briefing import Briefing
from gatewright.engine import attachments, candidates, first_files, hidden_files, reports, step, warm_workspace
from gatewright.engine.hidden_files import Quotations
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.config import Config, Role
from gatewright.events.events import Conversing, Metered, Prepared, Replied, StepFinished
from gatewright.events.jobs import Abandoned, Candidate, RunAgent, Worked
from gatewright.events.records import Feedback, Spec
from gatewright.events.replies import Reply, Usage
from gatewright.graph.document import Agent
from gatewright.harnesses.base import Harness
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.prompt import MOVED, Exhibit, Setting, write_prompt
from gatewright.harnesses.registry import load_harness
from gatewright.harnesses.result import Casting, Request
from gatewright.isolation import secrecy, steps
from gatewright.process.run import Launch
from gatewright.repo.git import GitError
from gatewright.repo.text_diffs import is_text
from gatewright.repo.workspace import Vanished, Workspace

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


class Unsaved(GatewrightError):
    """An agent's outcome could not be recorded. The step stays open, so that `resume` tries again."""


def run_agent(context: StepContext, job: RunAgent, briefing: Briefing) -> None:
    """Dispatch the agent, and record its outcome."""
    node, spec = briefing.node, context.spec
    checkout = Path(spec.checkout)
    harness = load_harness(job.harness, secrecy.harness_config(spec.config, job.harness, checkout), checkout)
    hidden = hidden_files.repository_patterns(spec.config.hidden_from(node), checkout)
    with context.store.pools.acquire("writer" if node.edits else "critic", hidden) as workspace:
        first_files.take_from_idle_workspace(context, workspace)
        seen = hidden_files.as_seen(context, workspace)
        warm_workspace.prepare(context, workspace, seen, spec.config.hidden_from(node))
        if node.edits:
            candidates.restore(context, workspace)
        quotations = Quotations(context, spec.config.hidden_from(node), seen, briefing.persons_words)
        briefing = replace(briefing, item=briefing.item and quotations.mask(briefing.item))
        if spec.is_repair:  # its goal has what the program's critic said
            spec = structs.replace(spec, goal=quotations.mask(spec.goal))
        item = {"GATEWRIGHT_ITEM": briefing.item.replace("\0", "")} if briefing.item else {}
        variables = {"GATEWRIGHT_ROLE": node.role_name, **item}
        launch = step.launch_settings(context, workspace, spec.config.hidden_from(node), variables=variables)
        if not launch.sandbox and spec.config.sandbox != "off":
            launch = replace(
                launch, openings=steps.openings(spec.config, checkout, workspace, launch.env, context.hosts)
            )
        request = _prepare_request(context, spec, job, briefing, workspace, seen)
        if context.stop.is_set():
            raise step.Stopped
        if spec.member:
            (path,) = text.printable([str(workspace.path.resolve())])
            context.record(
                Prepared(context.step, path, f"refs/heads/gatewright/{spec.name}", seen.commit, context.timeout)
            )
        workspace.claim(context.claim_name)
        try:
            reply = _converse(context, job, harness, request, replace(launch, scratch=workspace.scratch), workspace)
            if node.id in context.shape.required_reviews():
                reply = reviews.settled(reply, briefing.overruled)
            step.require_space_was_left(workspace, reply.problem if reply.ending == "crashed" else None)
            context.record(Replied(context.step, reply))
            _finish(context, workspace, reply)
        except (GatewrightError, OSError) as error:
            remedy = f"Nothing is lost. Fix the cause, then: gatewright resume {spec.name}"
            raise Unsaved(f"The work of {node.id} in {workspace.path} could not be saved: {error}", remedy) from error


def _converse(
    context: StepContext, job: RunAgent, harness: Harness, request: Request, launch: Launch, workspace: Workspace
) -> Reply:
    """Run the harness. If it cannot resume an interrupted conversation, run it again without that."""
    used = Usage()

    def meter(usage: Usage) -> None:
        nonlocal used
        used = usage
        context.record(Metered(context.step, usage))

    watcher = Watcher(
        on_usage=meter,
        on_action=lambda action: setattr(context, "action", action),
        on_conversation=lambda conversation: context.record(Conversing(context.step, conversation)),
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
        if reply.usage.has_begun or reply.failure not in ("forgotten", "crash"):
            return reply
    return attempt(job.continues)


def recover_agent(context: StepContext, reply: Reply) -> None:
    """Finish a dispatch whose engine died: with what is known of its reply, and with its edits in any case."""
    if workspace := context.store.pools.claimed(context.claim_name):
        with workspace:
            _finish(context, workspace, reply)
    elif (context.folder / "log").exists():
        lost = Reply("interrupted", reply.usage, problem="Its workspace is gone, so its edits could not be kept.")
        context.record(StepFinished(context.step, Worked(lost)))
    else:
        context.record(StepFinished(context.step, Abandoned()))


def _prepare_request(
    context: StepContext, spec: Spec, job: RunAgent, briefing: Briefing, workspace: Workspace, seen: Candidate
) -> Request:
    """Write the prompt, and return the request for the harness."""
    node = briefing.node
    wanted = [*(report.name for report in briefing.own_reports), *reports.outputs_for_others(context)]
    files = context.store.repo.files_at(context.candidate.commit, [*briefing.needed, *wanted])
    if missing := reports.untracked(briefing.needed, files):
        raise GatewrightError(f"{node.id} may not start without its evidence, and there is no {', '.join(missing)}.")
    for name in reports.untracked(wanted, files):
        reports.remove(workspace.path, name)  # an ignored one may have survived, and must not pass as fresh
    prompt = write_prompt(spec, briefing, gather_exhibits(context, briefing, workspace, seen), context.program.helpers)
    prompt = prompt.encode(errors="backslashreplace").decode()
    (context.folder / "prompt.md").write_text(context.scrubber.mask(prompt), encoding="utf-8")
    return harness_request(context, job, briefing, prompt, workspace.out)


def _finish(context: StepContext, workspace: Workspace, reply: Reply) -> None:
    """Save what the agent has left in the workspace, record the outcome, and release the workspace."""
    is_kept = False
    try:
        workspace.require_present()
        outcome = _collect(context, workspace, reply)
    except (Vanished, GitError, PermissionError) as error:
        context.store.require_in_place()
        # It is the workspace that is at fault, so trying it again would fail for ever. A crash has a limit of retries.
        is_kept = workspace.holds_files
        if isinstance(error, Vanished):
            problem = f"{error} What is left there is kept." if is_kept else str(error)
        else:
            problem = f"Its files could not be saved, and are kept in {workspace.path}: {error}"
        outcome = Worked(Reply("crashed", reply.usage, problem=text.printable([problem])[0], failure="crash"))
        if is_kept:
            workspace.claim(f"{context.claim_name}-unsaved")
    context.record(StepFinished(context.step, outcome))
    if not is_kept:
        workspace.release_claim()


def _collect(context: StepContext, workspace: Workspace, reply: Reply) -> Worked:
    written = reports.collect(context, workspace)
    if context.shape.edits(context.node):
        candidate, discarded, set_aside = candidates.snapshot(context, workspace, reports.outputs_for_others(context))
        message = candidates.message_for_the_whole(context, reply.commit_message, candidate)
        reply = structs.replace(reply, commit_message=message)
        written = tuple(dict.fromkeys(written + reports.collect_ignored(context, workspace, candidate.commit)))
    else:
        candidate, set_aside = None, ()
        discarded = text.printable(path for path in workspace.changed() if path not in written)
    lacking = reports.validate(context, reply.verdict, candidate or context.candidate)
    return Worked(reply, candidate, written, reports.digest(context), discarded[:100], lacking, set_aside=set_aside)


# Turning a node of the graph into a request to a harness


def casting(config: Config, node: Agent, harness: str, writers: Role | None = None) -> Casting:
    """Return the model, effort and capabilities with which this node's agent runs. `writers` is as in `Spec`."""
    given = writers if writers and node.edits else Role()
    return Casting(
        capabilities=node.capabilities,
        isolated=node.is_critic,
        tier=node.model.tier if node.model else None,
        pins=node.model.pin if node.model else {},
        model=config.model_of(node, harness, given.model),
        effort=given.effort or config.effort_of(node),
        skills=tuple(dict.fromkeys([*node.skills, *config.skills_of(node)])),
        mcp=config.mcp_of(node),
    )


def harness_request(context: StepContext, job: RunAgent, briefing: Briefing, prompt: str, out: Path) -> Request:
    shared = [edge for edge in context.shape.graph.edges if edge.isolation == "shared"]
    cast = casting(context.spec.config, briefing.node, job.harness, context.spec.writers)
    if context.program.helpers and not context.program.helpers.total:
        cast = replace(cast, capabilities=cast.capabilities - {"spawn-agents"})
    return Request(
        **vars(cast),
        prompt=prompt,
        out=out,
        verdicts=briefing.verdicts,
        verdict_required=briefing.needs_verdict,
        budget_usd=min((left for left in (job.budget_usd, context.program.usd_left) if left is not None), default=None),
        silence=context.silence,
        lists_items=bool(briefing.spreads_to),
        gives_score=briefing.metric is not None,
        remembered=any(context.node in (edge.source, edge.to) for edge in shared),
        wants_sandbox=context.spec.config.sandbox != "off",
        helpers=context.program.helpers,
    )


# Fetching what a briefing refers to, and putting it where the agent can read it


def gather_exhibits(context: StepContext, briefing: Briefing, workspace: Workspace, candidate: Candidate) -> Setting:
    """Return what the prompt quotes: the feedback, the reports, the named files and the diff.

    `candidate` is as the workspace has it, without what is hidden from the agent.
    """
    out, hidden = workspace.out, context.spec.config.hidden_from(briefing.node)
    # Where the work itself has a later version, that is the one to look at.
    changes = context.store.repo.changes(candidate.base, candidate.commit) if briefing.earlier else []
    outdated = [name for name in briefing.earlier if reports.is_tracked(name, [change.path for change in changes])]
    current = [name for name in briefing.reports if name not in outdated]
    reports.hand_over(context, current, out)
    if workspace.hidden:
        current = reports.withhold(current, out, workspace.hides)
    own = (file for name in briefing.open_reports if hidden for file in reports.files_of(out / name))
    told = [*briefing.persons_words, *(_text(file.read_bytes()) for file in own)]
    quotations = Quotations(context, hidden, candidate, told)
    for file in reports.files_of(out):
        quotations.mask_file(file)
    reports.hand_back(context, briefing.drafts, out)
    evidence = out / ".evidence"
    evidence.mkdir()
    feedback = [_feedback(context, item, candidate, evidence, hidden) for item in briefing.feedback]
    for file in reports.files_of(evidence):
        quotations.mask_file(file)
    return Setting(
        out=str(out),
        base=candidate.base,
        owned_paths=[
            path
            for path in context.shape.owned_paths(context.node)
            if all(path != r.name for r in briefing.own_reports)
        ],
        hidden=workspace.hidden,
        has_work=not candidate.is_empty,
        constraints=context.shape.graph.constraints,
        feedback=[replace(item, text=quotations.mask(item.text)) for item in feedback],
        exhibits=[
            *_attachments(context, out),
            *_reports(briefing, current, out),
            *([Exhibit("The graph", json.dumps(context.spec.document, indent=1))] if briefing.sees_graph else []),
            *_files(context, briefing, candidate),
            *([_diff(context, candidate, evidence)] if briefing.sees_diff else []),
            *_changes_since_review(context, briefing, workspace, evidence),
        ],
        checks=[check.command for check in context.shape.required_checks()],
        commit_message=context.commit_message,
        subjects=context.store.repo.subjects(context.candidate.base, 5) if briefing.node.edits else (),
    )


def _feedback(
    context: StepContext, item: Feedback, candidate: Candidate, evidence: Path, hidden: tuple[str, ...]
) -> Exhibit:
    folder, text = context.store.folder(context.spec.name, item.step), item.text
    if (redacted := hidden_files.folder_for(folder, hidden) / hidden_files.REDACTED_OUTPUT).exists():
        folder, text = redacted.parent, redacted.read_text(encoding="utf-8")
    # A step with a prompt was an agent, and its log is a transcript.
    if item.step is None or (folder / "prompt.md").exists() or not (folder / "log").exists():
        clean = context.candidate.last_in_scope
        return Exhibit(
            item.title, text.replace(clean, candidate.last_in_scope) if clean and candidate.last_in_scope else text
        )
    return Exhibit(item.title, text, str(shutil.copyfile(folder / "log", evidence / f"step-{item.step}.log")))


def _attachments(context: StepContext, out: Path) -> Iterator[Exhibit]:
    for file in attachments.hand_over(context.store, context.spec, out):
        yield Exhibit(f"The file {file.name}, which the owner attached to the goal", path=str(file))


def _reports(briefing: Briefing, names: list[str], out: Path) -> Iterator[Exhibit]:
    for name in names:
        path, age = out / name, ", from before the latest change to the work" if name in briefing.earlier else ""
        text = _text(path.read_bytes()) if path.is_file() else "\n".join(map(str, reports.files_of(path)))
        yield Exhibit(f"The report {name}{age}", text, str(path))


def _files(context: StepContext, briefing: Briefing, candidate: Candidate) -> Iterator[Exhibit]:
    repo = context.store.repo
    files = repo.files_at(candidate.commit, briefing.paths)
    for path in dict.fromkeys(briefing.paths):
        if path in files:
            yield Exhibit(f"The file {path}", _text(repo.read(candidate.commit, path) or b"", path), path)
    if briefing.node.is_critic:
        # From the base, so that a change cannot rewrite the rules by which it is judged.
        for name in filter(INSTRUCTION_FILES.__contains__, repo.files_at(candidate.base, INSTRUCTION_FILES)):
            if content := repo.read(candidate.base, name):
                yield Exhibit(f"The project's conventions: {name}, as it was before the change", _text(content))


def _diff(context: StepContext, candidate: Candidate, evidence: Path) -> Exhibit:
    if candidate.is_empty:
        return Exhibit("The diff is empty. Judge whether the repository already meets the goal")
    patch = _with_visible_nuls(context.store.repo.diff(candidate.base, candidate.commit))
    (evidence / "change.diff").write_bytes(patch)
    return Exhibit("The diff of the change", patch.decode(errors="replace"), str(evidence / "change.diff"))


def _changes_since_review(
    context: StepContext, briefing: Briefing, workspace: Workspace, evidence: Path
) -> Iterator[Exhibit]:
    if briefing.follow_up and briefing.follow_up.since and not workspace.hidden:
        patch = _with_visible_nuls(context.store.repo.diff(briefing.follow_up.since, context.candidate.commit))
        (evidence / "since-review.diff").write_bytes(patch)
        title = "What has changed since your last review" if patch else "No file has changed since your last review"
        yield Exhibit(title, patch.decode(errors="replace"), str(evidence / "since-review.diff") if patch else "")


def _text(content: bytes, path: str = "") -> str:
    is_binary = b"\0" in content and not is_text(path, content)
    return "" if is_binary else _with_visible_nuls(content).decode(errors="replace")


def _with_visible_nuls(content: bytes) -> bytes:
    """Replace each NUL with its symbol, since an agent's tools would take the whole text for binary."""
    return content.replace(b"\0", "\N{SYMBOL FOR NULL}".encode())
