"""The pinned coding CLIs, each pointed at a scripted model server. No other copy is ever run."""

import json
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.model_server import ModelServer, Step
from tests.support.shared import PROJECT

KEY = "made-up-key"
NAMES = ("claude", "codex", "gemini", "opencode")
OVER_ACP = ("gemini-acp", "opencode-acp")


class Client:
    """What the conformance suite needs to know about one CLI. Each method for a step takes the fields of `Step`."""

    name: str
    package: str
    binary: str  # a glob under node_modules. The packages' own `bin` entries need their install scripts
    dialect: type
    model: str  # one that genai-prices lists
    reports_dollars: bool
    responses_past_a_budget: int  # beyond the one that crosses it
    meters_before_tools = True  # or else a response is reported only once its tool calls are over
    acp = ()  # the arguments that start its ACP mode, in which it tells its usage only at the end of its turn

    def __init__(self, scratch):
        self.scratch = scratch
        self.home = scratch / f"{self.name}-home"
        self.home.mkdir(parents=True, exist_ok=True)

    @cached_property
    def server(self):
        return ModelServer(dialect=self.dialect)

    def executable(self):
        modules = PROJECT / ".tools/node_modules"
        version = json.loads((PROJECT / "tests/tools/package.json").read_text())["dependencies"][self.package]
        manifest, found = modules / self.package / "package.json", sorted(modules.glob(self.binary))
        if not (found and manifest.exists() and json.loads(manifest.read_text())["version"] == version):
            pytest.fail(f"{self.package} {version} is not in .tools/. `make test-harnesses` installs it.", False)
        return str(found[0])

    def env(self, subscription=False):
        """Its variables, with a made-up API key or else a made-up login. It may write files under `home`."""
        raise NotImplementedError

    def settings(self, subscription=False, **more):
        """The fields of its table under [harnesses]."""
        program = {"acp": [self.executable(), *self.acp]} if self.acp else {"executable": self.executable()}
        return {**program, "env": {"HOME": str(self.home), **self.env(subscription)}, **more}

    def toml(self, subscription=False, **more):
        def value(item):
            if isinstance(item, dict):
                return "{ " + ", ".join(f"{key} = {value(each)}" for key, each in item.items()) + " }"
            return json.dumps(item)

        lines = [f"{key} = {value(item)}" for key, item in self.settings(subscription, **more).items()]
        return "\n".join([f"[harnesses.{self.name}]", *lines, ""])

    def saved(self, text):
        """The lines with this text in what it has saved of its conversations."""
        folders = [self.home, *Path.home().glob(".local/state/gatewright/*/transcripts")]
        files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
        return [line for file in files for line in file.read_bytes().split(b"\n") if text.encode() in line]

    def shell(self, command, **step):
        raise NotImplementedError

    def write(self, path, content, **step):
        """A new file, made with its own file tool. `path` is relative to the workspace."""
        raise NotImplementedError

    def result(self, fields, **step):
        return Step(text=json.dumps(fields), **step)

    def refusal(self, status, **step):
        """401, 429 or a status for overload, as its provider words it, to every request."""
        raise NotImplementedError

    def usage_limit(self, resets_at, **step):
        """As a subscription's is reported, to every request."""
        raise NotImplementedError


def client(name, scratch):
    module = import_module(f"tests.support.clients.{name.removesuffix('-acp')}")
    return (module.OverAcp if name in OVER_ACP else module.CLIENT)(scratch)
