"""Moves reports between workspaces and the run's own files. Links are never followed: an agent made them."""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.core.evidence import declared_name, report_name
from gatewright.core.jobs import Candidate
from gatewright.engine.order import Order
from gatewright.graph import contract
from gatewright.repo.redaction import Hides
from gatewright.repo.workspace import Workspace


def hand_over(order: Order, names: Iterable[str], folder: Path) -> None:
    """They are dated 1970, which is how one that is handed back untouched is told from a new one."""
    for name in names:
        remove(folder, name)
        _copy(order, order.report(name), folder / name)
        for file in files_of(folder / name):
            os.utime(file, (0, 0))


def withhold(names: Iterable[str], folder: Path, hides: Hides) -> list[str]:
    """Take the hidden files out of reports that were handed over. Returns the reports of which something is left."""
    left = []
    for name in names:
        for file in files_of(folder / name):
            if hides(declared_name(str(file.relative_to(folder)))):
                file.unlink()
        if any(files_of(folder / name)):
            left.append(name)
    return left


def hand_back(order: Order, drafts: Iterable[str], folder: Path) -> None:
    """What an interrupted attempt had written still counts."""
    for name in drafts:
        _copy(order, order.report(name), folder / declared_name(name))


def keep(order: Order, folder: Path, name: str) -> bool:
    """Store `name` from the folder as this step's report, if the step wrote it."""
    return _is_new(folder, name) and _copy(order, folder / name, _stored(order, name))


def _is_new(folder: Path, name: str) -> bool:
    return _inside(folder, name) and any(file.stat().st_mtime for file in files_of(folder / name))


def is_kept(order: Order, name: str) -> bool:
    return any(files_of(_stored(order, name)))


def digest(order: Order) -> str:
    files = list(files_of(order.folder / "reports"))
    hashes = [(file.name, hashlib.sha256(file.read_bytes()).digest()) for file in files]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16] if files else ""


def collect(order: Order, workspace: Workspace) -> tuple[str, ...]:
    """An agent's reports, taken out of the change. Safe to repeat: each is removed only once it is kept."""
    node = order.shape.agents[order.node]
    names = [output.name for output in order.shape.outputs(node)]
    own = [report.name for report in order.shape.reports(node)]
    # A copy of another step's report must not land either.
    others = [name for name in order.reports if name not in names and not name.endswith("/")]
    loose = untracked([*own, *others], order.site.repo.files_at(order.candidate.commit, [*own, *others]))
    # A node that cannot edit may also have written over a tracked file of its report's name.
    tracked = set(own) - set(loose)
    overwritten = tracked.intersection(workspace.changed()) if tracked and not node.edits else set()
    for name in names:
        if (name in loose or name in overwritten) and _is_new(workspace.path, name):
            if name.endswith("/") and _inside(workspace.out, name):
                _copy(order, workspace.out / name, _stored(order, name))  # earlier rounds' files, to which it has added
            keep(order, workspace.path, name)
            remove(workspace.out, name)  # or a repeat would take that one instead
        else:
            keep(order, workspace.out, name)  # even if it seems kept, since that copy may have been cut short
    for name in loose:
        remove(workspace.path, name)
    return tuple(report_name(name, order.copy) for name in names if is_kept(order, name))


def validate(order: Order, verdict: str | None, candidate: Candidate) -> dict[str, tuple[str, ...]]:
    """Hold the step's outputs to their contracts. One that it was free not to write, and did not, is not held."""
    node, found = order.shape.agents[order.node], {}
    own = {report.name for report in order.shape.reports(node)}
    for name, terms in contract.contracts(order.shape.graph, node).items():
        if name not in own:
            content = order.site.repo.read(candidate.commit, name) or b""
        elif _stored(order, name).is_file():
            content = _stored(order, name).read_bytes()
        else:
            continue
        text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8", errors="replace")
        found[report_name(name, order.copy) if name in own else name] = contract.lacking(terms, verdict, text)
    return found


def exhibited(order: Order) -> list[str]:
    """An editing node's outputs that others are to look at. Where git ignores one, it has to travel as a report."""
    node = order.shape.agents[order.node]
    wanted = {*order.shape.passed_on(node.id), *order.reports} - {report.name for report in order.shape.reports(node)}
    return [output.name for output in order.shape.outputs(node) if output.name in wanted]


def collect_ignored(order: Order, workspace: Workspace, commit: str) -> tuple[str, ...]:
    names = [name for name in exhibited(order) if not workspace.hides(name)]
    ignored = untracked(names, order.site.repo.files_at(commit, names))
    return tuple(report_name(name, order.copy) for name in ignored if keep(order, workspace.path, name))


def _stored(order: Order, name: str) -> Path:
    return order.folder / "reports" / report_name(name, order.copy)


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


def _copy(order: Order, source: Path, target: Path) -> bool:
    files = list(files_of(source))
    for file in files:
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        content = order.scrubber.mask_bytes(file.read_bytes())
        with copy.open("wb") as writer:
            writer.write(content)
            writer.flush()
            os.fsync(writer.fileno())  # before the event that names it
    return bool(files)
