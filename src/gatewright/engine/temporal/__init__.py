"""The second executor. Agents and checks become errands, which `gatewright worker` runs as Temporal activities.

The SDK is an extra, so the modules that import it are reached only through the functions here.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from gatewright.core.config import Config
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo.parcels import Post
from gatewright.repo.repository import Repository

if TYPE_CHECKING:
    from gatewright.engine.temporal.coordinator import TemporalExecutor as TemporalExecutor

TICKET = "ticket"  # among a step's files, from just before Temporal hears of it


def require_sdk() -> None:
    if not find_spec("temporalio"):
        remedy = 'In a clone of Gatewright: pip install ".[temporal]"'
        raise GatewrightError("Workers need the Temporal SDK, which is not installed.", remedy)


def require_ready(repo: Repository, config: Config) -> None:
    """Before a run starts, so that a wrong address or remote is refused while nothing exists."""
    if config.executor == "temporal":
        require_sdk()
        from gatewright.engine.temporal.connection import require_server

        Post(repo, config.temporal.remote).require_remote()
        require_server()


def executor() -> "TemporalExecutor":
    require_sdk()
    from gatewright.engine.temporal.coordinator import TemporalExecutor

    return TemporalExecutor()


def was_sent(order: Order) -> bool:
    return (order.folder / TICKET).exists()
