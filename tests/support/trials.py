"""Whole runs with a pinned CLI as the agent."""

import psutil

from tests.support.graphs import READS, builder, critic, graph

WORKS = ["edit-files", "run-commands"]
BUILD = graph([builder(allow=WORKS)], ["builder done"])
REVIEW = graph([critic(allow=[*READS, "run-commands"])], ["critic done pass"])
BOTH = graph([builder(allow=WORKS), critic()], ["builder critic", "critic done pass"])
DONE = {"summary": "Done"}


class Trial:
    def __init__(self, project, client, sandbox):
        self.project, self.client, self.server, self.sandbox = project, client, client.server, sandbox

    def start(self, *steps, document=BUILD, subscription=False, others=(), **limits):
        clients = {"builder": self.client, "critic": self.client, **dict(others)}
        roles = [f'[roles.{role}]\nharness = "{c.name}"\nmodel = "{c.model}"\n' for role, c in clients.items()]
        tables = [each.toml(subscription) for each in dict.fromkeys(clients.values())]
        settings = [f'test = "true"\nsandbox = "{self.sandbox}"\n', *roles, *tables]
        (self.project.root / "gatewright.toml").write_text("".join(settings))
        self.server.add(*steps)
        return self.project.start(graph=self.project.graph(document), limits=limits, land=True)

    def run(self, *steps, **options):
        run = self.start(*steps, **options)
        run.drive()
        return run

    def left_running(self):
        mark = str(self.client.home)
        return [p for p in psutil.process_iter(["environ", "name"]) if (p.info["environ"] or {}).get("HOME") == mark]


def replies(run):
    outcomes = [entry.event["outcome"] for entry in run.log() if entry.type == "step-finished"]
    return [outcome["reply"] for outcome in outcomes if outcome["type"] == "worked"]
