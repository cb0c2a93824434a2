"""The real CLIs' sub-agents are counted, and held to a task's allowance."""

from dataclasses import replace

import pytest

from gatewright.events.config import HarnessConfig
from gatewright.events.program_records import HelperAllowance
from gatewright.events.replies import Helpers
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.harnesses.registry import load_harness
from gatewright.process.environment import child_environment
from tests.support import model_server
from tests.support.clients import NAMES
from tests.support.git import make_repo
from tests.support.model_server import Hold, Step, call, say
from tests.support.processes import make_launch, make_request

pytestmark = pytest.mark.harnesses

MAIN = "THE-BUILDERS-PROMPT"  # which no sub-agent is sent


def spawn(client, name, when=MAIN):
    brief = f"BRIEF-{name}"
    tool, arguments = {
        "claude": ("Agent", {"description": name, "prompt": brief, "subagent_type": "general-purpose"}),
        "codex": ("collaboration.spawn_agent", {"task_name": name, "message": brief, "fork_turns": "none"}),
        "gemini": ("invoke_agent", {"agent_name": "generalist", "prompt": brief}),
        "opencode": ("task", {"description": name, "prompt": brief, "subagent_type": "gatewright-helper"}),
    }[client.name]
    return Step(tool=tool, arguments=arguments, when=when)


def wait(client):
    """The others wait by themselves."""
    return [call("collaboration.wait_agent", timeout_ms=30_000, when=MAIN)] if client.name == "codex" else []


def run(client, allowance, *steps, helped=(), spawns=True):
    """`steps` are the builder's, and `helped` come first among its sub-agents'."""
    root = client.scratch
    workspace = make_repo(root / "workspace", {"a.py": "x = 1\n"})
    helps = call("complete_task", result={"response": "Helped"}) if client.name == "gemini" else say("Helped")
    done = client.result({"summary": "Done"}, when=MAIN, repeat=True)
    client.server.add(*steps, done, *helped, replace(helps, repeat=True))
    harness = load_harness(client.name, HarnessConfig(**client.settings()), root / "checkout")
    capabilities = frozenset({"edit-files", "run-commands", *["spawn-agents"] * spawns})
    request = make_request(root, prompt=MAIN, capabilities=capabilities, helpers=allowance, model=client.model)
    launch = make_launch(root, env=child_environment(root / "checkout", workspace, ()))
    return dispatch(harness, request, launch, Watcher())


@pytest.mark.parametrize("name", NAMES)
def test_they_are_counted_and_one_too_many_stops_the_agent(clients, name):
    client = clients(name)
    steps = [step for helper in "abc" for step in (spawn(client, helper), *wait(client))]
    never_answered = say("Helped", when="BRIEF-c", hold=Hold())
    reply = run(client, HelperAllowance(2, 1, 1), *steps, helped=[never_answered])
    assert (reply.ending, reply.failure) == ("crashed", "helpers") and "starting 3 sub-agents" in reply.problem
    assert reply.usage.helpers == Helpers(started=3, peak=1, depth=1)


@pytest.mark.parametrize("name", NAMES)
def test_a_call_that_is_refused_starts_none(clients, name):
    client = clients(name)
    reply = run(client, HelperAllowance(), spawn(client, "a"), spawns=False)
    assert (reply.summary, reply.usage.helpers) == ("Done", Helpers())


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize("at_once", [1, 2])
def test_the_harness_itself_keeps_to_the_number_at_once(clients, monkeypatch, name, at_once):
    client, message = clients(name), model_server._message

    def three_calls_in_one(step, request):
        made = message(step, request)
        more = [message(step, request)["content"][0] for _ in range(2) if step.tool == "Agent"]
        return made | {"content": made["content"] + more}

    monkeypatch.setattr(model_server, "_message", three_calls_in_one)
    steps = [spawn(client, helper) for helper in ("abc" if name == "codex" else "a")]
    reply = run(client, HelperAllowance(3, at_once, 1), *steps, helped=[client.shell("sleep 2")] * 3)
    assert (reply.summary, reply.usage.helpers.peak) == ("Done", at_once)


@pytest.mark.parametrize(("name", "failure", "depth"), [("claude", None, 1), ("codex", "helpers", 2)])
def test_a_sub_agent_that_starts_another_is_refused_or_stopped(clients, name, failure, depth):
    client = clients(name)
    nested = spawn(client, "b", when="BRIEF-a")
    reply = run(client, HelperAllowance(3, 3, 1), spawn(client, "a"), *wait(client), helped=[nested])
    assert (reply.failure, reply.usage.helpers) == (failure, Helpers(started=depth, peak=depth, depth=depth))
