"""Workers perform agents and checks on other machines. `gatewright worker` runs them as Temporal activities.

`coordinator.py` is the engine's end, and `worker.py` with `running_step.py` the other. The SDK is an extra, so the
modules that import it are reached only through this one.
"""

import threading
from importlib.util import find_spec
from typing import TYPE_CHECKING

from gatewright.core.briefing import Briefing
from gatewright.core.state import Step
from gatewright.engine.executor import Executor
from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.jobs import Job, RunAgent, RunCheck
from gatewright.repo.repository import Repository
from gatewright.workers.git_transfer import GitTransfer

if TYPE_CHECKING:
    from gatewright.workers.coordinator import TemporalExecutor


REFERENCE_FILE = "ticket"  # among a step's files, from just before Temporal hears of it


def require_sdk() -> None:
    if not find_spec("temporalio"):
        remedy = 'In a clone of Gatewright: pip install ".[temporal]"'
        raise GatewrightError("Workers need the Temporal SDK, which is not installed.", remedy)


def require_ready(repo: Repository, config: Config) -> None:
    """Refuse a wrong server or remote before a run starts, while nothing exists."""
    if config.executor == "temporal":
        require_sdk()
        from gatewright.workers.temporal import require_server

        GitTransfer(repo, config.temporal.remote).require_remote()
        require_server()


class WorkerExecutor:
    """This executor sends agents and checks to workers if the run's settings say so, and leaves the rest to `local`."""

    def __init__(self, local: Executor) -> None:
        self._local = local
        self._temporal: TemporalExecutor | None = None
        self._mutex = threading.Lock()

    def perform(self, context: StepContext, job: Job, briefing: Briefing | None) -> None:
        # Commit hooks are in this machine's git directory, and no clone has them.
        suits_a_worker = isinstance(job, RunAgent) or (isinstance(job, RunCheck) and not job.check.is_hooks)
        if suits_a_worker and context.spec.config.executor == "temporal":
            self._connected().perform(context, job, briefing)
        else:
            self._local.perform(context, job, briefing)

    def recover(self, context: StepContext, step: Step) -> None:
        if self.is_remote(context):
            self._connected().recover(context, step)
        else:
            self._local.recover(context, step)

    def is_remote(self, context: StepContext) -> bool:
        return (context.folder / REFERENCE_FILE).exists()

    def close(self) -> None:
        temporal, self._temporal = self._temporal, None
        if temporal:
            temporal.close()

    def _connected(self) -> "TemporalExecutor":
        with self._mutex:
            if self._temporal is None:
                require_sdk()
                from gatewright.workers.coordinator import TemporalExecutor

                self._temporal = TemporalExecutor()
            return self._temporal
