"""Readying a check in real projects, against `git clone` and `setup`. REPOSITORIES names them, as PATH does folders."""

import itertools
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig
from gatewright.engine import step
from gatewright.isolation import home
from gatewright.process.run import run_command
from gatewright.repo import disk
from tests.outside.user import User
from tests.support.git import commit, git
from tests.support.readying import Checks

# Taken on import, before `rig.scratch` empties the environment.
REPOSITORIES = [Path(each).resolve() for each in os.environ.get("REPOSITORIES", "").split(os.pathsep) if each]
SAMPLES = int(os.environ.get("SAMPLES", "5"))
TOOLCHAINS = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}
TOOLCHAINS |= {name: os.environ[name] for name in ("SSL_CERT_FILE",) if name in os.environ}
# A change is made to the first of these that a project has.
LOCK_FILES = ("uv.lock", "package-lock.json", "requirements.txt", "pyproject.toml", "package.json", "Cargo.lock")
LOCK_FILES += ("Cargo.toml", "go.mod")
# These add a package and remove it again, in turns. Other files get a blank line, which costs as much as any change.
NPM = "--package-lock-only --ignore-scripts --script-shell=true left-pad"
CHANGES = {
    "uv.lock": ("uv add --no-sync six", "uv remove --no-sync six"),
    "package-lock.json": (f"npm install {NPM}", f"npm uninstall {NPM}"),
}


def readying(folder: Path) -> Iterator[rig.Figure]:
    if not REPOSITORIES:
        print("readying: skipped, since REPOSITORIES names no repository")
        return
    User(folder).configure_npm()
    os.environ.update(TOOLCHAINS)
    for source in REPOSITORIES:
        yield from _Project(source, folder / source.name).figures()


class _Project:
    def __init__(self, source: Path, folder: Path) -> None:
        self.name, self.root, self.clone = source.name, folder / "repo", folder / "clone"
        git(source, "clone", "--quiet", source, self.root)
        settings = 'harness = "bench"\nsandbox = "required"\n[harnesses.bench]\ncommand = ["true"]\n'
        commit(self.root, {"gatewright.toml": settings})
        self.checks = Checks(self.root)
        self.setup = self.checks.context.spec.config.setup or ""
        self.lock_file = next(name for name in LOCK_FILES if (self.root / name).is_file())
        self.numbers = itertools.count()
        self.changes = itertools.cycle(CHANGES.get(self.lock_file, [f"echo >> {self.lock_file}"]))

    def figures(self) -> Iterator[rig.Figure]:
        variants = {
            "unchanged": self.ours,
            "changed": self.changed,
            "sandboxed": self.sandboxed,
            "bare": self.bare,
        }
        self.fill_caches()
        took = rig.interleaved(variants, SAMPLES)
        for case, most in (("unchanged", 1 / 3 if self.setup else 1), ("changed", 1)):
            work, ours = f"Readying a check of {self.name}, lock files {case}", took[case]
            detail = (
                f"{ours:.2f} s against {took['sandboxed']:.2f} s, both in the sandbox. "
                f"Bare: {ours / took['bare']:.2f}x {took['bare']:.2f} s. {self.setup}"
            )
            yield rig.Figure(work, ours / took["sandboxed"], "x clone and setup", most=most, detail=detail)

    def fill_caches(self) -> None:
        """The user's are filled by an install, and the sandbox's as a check of the base fills them."""
        self.bare()
        for _ in range(2):
            self.changed()
            self.checks.run(self.checks.context.spec.config.test)
            with self.checks.store.pools.acquire("check") as workspace:
                home.share(workspace)
        self.ours()

    def changed(self) -> float:
        subprocess.run(next(self.changes), shell=True, cwd=self.root, check=True, capture_output=True)
        git(self.root, "commit", "--quiet", "--all", "--message", "Change the dependencies")
        return self.ours()

    def ours(self) -> float:
        """Each sample is of a new commit, in the workspace that the last sample used."""
        tip = commit(self.root, {"benchmark.txt": str(next(self.numbers))})
        began = time.perf_counter()
        failure = self.checks.ready(tip)
        assert failure is None, failure.output
        return time.perf_counter() - began

    def sandboxed(self) -> float:
        """The clone goes where a second workspace has its files, to get the same sandbox and caches."""
        with self.checks.store.pools.acquire("critic") as workspace:
            disk.remove(workspace.path)
            home.renew(workspace)
            began = time.perf_counter()
            git(self.root, "clone", "--quiet", self.root, workspace.path)
            if self.setup:
                result = run_command(self.setup, step.launch_settings(self.checks.context, workspace, is_setup=True))
                assert result.code == 0, result.output
            return time.perf_counter() - began

    def bare(self) -> float:
        shutil.rmtree(self.clone, ignore_errors=True)
        began = time.perf_counter()
        git(self.root, "clone", "--quiet", self.root, self.clone)
        if self.setup:
            subprocess.run(self.setup, shell=True, cwd=self.clone, check=True, capture_output=True)
        return time.perf_counter() - began
