"""A folder that is no repository, with a scripted harness, and a scripted choice server on loopback."""

import json
import subprocess
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.project import VERBS

FACTS = {"closed": False, "work": "unproven", "permit": "granted", "hold": False, "collision": False}
FACTS |= {"other_work": False}
PACKET = "The tests passed on 1a2b3c4, and the head is now 5d6e7f8."
MANAGER = ("ACCEPT", "VERIFY", "REJECT", "REOPEN", "ESCALATE")


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self.write("packet.txt", PACKET)

    def write(self, name, content):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def read(self, name):
        return (self.folder / name).read_text()

    def cases(self, *cases):
        return self.write("cases.jsonl", "".join(f"{json.dumps(case)}\n" for case in cases))

    def harness(self, script, tables=""):
        """The script finds its prompt in $STAGE/prompt."""
        lead = f'#!/bin/sh\nSTAGE=\'{self.folder}\'\n{VERBS}\ncat > "$STAGE/prompt"\necho >> "$STAGE/calls"\n'
        self.write("agent", lead + script)
        (self.folder / "agent").chmod(0o755)
        self.write("gatewright.toml", f'sandbox = "off"\n[harnesses.scripted]\ncommand = ["./agent"]\n{tables}')

    @property
    def calls(self):
        return len(self.read("calls")) if (self.folder / "calls").exists() else 0

    def cli(self, *args, code=0, stdin=b""):
        """Its standard output if it succeeds, and otherwise that and then its standard error."""
        command = [sys.executable, "-m", "gatewright", "judge", *map(str, args)]
        done = subprocess.run(command, cwd=self.folder, input=stdin, capture_output=True)
        assert done.returncode == code and b"Traceback" not in done.stderr, done
        return (done.stdout + done.stderr).decode()

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options))


@dataclass(frozen=True)
class Says:
    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


SILENCE = Says(status=0)


def chooses(label, probabilities=None, **changes):
    answer = {"type": "choice", "choice": label, "probabilities": probabilities or {label: 1}, "confidence": 0.5}
    usage = {"input_tokens": 140, "output_tokens": 10}
    return Says({"model": "small-1.0", "answers": {"label": answer | changes}, "usage": usage})


@dataclass(frozen=True)
class Heard:
    path: str
    headers: object
    body: object


class ChoiceServer(ThreadingHTTPServer):
    """It gives its replies in order, and the last one again after that."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.heard = [], []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        server.heard.append(Heard(self.path, self.headers, json.loads(body or "null")))
        says = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        if says is SILENCE:
            server.closing.wait()
            return
        data = (says.body if isinstance(says.body, str) else json.dumps(says.body)).encode()
        self.send_response(says.status)
        for name, value in {"content-length": len(data), **says.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST

    def log_message(self, *_):
        pass
