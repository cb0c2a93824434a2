"""Whether each harness is there, which version it is, and how it would log in."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path

from msgspec.structs import replace

from gatewright.agents.catalogue import BUILT_IN, load_harness
from gatewright.agents.environment import child_environment, find_program
from gatewright.agents.harness import Harness
from gatewright.agents.output import one_line
from gatewright.agents.process import Launch, run_command
from gatewright.agents.sandbox.bubblewrap import unavailable
from gatewright.agents.sandbox.harness_files import admit
from gatewright.core.config import Config
from gatewright.engine import choice, secrecy
from gatewright.engine.confinement import steps
from gatewright.engine.doctor.diagnosis import Diagnosis, Result, from_error, tail
from gatewright.engine.harness_versions import VERSION, too_old
from gatewright.errors import GatewrightError
from gatewright.graph.document import Agent
from gatewright.repo.pool import pools_home

VERSION_SECONDS = 30


def examine(config: Config, agents: list[Agent], checkout: Path | None, scratch: Path) -> Iterator[Diagnosis]:
    for folder in ("empty", "out"):
        (scratch / folder).mkdir()
    yield from _unset("configuration", config.pass_env, {})
    if not config.harness and not all(map(config.named_harness, agents)):
        yield from_error("harness", choice.no_harness())
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    named = filter(None, (config.harness, *(table.harness for table in tables)))
    used = [name for first in named for name in config.in_turn(first)]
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
    if harness.config.command:  # which might take any argument for an order to start work
        yield Diagnosis(subject, "ok", f"{harness.title} {where}")
    else:
        # Making room in the sandbox creates a harness's folders, so it is not done for one that no run would start.
        confined = is_used and not unavailable(root, pools_home())
        sandbox, env = steps.in_scratch(config, checkout, scratch, env) if confined else (None, env)
        sandbox = sandbox and admit(sandbox, harness, Path(program), env)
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
    """Those with which alone it would log in, if they were passed."""
    keys = tuple(sorted(name for name in os.environ if name not in env and re.search("KEY|TOKEN", name)))
    given = load_harness(harness.name, replace(harness.config, pass_env=keys), harness.checkout)
    bare = {"HOME": str(scratch)}
    return [key for key in keys if given.login(bare | {key: os.environ[key]}) != given.login(bare)]


def _unset(subject: str, names: tuple[str, ...], env: Mapping[str, str]) -> Iterator[Diagnosis]:
    for name in names:
        if not (os.environ.get(name) or env.get(name)):
            remedy = "Export it before you start a run, or take it out of gatewright.toml."
            yield Diagnosis(subject, "warning", f"pass_env names {name}, which is not set.", remedy)
