"""This module lends this machine to runs that are coordinated elsewhere."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from gatewright import version, workers
from gatewright.engine.specify import require_harness
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.harnesses.registry import BUILT_IN
from gatewright.inputs.config_file import read_config
from gatewright.isolation import steps
from gatewright.isolation.person import require_outside_sandbox
from gatewright.repo.repository import Repository
from gatewright.workers.git_transfer import Clone, GitTransfer
from gatewright.workers.protocol import StepReference, queue_of


class News(msgspec.Struct, frozen=True):
    event: str
    run: str | None
    step: int | None
    message: str


def work(
    *, harnesses: Sequence[str], agents: int, checks: int, stop: threading.Event, tell: Callable[[News], None]
) -> None:
    """Perform remote steps in this clone until `stop` is set. With no `harnesses`, offer all that can start here."""
    workers.require_sdk()
    from gatewright.workers.worker import WorkerService

    version.as_loaded()  # now, since the files may be upgraded before the first step comes

    def told(event: str, reference: StepReference | None, message: str) -> None:
        tell(News(event, reference.run if reference else None, reference.step if reference else None, message))

    require_outside_sandbox(Path())
    clone = Clone.of(Repository.discover(Path.cwd()))
    clone.require_git_version()
    clone.identity()
    config = read_config(clone.root)
    steps.bubblewrap(config, clone.root)  # raises if a sandbox is required and there is none
    for name in harnesses:
        require_harness(config, name, clone.root)
    served = dict.fromkeys(harnesses or _installed(config, clone.root), agents) | {None: checks}
    if not (slots := {queue_of(config.temporal.queue, harness): most for harness, most in served.items() if most}):
        remedy = "Name a harness with --harness, or let it run checks with --checks 1."
        raise GatewrightError("This worker would take no agents and no checks.", remedy)
    GitTransfer(clone, config.temporal.remote).require_remote()
    for warning in steps.sandbox_warnings(config, clone.root, hides=False):
        told("warning", None, warning)
    asyncio.run(WorkerService(clone, config.temporal.remote, told).serve(slots, stop))


def _installed(config: Config, root: Path) -> Iterator[str]:
    for name in dict.fromkeys(filter(None, (*config.harnesses, config.harness, *BUILT_IN))):
        with suppress(GatewrightError):
            require_harness(config, name, root)
            yield name
