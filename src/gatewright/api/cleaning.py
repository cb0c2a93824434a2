"""This module deletes what is no longer needed. Work that has not landed goes only when its run is named and forced."""

import shutil
from collections.abc import Collection, Iterable
from contextlib import nullcontext, suppress
from functools import cache

import msgspec

from gatewright.core.state import State
from gatewright.engine import remembered_checks, store
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.journal.database import DamagedRun, Unreadable
from gatewright.journal.register import is_name
from gatewright.programs.state import program_in
from gatewright.repo.pool import Pools
from gatewright.repo.remote import forget_published
from gatewright.run_name import RunName
from gatewright.views.bill import keep_cost
from gatewright.views.run_index import RunIndex
from gatewright.views.summaries import has_ended_without_work
from gatewright.workers import REFERENCE_FILE
from gatewright.workers.git_transfer import Clone, GitTransfer
from gatewright.workers.protocol import StepReference


def remove_idle_workspaces(store: RunStore) -> int:
    remembered_checks.forget_all(store.repo)
    return store.pools.remove_idle() + Pools(Clone.of(store.repo)).remove_idle()


def drop_landed_branches(store: RunStore) -> list[str]:
    branches, deliveries = set(store.repo.branches()), Deliveries(store)
    with_branches = (branch.removeprefix("gatewright/") for branch in branches if branch.startswith("gatewright/"))
    for name in RunIndex(store).maybe_delivered(filter(is_name, with_branches)):
        with suppress(Unreadable), store.history(name).reading() as state:
            if deliveries.has(state):  # if the target was rewound since, the branch is the only copy left
                store.repo.forget(name)
    return sorted(branches - set(store.repo.branches()))


class Deliveries:
    """This class tells which runs have their work on the target. For a task, that is its program's target."""

    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._of_program = cache(self._tasks_delivered)

    def has(self, state: State) -> bool:
        if not state.landing.landed:
            return has_ended_without_work(state)
        if member := state.spec.member:
            return member.task in self._of_program(member.program)
        if (program := program_in(state)) and any(each.skipped and each.has_passed for each in program.tasks.values()):
            return False  # only its refs have the commits of the tasks that were left out
        return store.target_has(self._store.repo, state.spec, state.landing.landed)

    def _tasks_delivered(self, name: str) -> set[str]:
        if not self._store.journal.spelling(name):
            return set()
        with self._store.history(name).reading() as program:
            program_state, repo = program_in(program), self._store.repo
            if not (
                program_state
                and all(store.target_has(repo, program.spec, each.commit) for each in program.landing.history)
            ):
                return set()
            return {task for task, each in program_state.tasks.items() if each.on_target}


def removable(store: RunStore, names: Iterable[str], *, force: bool) -> tuple[str, ...]:
    """Return the runs to delete for these names, or refuse. A program comes last, so that it can be named again."""
    known, deliveries = store.journal.names(), Deliveries(store)
    owners = {
        run: name for name in names for run in (*(run for run in known if RunName.parse(run).program == name), name)
    }
    for run, name in owners.items():
        if store.is_driven(run):
            driven = RunName.parse(run).program or run
            raise GatewrightError(f"Run {driven} is running.", f"Stop it first: gatewright cancel {driven}")
        _require_unneeded(store, run, owners)
        with suppress(DamagedRun) if force else nullcontext(), store.history(run).reading() as state:
            if not force and (store.claims(run) or not deliveries.has(state)):
                remedy = f"To delete it all the same: gatewright clean {name} --force"
                raise GatewrightError(f"Run {run} has work that has not landed.", remedy)
    return tuple(owners)


def _require_unneeded(store: RunStore, name: str, going: Collection[str]) -> None:
    """Refuse to delete a task without its program.

    A program that was cancelled or halted can be reopened, and would then look for its tasks.
    """
    program = RunName.parse(name).program
    if not program or program in going or not store.journal.spelling(program):
        return
    with store.history(program).reading() as state:
        if not (state.ending and state.ending.outcome == "succeeded"):
            remedy = f"Delete the program with all its tasks: gatewright clean {program} --force"
            raise GatewrightError(f"Run {name} is a task of {program}, which has not finished.", remedy)


def remove_run(store: RunStore, name: str) -> None:
    lock = store.lock_run(name)
    if lock is None:
        raise GatewrightError(f"Run {name} has started running.", f"Stop it first: gatewright cancel {name}")
    with lock:
        for owner in store.claims(name):
            if workspace := store.pools.claimed(owner):
                with workspace:
                    workspace.release_claim()
        store.repo.forget(name)
        forget_published(store.repo, name)
        shutil.rmtree(store.folder(name), ignore_errors=True)
        keep_cost(store, name)  # only now, since a full disk has had no room for it
        store.journal.remove_run(name)


def discard_transfers(store: RunStore, names: Iterable[str]) -> None:
    """Delete what lost workers pushed, and what a killed engine left.

    It goes by the steps' own references, since a run of the same name may share the remote.
    """
    addresses: dict[str, set[str]] = {}
    for name in names:
        if references := [*store.folder(name).glob(f"*/{REFERENCE_FILE}")]:
            with suppress(GatewrightError, msgspec.DecodeError), store.history(name).reading() as state:
                for reference in map(StepReference.read, references):
                    own = addresses.setdefault(state.spec.config.temporal.remote, set())
                    own.update((reference.address, reference.return_address))
    for remote, own in addresses.items():
        with suppress(GatewrightError):
            transfer = GitTransfer(store.repo, remote)
            transfer.discard(own.intersection(transfer.listing("*")))
