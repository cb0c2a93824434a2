"""This module prepares a spec, a plan or another report for a page, with what has changed since its last version."""

from dataclasses import dataclass

from markupsafe import Markup

from gatewright import Question, Run
from gatewright.views.documents import Document
from gatewright.web import diffs, markdown

LONGEST = 1_000_000  # bytes that are shown
LONGEST_RENDERED = 200_000  # characters. Rendering more would hold the page up
MOST = 10  # beside one question. The page links to every report too


@dataclass(frozen=True)
class PreparedDocument:
    name: str
    text: str
    html: Markup | None  # if it is Markdown
    revision: diffs.DiffSection | None  # unless this is its first version


def for_question(run: Run, question: Question) -> list[PreparedDocument]:
    return [prepare(run, each) for each in run.documents(question)[:MOST]]


def prepare(run: Run, document: Document, *, as_written: bool = False) -> PreparedDocument:
    name, path = document.name, document.path
    with path.open("rb") as file:
        start, rest = file.read(LONGEST), path.stat().st_size - LONGEST
    if b"\0" in start:
        return PreparedDocument(name, f"[This is not text. It is kept at {path}]", None, None)
    text = start.decode("utf-8-sig", errors="replace")
    text += f"\n[... {rest:,} more bytes are in {path} ...]" if rest > 0 else ""
    is_rendered = name.lower().endswith((".md", ".markdown")) and len(text) <= LONGEST_RENDERED and not as_written
    patch = run.revision(document)
    revision = next(diffs.sections([patch], slice(0, diffs.PAGE))) if patch else None
    return PreparedDocument(name, text, markdown.to_html(text) if is_rendered else None, revision)
