"""This module exports a run as the format's run folder and bundle, with its reports."""

import hashlib
import itertools
import json
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec

from gatewright.assembly.states import open_store
from gatewright.engine.reports import files_of
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.exporting.notes import progress_page, run_notes
from gatewright.text import storable
from gatewright.views.progress import RunRecord, read_record
from gatewright.views.types import View

Files = Iterator[tuple[str, bytes]]
DIGESTS = ".gatewright-export.json"


class Exported(View, frozen=True, kw_only=True):
    name: str
    run_id: str
    folder: str
    run_folder: str  # this and the rest are within `folder`
    bundle: str
    reports: tuple[str, ...]
    files: tuple[str, ...]


def export(name: str, folder: str | Path | None = None, *, cwd: str | Path = ".") -> Exported:
    """Export a run, by default into `<name>-export`. A file that no export wrote is never replaced."""

    store = open_store(Path(cwd))
    record = read_record(store, storable(name))
    name, run_id = record.status.name, _run_id(store, record)
    run_folder, bundle = f".grooph/{record.state.shape.graph.id}/runs/{run_id}", f"{name}.grooph-run.json"
    kept, bundled = _records(record, run_id)
    reports_folder = f"{name}-reports"
    reports = dict(_latest_reports(store, record, reports_folder))
    in_run_folder = [*((file, content.encode()) for file, content in kept.items()), *_reports_by_round(store, record)]
    files = {f"{run_folder}/{file}": content for file, content in in_run_folder} | {bundle: bundled.encode()} | reports
    target = Path(cwd, f"{name}-export" if folder is None else folder).absolute()
    write_files(target, files, renewed=reports_folder)
    return Exported(
        name=name,
        run_id=run_id,
        folder=str(target),
        run_folder=run_folder,
        bundle=bundle,
        reports=tuple(reports),
        files=tuple(files),
    )


def _run_id(store: RunStore, record: RunRecord) -> str:
    """Return the second at which the run started, numbered if the runs just before it started in that second too."""
    names, second = store.journal.names(), int(record.status.started_at)
    clashes = 0
    with suppress(GatewrightError):  # another run's damage must not hold this one up
        for name in reversed(names[: names.index(record.status.name)]):
            if int(store.history(name).started_at) != second:
                break
            clashes += 1
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(second)) + (f"-{clashes + 1}" if clashes else "")


def _records(record: RunRecord, run_id: str) -> tuple[dict[str, str], str]:
    """Return the run folder's own files, and the bundle that holds the same."""
    from gatewright.graph.canonical import canonical

    graph, notes = canonical(record.state.spec.document), run_notes(record.entries, run_id)
    page, document = progress_page(record, notes, run_id), json.loads(graph)
    # Escaped to ASCII, since some readers also end a line at U+2028.
    lines = "".join(f"{json.dumps(note)}\n" for note in notes)
    bundle = {"groophRun": 0, "run": run_id, "progress": page, "source": document, "working": document, "notes": notes}
    files = {"graph.grooph.json": graph, "notes.jsonl": lines, "PROGRESS.md": page}
    return files, json.dumps(bundle, indent=2, ensure_ascii=False) + "\n"


def _latest_reports(store: RunStore, record: RunRecord, folder: str) -> Files:
    for report, step in record.state.evidence.reports.items():
        yield from _contents(store.folder(record.status.name, step) / "reports" / report, f"{folder}/{report}")


def _reports_by_round(store: RunStore, record: RunRecord) -> Files:
    """Return the reports under their rounds.

    A round's number comes up again after a retry, or when an inner loop starts afresh.
    """
    taken = set()
    for step in record.state.ledger.steps.values():
        for report in map(PurePosixPath, getattr(step.outcome, "reports", ())):
            stem = f"{report.stem}-round-{step.round}"
            stems = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            saved = next(path for path in map(report.with_stem, stems) if path not in taken)
            taken.add(saved)
            yield from _contents(store.folder(record.status.name, step.id) / "reports" / report, str(saved))


def _contents(report: Path, name: str) -> Files:
    from gatewright.engine.reports import files_of

    return ((str(PurePosixPath(name) / file.relative_to(report)), file.read_bytes()) for file in files_of(report))


# Writing into a folder that may hold other things
#
# A list of digests there says which files an export wrote.


def write_files(folder: Path, files: Mapping[str, bytes], *, renewed: str) -> None:
    """Write an export's files.

    Nothing is written if anything is in the way. Under `renewed`, what only an earlier export had is removed.
    """
    written = _read_digests(folder)
    for name, content in files.items():
        _require_ours(folder, name, {_digest(content), written.get(name)})
    for name, content in files.items():
        _replace(folder / name, content)
    for file in list(files_of(folder / renewed)) if not (folder / renewed).is_symlink() else ():
        name = file.relative_to(folder).as_posix()
        if name not in files and name in written and written.pop(name) == _digest(file.read_bytes()):
            file.unlink()
    written |= {name: _digest(content) for name, content in files.items()}
    _replace(folder / DIGESTS, msgspec.json.format(msgspec.json.encode({"sha256": written})) + b"\n")


class _Digests(msgspec.Struct, forbid_unknown_fields=True):
    sha256: dict[str, str]


def _read_digests(folder: Path) -> dict[str, str]:
    path = folder / DIGESTS
    if not os.path.lexists(path):
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Digests).sha256
    except (OSError, msgspec.DecodeError):
        raise _in_the_way(path) from None


def _require_ours(folder: Path, name: str, digests: set[str | None]) -> None:
    path = folder / name
    for parent in path.parents:
        # A link within the folder would send the files somewhere that nobody named.
        if (os.path.lexists(parent) and not parent.is_dir()) or (folder in parent.parents and parent.is_symlink()):
            raise _in_the_way(parent)
    if path.is_symlink() or (path.exists() and not (path.is_file() and _digest(path.read_bytes()) in digests)):
        raise _in_the_way(path)


def _in_the_way(path: Path) -> GatewrightError:
    return GatewrightError(
        f"{path} is in the way: no export wrote it, or it was changed since.", "Move it, or export to another folder."
    )


def _replace(path: Path, content: bytes) -> None:
    """Replace a file atomically, since a half-written one would look like somebody else's to the next export."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        staged = Path(staging, path.name)
        staged.write_bytes(content)
        staged.replace(path)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
