"""What is wrong with a source of tasks, said all at once."""

from collections.abc import Callable, Iterable
from itertools import islice

from gatewright.core.program.backlog import MOST_TASKS
from gatewright.errors import GatewrightError
from gatewright.graph.faults import Fault
from gatewright.graph.json_values import KeyPath
from gatewright.inputs.config_file import MOST_LISTED, refusal

# About the bytes that a backlog may take up once everything that its tasks share is written out for each.
HEAVIEST = 2**24


def refuse_any(faults: Iterable[Fault], place: Callable[[KeyPath], tuple[str, KeyPath]]) -> None:
    """`place` splits a fault's path into words for where it starts, and the rest.

    Faults past those listed are never worked out, since a suggestion among thousands of ids is slow.
    """
    found = list(islice(faults, MOST_LISTED + 1))
    placed = [(place(fault.path), fault) for fault in found[:MOST_LISTED]]
    if placed:
        error = refusal([(words, Fault(rest, fault.problem, fault.remedy)) for (words, rest), fault in placed])
        if len(found) > MOST_LISTED:
            raise GatewrightError(error.message, f"These are the first {MOST_LISTED}. {error.remedy}")
        raise error


def require_size(name: str, tasks: int, weight: int = 0) -> None:
    if tasks > MOST_TASKS:
        message = f"{name} has {tasks:,} tasks, and a program takes at most {MOST_TASKS:,}."
        raise GatewrightError(message, "Split it into several programs.")
    if weight > HEAVIEST:
        message = f"{name} is too large once what its tasks share is written out for each of them."
        raise GatewrightError(message, "Split it into several programs.")
