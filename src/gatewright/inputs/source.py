"""Text from a file or from standard input, and the JSON in it, with the place of whatever is wrong."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from gatewright.errors import GatewrightError
from gatewright.graph.faults import Fault
from gatewright.graph.json_values import KeyPath, dotted
from gatewright.inputs.graph_file import parse_json
from gatewright.inputs.text import LARGEST_MB, read_text

STDIN = "standard input"
MOST_LISTED = 8


@dataclass(frozen=True)
class Source:
    name: str
    text: str
    first_line: int = 1

    def json(self) -> object:
        return parse_json(self.text, self.name, self.first_line)

    def lines(self) -> list["Source"]:
        # Not `splitlines`, which also splits at characters that a JSON string may hold.
        numbered = enumerate(self.text.split("\n"), self.first_line)
        return [Source(self.name, line, number) for number, line in numbered if line.strip()]


def read_source(file: str | Path, cwd: Path) -> Source:
    """The string `-` is standard input."""
    if file == "-":
        return Source(STDIN, _read_stdin())
    return Source(str(cwd / file), read_text(cwd / file))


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
