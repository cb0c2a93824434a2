"""This module refuses a CLI that cannot be used, before a run has paid for anything."""

import re
import tempfile
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.harnesses.base import Harness
from gatewright.isolation import steps
from gatewright.process.environment import child_environment
from gatewright.process.run import Launch, run_command
from gatewright.process.sandbox import paths

VERSION = re.compile(r"\d+(?:\.\d+)+(?:-[\w.]+)?")
PATIENCE = 30  # seconds


def require_usable(harness: Harness, config: Config) -> None:
    """Raise an error if it is missing, misdirected or too old. One that gives no version is left to fail by itself."""
    program = harness.require()
    harness.require_same_provider()
    found = VERSION.search(_asked(harness, program, config)) if harness.oldest else None
    if found and (problem := too_old(harness, found[0])):
        raise problem


def _asked(harness: Harness, program: str, config: Config) -> str:
    """Return what it prints for `--version`, in a sandbox that has no more of it than its program."""
    with tempfile.TemporaryDirectory(prefix="gatewright-") as folder, suppress(GatewrightError):
        scratch = Path(folder).resolve()
        (scratch / "empty").mkdir()
        env = child_environment(harness.checkout, scratch, ())
        sandbox, env = steps.in_scratch(config, None, scratch, env)
        if sandbox:
            own = paths.of_programs([Path(program)], sandbox.too_wide)
            sandbox = replace(sandbox, rules=(*sandbox.rules, *own))
        launch = Launch(scratch / "empty", env, scratch / "log", PATIENCE, threading.Event(), sandbox=sandbox)
        return run_command([program, "--version"], launch).stdout
    return ""


def too_old(harness: Harness, version: str) -> GatewrightError | None:
    if not (harness.oldest and VERSION.fullmatch(version)) or _numbers(version) >= _numbers(harness.oldest):
        return None
    message = f"{harness.title} {version} is too old. Gatewright needs {harness.oldest} or newer."
    return GatewrightError(message, f"Upgrade it with `{harness.install}`." if harness.install else "Upgrade it.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.partition("-")[0].split(".")]
