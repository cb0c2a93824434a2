"""Runs that land on one branch take turns.

Whenever one of them lands, each of the others has to be rebased and checked again. If ten did that side by side, nine
of every ten checks would be wasted. So a run keeps the others waiting from its first rebase until it has landed or gone
back to its writer.

A turn only saves work. What keeps a target safe is that it moves only from the commit that the work was checked on. So
a run may go ahead without its turn, and does if the engine that has the turn is frozen.
"""

import os
from typing import BinaryIO

from gatewright import clock
from gatewright.core.state import State
from gatewright.deadline import LOCK_POLL_SECONDS
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Wait
from gatewright.locks import try_lock
from gatewright.repo.landing_intent import intent_path

FROZEN_SECONDS = 10  # without a sign of life from the engine that has the turn


class Turn:
    def __init__(self) -> None:
        self._lock: BinaryIO | None = None

    def wait_for(self, context: StepContext) -> None:
        """Take the turn at the run's target. A task has its program's queue instead, and a pull request its forge."""
        spec = context.spec
        if self._lock or spec.member or spec.upstream:
            return
        file = intent_path(context.store.repo, spec.target).with_suffix(".turn")
        touched, heard_at = 0, clock.now()
        while not (lock := try_lock(file)):
            context.action = f"waiting while another run lands on {spec.target}"
            if (latest := file.stat().st_mtime_ns) != touched:
                touched, heard_at = latest, clock.now()
            if context.stop.wait(LOCK_POLL_SECONDS) or clock.now() - heard_at > FROZEN_SECONDS:
                break
        self._lock, context.action = lock, ""

    def keep_while_landing(self, state: State) -> None:
        """Show the others that this engine is alive, or give the turn up. Call it when all that is due is decided."""
        if self._lock and _is_landing(state):
            os.utime(self._lock.fileno())
        elif self._lock:
            self.give_up()

    def give_up(self) -> None:
        lock, self._lock = self._lock, None
        if lock:
            lock.close()


def _is_landing(state: State) -> bool:
    """Return whether a step is running at a success stop, or at a critic that the stop has asked for another look."""
    working = (step for step in state.ledger.running.values() if not isinstance(step.job, Wait))
    visits = filter(None, (state.work.visits.get(step.place) for step in working))
    return any(state.shape.is_success(visit.back_to or visit.node) for visit in visits)
