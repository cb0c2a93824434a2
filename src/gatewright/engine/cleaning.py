"""Deletes what is no longer needed. Work that has not landed goes only when its run is named and forced."""

import shutil
from collections.abc import Collection, Iterable
from contextlib import nullcontext, suppress
from functools import cache

import msgspec

from gatewright.core.state import State
from gatewright.engine import targets
from gatewright.engine.checks import known_trees
from gatewright.engine.site import Site
from gatewright.engine.temporal import TICKET
from gatewright.engine.temporal.errands import Ticket
from gatewright.errors import GatewrightError
from gatewright.journal.faults import DamagedRun, Unreadable
from gatewright.repo.parcels import Clone, Post
from gatewright.repo.pool import Pools
from gatewright.repo.remote import forget_published


def remove_idle_workspaces(site: Site) -> int:
    known_trees.forget_all(site.repo)
    return site.pools.remove_idle() + Pools(Clone.of(site.repo)).remove_idle()


def drop_landed_branches(site: Site) -> list[str]:
    branches, deliveries = set(site.repo.branches()), Deliveries(site)
    for name in site.journal.names():
        with suppress(Unreadable), site.history(name).reading() as state:
            # If the target was rewound since, the branch is the only copy left.
            if f"gatewright/{name}" in branches and deliveries.has(state):
                site.repo.forget(name)
    return sorted(branches - set(site.repo.branches()))


class Deliveries:
    """Whose work is on its target. For a task, that is its program's target."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._of_program = cache(self._tasks_delivered)

    def has(self, state: State) -> bool:
        if not state.landed:
            return state.ending is not None and len(state.dossiers) == 1
        if member := state.spec.member:
            return member.task in self._of_program(member.program)
        return targets.holds(self._site.repo, state.spec, state.landed)

    def _tasks_delivered(self, name: str) -> set[str]:
        if not self._site.journal.spelling(name):
            return set()
        with self._site.history(name).reading() as program:
            board, repo = program.board, self._site.repo
            if not (board and all(targets.holds(repo, program.spec, each.commit) for each in program.landings)):
                return set()
            waiting = {None, *board.series}
            return {task for task in board.cards if board.standing(task).landed not in waiting}


def removable(site: Site, names: Iterable[str], *, force: bool) -> tuple[str, ...]:
    """The runs to delete for these names, or a refusal. A program comes last, so that it can be named again."""
    known, deliveries = site.journal.names(), Deliveries(site)
    owners = {run: name for name in names for run in (*(run for run in known if _program_of(run) == name), name)}
    for run, name in owners.items():
        if site.is_driven(run):
            driven = _program_of(run) or run
            raise GatewrightError(f"Run {driven} is running.", f"Stop it first: gatewright cancel {driven}")
        _require_unneeded(site, run, owners)
        with suppress(DamagedRun) if force else nullcontext(), site.history(run).reading() as state:
            if not force and (site.claims(run) or not deliveries.has(state)):
                remedy = f"To delete it all the same: gatewright clean {name} --force"
                raise GatewrightError(f"Run {run} has work that has not landed.", remedy)
    return tuple(owners)


def _program_of(name: str) -> str | None:
    """By the name, since a damaged run has nothing else."""
    program, dot, _ = name.partition(".")
    return program if dot else None


def _require_unneeded(site: Site, name: str, going: Collection[str]) -> None:
    """A program that was cancelled or halted can be reopened, and would then look for its tasks."""
    program = _program_of(name)
    if not program or program in going or not site.journal.spelling(program):
        return
    with site.history(program).reading() as state:
        if not (state.ending and state.ending.outcome == "succeeded"):
            remedy = f"Delete the program with all its tasks: gatewright clean {program} --force"
            raise GatewrightError(f"Run {name} is a task of {program}, which has not finished.", remedy)


def remove_run(site: Site, name: str) -> None:
    lock = site.take_wheel(name)
    if lock is None:
        raise GatewrightError(f"Run {name} has started running.", f"Stop it first: gatewright cancel {name}")
    with lock:
        for owner in site.claims(name):
            if workspace := site.pools.claimed(owner):
                with workspace:
                    workspace.release_claim()
        site.repo.forget(name)
        forget_published(site.repo, name)
        shutil.rmtree(site.folder(name), ignore_errors=True)
        site.journal.remove_run(name)


def discard_parcels(site: Site, names: Iterable[str]) -> None:
    """What lost workers pushed, and what a killed engine left. By their tickets, as a namesake may share the remote."""
    addresses: dict[str, set[str]] = {}
    for name in names:
        if tickets := [*site.folder(name).glob(f"*/{TICKET}")]:
            with suppress(GatewrightError, msgspec.DecodeError), site.history(name).reading() as state:
                for ticket in map(Ticket.read, tickets):
                    own = addresses.setdefault(state.spec.config.temporal.remote, set())
                    own.update((ticket.address, ticket.return_address))
    for remote, own in addresses.items():
        with suppress(GatewrightError):
            post = Post(site.repo, remote)
            post.discard(own.intersection(post.listing("*")))
