"""Lending this machine to runs that are coordinated elsewhere."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from gatewright.agents.catalogue import BUILT_IN
from gatewright.core.config import Config
from gatewright.engine import build, temporal
from gatewright.engine.choice import require_harness
from gatewright.engine.confinement import availability
from gatewright.engine.person import require_outside_sandbox
from gatewright.engine.temporal.errands import Ticket, queue_of
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import read_config
from gatewright.repo.parcels import Clone, Post
from gatewright.repo.repository import Repository


class News(msgspec.Struct, frozen=True):
    event: str
    run: str | None
    step: int | None
    message: str


def work(
    *, harnesses: Sequence[str], agents: int, checks: int, stop: threading.Event, tell: Callable[[News], None]
) -> None:
    """In the clone that this process is in. With no `harnesses`, all that can be started here."""
    temporal.require_sdk()
    from gatewright.engine.temporal.worker import Service

    build.as_loaded()  # now, since the files may be upgraded before the first errand comes

    def told(event: str, ticket: Ticket | None, message: str) -> None:
        tell(News(event, ticket.run if ticket else None, ticket.step if ticket else None, message))

    require_outside_sandbox(Path())
    clone = Clone.of(Repository.discover(Path.cwd()))
    clone.require_git_version()
    clone.identity()
    config = read_config(clone.root)
    availability.bubblewrap(config, clone.root)  # raises if a sandbox is required and there is none
    for name in harnesses:
        require_harness(config, name, clone.root)
    served = dict.fromkeys(harnesses or _installed(config, clone.root), agents) | {None: checks}
    if not (slots := {queue_of(config.temporal.queue, harness): most for harness, most in served.items() if most}):
        remedy = "Name a harness with --harness, or let it run checks with --checks 1."
        raise GatewrightError("This worker would take no agents and no checks.", remedy)
    Post(clone, config.temporal.remote).require_remote()
    for warning in availability.warnings(config, clone.root, hides=False):
        told("warning", None, warning)
    asyncio.run(Service(clone, config.temporal.remote, told).serve(slots, stop))


def _installed(config: Config, root: Path) -> Iterator[str]:
    for name in dict.fromkeys(filter(None, (*config.harnesses, config.harness, *BUILT_IN))):
        with suppress(GatewrightError):
            require_harness(config, name, root)
            yield name
