"""Fetches what a briefing refers to, from git and the run's files, and puts it where the agent can read it."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gatewright.agents.prompt import Exhibit, Setting
from gatewright.core.briefing import Briefing
from gatewright.core.jobs import Candidate
from gatewright.core.records import Feedback
from gatewright.engine import reports
from gatewright.engine.checks import without_hidden
from gatewright.engine.order import Order
from gatewright.engine.quotations import Quotations
from gatewright.repo.workspace import Workspace

INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")


def gather(order: Order, briefing: Briefing, workspace: Workspace, candidate: Candidate) -> Setting:
    """`candidate` is as the workspace has it, without what is hidden from the agent."""
    out, hidden = workspace.out, order.spec.config.hidden_from(briefing.node)
    # Where the work itself has a later version, that is the one to look at.
    changes = order.site.repo.changes(candidate.base, candidate.commit) if briefing.earlier else []
    outdated = [name for name in briefing.earlier if reports.is_tracked(name, [change.path for change in changes])]
    current = [name for name in briefing.reports if name not in outdated]
    reports.hand_over(order, current, out)
    if workspace.hidden:
        current = reports.withhold(current, out, workspace.hides)
    own = (file for name in briefing.open_reports if hidden for file in reports.files_of(out / name))
    told = [*briefing.persons_words, *(_text(file.read_bytes()) for file in own)]
    quotations = Quotations(order, hidden, candidate, told)
    for file in reports.files_of(out):
        quotations.mask_file(file)
    reports.hand_back(order, briefing.drafts, out)
    evidence = out / ".evidence"
    evidence.mkdir()
    feedback = [_feedback(order, item, candidate, evidence, hidden) for item in briefing.feedback]
    for file in reports.files_of(evidence):
        quotations.mask_file(file)
    return Setting(
        out=str(out),
        base=candidate.base,
        turf=[path for path in order.shape.turf(order.node) if all(path != r.name for r in briefing.own_reports)],
        hidden=workspace.hidden,
        has_work=not candidate.is_empty,
        constraints=order.shape.graph.constraints,
        feedback=[replace(item, text=quotations.mask(item.text)) for item in feedback],
        exhibits=[
            *_reports(briefing, current, out),
            *([Exhibit("The graph", json.dumps(order.spec.document, indent=1))] if briefing.sees_graph else []),
            *_files(order, briefing, candidate),
            *([_diff(order, candidate, evidence)] if briefing.sees_diff else []),
        ],
        checks=[check.command for check in order.shape.required_checks()],
        subjects=order.site.repo.subjects(order.candidate.base, 5) if briefing.node.edits else (),
    )


def _feedback(order: Order, item: Feedback, candidate: Candidate, evidence: Path, hidden: tuple[str, ...]) -> Exhibit:
    folder, text = order.site.folder(order.spec.name, item.step), item.text
    if (account := without_hidden.folder_for(folder, hidden) / without_hidden.ACCOUNT).exists():
        folder, text = account.parent, account.read_text(encoding="utf-8")
    # A step with a prompt was an agent, and its log is a transcript.
    if item.step is None or (folder / "prompt.md").exists() or not (folder / "log").exists():
        clean = order.candidate.clean
        return Exhibit(item.title, text.replace(clean, candidate.clean) if clean and candidate.clean else text)
    return Exhibit(item.title, text, str(shutil.copyfile(folder / "log", evidence / f"step-{item.step}.log")))


def _reports(briefing: Briefing, names: list[str], out: Path) -> Iterator[Exhibit]:
    for name in names:
        path, age = out / name, ", from before the latest change to the work" if name in briefing.earlier else ""
        text = _text(path.read_bytes()) if path.is_file() else "\n".join(map(str, reports.files_of(path)))
        yield Exhibit(f"The report {name}{age}", text, str(path))


def _files(order: Order, briefing: Briefing, candidate: Candidate) -> Iterator[Exhibit]:
    repo = order.site.repo
    files = repo.files_at(candidate.commit, briefing.paths)
    for path in dict.fromkeys(briefing.paths):
        if path in files:
            yield Exhibit(f"The file {path}", _text(repo.read(candidate.commit, path) or b""), path)
    if briefing.node.is_critic:
        # From the base, so that a change cannot rewrite the rules by which it is judged.
        for name in filter(INSTRUCTION_FILES.__contains__, repo.files_at(candidate.base, INSTRUCTION_FILES)):
            if content := repo.read(candidate.base, name):
                yield Exhibit(f"The project's conventions: {name}, as it was before the change", _text(content))


def _diff(order: Order, candidate: Candidate, evidence: Path) -> Exhibit:
    if candidate.is_empty:
        return Exhibit("The diff is empty. Judge whether the repository already meets the goal")
    patch = order.site.repo.diff(candidate.base, candidate.commit)
    (evidence / "change.diff").write_bytes(patch)
    return Exhibit("The diff of the change", patch.decode(errors="replace"), str(evidence / "change.diff"))


def _text(content: bytes) -> str:
    return "" if b"\0" in content else content.decode(errors="replace")
