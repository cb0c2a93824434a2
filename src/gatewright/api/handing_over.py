"""This module says what a person's own coding agent may do with runs, when it hands work over through `gatewright mcp`.

That agent can usually edit the checkout, and may be following a stranger's text. So it chooses no graph file, command,
limit or target, and nothing that it has written to the checkout may choose one for it.
"""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gatewright.api.graphs import Pattern, list_patterns
from gatewright.api.reviewing import review_options
from gatewright.api.run import Run
from gatewright.assembly.engine import FullStarter
from gatewright.assembly.states import open_store
from gatewright.engine.specify import read_graph, with_test
from gatewright.engine.start import StartOptions
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.events import Event
from gatewright.events.records import Spec
from gatewright.graph.document import Gate
from gatewright.graph.schema import to_graph
from gatewright.inputs.config_file import CONFIG_NAME, read_config
from gatewright.isolation.person import require_outside_sandbox, require_outside_workspace, require_person
from gatewright.notify import notifier
from gatewright.patterns import find_pattern
from gatewright.repo.repository import Repository
from gatewright.text import listed, shown, storable
from gatewright.views.types import ENDED

MOST_OPEN = 5  # each run has a budget of its own, so starting more would be a way to raise one
PASSED_ON = "Passed on by the owner's coding agent: "


class Begun(NamedTuple):
    run: Run
    warnings: list[str]


class _Settings(NamedTuple):
    in_file: Config
    completed: Config  # with the commands that are detected


def offered_patterns() -> list[Pattern]:
    """Return the built-in graphs that have a gate, and no slot in which a command or a harness is named."""

    def has_gate(name: str) -> bool:
        return any(isinstance(node, Gate) for node in to_graph(read_graph(find_pattern(name))).nodes)

    return [pattern for pattern in list_patterns() if not pattern.needs and has_gate(pattern.name)]


class HandOver:
    """This class starts, reads and steers runs for that agent.

    Make one before the agent can act. Its runs get the settings that the checkout has at that moment, or none.
    """

    def __init__(self, cwd: Path) -> None:
        self.cwd = cwd
        self._started: list[str] = []
        self._starting = threading.Lock()
        self._settings: _Settings | None = None
        with suppress(GatewrightError, OSError):  # each call says what is wrong, and then the agent can pass that on
            self._settings = _read_settings(Repository.discover(cwd).root, cwd)

    def store(self) -> RunStore:
        """Open the repository's runs. A step may not, since it would read its critic's output or spend anew."""
        require_outside_sandbox(self.cwd)
        store = open_store(self.cwd)
        require_outside_workspace(store.repo.root)
        require_person(store.repo)
        return store

    def get(self, name: str) -> Run:
        return Run(self.store(), storable(name))

    def start(self, goal: str, pattern: str, name: str | None, allow: Sequence[str]) -> Begun:
        """Start a run that waits for a person at its gate, in a process of its own."""
        if pattern not in (offered := [each.name for each in offered_patterns()]):
            raise GatewrightError(f"The pattern {shown(pattern)} is not offered.", f"Choose {listed(offered, 'or')}.")
        options = StartOptions(
            cwd=self.cwd,
            goal=storable(goal),
            graph=find_pattern(pattern),  # as a path, or a file of that name would take its place
            name=name,
            allow=tuple(map(storable, allow)),
        )
        return self._begin(self.store(), options)

    def review(self, ref: str | None, goal: str | None) -> Begun:
        """Start a review, in a process of its own. It has the usual target, since a base's code is trusted."""
        store = self.store()
        return self._begin(store, review_options(store.repo, self.cwd, ref and storable(ref), goal, onto=None))

    def steer(self, name: str, message: str) -> Run:
        """Send a note to a run's writer, if a person has yet to see and approve whatever comes of it."""
        store, run = self.store(), self.get(name)
        with store.history(run.name).reading() as state:
            refusals = {
                "is a program or one of its tasks, where a note can change the plan": state.lead or state.spec.member,
                "does not wait for approval at a gate": state.landing.is_wanted or not state.shape.landing_gates,
                "is waiting for a person's answer": state.owner.questions,
                "has been approved": state.landing.has_begun and not state.ending,
            }
        for reason, applies in refusals.items():
            if applies:
                raise GatewrightError(f"Run {run.name} {reason}.", "Give your note to the person instead.")
        run.steer(message.strip() and PASSED_ON + message)
        return run

    def _begin(self, store: RunStore, options: StartOptions) -> Begun:
        if (settings := self._settings) is None:
            read_config(store.repo.root)  # raises, unless it has been corrected since
            raise _changed(CONFIG_NAME)
        _require_committed_settings(store.repo)
        with self._starting:
            self._require_room(store)
            run = Run(store, _Starter(store, settings).start(options))
            self._started.append(run.name)
        # The engine would otherwise run whatever command the file has by then, outside the sandbox.
        command = os.environ.get(notifier.COMMAND, settings.in_file.notify.command or "")
        if run.detach(variables={notifier.COMMAND: command}).state == "interrupted":
            said = run.engine_output().read_text(encoding="utf-8", errors="replace")[-2_000:].strip()
            remedy = f"The person can go on with: gatewright resume {run.name}"
            raise GatewrightError(f"Run {run.name} was recorded, but its engine has stopped. {said}", remedy)
        return Begun(run, [*run.plan().warnings, *_unset_variables(settings.in_file)])

    def _require_room(self, store: RunStore) -> None:
        kept = filter(store.journal.spelling, dict.fromkeys(self._started))
        if len(names := [name for name in kept if Run(store, name).summary().state not in ENDED]) >= MOST_OPEN:
            message = f"{len(names)} runs that were handed over have not ended: {listed(names)}."
            raise GatewrightError(message, "The person has to decide on one of them before another can start.")


class _Starter(FullStarter):
    """This starter compares the very settings that the run would store, so that no edit can come in between."""

    def __init__(self, store: RunStore, settings: _Settings) -> None:
        super().__init__(store)
        self._settings = settings

    def specify(self, options: StartOptions, config: Config, base: str) -> tuple[Spec, list[Event]]:
        if config != self._settings.in_file:
            raise _changed(CONFIG_NAME)
        spec, following = super().specify(options, config, base)
        if (spec.config.test, spec.config.setup) not in [(each.test, each.setup) for each in self._settings]:
            raise _changed("The test or set-up command that is detected in the checkout")
        return spec, following


def _read_settings(root: Path, cwd: Path) -> _Settings:
    config = read_config(root)
    return _Settings(config, with_test(config, root, cwd))


def _require_committed_settings(repo: Repository) -> None:
    """Refuse an edit that an earlier agent may have left. `git status` can be told to overlook one."""
    lookup = ("cat-file", "--batch-check=%(objectname)", "--follow-symlinks")
    committed = repo.git.text(*lookup, stdin=f"HEAD:{CONFIG_NAME}\n".encode())
    is_there = (repo.root / CONFIG_NAME).is_file()
    if committed != (repo.git.text("hash-object", "--", CONFIG_NAME) if is_there else f"HEAD:{CONFIG_NAME} missing"):
        raise GatewrightError(
            f"{CONFIG_NAME} is not as the last commit has it, and an agent may not choose checks or limits.",
            "The person can commit or restore the file, or start this themselves with `gatewright run` or `review`.",
        )


def _changed(what: str) -> GatewrightError:
    return GatewrightError(
        f"{what} has changed since this server started, and an agent may not choose checks or limits.",
        "If the change is meant, the person can restart this MCP server, or the program that it serves.",
    )


def _unset_variables(config: Config) -> list[str]:
    """Warn of what steps would lack. Some clients start a server with few of the person's variables."""
    names = dict.fromkeys([*config.pass_env, *(name for each in config.harnesses.values() for name in each.pass_env)])
    return [
        f"`pass_env` names {name}, which this server was started without." for name in names if name not in os.environ
    ]
