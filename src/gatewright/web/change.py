"""The gate: a run's change with its evidence, and the question about it."""

from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from gatewright.web import diffs
from gatewright.web.paging import Paging
from gatewright.web.rendering import page
from gatewright.web.run import change_of, inspection


def review(request: Request) -> Response:
    run = inspection(request)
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
        version=version,
        has_evidence=version.commit in (status.candidate, status.landed),
        change=change_of(run),
        reports=run.report_files(),
        since=since,
        comparison=comparison,
        paging=paging,
        sections=list(diffs.sections(comparison.files, paging.part)),
    )


def patch(request: Request) -> Response:
    return PlainTextResponse(inspection(request).diff())
