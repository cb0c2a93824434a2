"""This module checks each harness's program, version and login, and says who each role's agent would be."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from gatewright.checkup.diagnosis import Diagnosis, Result, from_error, tail
from gatewright.core import scope
from gatewright.engine import specify
from gatewright.engine.agent_step import casting
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.replies import Share
from gatewright.graph.document import Agent, Custom, Graph, RoleName
from gatewright.harnesses.base import Harness
from gatewright.harnesses.registry import BUILT_IN, load_harness
from gatewright.harnesses.sandboxing import admit
from gatewright.harnesses.stream import Meter
from gatewright.isolation import secrecy, steps
from gatewright.isolation.harness_versions import VERSION, too_old
from gatewright.process.environment import child_environment, find_program
from gatewright.process.run import Launch, run_command
from gatewright.process.sandbox.bubblewrap import unavailable
from gatewright.repo.pool import pools_home
from gatewright.text import one_line

VERSION_SECONDS = 30


def examine_harnesses(config: Config, agents: list[Agent], checkout: Path | None, scratch: Path) -> Iterator[Diagnosis]:
    for folder in ("empty", "out"):
        (scratch / folder).mkdir()
    yield from _unset("configuration", config.pass_env, {})
    if not config.harness and not all(map(config.named_harness, agents)):
        yield from_error("harness", specify.no_harness())
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    named = filter(None, (config.harness, *(table.harness for table in tables)))
    used = [name for first in named for name in config.with_fallbacks(first)]
    installed = [name for name in BUILT_IN if find_program(name, checkout or scratch)]
    for name in dict.fromkeys([*used, *config.harnesses, *installed]):
        if config.is_banned(name):
            continue
        try:
            yield from _harness(config, name, checkout, scratch, is_used=name in used)
        except GatewrightError as error:
            yield from_error(f"harness {name}", error, "failed" if name in used else "warning")
        except OSError as error:
            yield Diagnosis(f"harness {name}", "failed", str(error), "Check the path and its permissions.")


def _harness(config: Config, name: str, checkout: Path | None, scratch: Path, *, is_used: bool) -> Iterator[Diagnosis]:
    root = checkout or scratch
    harness = load_harness(name, config.harnesses.get(name), root)
    subject, program = f"harness {name}", harness.require()
    where = f"at {program}{'' if is_used else ' (no role uses it)'}"
    env = harness.environment(child_environment(root, scratch, config.pass_env))
    if harness.config.words:  # which might take any argument for an order to start work
        yield Diagnosis(subject, "ok", f"{harness.title} {where}")
    else:
        # Making room in the sandbox creates a harness's folders, so it is not done for one that no run would start.
        confined = is_used and not unavailable(root, pools_home())
        sandbox, env = steps.in_scratch(config, checkout, scratch, env) if confined else (None, env)
        sandbox = sandbox and admit(sandbox, harness, Path(program), env, servers={})
        log, scrubber = scratch / "version.log", secrecy.scrubber(config, root)
        launch = Launch(scratch / "empty", env, log, VERSION_SECONDS, threading.Event(), (), scrubber, sandbox)
        yield _version(harness, program, where, launch, is_used=is_used)
    if is_used:
        yield from _unset(subject, harness.config.pass_env, env)
        if not harness.config.command:
            yield _login(harness, env, scratch)
        if harness.own_sandbox and config.sandbox == "auto" and unavailable(root, pools_home()):
            message = f"With no sandbox of Gatewright's, {harness.title} uses its own. {harness.own_sandbox}"
            remedy = 'Get bubblewrap to work, or set sandbox = "off" in gatewright.toml to run it unconfined.'
            yield Diagnosis(subject, "warning", message, remedy)


def _version(harness: Harness, program: str, where: str, launch: Launch, *, is_used: bool) -> Diagnosis:
    subject, done = f"harness {harness.name}", run_command([program, "--version"], launch)
    if done.code != 0:
        how = "gave no answer in time" if done.ending == "timed-out" else "failed"
        within = "environment and sandbox" if launch.sandbox else "environment"
        message = f"`{program} --version` {how} in the {within} that an agent gets."
        again = f"Install it again{f' with `{harness.install}`' if harness.install else ''}"
        remedy = f"{again}, or name what it needs in `pass_env` or `readable` under [harnesses.{harness.name}]."
        return Diagnosis(subject, "failed" if is_used else "warning", message, remedy, tail(done.output))
    found = VERSION.search(launch.scrubber.text(done.stdout)) or VERSION.search(done.output)
    version = found[0] if found else "of an unknown version"
    message = f"{harness.title} {version} {where}"
    if problem := too_old(harness, version):
        return from_error(subject, problem, "failed" if is_used else "warning")
    if harness.tested in ("", version):
        return Diagnosis(subject, "ok", message)
    message += f". Gatewright was tested with {harness.tested}."
    if not is_used:
        return Diagnosis(subject, "ok", message)
    return Diagnosis(subject, "warning", message, f"If it misbehaves, install {harness.tested}.")


def _login(harness: Harness, env: Mapping[str, str], scratch: Path) -> Diagnosis:
    login = harness.login(env)
    result: Result = "ok" if login else "failed" if login is None else "warning"
    messages = {
        "ok": f"It logs in with {one_line(login or '')}.",
        "warning": "No login was found, though it may have one that cannot be seen from here.",
        "failed": "It has no way to log in.",
    }
    message = messages[result]
    if titles := [provider.title for provider in harness.providers(env)]:
        message += f" Code is sent to {one_line(' or '.join(dict.fromkeys(titles)))}."
    if keys := _keys_kept_back(harness, env, scratch):
        message += (
            f"\nIn your environment but not passed: {', '.join(keys)}. "
            "A key is passed only if pass_env names it, since it moves the work to metered billing."
        )
    return Diagnosis(f"login {harness.name}", result, message, "" if login else harness.how_to_log_in())


def _keys_kept_back(harness: Harness, env: Mapping[str, str], scratch: Path) -> list[str]:
    """Return the variables with which the harness could log in, if they were passed to it."""
    keys = tuple(sorted(name for name in os.environ if name not in env and re.search("KEY|TOKEN", name)))
    given = load_harness(harness.name, replace(harness.config, pass_env=keys), harness.checkout)
    bare = {"HOME": str(scratch)}
    return [key for key in keys if given.login(bare | {key: os.environ[key]}) != given.login(bare)]


def _unset(subject: str, names: tuple[str, ...], env: Mapping[str, str]) -> Iterator[Diagnosis]:
    for name in names:
        if not (os.environ.get(name) or env.get(name)):
            remedy = "Export it before you start a run, or take it out of gatewright.toml."
            yield Diagnosis(subject, "warning", f"pass_env names {name}, which is not set.", remedy)


# The agent that each role would get


def cast(config: Config, graph: Graph, root: Path) -> tuple[Config, list[Agent]]:
    """Return the graph's agents, and one with no capabilities for each other role that is configured."""
    agents = {node.role_name: node for node in graph.nodes if isinstance(node, Agent)}
    known: dict[str, RoleName] = {role: role for role in get_args(RoleName)}
    for name in config.roles:
        role = known.get(name) or Custom(custom=name)
        agents.setdefault(name, Agent(id=name, name=name, role=role, brief="", outputs=(), allow=()))
    if not config.harness and not all(map(config.named_harness, agents.values())):
        with suppress(GatewrightError):  # it is said with the harnesses
            config = replace(config, harness=specify.default_harness(config, graph, root))
    return config, list(agents.values())


def examine_roles(config: Config, agents: list[Agent], root: Path, files: list[str]) -> Iterator[Diagnosis]:
    for agent in agents:
        if not (config.named_harness(agent) or config.harness):
            continue
        for turn, name in enumerate(config.with_fallbacks(config.harness_of(agent))):
            with suppress(GatewrightError):  # one that cannot be loaded has been named already
                harness = load_harness(name, config.harnesses.get(name), root)
                yield from _role(config, agent, harness, files, "At a usage limit: " if turn else "")


def _role(config: Config, agent: Agent, harness: Harness, files: list[str], lead: str) -> Iterator[Diagnosis]:
    subject, part = f"role {agent.role_name}", casting(config, agent, harness.name)
    model, loads, hidden = harness.model(part), harness.loads(part), config.hidden_from(agent)
    found = [] if part.isolated else _instructions(harness, loads, files)
    lines = [
        f"{lead}{harness.name}, model {model or 'its default'}, effort {part.effort or 'its default'}",
        f"tools: {', '.join(harness.tools(part)) if agent.allow else 'as its graph allows'}",
        *([f"also: {', '.join(part.extras)}"] if part.extras else []),
        f"loads: {loads}",
        *([f"the repository has: {', '.join(found)}"] if found else []),
        *([f"hidden: {', '.join(hidden)}"] if hidden else []),
    ]
    yield Diagnosis(subject, "ok", "\n".join(lines))
    if model and not harness.config.words and _lacks_price(model):
        yield Diagnosis(
            subject,
            "warning",
            f"{model} has no listed price. Unless {harness.title} reports one, a dollar limit rests on estimates.",
            f"Set estimate_usd under [roles.{agent.role_name}] or tokens under [limits], or upgrade genai-prices.",
        )


def _instructions(harness: Harness, loads: str, files: list[str]) -> list[str]:
    settings = [pattern for pattern in scope.SETTINGS if harness.program and harness.program in pattern]
    names = dict.fromkeys([*re.findall(r"\w+\.md\b", loads), *settings])
    return [name for name in names if scope.matches_any(name, files)]


def _lacks_price(model: str) -> bool:
    """Return whether the model has no known price.

    A name with no number, such as `pro`, is an alias, and only the harness knows for which model.
    """
    name = model.rpartition("/")[2]
    return any(map(str.isdigit, name)) and Meter(provider=None).note("", Share(name, input=1)).usd is None
