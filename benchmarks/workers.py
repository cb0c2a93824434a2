"""What it costs to send steps to a worker: in time for one run, and in the coordinator's work for a program."""

import itertools
import os
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import footprint, loop, programs, rig
from tests.support.git import git
from tests.workers.fleet import Server, Worker

TASKS, AT_ONCE = 40, 4
FOLLOWED = 50
TEMPORAL = 'executor = "temporal"\n'


def _served(stack: ExitStack, root: Path, settings: str, agents: int = AT_ONCE) -> Path:
    """With a remote, and a worker in a clone of that."""
    remote, clone = root.with_suffix(".git"), root.with_name(f"{root.name}-worker")
    rig.repository(root, f'{settings}\n[temporal]\nqueue = "{root.name}"\n', files=20)
    git(root, "clone", "--quiet", "--bare", ".", str(remote))
    git(root, "remote", "add", "origin", str(remote))
    git(root, "clone", "--quiet", str(remote), str(clone))
    worker = Worker(clone.name, clone, ["--harness=bench", f"--agents={agents}", f"--checks={AT_ONCE}"])
    stack.callback(worker.kill)
    worker.await_ready()
    return root


def workers(folder: Path) -> Iterator[rig.Figure]:
    names, agent, checks = map("run-{}".format, itertools.count()), programs.agent(":"), f"check_parallel = {AT_ONCE}"
    with ExitStack() as stack:
        server = Server(folder)
        stack.callback(server.kill)
        os.environ["TEMPORAL_ADDRESS"] = server.address

        here = rig.repository(folder / "here", rig.settings(loop.agent(), "true"), files=20)
        away = _served(stack, folder / "away", rig.settings(loop.agent(), "true", more=TEMPORAL))
        variants = {root.name: lambda root=root: loop.go_round(root, next(names)).seconds for root in (here, away)}
        ms = {name: 1000 * took / (3 * loop.ROUNDS) for name, took in rig.interleaved(variants, rig.SAMPLES).items()}
        detail = f"{ms['away']:.0f} ms against {ms['here']:.0f} ms"
        yield rig.Figure("An instant step on a worker", ms["away"] / ms["here"], "x one here", detail=detail)

        root = _served(stack, folder / "program", rig.settings(agent, "true", more=TEMPORAL + checks))
        cost = programs.program(root, TASKS)
        detail = f"{1000 * cost.seconds / TASKS:.0f} ms a task in all, and {cost.megabytes:.0f} MB"
        yield rig.Figure("A task on workers, the coordinator's own CPU", 1000 * cost.cpu / TASKS, " ms", detail=detail)

        root = folder / "followed"
        _served(stack, root, footprint.sleepers(root, TEMPORAL), FOLLOWED)
        args = ["--plan", str(programs.plan(folder / "followed.yaml", FOLLOWED)), f"--parallel={FOLLOWED}"]
        (share,) = footprint.shares([footprint.waiting_engine(stack, root, args, FOLLOWED)])
        yield rig.Figure(f"Waiting for {FOLLOWED} agents on a worker", share, "% of a core")
