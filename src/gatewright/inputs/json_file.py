"""This module reads a JSON file strictly, and says exactly where it goes wrong."""

import json
import math
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from gatewright.errors import GatewrightError
from gatewright.graph.schema import is_oversize
from gatewright.graph.schema_errors import DEEPEST, SURROGATE, Fault, KeyPath, dotted
from gatewright.inputs.text_files import LARGEST_MB, TooLarge, read_text
from gatewright.text import shown

TOKEN = re.compile(
    r'(?P<string>"(?:[^"\\]++|\\.)*+")(?P<colon>\s*:)?|(?P<number>-?(?:\d[\d.eE+-]*|NaN|Infinity))|[\[\]{}]'
)
# What the text looks like from the point where the parser gave up, and what that calls for.
REMEDIES = {
    r"/[/*]|#": "JSON has no comments. Remove this one.",
    r"['\u2018\u2019\u201c\u201d]": 'Use straight double quotes (") around keys and strings.',
    r"True|False|None": "Write true, false and null in lower case.",
    r"```": "Remove the Markdown fence around the JSON.",
    r"<{7}|={7}|>{7}": "Resolve the merge conflict.",
    r"[\u00a0\u200b\ufeff]": "Remove the invisible character here.",
    r"\\": r"Write a backslash in a string as \\.",
    r"[\n\t]": r"Close the string, or write a line break in it as \n and a tab as \t.",
    r"\Z": "The file ends too soon. Close every open bracket.",
}
STDIN = "standard input"
MOST_LISTED = 8


class NotJson(GatewrightError):
    def __init__(self, file: Path | str, line: int, column: int, problem: str, remedy: str) -> None:
        super().__init__(f"{file}:{line}:{column}: {problem}", remedy)
        self.file = file
        self.line = line
        self.column = column


class _Flaw(Exception):
    """This error has an offset in the text, the problem there and the remedy as its arguments."""


def read_document(path: Path) -> object:
    try:
        text = read_text(path)
    except TooLarge as error:
        raise NotJson(path, 1, 1, error.message.replace(str(path), "the file"), error.remedy) from None
    return parse_json(text, path)


def parse_json(text: str, file: Path | str, first_line: int = 1) -> object:
    try:
        return _parse(text)
    except _Flaw as flaw:
        offset, problem, remedy = flaw.args
        line, column = first_line + text.count("\n", 0, offset), offset - text.rfind("\n", 0, offset)
        raise NotJson(file, line, column, problem, remedy) from None


def _parse(text: str) -> object:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise _syntax_flaw(error) from None
    except (RecursionError, ValueError):  # nesting or digits past Python's own limits, which are wider than ours
        _refuse_ambiguity(text)
        raise
    if not is_oversize(document):  # which the schema refuses at once, however long a search would take
        _refuse_ambiguity(text)
    return document


def _syntax_flaw(error: json.JSONDecodeError) -> _Flaw:
    text, offset = error.doc, error.pos
    if not text.strip():
        return _Flaw(0, "the file is empty.", "Put a JSON document in it.")
    comma = text.rfind(",", 0, offset + 1)
    if comma >= 0 and (trailing := re.compile(r",\s*[\]}]").match(text, comma)) and trailing.end() > offset:
        return _Flaw(comma, "this is not JSON: a comma comes before a closing bracket.", "Remove the trailing comma.")
    remedies = (remedy for sign, remedy in REMEDIES.items() if re.match(sign, text[offset:]))
    reason = re.sub(r"( starting)? at$| \(decode.*", "", error.msg[0].lower() + error.msg[1:])
    fallback = "Look for a missing comma, quote or bracket here or just before."
    return _Flaw(offset, f"this is not JSON: {reason}.", next(remedies, fallback))


def _refuse_ambiguity(text: str) -> None:
    """Find what Python's parser lets through, though other readers would refuse it or read it differently."""
    keys: list[set[str]] = []
    for token in TOKEN.finditer(text):
        if token["string"]:
            _check_string(token, keys[-1] if token["colon"] else set())
        elif token["number"]:
            if not math.isfinite(float(token[0])):
                raise _Flaw(token.start(), f"{token[0][:20]} is not a finite number.", "Write an ordinary number.")
        elif token[0] in "]}":
            keys.pop()
        elif len(keys) < DEEPEST:
            keys.append(set())
        else:
            raise _Flaw(token.start(), f"this is nested more than {DEEPEST} deep.", "Flatten it or remove it.")


def _check_string(token: re.Match[str], taken: set[str]) -> None:
    string = json.loads(token["string"]) if "\\" in token["string"] else token["string"][1:-1]
    if SURROGATE.search(string):
        remedy = r"Complete or remove the escape between \ud800 and \udfff."
        raise _Flaw(token.start(), "this string holds half of a surrogate pair.", remedy)
    if string in taken:
        problem = f"the key {shown(string)} appears twice in one object."
        raise _Flaw(token.start(), problem, "Keep the one that you mean; the other would be silently lost.")
    taken.add(string)


class Span(NamedTuple):
    start: int
    end: int  # of an object or a list, only that of its opening bracket
    line: int  # that of its key, if it has one


def value_spans(text: str) -> dict[KeyPath, Span]:
    """Return where each value is written in a text that is known to be JSON."""
    spans: dict[KeyPath, Span] = {}
    path: list[str | int] = []
    line, counted = 1, 0
    for token in re.finditer(rf"{TOKEN.pattern}|true|false|null", text):
        if token[0] in "]}":
            path.pop()
            continue
        if path and isinstance(path[-1], int):
            path[-1] += 1
        if token["colon"] or not (path and isinstance(path[-1], str)):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
        if token["colon"]:
            path[-1] = json.loads(token["string"])
            continue
        spans[tuple(path)] = Span(*token.span(), line)
        if token[0] in "[{":
            path.append(-1 if token[0] == "[" else "")
    return spans


# Reading JSON from a file or from standard input, with the place of whatever is wrong


@dataclass(frozen=True)
class TextSource:
    name: str
    text: str
    first_line: int = 1

    def json(self) -> object:
        return parse_json(self.text, self.name, self.first_line)

    def lines(self) -> list["TextSource"]:
        # Not `splitlines`, which also splits at characters that a JSON string may hold.
        numbered = enumerate(self.text.split("\n"), self.first_line)
        return [TextSource(self.name, line, number) for number, line in numbered if line.strip()]


def read_source(file: str | Path, cwd: Path) -> TextSource:
    """Read a file, or standard input for the string `-`."""
    if file == "-":
        return TextSource(STDIN, _read_stdin())
    return TextSource(str(cwd / file), read_text(cwd / file))


def refuse(place: str, faults: Sequence[Fault], within: KeyPath = ()) -> None:
    """Raise one error for all the faults, if there are any."""
    said = [
        (f"{place}: {dotted((*within, *fault.path)) or 'this'} {fault.problem}.", fault.remedy)
        for fault in faults[:MOST_LISTED]
    ]
    if len(said) == 1:
        raise GatewrightError(*said[0])
    if said:
        listing = "\n".join(f"{message}\n  {remedy}" for message, remedy in said)
        raise GatewrightError(listing, "Correct these and try again.")


def _read_stdin() -> str:
    # Through a copy, because /dev/stdin cannot be opened when it is a socket, as it is under Node.
    with NamedTemporaryFile() as copy:
        copy.write(sys.stdin.buffer.read(LARGEST_MB * 2**20 + 1) if sys.stdin else b"")
        copy.flush()
        try:
            return read_text(Path(copy.name))
        except GatewrightError as error:
            raise GatewrightError(error.message.replace(copy.name, STDIN), error.remedy) from None
