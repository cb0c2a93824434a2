"""PROGRESS.md: where a run stands, for a person to read."""

from collections.abc import Iterable, Iterator, Sequence

from gatewright.api.notes import Note
from gatewright.api.record import RunRecord
from gatewright.core.limits import amount
from gatewright.graph.drawing.text import visible

FORMAT_WORDS = {"next": "pending", "waiting": "halted"}  # for the states that the format does not tell apart


def progress_page(record: RunRecord, notes: Sequence[Note], run_id: str) -> str:
    sections = {
        f"# Run {run_id}": _summary(record),
        "## Goal": _verbatim(record.status.goal),
        "## Nodes": _nodes(record),
        "## Loops": _loops(record, notes),
        "## Waiting for": _awaited(record),
        "## Ending": _verbatim(record.status.reason),
        "## Amendments": (),
    }
    return "\n".join("\n".join([title, "", *(list(lines) or ["None."]), ""]) for title, lines in sections.items())


def _summary(record: RunRecord) -> Iterator[str]:
    status, spent = record.status, record.status.spent
    yield f"- Name: `{status.name}`"
    yield f"- Graph: `{record.state.shape.graph.id}`"
    yield f"- State: {status.state}"
    yield f"- Round: {status.round}"
    yield f"- Dispatches: {spent.dispatches}"
    yield f"- Cost: {amount('usd', spent.usd)}{' (estimated)' if spent.estimated else ''}"
    yield f"- Candidate: `{status.candidate}`"
    yield f"- Landed: {f'`{status.landed}`' if status.landed else 'no'}"


def _nodes(record: RunRecord) -> Iterator[str]:
    yield from ("| Node | State | Dispatches |", "|---|---|---|")
    for name, node in record.progress.nodes.items():
        yield f"| `{name}` | {FORMAT_WORDS.get(node.state, node.state)} | {node.dispatches} |"


def _loops(record: RunRecord, notes: Sequence[Note]) -> Iterator[str]:
    last_pass = {note["at"]: note for note in notes if "round" in note}
    for loop, round_now in record.progress.rounds.items():
        note = last_pass.get(f"loop:{loop}")
        tested = f"after round {note['round']}, {note.get('stop', 'none')} was due" if note else "none yet"
        dispatches = amount("dispatches", record.state.laps[loop].spent["dispatches"])
        yield f"- `{loop}`: round {round_now}, {dispatches}. Last stop test: {tested}."


def _awaited(record: RunRecord) -> Iterator[str]:
    for index, question in enumerate(record.status.questions):
        yield from [""] if index else []
        yield from (f"Question {question.id} ({question.code}) at `{question.node}`:", "")
        yield from _verbatim("\n".join([question.message, "", *question.commands]))


def _verbatim(text: str) -> Iterable[str]:
    """An indented block, in which nothing is markup and which no text can close."""
    return (f"    {visible(line)}".rstrip() for line in text.splitlines())
