"""This package derives a program's decisions from the journals, as documents of the decision schema."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from gatewright.core.state import State
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.events import LimitsSet, Prepared, Reported
from gatewright.journal.history import History
from gatewright.journal.store import Entry
from gatewright.programs.decision_log import terms
from gatewright.programs.decision_log.documents import Journals, Walk, documents
from gatewright.programs.decision_log.terms import Json, UnsayableError
from gatewright.run_name import RunName


def read_decisions(
    store: RunStore, history: History, describe: Callable[[State, Entry], str], since: int, until: int | None
) -> Iterator[Json]:
    """Return the documents whose revisions are in the range. Each is made only when it is asked for."""
    with history.reading() as state:
        name, member, is_program = state.spec.name, state.spec.member, state.lead is not None
    if not is_program:
        remedy = f"Its program has them: gatewright decisions {member.program}" if member else ""
        raise GatewrightError(f"Run {name} is not a program, so it has no decisions.", remedy or _see_log(name))
    if since < 0 or (until is not None and until < since):
        remedy = "Give revisions from 0 upwards, with the lower one as --since."
        raise GatewrightError(
            f"There can be no revision from {since}{'' if until is None else f' to {until}'}.", remedy
        )

    def of_task(task: str, after: int) -> list[Entry]:
        if (run := store.journal.find(task_run := str(RunName(name, task)))) is None:
            raise UnsayableError(f"the run {task_run} has been deleted")
        return store.journal.entries(run, after)

    def prompt(run: str, step: int) -> str:
        path = store.folder(run, step) / "prompt.md"
        if not (path.is_file() and (text := path.read_bytes())):
            raise UnsayableError(f"the prompt {path} is gone")
        return text.decode(errors="replace")

    def in_range() -> Iterator[Json]:
        with _refusing(name):
            yield from islice(documents(walk, since), None if until is None else min(until - since + 1, sys.maxsize))

    journals = Journals(history.entries(), of_task, prompt, store.new_state, describe)
    with _refusing(name):
        walk = Walk(journals)
        if until is None:  # or else the range may end before the fault
            _look_ahead(name, journals)
    return in_range()


def _look_ahead(name: str, journals: Journals) -> None:
    """Find the usual faults before the first document is printed. This only reads events, and so takes a moment."""
    reported = {event.task: event.position for entry in journals.program if isinstance(event := entry.event, Reported)}
    runs = ((str(RunName(name, task)), journals.task(task, 0)[:position]) for task, position in reported.items())
    for run, entries in chain([(name, journals.program)], runs):
        for entry in entries:
            if isinstance(entry.event, LimitsSet):
                for key in terms.NAMES if run == name else terms.OF_A_TASK:
                    terms.require_limit(run, key, getattr(entry.event.limits, key))
            elif isinstance(entry.event, Prepared) and run != name:
                journals.prompt(run, entry.event.step)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except UnsayableError as error:
        raise GatewrightError(f"The decisions of {name} cannot be written: {error}.", _see_log(name)) from None


def _see_log(name: str) -> str:
    return f"See what happened with: gatewright log {name}"
