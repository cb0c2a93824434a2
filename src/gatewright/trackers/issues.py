"""Beads issues, one JSON object a line, as `bd export` prints them and the repository's file keeps them."""

from codecs import BOM_UTF8
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec import Raw, Struct

from gatewright.errors import GatewrightError
from gatewright.graph.faults import find_faults
from gatewright.graph.json_values import plain
from gatewright.inputs.source import Source, refuse

FINISHED = ("closed", "pinned")
DELETED = "tombstone"
PARENT = "parent-child"
BLOCKS = ("blocks", "conditional-blocks")
WAITS = "waits-for"


class Edge(Struct, frozen=True):
    depends_on_id: str
    type: str = "blocks"


class Issue(Struct, frozen=True):
    id: str
    title: str
    status: str = "open"
    priority: int = 2
    issue_type: str = "task"
    description: str = ""
    design: str = ""
    acceptance_criteria: str = ""
    spec_id: str = ""
    dependencies: tuple[Edge, ...] = ()
    metadata: Any = None
    place: str = ""  # where it was read, for messages

    @property
    def finished(self) -> bool:
        return self.status in FINISHED

    def targets(self, *types: str) -> list[str]:
        return [edge.depends_on_id for edge in self.dependencies if edge.type in types]


def parse_issues(content: bytes, origin: str) -> list[Issue]:
    """Without the deleted ones, and without the lines that hold something else."""
    issues = []
    for line in Source(origin, _decoded(content, origin)).lines():
        value, place = line.json(), f"{origin}:{line.first_line}"
        for record in records(value):
            if isinstance(record, dict):
                if record.get("_type", "issue") != "issue" or record.get("status") == DELETED:
                    continue
                record = {key: part for key, part in record.items() if part is not None} | {"place": place}
            try:
                issues.append(msgspec.convert(plain(record), Issue))
            except msgspec.ValidationError as error:
                refuse(place, find_faults(record, Issue))
                raise GatewrightError(f"{place}: this is not an issue: {error}.", "Export it again.") from None
    return issues


def records(value: object) -> list[Any]:
    """Depending on its version and command, `bd` gives an object, an array, or either in an envelope."""
    if isinstance(value, dict) and "schema_version" in value and "data" in value:
        value = value["data"]
    return value if isinstance(value, list) else [value]


def _decoded(content: bytes, origin: str) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise GatewrightError(f"{origin}:{line}: this is not UTF-8 text.", "Save it as UTF-8, as bd does.") from None


def closed_in(content: bytes, task_id: str, reason: str, at: float) -> bytes:
    """The file with that issue closed and every other line as it was. One that is finished or absent is left so."""
    lines = content.split(b"\n")
    for index, line in enumerate(lines):
        body = _body(line)
        if fields := _if_unfinished(body, task_id):
            time = datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
            closing = {"status": "closed", "updated_at": time, "closed_at": time, "close_reason": reason}
            lines[index] = line.replace(body, msgspec.json.encode({**fields, **closing}))
    return b"\n".join(lines)


def with_issues_of(content: bytes, other: bytes, ids: Collection[str]) -> bytes:
    """The file with those issues as the other has them. One that either lacks is left as it is."""
    theirs = {heading.id: body for body in map(_body, other.split(b"\n")) if (heading := _heading(body))}
    lines = content.split(b"\n")
    for index, body in enumerate(map(_body, lines)):
        if (heading := _heading(body)) and heading.id in ids:
            lines[index] = lines[index].replace(body, theirs.get(heading.id, body))
    return b"\n".join(lines)


def _body(line: bytes) -> bytes:
    return line.removeprefix(BOM_UTF8).strip()


class _Heading(Struct):
    id: str
    status: str | None = None
    kind: str = msgspec.field(name="_type", default="issue")


def _heading(line: bytes) -> _Heading | None:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        heading = msgspec.json.decode(line, type=_Heading)
        return heading if heading.kind == "issue" else None
    return None


def _if_unfinished(line: bytes, task_id: str) -> dict[str, Raw] | None:
    """The values stay undecoded, so that they are written back with the same escapes."""
    heading = _heading(line)
    if heading and heading.id == task_id and heading.status not in (*FINISHED, DELETED):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(line, type=dict[str, Raw])
    return None
