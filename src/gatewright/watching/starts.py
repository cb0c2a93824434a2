"""This module makes sure that adding a label starts one run, whatever is killed, cleaned or watching elsewhere.

Starting has four effects, in this order, and can be taken up after any of them:

1. A record in this clone names the run, and a commit that no other clone could make.
2. That commit is pushed to a ref for the label, unless the remote has one. So one clone gets the claim.
3. The run is started.
4. The record is marked as started. It outlasts the run, which `clean` may delete.
"""

import os
import secrets
from collections.abc import Callable

import msgspec
from msgspec.structs import replace

from gatewright.engine.start import invent_name
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.forges.start import taken_names
from gatewright.repo.disk import read_if_present, write_durably
from gatewright.repo.remote import Remote
from gatewright.repo.repository import find_commit

CLAIMS = "refs/gatewright-claims"


class Start(msgspec.Struct, frozen=True, kw_only=True):
    """A start records which run a label was given. It is stored for good, so a new field needs a default."""

    label: int  # the forge's id for the adding of the label
    issues: tuple[int, ...]  # the labelled one, and then its sub-issues
    claim: str
    run: str
    started_at: float | None = None  # which tells the run from a later one of the same name


class Starts:
    """This class keeps the record of starts. Only the holder of the watcher's lock may use it."""

    def __init__(self, store: RunStore) -> None:
        self._store, self._path = store, store.repo.state_dir / "watched.json"
        try:
            stored = msgspec.json.decode(read_if_present(self._path) or b"[]", type=list[Start])
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            remedy = "Restore it, or delete it. No issue then starts twice, but earlier runs are no longer followed."
            raise GatewrightError(f"{self._path} cannot be read: {error}.", remedy) from None
        self._all = {start.label: start for start in stored}
        for start in stored:
            if start.started_at is None and store.journal.spelling(start.run):
                self._mark_as_started(start)

    @property
    def started(self) -> dict[int, Start]:
        return {label: start for label, start in self._all.items() if start.started_at is not None}

    def start_once(
        self, remote: Remote, label: int, issues: tuple[int, ...], start_run: Callable[[str], object]
    ) -> Start | None:
        """Have `start_run` start a run with the name that it is given. Return None if another clone has the claim."""
        ref, earlier = f"{CLAIMS}/{issues[0]}-{label}", self._all.get(label)
        holder = remote.call("ls-remote", "--", remote.name, ref).partition("\t")[0]
        if holder and not (earlier and earlier.claim == holder):
            return None
        name = invent_name(self._store, f"issue {issues[0]}", taken_names(remote))
        start = Start(label=label, issues=issues, claim=holder or self._claim(earlier), run=name)
        self._save(start)
        if not holder:
            remote.push_ref(start.claim, ref, replacing=None)
        start_run(name)
        return self._mark_as_started(start)

    def _claim(self, earlier: Start | None) -> str:
        repo = self._store.repo
        if earlier and find_commit(repo, earlier.claim):
            return earlier.claim  # a push can outlive the watcher that began it
        empty_tree = repo.git.text("hash-object", "-w", "-t", "tree", os.devnull)
        return repo.commit(empty_tree, [], f"Claimed by gatewright watch\n\n{secrets.token_hex()}\n")

    def _mark_as_started(self, start: Start) -> Start:
        self._save(started := replace(start, started_at=self._store.history(start.run).started_at))
        return started

    def _save(self, start: Start) -> None:
        # An earlier attempt that failed must not take this one's run for its own.
        kept = {key: each for key, each in self._all.items() if each.started_at is not None or each.run != start.run}
        self._all = kept | {start.label: start}
        write_durably(self._path, msgspec.json.encode([*self._all.values()]))
