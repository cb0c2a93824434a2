"""This module asks a harness about a packet, and has what that shares with asking a server."""

import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

from msgspec.structs import replace

from gatewright.core.limits import READING_ESTIMATE_USD
from gatewright.errors import GatewrightError
from gatewright.events.config import Config, HarnessConfig, Role
from gatewright.events.replies import Reply, Usage
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.harnesses.result import Request
from gatewright.inputs.config_file import read_config
from gatewright.isolation import secrecy, steps
from gatewright.isolation.harness_versions import require_usable
from gatewright.judging.questions import Choice, write_prompt
from gatewright.judging.results import Advice, Bill, NoAnswer
from gatewright.process.environment import child_environment
from gatewright.process.run import Launch
from gatewright.repo.repository import Repository
from gatewright.text import listed, shown

TIMEOUT = 120.0
USD_A_PACKET = 1.0
ROLE = "judge"


class BadAnswer(GatewrightError):
    """The model answered, but not with one of the labels. Another packet may fare better."""


class Adviser(Protocol):
    name: str
    spent: Bill  # on every packet so far, answered or not

    def advise(self, choice: Choice, packet: str) -> Advice: ...


@dataclass(frozen=True)
class JudgeSettings:
    config: Config
    folder: Path
    checkout: Path | None

    @property
    def role(self) -> Role:
        return self.config.roles.get(ROLE, Role())

    @property
    def default_harness(self) -> str | None:
        """Return the configured harness, and never one that is merely installed: a slip in a file of facts would cost
        money.
        """
        defined = list(self.config.harnesses)
        return self.role.harness or self.config.harness or (defined[0] if len(defined) == 1 else None)

    def harness(self, name: str) -> HarnessConfig:
        found = self.config.harnesses.get(name, HarnessConfig())
        command, acp = ((*map(self._anchored, words[:1]), *words[1:]) for words in (found.command, found.acp))
        executable = found.executable and self._anchored(found.executable)
        return replace(found, command=command, acp=acp, executable=executable)

    def _anchored(self, program: str) -> str:
        return str(self.folder / program) if os.sep in program and not program.startswith("~") else program


# Asking a harness about a packet: in an empty folder, with no tools, and within a time and a budget


class HarnessAdviser:
    def __init__(
        self, harness: str, settings: JudgeSettings, model: str | None, timeout: float, budget_usd: float
    ) -> None:
        self.name = f"the harness '{harness}'"
        self.spent = Bill(usd=0.0)
        self._harness = harness
        self._settings = settings
        self._model = model or settings.role.model
        self._timeout = timeout
        self._budget_usd = budget_usd

    def advise(self, choice: Choice, packet: str) -> Advice:
        left = round(self._budget_usd - (self.spent.usd or 0), 12)
        if left <= 0:
            raise self._out_of_money()
        with TemporaryDirectory(prefix="gatewright-judge-", ignore_cleanup_errors=True) as scratch:
            reply = self._dispatch(choice, packet, Path(scratch).resolve(), left)
        cost = self._charge(reply)
        self.spent += cost
        label = self._label(reply, choice, f"Cost: {cost}.")
        reason = reply.summary.strip() or "It gave no reason."
        return Advice(label=label, reason=reason, by=self.name, model=reply.model or self._model, cost=cost)

    def _dispatch(self, choice: Choice, packet: str, scratch: Path, left: float) -> Reply:
        # Programs inside a checkout are passed over, so a folder that is none, such as HOME, must not stand for one.
        checkout = self._settings.checkout or scratch
        harness = load_harness(self._harness, self._settings.harness(self._harness), checkout)
        require_usable(harness, self._settings.config)
        launch = self._launch(scratch, checkout)
        request = Request(
            capabilities=frozenset(),
            reads_out=False,
            isolated=True,
            tier=None,
            pins={},
            model=self._model,
            effort=self._settings.role.effort,
            skills=(),
            prompt=write_prompt(choice, packet),
            out=Path(launch.env["GATEWRIGHT_OUT"]),
            verdicts=choice.labels,
            verdict_required=True,
            budget_usd=left,
            silence=float("inf"),
            ephemeral=True,
            wants_sandbox=self._settings.config.sandbox != "off",
        )

        def meter(usage: Usage) -> None:
            if (usage.usd or 0) > left:
                launch.stop.set()

        return dispatch(harness, request, launch, Watcher(on_usage=meter))

    def _launch(self, scratch: Path, checkout: Path) -> Launch:
        empty, out = scratch / "empty", scratch / "out"
        empty.mkdir()
        out.mkdir()
        told = {"RUN": ROLE, "NODE": ROLE, "ROLE": ROLE, "ROUND": "0", "SLOT": "0", "OUT": str(out)}
        env = child_environment(checkout, empty, self._settings.config.pass_env)
        env |= {f"GATEWRIGHT_{name}": value for name, value in told.items()}
        scrubber = secrecy.scrubber(self._settings.config, checkout)
        sandbox, env = steps.in_scratch(self._settings.config, self._settings.checkout, scratch, env)
        return Launch(empty, env, scratch / "log", self._timeout, threading.Event(), scrubber=scrubber, sandbox=sandbox)

    def _charge(self, reply: Reply) -> Bill:
        usage = reply.usage
        if usage.usd is not None:
            return Bill(usd=usage.usd, tokens=usage.tokens, estimated=usage.estimated)
        if reply.ending in ("unavailable", "limited", "offline") and usage == Usage():
            return Bill(usd=0.0)
        return Bill(usd=self._settings.role.estimate_usd or READING_ESTIMATE_USD, tokens=usage.tokens, estimated=True)

    def _label(self, reply: Reply, choice: Choice, cost: str) -> str:
        failure = f"No answer came from {self.name}. {cost} {reply.problem}"
        match reply.ending:
            case "interrupted":
                raise self._out_of_money()
            case "unavailable":
                raise GatewrightError(failure, "See to that, or choose another with --harness.")
            case "limited" | "offline":
                raise NoAnswer(failure, "Try again later.")
            case "crashed":
                raise NoAnswer(failure, "Check that it works by itself. If it needs longer, raise --timeout.")
        if reply.verdict is not None and reply.verdict in choice.criteria:
            return reply.verdict
        said = f"Its verdict was {shown(reply.verdict)}." if reply.verdict else "It gave no structured verdict."
        raise BadAnswer(
            f"The answer of {self.name} cannot be used. {reply.problem or said} {cost}",
            f"The verdict must be {listed(choice.labels, 'or')}. Try again, or try another model. "
            'A command prints it as {"type": "result", "verdict": "LABEL", "summary": "why"}.',
        )

    def _out_of_money(self) -> NoAnswer:
        message = f"The budget of ${self._budget_usd:g} ran out before {self.name} answered. Cost: {self.spent}."
        return NoAnswer(message, "Raise it with --budget-usd.")


# Choosing the harness that advises
#
# The settings are in gatewright.toml at the root of the repository or, outside one, in the folder.


def read_settings(cwd: Path) -> JudgeSettings:
    checkout = None
    with suppress(GatewrightError):
        checkout = Repository.discover(cwd).root
    folder = checkout or cwd.absolute()
    return JudgeSettings(read_config(folder), folder, checkout)
