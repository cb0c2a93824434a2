"""The network by list. Every target is a server that the test starts on loopback."""

import base64
import socket
import sys

import pytest

from gatewright.process.network.hosts import Address, Network, parse_all
from gatewright.process.run import run_command
from tests.support.git import write
from tests.support.processes import make_launch, make_sandbox
from tests.support.project import FIX, approved, asked
from tests.support.servers import Server, make_certificate

pytestmark = pytest.mark.sandbox

# With `proxied`, it uses the proxy even for loopback, as it would by itself for a server elsewhere.
GET = """
import os, sys, urllib.request
if sys.argv[2:] == ["proxied"]:
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ""
print(urllib.request.urlopen(sys.argv[1], timeout=30).read().decode())
"""


@pytest.fixture
def server():
    with Server() as served:
        yield served


@pytest.fixture
def get(project):
    write(project.stage, {"get.py": GET})
    return f"{sys.executable} {project.stage}/get.py"


@pytest.mark.parametrize(
    ("settings", "is_reached"),
    [("", False), ('hosts = ["{}"]', True), ('network = "open"', True), ('hosts = ["localhost:1"]', False)],
)
def test_a_server_that_nothing_names_is_reached_by_no_step(project, confine, server, get, settings, is_reached):
    def attempt(who):
        return f"{get} {server.url}/{who}; {get} {server.url}/{who}-proxied proxied; true"

    project.script("builder", f"{attempt('builder')}; {FIX}")
    project.test(attempt("check"))
    project.hook("pre-commit", attempt("hook"))
    confine(f'setup = "{attempt("setup")}"\n{settings.format(server.address)}')

    assert asked(project.run()) == "gate"  # a refusal that fails nothing asks nothing

    every = {f"/{who}{how}" for who in ("builder", "check", "hook", "setup") for how in ("", "-proxied")}
    assert {path for _, path, _ in server.requests} == (every if is_reached else set())


@pytest.mark.parametrize("source", ["pass_env", "copy"])
def test_a_database_on_localhost_needs_no_new_setting(project, confine, server, monkeypatch, source):
    url = f"postgres://app:secret-word@localhost:{server.server_port}/test"
    if source == "pass_env":
        monkeypatch.setenv("DATABASE_URL", url)
        confine('pass_env = ["DATABASE_URL"]')
    else:
        write(project.root, {".env": f"export DATABASE_URL='{url}'\n", ".git/info/exclude": ".env"})
        confine('copy = [".env"]')
    client = """
import os, socket, urllib.parse
url = urllib.parse.urlsplit(os.environ["DATABASE_URL"])
with socket.create_connection((url.hostname, url.port)) as line:
    line.sendall(b"GET / HTTP/1.0\\r\\n\\r\\n")
    assert line.makefile().read().endswith("reached")
"""
    write(project.stage, {"client.py": client})
    project.test(f'[ ! -e .env ] || . ./.env; {sys.executable} "$STAGE/client.py"')

    assert asked(project.run()) == "gate" and server.requests


def test_tests_can_serve_a_port_that_a_variable_names(project, confine, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    monkeypatch.setenv("APP_URL", f"http://localhost:{port}")
    confine('pass_env = ["APP_URL"]')
    project.test(f"{sys.executable} -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'")

    assert asked(project.run()) == "gate"


@pytest.mark.parametrize("network", ["listed", "open"])
def test_check_network_keeps_checks_and_hooks_off_even_the_listed_hosts(project, confine, server, get, network):
    project.script("builder", f"{get} {server.url}/builder; {FIX}")
    project.test(f"{get} {server.url}/check; true")
    project.hook("pre-commit", f"{get} {server.url}/hook; true")
    setup = f'setup = "{get} {server.url}/setup"'
    confine(f'{setup}\ncheck_network = false\nnetwork = "{network}"\nhosts = ["{server.address}"]')

    assert asked(project.run()) == "gate"
    assert {path for _, path, _ in server.requests} == {"/builder", "/setup"}


@pytest.mark.parametrize("who", ["check", "setup", "builder", "hook"])
def test_a_step_that_fails_on_a_refusal_asks_and_the_answer_is_remembered(project, confine, server, get, who):
    needs = f"{get} {server.url} proxied"
    project.script("builder", f'{needs if who == "builder" else "true"} || exit 1; {FIX}; echo "$N" > attempt.txt')
    project.test(f"{needs if who == 'check' else 'true'} && grep -qx good value.txt")
    if who == "hook":
        project.hook("pre-commit", needs)
    confine(f'setup = "{needs}"' * (who == "setup"))
    run = project.run()
    assert asked(run) == "network" and not server.requests
    assert server.address in run.status().questions[0].message
    assert len(project.calls) <= 1

    project.cli("answer", "fix", "retry", code=3)
    assert asked(run) == "network" and not server.requests
    project.cli("answer", "fix", "allow", code=3)
    assert approved(run).state == "succeeded"

    assert asked(project.run(name="later")) == "gate"


def test_only_hooks_reach_the_mirror_of_their_repositories(project, confine, server, get):
    write(project.root, {".pre-commit-config.yaml": "repos:\n- repo: https://hooks.example.com/lint\n"})
    project.git("config", f"url.https://{server.address}/.insteadOf", "https://hooks.example.com/")
    project.script("builder", f"{get} {server.url}/builder; {FIX}")
    project.hook("pre-commit", f"{get} {server.url}/hook")

    assert asked(project.run()) == "gate"
    assert {path for _, path, _ in server.requests} == {"/hook"}


def test_a_builder_cannot_get_a_host_listed_by_editing_the_project(project, confine, server, get):
    project.script("builder", f"echo registry={server.url} > .npmrc; echo URL={server.url} > .env; {FIX}")
    project.test(f"{get} {server.url} proxied; grep -qx good value.txt")

    project.run(allow=["**"])

    assert "critic" in project.calls and not server.requests


def test_an_agent_is_told_which_host_was_refused_and_it_is_logged(project, confine, server, get):
    project.script("builder", f'{get} {server.url} proxied 2> "$STAGE/told"; {FIX}')

    assert asked(project.run()) == "gate"

    assert f"The sandbox refused {server.address}" in (project.stage / "told").read_text()
    assert server.address in project.cli("log", "fix", "--step", "1").stdout


def fetch(tmp_path, network, url, **env):
    write(tmp_path, {"get.py": GET})
    launch = make_launch(tmp_path, sandbox=make_sandbox(tmp_path, network=network), env=env)
    return run_command([sys.executable, "../get.py", url, "proxied"], launch)


def listing(*hosts):
    return Network(listed=frozenset(parse_all(hosts)))


def test_tls_goes_through_unopened(tmp_path):
    certificate = make_certificate(tmp_path / "tls")
    with Server(certificate) as server:
        trusting = fetch(tmp_path, listing(server.address), server.url, SSL_CERT_FILE=str(certificate))
        refused = fetch(tmp_path, listing(), server.url, SSL_CERT_FILE=str(certificate))
    assert trusting.stdout == "reached\n" and len(server.requests) == 1
    assert refused.refused_hosts == (server.address,) and "403" in refused.output


def test_the_users_own_proxy_carries_listed_hosts_and_keeps_its_login(tmp_path, server):
    proxy = server.url.replace("//", "//me:pass%40word@")
    network = listing("*.mirror.invalid")

    assert fetch(tmp_path, network, "http://a.mirror.invalid/x", http_proxy=proxy).stdout == "reached\n"
    assert fetch(tmp_path, network, "http://other.invalid/x", http_proxy=proxy).refused_hosts == ("other.invalid",)
    fetch(tmp_path, network, "https://b.mirror.invalid/x", https_proxy=proxy)
    launch = make_launch(tmp_path, sandbox=make_sandbox(tmp_path, network=network), env={"HTTPS_PROXY": proxy})
    assert "word" not in run_command("env", launch).stdout

    login = "Basic " + base64.b64encode(b"me:pass@word").decode()
    assert [(method, path, headers["Proxy-Authorization"]) for method, path, headers in server.requests] == [
        ("GET", "http://a.mirror.invalid/x", login),
        ("CONNECT", "b.mirror.invalid:443", login),
    ]


def test_a_step_that_may_browse_still_cannot_reach_this_machine(tmp_path, server):
    assert fetch(tmp_path, Network(any_public=True), server.url).refused_hosts == (server.address,)
    assert not server.requests


def test_a_client_that_knows_no_proxy_reaches_a_listed_name(tmp_path):
    name = socket.gethostname()
    if not (ip := socket.gethostbyname(name)).startswith("127.") or name == "localhost":
        pytest.skip("this machine has no second name on loopback")
    with Server(host=ip) as server:
        network = Network(listed=frozenset([Address.of(name, server.server_port)]))
        connect = f"import socket; s = socket.create_connection(({name!r}, {server.server_port}))"
        program = f"{connect}; s.sendall(b'GET / HTTP/1.0\\r\\n\\r\\n'); s.recv(1)"
        run_command(
            [sys.executable, "-c", program], make_launch(tmp_path, sandbox=make_sandbox(tmp_path, network=network))
        )
    assert server.requests


def test_large_bodies_and_many_connections_pass_whole(tmp_path, server):
    program = f"""
import os, urllib.request, concurrent.futures as f
os.environ["no_proxy"] = os.environ["NO_PROXY"] = ""
def echo(size):
    body = os.urandom(size)
    assert urllib.request.urlopen({server.url!r}, body).read() == body
list(f.ThreadPoolExecutor(4).map(echo, [5_000_000, *[10] * 250]))
"""
    sandbox = make_sandbox(tmp_path, network=listing(server.address))
    result = run_command([sys.executable, "-c", program], make_launch(tmp_path, sandbox=sandbox))
    assert result.code == 0, result.output
