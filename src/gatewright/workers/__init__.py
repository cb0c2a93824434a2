"""The second executor. Agents and checks become errands, which `gatewright worker` runs as Temporal activities.

The SDK is an extra, so the modules that import it are reached only through the functions here.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.repo.repository import Repository
from gatewright.workers.git_transfer import GitTransfer

if TYPE_CHECKING:
    from gatewright.workers.coordinator import TemporalExecutor


TICKET = "ticket"  # among a step's files, from just before Temporal hears of it


def require_sdk() -> None:
    if not find_spec("temporalio"):
        remedy = 'In a clone of Gatewright: pip install ".[temporal]"'
        raise GatewrightError("Workers need the Temporal SDK, which is not installed.", remedy)


def require_ready(repo: Repository, config: Config) -> None:
    """Before a run starts, so that a wrong address or remote is refused while nothing exists."""
    if config.executor == "temporal":
        require_sdk()
        from gatewright.workers.temporal import require_server

        GitTransfer(repo, config.temporal.remote).require_remote()
        require_server()


def executor() -> "TemporalExecutor":
    require_sdk()
    from gatewright.workers.coordinator import TemporalExecutor

    return TemporalExecutor()


def was_sent(context: StepContext) -> bool:
    return (context.folder / TICKET).exists()
