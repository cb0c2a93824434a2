"""A person is told when a run needs them or ends, and the run is none the worse if that fails."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.processes import alive, eventually
from tests.support.programs import Programs
from tests.support.project import approved, asked


def noting(project, more=""):
    command = f'{{ cat; echo; }} >> {project.stage}/notices; echo "$GATEWRIGHT_MESSAGE" > {project.stage}/said'
    project.configure(tables=f"[notify]\ncommand = {json.dumps(command)}\n{more}")


def notices(project, count):
    def read():
        path = project.stage / "notices"
        text = path.read_text() if path.exists() else ""
        return text.count("\n") >= count and [json.loads(line) for line in text.splitlines()]

    return eventually(read)


@pytest.fixture
def service():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append((self.path, json.loads(self.rfile.read(int(self.headers["content-length"])))))
            self.send_response(500 if "broken" in self.path else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"json://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_a_command_hears_of_each_question_and_of_the_end_once(project):
    noting(project, 'link = "https://inbox.example/"')
    run = project.run()
    run.drive()
    notices(project, 1)
    approved(run)
    first, last = notices(project, 2)
    assert (first["event"], first["title"]) == ("question", "repo: fix needs you")
    assert (last["event"], last["link"]) == ("succeeded", "https://inbox.example/runs/fix")
    assert "Landed on main" in last["message"]


def test_an_agents_words_reach_the_command_as_data(project):
    noting(project)
    project.script("builder", """echo '{"type": "result", "question": "$(touch made) `touch made`"}'""")
    project.run()
    eventually(lambda: (project.stage / "said").exists() and "$(touch made)" in (project.stage / "said").read_text())
    assert not (project.root / "made").exists()


def test_a_program_tells_of_a_tasks_question_and_of_its_own_end_alone(project):
    noting(project)
    epic = Programs(project)
    epic.builds("b", "exit 1")
    program = epic.run("a", "b")
    notices(project, 1)
    program.cancel()
    assert [(each["run"], each["event"]) for each in notices(project, 2)] == [("p.b", "question"), ("p", "cancelled")]


def test_urls_are_notified_one_that_fails_is_logged_and_none_is_stored(project, service, monkeypatch):
    address, received = service
    monkeypatch.setenv("TOPIC", "from-a-variable")
    monkeypatch.setenv("GATEWRIGHT_NOTIFY", f"{address}/broken-secret")
    project.configure(tables=f'[notify]\nurls = ["{address}/in-the-file/${{TOPIC}}"]')
    assert asked(project.run()) == "gate"
    log = project.root / ".git/gatewright/runs/fix/notify.log"
    eventually(lambda: len(received) == 2 and "URL 2 was not understood, or did not take it" in log.read_text())
    assert "/runs/fix" in dict(received)["/in-the-file/from-a-variable"]["message"]
    stored = b"".join(path.read_bytes() for path in (project.root / ".git/gatewright").rglob("*") if path.is_file())
    assert b"in-the-file" not in stored and b"broken-secret" not in stored


def test_a_command_that_hangs_or_fails_changes_nothing(project, monkeypatch):
    monkeypatch.setattr("gatewright.notify.notifier.PATIENCE", 0)
    project.configure(tables=f"[notify]\ncommand = {json.dumps(project.verbs + 'hold courier; exit 1')}")
    assert approved(project.run()).landed and alive(project.held("courier", 2))
    project.release("courier")
    log = project.root / ".git/gatewright/runs/fix/notify.log"
    eventually(lambda: log.read_text().count("exited with code 1") == 2)


def test_a_url_that_cannot_work_is_pointed_out_at_the_start(project):
    project.configure(tables='[notify]\nurls = ["nonsense://x", "json://127.0.0.1/${UNSET}"]')
    said = " ".join(project.start().plan().warnings)
    assert "does not understand notification URL 1" in said and "${UNSET} is not set" in said
