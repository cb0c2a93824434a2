"""A scripted agent that speaks ACP, without the SDK. Its argument is Python, which replaces some of these handlers."""

import json
import os  # noqa: F401 (for the scripts)
import sys
import time  # noqa: F401
from itertools import count
from pathlib import Path

OPTIONS = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_always", "allow_once", "reject_once")]
HELLO = {"protocolVersion": 1, "authMethods": [{"id": "login", "name": "Run `acme login`"}]}
SESSION = {"sessionId": "s"}
heard = []  # the method and the parameters of each request
numbers = count()


class Refusal(Exception):
    """Its arguments are the code and the message of an error."""


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    return json.loads(sys.stdin.readline() or sys.exit())


def update(type, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": type, **fields}})


def say(text, **fields):
    update("agent_message_chunk", content={"type": "text", "text": text}, **fields)


def result(**fields):
    say(json.dumps({"summary": "Done", **fields}))


def cost(amount, currency="USD", **fields):
    update("usage_update", used=150_000, size=200_000, cost={"amount": amount, "currency": currency}, **fields)


def ask(kind, *paths, title="A tool", options=OPTIONS):
    """Ask leave for a tool call, and return the option that was chosen."""
    name, places = f"call-{next(numbers)}", [{"path": str(path)} for path in paths]
    update("tool_call", toolCallId=name, title=title, kind=kind, locations=places)
    call = {"toolCallId": name}
    send(id=name, method="session/request_permission", params={"sessionId": "s", "toolCall": call, "options": options})
    chosen = receive()["result"]["outcome"].get("optionId")
    update("tool_call_update", toolCallId=name, status="completed" if chosen == "allow_once" else "failed")
    return chosen


def initialize(params):
    return HELLO


def new(params):
    return SESSION


def prompt(text):
    result()


def serve():
    while request := receive():
        method, params = request["method"].removeprefix("session/"), request["params"]
        heard.append([method, params])
        try:
            if method == "prompt":
                answer = {"stopReason": "end_turn", **(prompt(params["prompt"][0]["text"]) or {})}
            elif method in globals():
                answer = globals()[method](params)
            else:
                raise Refusal(-32601, "Method not found")
            send(id=request["id"], result=answer)
        except Refusal as refusal:
            send(id=request["id"], error=dict(zip(("code", "message"), refusal.args, strict=True)))


if __name__ == "__main__":
    exec(Path(sys.argv[1]).read_text())
    serve()
