"""Launching real processes in tests, and seeing whether they are gone."""

import os
import shutil
import threading
import time

import psutil
from msgspec.structs import replace

from gatewright.harnesses.result import Request
from gatewright.process.run import Launch
from gatewright.process.sandbox import paths
from gatewright.process.sandbox.bubblewrap import Sandbox
from gatewright.process.sandbox.mounts import Rule, each


def make_sandbox(folder, **options):
    """It has the system, and the folder to write to."""
    rules = (*paths.system_rules(), Rule("write", folder), *each("read", paths.own_installation()))
    return Sandbox(
        program=shutil.which("bwrap"),
        folder=folder / "sandbox",
        transcripts=folder / "transcripts",
        rules=rules,
        **options,
    )


def make_launch(root, **changes):
    workspace = root / "workspace"
    workspace.mkdir(exist_ok=True)
    fields = {"cwd": workspace, "env": {"PATH": os.defpath}, "log": root / "log", "timeout": 60}
    return Launch(**{**fields, "stop": threading.Event(), **changes})


def make_request(root, **changes):
    out = changes.pop("out", root / "out")
    out.mkdir(parents=True, exist_ok=True)
    fields = {
        "prompt": "Do the work",
        "capabilities": frozenset({"edit-files", "run-commands"}),
        "isolated": False,
        "verdicts": (),
        "verdict_required": False,
        "tier": None,
        "pins": {},
        "model": None,
        "effort": None,
        "skills": (),
        "budget_usd": None,
        "silence": 60,
    }
    return Request(out=out, **fields | changes)


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def written_pids(path, count=1):
    """Wait until `count` processes have each added a line with their id to the file."""
    eventually(lambda: path.exists() and path.read_text().count("\n") >= count)
    return [int(line) for line in path.read_text().split()]


def alive(pids):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in pids if running(pid)]


def totals(usage):
    """Without its shares by model."""
    return replace(usage, shares=())
