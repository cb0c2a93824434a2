"""Somebody who has never seen this checkout: a shell with no terminal, and Gatewright installed in a new virtualenv."""

import ast
import functools
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.git import git, write
from tests.support.shared import PROJECT

# Taken on import, before the `home` fixture empties it. It is used only to ask the installers for their settings.
DEVELOPERS_ENV = dict(os.environ)
PIP_SETTINGS = ("index-url", "extra-index-url", "find-links", "trusted-host", "cert", "client-cert", "proxy")
NPM_SETTINGS = ("registry", "cafile", "proxy", "https-proxy", "noproxy")


class User:
    """Package indexes are set in files under HOME. Claude Code has another HOME, so only installers see them."""

    def __init__(self, home):
        self.home = home
        tools = [Path(sys.base_prefix, "bin/python3"), *filter(None, map(shutil.which, ("git", "node", "npm")))]
        path = dict.fromkeys([*(str(Path(tool).parent) for tool in tools), *os.defpath.split(os.pathsep)])
        self.env = {"HOME": str(home), "PATH": os.pathsep.join(path), "GIT_CONFIG_NOSYSTEM": "1"}
        write(home, {".config/pip/pip.conf": _pip_conf()})

    def configure_npm(self):
        write(self.home, {".npmrc": _npmrc()})

    def run(self, *command, cwd=None, code=0):
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        done = subprocess.run(list(map(str, command)), cwd=cwd or self.home, env=self.env, **streams)
        assert done.returncode == code, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done.stdout

    def make_venv(self, folder, *install):
        self.run("python3", "-m", "venv", folder)
        self.run(folder / "bin/pip", "install", "--quiet", *install)
        return folder

    def install(self, source):
        """As pipx does it: the program is on PATH, and the rest of its virtualenv is not."""
        venv = self.make_venv(self.home / "gatewright-venv", source)
        programs = self.home / ".local/bin"
        programs.mkdir(parents=True)
        (programs / "gatewright").symlink_to(venv / "bin/gatewright")
        self._put_on_path(programs)

    def activate(self, venv):
        self.env["VIRTUAL_ENV"] = str(venv)
        self._put_on_path(venv / "bin")

    def build_wheel(self):
        """By way of a source archive, so that a file missing from either is noticed."""
        self.run(sys.executable, "-m", "build", "--outdir", self.home / "dist", self.clone_project())
        (wheel,) = self.home.glob("dist/*.whl")
        return wheel

    def clone_project(self):
        """A repository of the checkout's files as they are now, committed or not."""
        clone = self.home / "gatewright-source"
        names = git(PROJECT, "-c", f"safe.directory={PROJECT}", "ls-files", "-zco", "--exclude-standard").split("\0")
        write(clone, {name: (PROJECT / name).read_bytes() for name in names if (PROJECT / name).is_file()})
        return commit_all(clone)

    def _put_on_path(self, folder):
        self.env["PATH"] = f"{folder}{os.pathsep}{self.env['PATH']}"


def commit_all(folder):
    git(folder, "init", "--quiet")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "-m", "Import the source")
    return folder


@functools.cache
def _pip_conf():
    lines = _ask(sys.executable, "-m", "pip", "config", "list").splitlines()
    found = {key: ast.literal_eval(value) for key, _, value in (line.partition("=") for line in lines)}
    settings = {"disable-pip-version-check": "true", "proxy": _proxy(), "cert": _certificates()}
    for section in ("global", "install", ":env:"):
        settings |= {name: found[key] for name in PIP_SETTINGS if (key := f"{section}.{name}") in found}
    return "[global]\n" + _ini(settings)


@functools.cache
def _npmrc():
    found = json.loads(_ask("npm", "config", "list", "--json"))
    settings = {"audit": "false", "update-notifier": "false", "https-proxy": _proxy(), "cafile": _certificates()}
    return _ini(settings | {name: found[name] for name in NPM_SETTINGS if any(found.get(name) or ())})


def _proxy():
    return DEVELOPERS_ENV.get("HTTPS_PROXY") or DEVELOPERS_ENV.get("https_proxy")


def _certificates():
    return DEVELOPERS_ENV.get("SSL_CERT_FILE") or DEVELOPERS_ENV.get("NODE_EXTRA_CA_CERTS")


def _ini(settings):
    values = {name: ",".join(value) if isinstance(value, list) else value for name, value in settings.items() if value}
    return "".join(f"{name}={' '.join(value.splitlines()).strip()}\n" for name, value in values.items())


def _ask(*command):
    return subprocess.run(command, env=DEVELOPERS_ENV, capture_output=True, text=True, check=True).stdout
