"""Reads a plan that is one of the run's own reports: when it is handed in, and again when its tasks are to start."""

from pathlib import Path

from gatewright.core.jobs import PERSON
from gatewright.core.program import planning
from gatewright.core.program.backlog import Backlog
from gatewright.engine import revisions, sources
from gatewright.engine.candidates import printable
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.inputs.text import read_text


def read(order: Order, author: int | None) -> Backlog:
    """As that step wrote it."""
    name = order.shape.plan
    assert name
    if author is None:
        raise GatewrightError(f"No step has handed in {name}.")
    text = read_text(order.site.folder(order.spec.name, author) / "reports" / name)
    return sources.plan_in(text, name, Path(order.spec.checkout), by_agent=author != PERSON)


def examine(order: Order, written: tuple[str, ...]) -> tuple[str, str]:
    """The outline of the plan among a step's reports, or else why the program could not take it up."""
    if order.shape.plan not in written:
        return "", ""
    try:
        backlog = read(order, order.step)
        revision = revisions.revise(order.site.repo, order.spec, order.candidate.commit, order.known, backlog)
        faults = "\n".join(revision.refusals if revision else ())
    except GatewrightError as error:
        faults = str(error)
    return ("", printable([faults])[0]) if faults else (planning.outline(backlog, order.known), "")
