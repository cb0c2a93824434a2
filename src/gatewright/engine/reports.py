"""This module moves reports between workspaces and the run's own files.

Links are never followed: an agent made them.
"""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.core.evidence import declared_name, report_name
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Candidate
from gatewright.graph import prose
from gatewright.repo.hidden_files import Hides
from gatewright.repo.workspace import Workspace


def hand_over(context: StepContext, names: Iterable[str], folder: Path) -> None:
    """Copy reports into a step's folder. They are dated 1970, which tells an untouched one from a new one."""
    for name in names:
        remove(folder, name)
        _copy(context, context.report(name), folder / name)
        for file in files_of(folder / name):
            os.utime(file, (0, 0))


def withhold(names: Iterable[str], folder: Path, hides: Hides) -> list[str]:
    """Take the hidden files out of reports that were handed over, and return the reports of which something is left."""
    left = []
    for name in names:
        for file in files_of(folder / name):
            if hides(declared_name(str(file.relative_to(folder)))):
                file.unlink()
        if any(files_of(folder / name)):
            left.append(name)
    return left


def hand_back(context: StepContext, drafts: Iterable[str], folder: Path) -> None:
    """Give an agent the reports that its interrupted attempt had written, since they still count."""
    for name in drafts:
        _copy(context, context.report(name), folder / declared_name(name))


def keep(context: StepContext, folder: Path, name: str) -> bool:
    """Store `name` from the folder as this step's report, if the step wrote it."""
    return _is_new(folder, name) and _copy(context, folder / name, _stored(context, name))


def _is_new(folder: Path, name: str) -> bool:
    return _inside(folder, name) and any(file.stat().st_mtime for file in files_of(folder / name))


def is_kept(context: StepContext, name: str) -> bool:
    return any(files_of(_stored(context, name)))


def digest(context: StepContext) -> str:
    files = list(files_of(context.folder / "reports"))
    hashes = [(file.name, hashlib.sha256(file.read_bytes()).digest()) for file in files]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16] if files else ""


def collect(context: StepContext, workspace: Workspace) -> tuple[str, ...]:
    """Move an agent's reports out of its workspace into the run's files, and return their names.

    This is safe to repeat, since each is removed only once it is stored.
    """
    node = context.shape.agents[context.node]
    names = [output.name for output in context.shape.outputs(node)]
    own = [report.name for report in context.shape.reports(node)]
    # A copy of another step's report must not land either.
    others = [name for name in context.reports if name not in names and not name.endswith("/")]
    loose = untracked([*own, *others], context.store.repo.files_at(context.candidate.commit, [*own, *others]))
    # A node that cannot edit may also have written over a tracked file of its report's name.
    tracked = set(own) - set(loose)
    overwritten = tracked.intersection(workspace.changed()) if tracked and not node.edits else set()
    for name in names:
        if (name in loose or name in overwritten) and _is_new(workspace.path, name):
            if name.endswith("/") and _inside(workspace.out, name):
                # These are earlier rounds' files, to which it has added.
                _copy(context, workspace.out / name, _stored(context, name))
            keep(context, workspace.path, name)
            remove(workspace.out, name)  # or a repeat would take that one instead
        else:
            keep(context, workspace.out, name)  # even if it seems kept, since that copy may have been cut short
    for name in loose:
        remove(workspace.path, name)
    return tuple(report_name(name, context.copy) for name in names if is_kept(context, name))


def validate(context: StepContext, verdict: str | None, candidate: Candidate) -> dict[str, tuple[str, ...]]:
    """Return, for each output that has a contract, the required sections that it lacks."""
    node, found = context.shape.agents[context.node], {}
    own = {report.name for report in context.shape.reports(node)}
    for name, terms in prose.contracts(context.shape.graph, node).items():
        if name not in own:
            content = context.store.repo.read(candidate.commit, name) or b""
        elif _stored(context, name).is_file():
            content = _stored(context, name).read_bytes()
        else:
            continue
        text = content.decode(json.detect_encoding(content), errors="replace")
        found[report_name(name, context.copy) if name in own else name] = prose.lacking(terms, verdict, text)
    return found


def outputs_for_others(context: StepContext) -> list[str]:
    """Return an editing node's outputs that others are to look at.

    Where git ignores one, it has to travel as a report.
    """
    node = context.shape.agents[context.node]
    wanted = {*context.shape.passed_on(node.id), *context.reports} - {
        report.name for report in context.shape.reports(node)
    }
    return [output.name for output in context.shape.outputs(node) if output.name in wanted]


def collect_ignored(context: StepContext, workspace: Workspace, commit: str) -> tuple[str, ...]:
    names = [name for name in outputs_for_others(context) if not workspace.hides(name)]
    ignored = untracked(names, context.store.repo.files_at(commit, names))
    return tuple(report_name(name, context.copy) for name in ignored if keep(context, workspace.path, name))


def _stored(context: StepContext, name: str) -> Path:
    return context.folder / "reports" / report_name(name, context.copy)


def remove(folder: Path, name: str) -> None:
    path = folder / name
    if not _inside(folder, name):
        return
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()


def untracked(names: Iterable[str], files: list[str]) -> list[str]:
    return [name for name in names if not is_tracked(name, files)]


def is_tracked(name: str, files: list[str]) -> bool:
    folder = f"{name.rstrip('/')}/"
    return any(file == name or file.startswith(folder) for file in files)


def files_of(report: Path) -> Iterator[Path]:
    paths = sorted(report.rglob("*")) if report.is_dir() else [report]
    return (path for path in paths if path.is_file() and not path.is_symlink())


def _inside(folder: Path, name: str) -> bool:
    return os.path.realpath(folder / name) == str(folder.resolve() / name)


def _copy(context: StepContext, source: Path, target: Path) -> bool:
    files = list(files_of(source))
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        content = context.scrubber.mask_bytes(file.read_bytes())
        with copy.open("wb") as writer:
            writer.write(content)
            writer.flush()
            os.fsync(writer.fileno())  # before the event that names it
    return bool(files)
