"""This package derives a program's decisions from the journals, as documents of the decision schema."""

from collections.abc import Callable, Iterator
from functools import cache

from gatewright.core.state import State
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.history import History
from gatewright.journal.store import Entry
from gatewright.programs.decision_log.documents import Journals, documents
from gatewright.programs.decision_log.terms import Json, UnsayableError
from gatewright.run_name import RunName


def read_decisions(store: RunStore, history: History, describe: Callable[[State, Entry], str]) -> Iterator[Json]:
    with history.reading() as state:
        name, member, is_program = state.spec.name, state.spec.member, state.lead is not None
    if not is_program:
        remedy = f"Its program has them: gatewright decisions {member.program}" if member else ""
        raise GatewrightError(f"Run {name} is not a program, so it has no decisions.", remedy or _see_log(name))

    @cache
    def of_task(task: str) -> list[Entry]:
        if store.journal.find(run := str(RunName(name, task))) is None:
            raise UnsayableError(f"the run {run} has been deleted")
        return store.history(run).entries()

    def prompt(run: str, step: int) -> str:
        path = store.folder(run, step) / "prompt.md"
        if not (path.is_file() and (text := path.read_bytes())):
            raise UnsayableError(f"the prompt {path} is gone")
        return text.decode(errors="replace")

    journals = Journals(history.entries(), of_task, prompt, store.new_state, describe)
    try:
        for _ in documents(journals):
            pass  # so that a refusal comes before the first document, without all of them being held
    except UnsayableError as error:
        raise GatewrightError(f"The decisions of {name} cannot be written: {error}.", _see_log(name)) from None
    return documents(journals)


def _see_log(name: str) -> str:
    return f"See what happened with: gatewright log {name}"
