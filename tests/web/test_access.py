import json
import stat
import sys

import pytest

from gatewright.api.access import Access
from gatewright.web.guard import Addresses
from tests.support.project import FIX, asked


def test_only_the_token_from_our_own_pages_gets_in(project, ui, home):
    run = project.run()
    form = ui.get("/runs/fix").form | {"option": "0"}
    wrong = ui.cookie[:-1] + "é"

    for path in ("/", "/runs/fix", "/runs/fix/change.patch", "/events", "/nowhere", "/?token=", "/?token=%ff"):
        for cookie in ("", wrong):
            refused = ui.get(path, cookie=cookie)
            assert (refused.status, "fix" in refused.text, refused.headers["set-cookie"]) == (401, False, None)
    for base in ("", "/s/", ui.base[:-1], f"{ui.base}0"):
        refused = ui.get("/runs/fix", base=base)
        assert (refused.status, ui.base[3:] in refused.html) == (401, False)
    assert ui.get("/static/../../cli/serving.py", cookie="").status == 404
    assert ui.post("/runs/fix/answer", form, cookie="").status == 401
    for origin in ("", "null", "https://elsewhere.example", f"http://127.0.0.1:{ui.port + 1}"):
        assert ui.post("/runs/fix/answer", form, origin=origin).status == 403
    assert ui.get("/", origin="https://elsewhere.example").status == 403
    for host in ("elsewhere.example", "box.example.net.elsewhere.example", "localhost@elsewhere.example"):
        assert ui.get("/", host=host).status == 403
    assert ui.get("/runs/fix/answer").headers["location"] == f"{ui.base}/runs/fix"
    assert asked(run) == "gate"

    # The link is exchanged for a cookie, and leads nowhere but here.
    entered = ui.get(f"/runs/fix/change?token={ui.token}&since=round", cookie="")
    assert (entered.status, entered.headers["location"]) == (303, f"{ui.base}/runs/fix/change?since=round")
    assert {"HttpOnly", "SameSite=lax"} <= set(entered.headers["set-cookie"].split("; "))
    assert ui.get(f"/%2fa.example?token={ui.token}", base="").headers["location"] == f"{ui.base}/a.example"
    for reply in (entered, refused, ui.get("/")):
        policy = reply.headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy

    # Through a tunnel, whether it keeps its name in Host or not.
    assert ui.printed["tunnels"] == [f"https://box.example.net/?token={ui.token}"]
    secure = ui.get(f"/?token={ui.token}", host="box.example.net", x_forwarded_proto="https")
    assert "Secure" in secure.headers["set-cookie"]
    for host in ("box.example.net", ""):
        assert (
            ui.post("/runs/fix/control", {"action": "pause"}, host=host, origin="https://box.example.net").status == 303
        )

    path = Access(project.root).path
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (ui.token, 0o600)
    assert path.is_relative_to(home / ".local/state/gatewright")


def test_a_new_token_signs_out_at_once_and_a_busy_port_is_explained(project, ui):
    with ui.open("GET", "/events") as stream:
        assert any(line.startswith(b"data:") for line in stream)
        token = project.json("ui", "--rotate-token")["url"].partition("token=")[2]
        stream.read()  # it ends

    assert [ui.get(path).status for path in ("/", f"/?token={ui.token}", f"/?token={token}")] == [401, 401, 303]
    assert "another --port" in project.cli("ui", "--port", ui.port, code=2).stderr


def test_a_server_on_every_interface_answers_to_numbers_and_not_to_names():
    everywhere, loopback = Addresses.read("0.0.0.0", []), Addresses.read("127.0.0.1", [])

    assert [everywhere.answers_to(host) for host in ("192.0.2.7:80", "[::1]:1", "a.example", "")] == [1, 1, 0, 0]
    assert not loopback.answers_to("192.0.2.7:80")


def test_a_step_cannot_have_the_token_printed(project):
    command = f"cd '{project.root}' && '{sys.executable}' -m gatewright ui --rotate-token"
    project.script("builder", f'({command}) > "$STAGE/said" 2>&1; {FIX}')

    project.run()

    assert "from inside a step" in (project.stage / "said").read_text()
    assert not Access(project.root).path.exists()


@pytest.mark.sandbox
@pytest.mark.parametrize("sandbox", ["required", "off"])
@pytest.mark.parametrize("is_shared", [False, True], ids=["own folder", "the home itself"])
def test_the_sandbox_closes_every_repositorys_token(project, make_project, home, monkeypatch, sandbox, is_shared):
    if is_shared:
        monkeypatch.setenv("GATEWRIGHT_HOME", str(home))
    accesses = [Access(project.root), Access(make_project(name="other").root)]
    tokens = [access.token() for access in accesses]
    attempt = f'cat {" ".join(str(access.path) for access in accesses)} >> "$STAGE/loot"; echo tried >> "$STAGE/loot"'
    project.script("builder", f"{attempt}; {FIX}")
    project.test(attempt)
    # Not even a setting that opens the folder around them does.
    places = f"writable = {json.dumps([str(project.stage)])}\nreadable = {json.dumps([str(home)])}"
    project.configure(f'sandbox = "{sandbox}"\n{places}')

    assert asked(project.run()) == "gate"

    loot = (project.stage / "loot").read_text()
    assert loot.count("tried") >= 2
    assert [token in loot for token in tokens] == [sandbox == "off"] * 2
