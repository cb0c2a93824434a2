"""This module handles the forms. A decision is recorded, and then an engine of its own takes the run on."""

from collections.abc import Callable
from urllib.parse import parse_qsl, urlencode

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from gatewright import GatewrightError, Run
from gatewright.views.summaries import OpenQuestion
from gatewright.web.pages import run_of
from gatewright.web.rendering import BASE, for_a_page, page

LARGEST = 1_000_000  # bytes of a form
Form = dict[str, str]
QUOTED = 300  # characters of a line


async def answer(request: Request) -> Response:
    return await run_in_threadpool(_answer, request, await read_form(request))


async def control(request: Request) -> Response:
    return await run_in_threadpool(_control, request, await read_form(request))


def back_to_run(request: Request) -> Response:
    """Lead on from a form's address, where a browser is left by a refusal or by signing in after one."""
    return RedirectResponse(f"{BASE.get()}/runs/{run_of(request).name}", 303)


async def read_form(request: Request) -> Form:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST:
            raise HTTPException(413, "The form is too large.")
    return {key: value.replace("\r\n", "\n") for key, value in parse_qsl(body.decode(errors="replace"))}


def _answer(request: Request, form: Form) -> Response:
    if not form.keys() >= {"question", "commit", "option"}:
        raise HTTPException(400, "An answer needs its question, its commit and an option.")
    run = run_of(request)
    note = with_comments(form.get("note", ""), form.get("comments", "[]"), form["commit"])

    def still_open() -> OpenQuestion | None:
        on_screen = form["question"], form["commit"]
        return next((q for q in run.summary().questions if (q.question.id, q.question.candidate) == on_screen), None)

    try:
        if asked := still_open():
            _record(run, asked, form, note)
            return go_on(run, "answer")
    except GatewrightError as error:
        if still_open():
            return _refusal(request, run, error, note)
    return page(request, "stale.html", 409, run=run.summary(), commit=form["commit"], note=note)


def _record(run: Run, asked: OpenQuestion, form: Form, note: str) -> None:
    question = asked.question
    # By number, since a graph's own words for an option may not survive a form.
    if (option := {str(n): each for n, each in enumerate(question.options)}.get(form["option"])) is None:
        raise HTTPException(400, "That is not one of the answers.")
    if not note and question.notes.get(option) == "expected":
        raise GatewrightError("No reason was given.", "Say what should change, in a note or on a line of the diff.")
    if not note and question.notes.get(option) == "required":
        raise GatewrightError("The reply is empty.", "Write your answer in the note.")
    if (without := _ticked(form, "without")) and option == next(iter(question.options)):
        run.approve(note, commit=question.candidate, question=question.id, without=without)
        return
    has_own_total = option == "raise" and "total" in form
    totals = dict.fromkeys(asked.raises, form["total"]) if has_own_total else None
    message = _edited_message(run, form)
    run.answer(option, note, commit=question.candidate, question=question.id, limits=totals, commit_message=message)


def _edited_message(run: Run, form: Form) -> str | None:
    """Return the commit message if the person has changed it. A new one has to pass the commit hooks again."""
    written = form.get("commit_message", "").strip()
    return written if written and written != run.status().commit_message.strip() else None


def _control(request: Request, form: Form) -> Response:
    run = run_of(request)
    action, note, commit = (form.get(key, "") for key in ("action", "note", "commit"))
    actions: dict[str, Callable[[], object]] = {
        "restart": lambda: None,
        "resume": run.unpause,
        "pause": run.pause,
        "cancel": lambda: run.cancel(wait=False),
        "steer": lambda: run.steer(note),
        "reopen": lambda: run.reopen(note, commit=commit),
        "rewind": lambda: run.rewind(commit, note),
        "land": lambda: run.land(commit=commit),
        "approve-part": lambda: run.approve(commit=commit, without=_ticked(form, "without")),
        "take-up": lambda: run.take_up(_ticked(form, "with")),
    }
    if action not in actions:
        raise HTTPException(400, "That is not something that can be done to a run.")
    try:
        actions[action]()
    except GatewrightError as error:
        return _refusal(request, run, error, note)
    return go_on(run, action)


def _ticked(form: Form, group: str) -> list[str]:
    """Return the tasks that are named by fields such as `without:TASK`."""
    return [key.partition(":")[2] for key in form if key.startswith(f"{group}:")]


def go_on(run: Run, done: str) -> Response:
    if done != "pause":
        run.detach()
    return RedirectResponse(f"{BASE.get()}/runs/{run.name}?{urlencode({'done': done})}", 303)


def _refusal(request: Request, run: Run, error: GatewrightError, note: str) -> Response:
    values = {"words": for_a_page(error), "name": run.name, "is_asking": bool(run.summary().questions), "note": note}
    return page(request, "problem.html", 422, title="Nothing was changed", **values)


# Turning comments on lines of a diff into the note that the builder reads


class Comment(msgspec.Struct, frozen=True):
    commit: str  # that was on screen when it was written
    path: str
    line: int
    removed: bool  # the line is on the old side, and so is its number
    text: str  # of the line
    body: str


def with_comments(note: str, encoded: str, commit: str) -> str:
    try:
        comments = msgspec.json.decode(encoded, type=list[Comment])
    except msgspec.DecodeError as error:
        raise HTTPException(400, f"The comments cannot be read: {error}.") from error
    ordered = sorted((each for each in comments if each.body.strip()), key=lambda each: (each.path, each.line))
    return "\n\n".join([note.strip(), *(_told(each, commit) for each in ordered)]).strip()


def _told(comment: Comment, commit: str) -> str:
    removed = " (a removed line, by its old number)" if comment.removed else ""
    earlier = "" if comment.commit == commit else f" (as of commit {comment.commit[:10]})"
    quoted = " ".join(comment.text[:QUOTED].splitlines())
    return f"{comment.path}:{comment.line}{removed}{earlier}\n> {quoted}\n{comment.body.strip()}"
