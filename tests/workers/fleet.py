"""A real Temporal server on loopback, a bare remote, and workers in clones of it."""

import json
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tests.support.git import git
from tests.support.processes import eventually

TEMPORAL = Path(__file__).parents[2] / ".tools/temporal/bin/temporal"
LEASE = 6


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(self, folder):
        self._folder, self._port = folder, free_port()
        self.address = f"127.0.0.1:{self._port}"
        self.start()

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self._port), "--db-filename", "temporal.db"]
        settings = ["frontend.enableServerVersionCheck=false", "history.transferProcessorMaxPollRPS=1000"]
        options += [word for setting in settings for word in ("--dynamic-config-value", setting)]
        with (self._folder / "temporal.log").open("ab") as log:
            self._process = subprocess.Popen(
                [TEMPORAL, "server", "start-dev", *options], cwd=self._folder, env=self._env, stdout=log, stderr=log
            )
        eventually(lambda: self.ask("operator", "namespace", "describe", "--namespace", "default").returncode == 0, 60)

    def ask(self, *args):
        return subprocess.run([TEMPORAL, *args, "--address", self.address], env=self._env, capture_output=True)

    def kill(self):
        self._process.kill()
        self._process.wait()

    @property
    def _env(self):
        return {"HOME": str(self._folder), "TEMPORAL_VERSION_CHECK_DISABLED": "1"}


class Worker:
    """Its steps find its name in $WORKER."""

    def __init__(self, name, clone, options):
        self.name, self.clone, self._options = name, clone, options
        self._log = clone.parent / f"{name}.log"
        self.start()

    def start(self):
        env = os.environ | {"WORKER": self.name, "GATEWRIGHT_HOME": str(self.clone.parent / f"{self.name}-home")}
        command = [sys.executable, "-m", "gatewright", "worker", "--json", *self._options]
        with self._log.open("wb") as log, self._log.with_suffix(".errors").open("ab") as errors:
            self.process = subprocess.Popen(command, cwd=self.clone, env=env, stdout=log, stderr=errors)

    def await_ready(self):
        eventually(lambda: self.said("ready") or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self._log.with_suffix(".errors").read_text()
        return self

    def said(self, event):
        return [news for news in map(json.loads, self._log.read_text().split("\n")[:-1]) if news["event"] == event]

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def wake(self):
        self.process.send_signal(signal.SIGCONT)


class Fleet:
    """Sets a `Project` up to send its agents and checks to workers."""

    def __init__(self, project, folder):
        self.project, self.remote, self._folder = project, folder / "remote.git", folder
        self.workers = {}
        self.queue = f"q{os.urandom(4).hex()}"  # so that tests can share a server
        git(folder, "init", "--quiet", "--bare", str(self.remote))
        project.git("remote", "add", "origin", str(self.remote))

    def configure(self, top="", tables="", lease=LEASE):
        top = f'executor = "temporal"\npass_env = ["WORKER"]\n{top}'
        self.project.configure(top, f'{tables}\n[temporal]\nqueue = "{self.queue}"\nlease_seconds = {lease}')
        self.project.git("commit", "--quiet", "--all", "--message", "Use workers")
        self.project.git("push", "--quiet", "origin", "main")
        self.project.base = self.project.tip()

    def hire(self, name, *options, harness="scripted", clone=None):
        if not clone:
            git(self._folder, "clone", "--quiet", str(self.remote), name)
        self.workers[name] = Worker(name, clone or self._folder / name, ["--harness", harness, *options])
        return self.workers[name]

    def payloads(self):
        return git(self.remote, "for-each-ref", "--format=%(refname)", "refs/gatewright-errands").split()

    def close(self):
        for worker in self.workers.values():
            worker.kill()
