"""A harness that tells models apart, for tests of conversations and costs."""

import json

from tests.support.git import write

# A harness from a package: the scripted agent, with a conversation and a schema-less result.
PACKAGE = """
from gatewright.harness import EventStream, Harness, Invocation, Meter, Share, asking_for_result, read_last_message

class Events(EventStream):
    def __init__(self, workspace):
        super().__init__("Acme", workspace)
        self.meter = Meter("openai")

    def handle(self, event):
        if "thread" in event:
            self.conversation = event["thread"]
        if "model" in event:
            self.usage = self.meter.note(event["id"], Share(event["model"], 1000, 200, cache_read=5000))
        if "failure" in event:
            return self.conclude(self.failed(event["failure"], "scripted"))
        return self.conclude(read_last_message(event["said"])) if "said" in event else []

class Acme(Harness):
    title, program = "Acme", "sh"

    def invoke(self, request, surroundings):
        return Invocation(
            arguments=[surroundings.env["AGENT"]],
            stdin=asking_for_result(request),
            stream=Events(surroundings.workspace),
            env={"CONTINUES": request.continues or "", "SCRATCH": str(surroundings.scratch)},
        )

broken = 3
"""
SAID = """printf '%s\\n' '{"said": "{\\"summary\\": \\"Done\\"}"}'"""


def spent_on(model, response="r1"):
    return f"echo '{json.dumps({'thread': 'T1', 'id': response, 'model': model})}'"


def build_with_acme(project, tmp_path, monkeypatch):
    files = {
        "acme_harness.py": PACKAGE,
        "acme-1.dist-info/METADATA": "Name: acme\nVersion: 1\n",
        "acme-1.dist-info/entry_points.txt": "[gatewright.harnesses]\nacme = acme_harness:Acme\n"
        "odd = acme_harness:broken\ngone = acme_nowhere:Acme\n",
    }
    write(tmp_path / "site", files)
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    tables = f'[roles.builder]\nharness = "acme"\n[harnesses.acme]\nenv = {{ AGENT = "{project.stage}/agent" }}'
    project.configure(tables=tables)
    return project
