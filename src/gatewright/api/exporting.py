"""Exports a run as the format's run folder and bundle, with its reports."""

import itertools
import json
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from gatewright.api.notes import run_notes
from gatewright.api.progress_page import progress_page
from gatewright.api.record import RunRecord, read_record
from gatewright.api.run import text
from gatewright.api.views import View
from gatewright.engine.site import Site
from gatewright.errors import GatewrightError

Files = Iterator[tuple[str, bytes]]


class Exported(View, frozen=True, kw_only=True):
    name: str
    run_id: str
    folder: str
    run_folder: str  # this and the rest are within `folder`
    bundle: str
    reports: tuple[str, ...]
    files: tuple[str, ...]


def export(name: str, folder: str | Path | None = None, *, cwd: str | Path = ".") -> Exported:
    """By default into `<name>-export`. A file that no export wrote is never replaced."""
    from gatewright.api.export_folder import write_files

    site = Site(Path(cwd))
    record = read_record(site, text(name))
    name, run_id = record.status.name, _run_id(site, record)
    run_folder, bundle = f".grooph/{record.state.shape.graph.id}/runs/{run_id}", f"{name}.grooph-run.json"
    kept, bundled = _records(record, run_id)
    reports_folder = f"{name}-reports"
    reports = dict(_latest_reports(site, record, reports_folder))
    in_run_folder = [*((file, content.encode()) for file, content in kept.items()), *_reports_by_round(site, record)]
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


def _run_id(site: Site, record: RunRecord) -> str:
    """The second at which the run started, numbered if the runs just before it started in that second too."""
    names, second = site.journal.names(), int(record.status.started_at)
    clashes = 0
    with suppress(GatewrightError):  # another run's damage must not hold this one up
        for name in reversed(names[: names.index(record.status.name)]):
            if int(site.history(name).started_at) != second:
                break
            clashes += 1
    return time.strftime("%Y%m%d-%H%M%S", time.gmtime(second)) + (f"-{clashes + 1}" if clashes else "")


def _records(record: RunRecord, run_id: str) -> tuple[dict[str, str], str]:
    """The run folder's own files, and the bundle that holds the same."""
    from gatewright.graph.canonical import canonical

    graph, notes = canonical(record.state.spec.document), run_notes(record.entries, run_id)
    page, document = progress_page(record, notes, run_id), json.loads(graph)
    # Escaped to ASCII, since some readers also end a line at U+2028.
    lines = "".join(f"{json.dumps(note)}\n" for note in notes)
    bundle = {"groophRun": 0, "run": run_id, "progress": page, "source": document, "working": document, "notes": notes}
    files = {"graph.grooph.json": graph, "notes.jsonl": lines, "PROGRESS.md": page}
    return files, json.dumps(bundle, indent=2, ensure_ascii=False) + "\n"


def _latest_reports(site: Site, record: RunRecord, folder: str) -> Files:
    for report, step in record.state.reports.items():
        yield from _contents(site.folder(record.status.name, step) / "reports" / report, f"{folder}/{report}")


def _reports_by_round(site: Site, record: RunRecord) -> Files:
    """A round's number comes up again after a retry, or when an inner loop starts afresh."""
    taken = set()
    for step in record.state.steps.values():
        for report in map(PurePosixPath, getattr(step.outcome, "reports", ())):
            stem = f"{report.stem}-round-{step.round}"
            stems = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
            saved = next(path for path in map(report.with_stem, stems) if path not in taken)
            taken.add(saved)
            yield from _contents(site.folder(record.status.name, step.id) / "reports" / report, str(saved))


def _contents(report: Path, name: str) -> Files:
    from gatewright.engine.reports import files_of

    return ((str(PurePosixPath(name) / file.relative_to(report)), file.read_bytes()) for file in files_of(report))
