"""This module adds up what all runs have spent, and keeps the figures of a run that `clean` deletes."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.database import Unreadable
from gatewright.repo.disk import write_durably
from gatewright.views import cost, types as views
from gatewright.views.cost import CostRecord, Identity
from gatewright.views.period import Period
from gatewright.views.run_index import RunIndex

FOLDER = "cleaned-costs"  # in the repository's state


def bill(store: RunStore, period: Period, on_unreadable: Callable[[GatewrightError], None]) -> views.Bill:
    # The runs are read first, so that one which is cleaned meanwhile is found among the kept.
    current = RunIndex(store).cost_records(period, on_unreadable)
    groups: dict[Identity, dict[str, views.Cost]] = {}
    for record in (*_kept(store, on_unreadable), *current):
        # If `clean` was cut short, the run is in both, and its journal counts.
        groups.setdefault(record.head, {})[record.cost.name] = record.cost
    costs = []
    for (name, _), group in sorted(groups.items(), key=lambda pair: pair[0][1]):
        # Tasks whose program could not be read have no total but their own.
        wholes = [(group.pop(name), group.values())] if name in group else [(task, ()) for task in group.values()]
        costs += [cost.complete(own, tasks, period) for own, tasks in wholes]
    runs = tuple(each for each in costs if each.charges or period.is_all_time)
    return views.Bill(
        usd=round(sum((each.spent.usd for each in runs), 0.0), 6),
        tokens=sum(each.spent.tokens for each in runs),
        estimated=any(each.spent.estimated for each in runs),
        since=period.since,
        until=period.until,
        runs=runs,
        by=cost.add_up(runs),
    )


def keep_cost(store: RunStore, name: str) -> None:
    """Store the cost of a run that is about to be deleted. A damaged run has no figures to store."""
    with suppress(Unreadable):
        # A summary would not do, since making a program's needs its tasks, which are deleted before it.
        history = store.history(name)
        with history.reading() as state:
            record = cost.cost_record(store.journal, history, state)
        path = _folder(store) / f"{name}@{history.started_at}.json"
        path.parent.mkdir(exist_ok=True)
        write_durably(path, msgspec.json.encode(replace(record, cost=replace(record.cost, cleaned=True))))


def _kept(store: RunStore, on_unreadable: Callable[[GatewrightError], None]) -> Iterator[CostRecord]:
    for path in sorted(_folder(store).glob("*.json")):
        try:
            yield msgspec.json.decode(path.read_bytes(), type=CostRecord)
        except msgspec.DecodeError as error:
            message = f"The cost of a cleaned run cannot be read, and is left out: {error}."
            on_unreadable(GatewrightError(message, f"Restore or delete {path}"))


def _folder(store: RunStore) -> Path:
    return store.repo.state_dir / FOLDER
