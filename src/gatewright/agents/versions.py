"""Refuses a CLI that cannot be used, before a run has paid for anything."""

import os
import re
import subprocess

from gatewright.agents.environment import SAFE, inherited
from gatewright.agents.harness import Harness
from gatewright.agents.search_path import search_path
from gatewright.errors import GatewrightError

VERSION = re.compile(r"\d+(?:\.\d+)+(?:-[\w.]+)?")
PATIENCE = 30  # seconds


def require_usable(harness: Harness) -> None:
    """Raise an error if it is missing, misdirected or too old. One that gives no version is left to fail by itself."""
    program = harness.require()
    harness.require_same_provider()
    if not harness.oldest:
        return
    env = {**inherited(SAFE), "PATH": os.pathsep.join(search_path(harness.checkout)), **harness.config.env}
    try:
        said = subprocess.run(
            [program, "--version"], cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE
        )
    except (OSError, subprocess.TimeoutExpired):
        return
    if (found := VERSION.search(os.fsdecode(said.stdout))) and (problem := too_old(harness, found[0])):
        raise problem


def too_old(harness: Harness, version: str) -> GatewrightError | None:
    if not (harness.oldest and VERSION.fullmatch(version)) or _numbers(version) >= _numbers(harness.oldest):
        return None
    message = f"{harness.title} {version} is too old. Gatewright needs {harness.oldest} or newer."
    return GatewrightError(message, f"Upgrade it with `{harness.install}`." if harness.install else "Upgrade it.")


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.partition("-")[0].split(".")]
