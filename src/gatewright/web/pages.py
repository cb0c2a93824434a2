"""This module serves the inbox, the list of runs, and the pages of one run or program."""

from dataclasses import dataclass, field
from pathlib import Path

from markupsafe import Markup
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

import gatewright
from gatewright import GatewrightError, LogEntry, Run
from gatewright.api.run import LogFreed
from gatewright.text import uncoloured
from gatewright.views import pictures
from gatewright.views.diff import FilePatch, Version
from gatewright.views.run_index import RunIndex
from gatewright.views.types import ENDED
from gatewright.web import diffs, documents, task_review
from gatewright.web.rendering import Paging, for_a_page, page, root

GLIMPSE = 6_000  # bytes of a running step's output
WHOLE = 1_000_000
MOST_ENTRIES = 200  # of a round
ROWS = 50
RECENT = 5


@dataclass
class Round:
    number: int
    why: str  # the work came back
    entries: list[LogEntry] = field(default_factory=list)


def run_of(request: Request) -> Run:
    try:
        return gatewright.get(request.path_params["name"], cwd=root(request))
    except GatewrightError as error:
        raise HTTPException(404, for_a_page(error)) from error


def overview(request: Request) -> Response:
    run = run_of(request)
    summary, status, outputs = run.summary(), run.status(), run.outputs()
    version = run.version()
    task_picture = pictures.of_tasks(status.tasks)
    is_at_rest = summary.state in ("paused", "waiting")
    return page(
        request,
        "run.html",
        run=summary,
        status=status,
        is_held=summary.program and is_at_rest and not (summary.questions or summary.is_paused),
        version=version,
        files=_files_of(run, version),
        rounds=_rounds(run.own_log()),
        most_entries=MOST_ENTRIES,
        outputs=outputs,
        glimpses={each.step: _end_of(outputs.get(each.step), GLIMPSE) for each in summary.working},
        last_words=_end_of(run.engine_output(), GLIMPSE) if summary.state == "interrupted" else "",
        documents={each.question.id: documents.for_question(run, each.question) for each in summary.questions},
        plan=run.plan() if request.query_params.get("done") == "start" else None,
        reports=run.report_files(),
        picture=Markup(run.picture()),
        task_picture=task_picture and Markup(task_picture),
        task_runs=run.task_summaries() if summary.is_program else [],
        queue=sorted((task for task in status.tasks if task.place), key=lambda task: task.place or 0),
    )


def _files_of(run: Run, version: Version) -> list[FilePatch]:
    """Return the files of the run's change, or none once git has collected its commits. The rest can still be shown."""
    try:
        return run.compare(version).files
    except GatewrightError:
        return []


def output(request: Request) -> Response:
    run, step = run_of(request), request.path_params["step"]
    if not (told := [entry for entry in run.own_log() if entry.step == step]):
        raise HTTPException(404, f"Run {run.name} has no step {step}.")
    try:
        printed = _end_of(run.output(step), WHOLE)
    except GatewrightError as error:  # a step need not have printed anything
        printed = str(error) if isinstance(error, LogFreed) else ""
    title, about = f"{told[-1].node} #{step}", told[-1].text
    return page(request, "text.html", run=run.summary(), title=title, about=about, text=printed)


def report(request: Request) -> Response:
    run, name = run_of(request), request.path_params["report"]
    if not (document := next((each for each in run.documents() if each.name == name), None)):
        raise HTTPException(404, f"Run {run.name} has no report named {name}.")
    shown = documents.prepare(run, document, as_written=request.query_params.get("as") == "text")
    return page(request, "report.html", run=run.summary(), title=name, shown=shown)


def heading(request: Request) -> Response:
    """Serve a run's heading alone, which keeps the Change tab's up to date without making its diff again."""
    return page(request, "of_run.html", run=run_of(request).summary(), tab="change")


def _end_of(path: Path | None, size: int) -> str:
    if not (path and path.exists()):
        return ""
    with path.open("rb") as file:
        skipped = file.seek(max(0, path.stat().st_size - size))
        text = uncoloured(file.read(size).decode(errors="replace")).replace("\r\n", "\n").replace("\r", "\n")
    return (f"[... {skipped:,} bytes before this ...]\n" if skipped else "") + text.rstrip()


def _rounds(story: list[LogEntry]) -> list[Round]:
    """Group the log by round. A step's start is left out once there is more to say of it."""
    latest = {entry.step: entry for entry in story}
    rounds = [Round(1, "")]
    for entry in story:
        if entry.tone == "round":
            rounds.append(Round(len(rounds) + 1, entry.text))
        elif entry.type != "step-started" or latest[entry.step] is entry:
            rounds[-1].entries.append(entry)
    return rounds


# A run's change with its evidence, and the question about it


def review(request: Request) -> Response:
    run = run_of(request)
    summary, status = run.summary(), run.status()
    wanted = [each for each in summary.questions if each.question.id == request.query_params.get("question")]
    asked = next(iter(wanted or summary.questions), None)
    version = run.version(asked.question.id if asked else None)
    if asked and asked.question.candidate != version.commit:
        asked = None  # it was answered between the two readings, and must not stand beside another commit's diff
    earlier = {"round": version.last_round, "review": version.last_seen}
    since = earlier.get(request.query_params.get("since", ""))
    comparison = run.compare(version, since)
    paging = Paging.of(request, diffs.length(comparison.files), diffs.PAGE)
    return page(
        request,
        "change.html",
        run=summary,
        status=status,
        asked=asked,
        place=task_review.place_of(run, status),
        version=version,
        has_evidence=version.commit in (status.candidate, status.landed),
        reports=run.report_files(),
        documents=documents.for_question(run, asked.question) if asked else [],
        since=since,
        comparison=comparison,
        paging=paging,
        sections=list(diffs.sections(comparison.files, paging.part)),
    )


def patch(request: Request) -> Response:
    return PlainTextResponse(run_of(request).diff())


# The inbox, and the list of all runs


def inbox(request: Request) -> Response:
    unreadable: list[GatewrightError] = []
    summaries = RunIndex.of(root(request)).current(unreadable.append, ended=RECENT)
    waiting = sorted(((run, each) for run in summaries for each in run.questions), key=lambda pair: pair[1].asked_at)
    # A task is driven, and so resumed, with its program.
    heads = sorted((run for run in summaries if not run.program), key=lambda run: -run.updated_at)
    paging = Paging.of(request, len(waiting), ROWS)
    return page(
        request,
        "inbox.html",
        waiting=waiting[paging.part],
        total=len(waiting),
        paging=paging,
        stopped=[run for run in heads if run.state in ("interrupted", "paused")],
        running=[run for run in summaries if run.state == "running" and (run.working or not run.program)],
        recent=[run for run in heads if run.state in ENDED][:RECENT],
        most=ROWS,
        has_runs=bool(summaries),
        unreadable=unreadable,
    )


def runs(request: Request) -> Response:
    words, state = request.query_params.get("q", "").split(), request.query_params.get("state") or None
    unreadable: list[GatewrightError] = []
    index = RunIndex.of(root(request))
    found = index.search(words, state, lambda count: Paging.of(request, count, ROWS).part, unreadable.append)
    paging = Paging.of(request, found.states[state] if state else found.total, ROWS)
    return page(request, "runs.html", paging=paging, unreadable=unreadable, **found._asdict())
