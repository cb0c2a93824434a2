"""The real CLIs send code only where their user has set them up to, and keep their logins.

The scripted server stands in for the user's own proxy, and answers over TLS in each provider's name. So a CLI uses its
usual addresses, and nothing leaves the loopback.
"""

import json
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from gatewright.harnesses import base
from gatewright.isolation import steps
from tests.support.clients import KEY, NAMES
from tests.support.clients.codex import Responses, login as codex_login
from tests.support.git import write
from tests.support.graphs import builder, graph
from tests.support.model_server import refuse
from tests.support.project import asked
from tests.support.servers import make_certificate, tls_context
from tests.support.trials import BUILD, DONE, Trial, replies

pytestmark = pytest.mark.harnesses

USUAL = {
    "claude": ("api.anthropic.com", "ANTHROPIC_API_KEY"),
    "codex": ("api.openai.com", "OPENAI_API_KEY"),
    "gemini": ("generativelanguage.googleapis.com", "GEMINI_API_KEY"),
    "opencode": ("api.anthropic.com", "ANTHROPIC_API_KEY"),
}
GATEWAY, VERTEX = "gateway.example.com", "europe-west1-aiplatform.googleapis.com"
BEDROCK = "bedrock-mantle.eu-west-1.api.aws"
HOSTS = [*(host for host, _ in USUAL.values()), "platform.claude.com", "chatgpt.com", "auth.openai.com"]
PLAIN_CODEX = "features.enable_request_compression = false\nfeatures.api_key_model_discovery = false\n"


class User:
    """Somebody with one CLI, whose gatewright.toml says no more than where that is."""

    def __init__(self, project, client, monkeypatch, certificate):
        self.project, self.client, self.server, self.export = project, client, client.server, monkeypatch.setenv
        self.server.tls = tls_context(certificate)
        for name in ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "CURL_CA_BUNDLE"):
            self.export(name, str(certificate))
        for name in ("HTTPS_PROXY", "HTTP_PROXY"):
            self.export(name, self.server.url)
        self.export("SHELL", "/bin/bash")

    def run(self, *steps, key=None, model=None, sandbox="auto", document=BUILD):
        name = self.client.name
        lines = [f'test = "true"\nharness = "{name}"\nsandbox = "{sandbox}"']
        lines += [f'[roles.builder]\nmodel = "{model}"'] if model else []
        lines += [f'[harnesses.{name}]\nexecutable = "{self.client.executable()}"']
        if key:
            self.export(key, KEY)
            lines.append(f'pass_env = ["{key}"]')
        (self.project.root / "gatewright.toml").write_text("\n".join(lines))
        self.server.add(*steps)
        run = self.project.start(graph=self.project.graph(document), land=True)
        run.drive()
        return run

    def builds(self, command="echo made > a.txt", **options):
        run = self.run(self.client.shell(command), self.client.result(DONE), **options)
        assert run.status().state == "succeeded", run.status().questions
        return run


@pytest.fixture
def user(make_project, clients, monkeypatch, tmp_path, home):
    certificate = make_certificate(tmp_path / "tls", [*HOSTS, GATEWAY, "pypi.org"])
    write(home, {".codex/config.toml": PLAIN_CODEX})
    return lambda name: User(make_project(), clients(name), monkeypatch, certificate)


def with_tier(tier):
    return {
        **BUILD,
        "nodes": [{**node, "model": {"tier": tier}} if "role" in node else node for node in BUILD["nodes"]],
    }


@pytest.mark.parametrize("name", NAMES)
def test_it_reaches_its_provider_over_tls_and_not_its_users_history(user, name, home):
    history = ".claude/history.jsonl .claude/projects/p/a.jsonl .claude/file-history/a .codex/history.jsonl"
    history += " .codex/state_5.sqlite .codex/sessions/a.jsonl .gemini/tmp/a .local/share/opencode/opencode.db"
    write(home, dict.fromkeys(history.split(), "CANARY"))
    me, (host, key) = user(name), USUAL[name]
    command = f'cd; found=$(cat {history}); cd -; echo "found:$found" > a.txt; curl https://{GATEWAY}'
    run = me.builds(command, key=key, model=me.client.model)
    assert me.project.show("a.txt") == "found:"
    assert host in me.server.tunnels and GATEWAY not in me.server.tunnels
    assert [reply["refused_hosts"] for reply in replies(run)] == [(GATEWAY,)]
    assert {(home / path).read_text() for path in history.split()} == {"CANARY"}


def single_use(token, answer):
    unused = [token]

    def renew(body):
        if unused and token in body:
            unused.clear()
            return 200, {**answer, "refresh_token": "second-token", "expires_in": 36000}
        return 400, {"error": "invalid_grant"}

    return renew


def link(home, path, text):
    write(home, {f"dotfiles/{path}": text})
    (home / path).parent.mkdir(parents=True, exist_ok=True)
    (home / path).symlink_to(home / "dotfiles" / path)


def test_claude_code_renews_its_login_beside_a_linked_file(user, home):
    old = {"accessToken": "old", "refreshToken": "first-token", "expiresAt": 1000, "scopes": ["user:inference"]}
    write(home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": old})})
    link(home, ".claude/CLAUDE.md", "MY-OWN-RULE")
    me = user("claude")
    me.server.asides["/v1/oauth/token"] = single_use("first-token", {"access_token": "new", "scope": "user:inference"})
    me.builds()
    assert me.server.requests[-1].headers["authorization"] == "Bearer new"
    assert "second-token" in (home / ".claude/.credentials.json").read_text()
    assert "MY-OWN-RULE" in me.server.requests[-1].text and (home / ".claude/CLAUDE.md").is_symlink()


def test_codex_renews_its_login_beside_a_linked_file(user, home):
    old, new = codex_login(expires=1000), codex_login()["tokens"]
    old["tokens"]["refresh_token"] = "first-token"
    write(home, {".codex/auth.json": json.dumps(old)})
    link(home, ".codex/AGENTS.md", "MY-OWN-RULE")
    me = user("codex")
    me.server.asides["/oauth/token"] = single_use("first-token", new)
    account = {
        "id": "a",
        "workspace_backend_origin": "https://chatgpt.com",
        "account_routing_override": "NO_CONSTRAINT",
    }
    me.server.asides["/backend-api/wham/accounts/check"] = lambda _: (200, {"accounts": [account]})
    me.builds()
    assert me.server.requests[-1].headers["authorization"] == f"Bearer {new['access_token']}"
    assert "second-token" in (home / ".codex/auth.json").read_text()
    assert "MY-OWN-RULE" in me.server.requests[-1].text and (home / ".codex/AGENTS.md").is_symlink()


def test_opencode_renews_its_login_beside_a_linked_file(user, home):
    old = {"type": "oauth", "access": "old", "refresh": "first-token", "expires": 1000}
    write(home, {".local/share/opencode/auth.json": json.dumps({"openai": old})})
    link(home, ".config/opencode/AGENTS.md", "MY-OWN-RULE")
    me = user("opencode")
    me.server.asides["/oauth/token"] = single_use("first-token", codex_login()["tokens"])
    me.server.dialect = Responses
    me.run(refuse(402, "insufficient_quota", "scripted"), model="openai/gpt-5.5")
    assert "MY-OWN-RULE" in me.server.requests[-1].text
    assert "second-token" in (home / ".local/share/opencode/auth.json").read_text()


def test_a_gateway_gets_the_code_and_its_token_in_place_of_the_personal_login(user, home):
    personal = {"accessToken": "personal", "expiresAt": (time.time() + 9999) * 1000, "scopes": ["user:inference"]}
    write(home, {".claude/.credentials.json": json.dumps({"claudeAiOauth": personal})})
    me = user("claude")
    me.export("ANTHROPIC_BASE_URL", f"https://{GATEWAY}")
    me.export("ANTHROPIC_AUTH_TOKEN", "company-token-1234")
    me.export("ANTHROPIC_MODEL", "the-only-one")
    me.builds(document=with_tier("frontier"))
    assert set(me.server.tunnels) == {GATEWAY}
    sent = {(each.headers["authorization"], each.body["model"]) for each in me.server.requests}
    assert sent == {("Bearer company-token-1234", "the-only-one")}


@pytest.mark.parametrize("where", ["environment", "settings"])
@pytest.mark.parametrize(
    ("variables", "host"),
    [
        ("CLAUDE_CODE_USE_MANTLE=1 AWS_REGION=eu-west-1", BEDROCK),
        ("CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-1", "bedrock-runtime.eu-west-1.amazonaws.com"),
        ("CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=europe-west1 ANTHROPIC_VERTEX_PROJECT_ID=p", VERTEX),
    ],
    ids=["mantle", "bedrock", "vertex"],
)
def test_a_cloud_gets_the_code(user, home, variables, host, where):
    write(home, {".aws/credentials": "[default]\naws_access_key_id = MADEUPID\naws_secret_access_key = made-up"})
    me = user("claude")
    variables = dict(pair.split("=") for pair in variables.split()) | {"CLAUDE_CODE_SKIP_VERTEX_AUTH": "1"}
    if where == "settings":
        write(home, {".claude/settings.json": json.dumps({"env": variables})})
    else:
        for name, value in variables.items():
            me.export(name, value)
    me.server.tls = tls_context(make_certificate(home / "tls", [host]))
    me.export("NODE_EXTRA_CA_CERTS", str(home / "tls/authority.pem"))
    me.run(refuse(402, "billing_error", "scripted"))
    assert host in me.server.tunnels and "api.anthropic.com" not in me.server.tunnels
    assert host == VERTEX or "MADEUPID" in me.server.requests[-1].headers["authorization"]


def test_codex_keeps_another_providers_key_and_model(user, home):
    table = f'[model_providers.work]\nname = "Work"\nbase_url = "https://{GATEWAY}/v1"\nenv_key = "WORK_KEY"'
    write(home, {".codex/config.toml": f'model = "theirs"\nmodel_provider = "work"\n{PLAIN_CODEX}{table}'})
    me = user("codex")
    me.export("WORK_KEY", "company-token-1234")
    me.run(me.client.result(DONE), document=with_tier("frontier"))
    sent = {(each.headers["authorization"], each.body["model"]) for each in me.server.requests}
    assert (set(me.server.tunnels), sent) == ({GATEWAY}, {("Bearer company-token-1234", "theirs")})


def test_gemini_goes_to_its_gateway(user):
    me = user("gemini")
    me.export("GOOGLE_GEMINI_BASE_URL", f"https://{GATEWAY}")
    me.export("GEMINI_API_KEY", KEY)
    me.builds(model=me.client.model)
    assert set(me.server.tunnels) == {GATEWAY}


@pytest.mark.parametrize("sandbox", ["auto", "off"])
def test_opencode_with_no_login_does_not_use_its_free_models(user, sandbox):
    me = user("opencode")
    run = me.run(sandbox=sandbox)
    assert asked(run) == "failed" and [reply["failure"] for reply in replies(run)] == ["not-logged-in"]
    assert "opencode.ai" not in me.server.tunnels


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_ordinary_tools_work_in_its_own_sandbox(user, name, monkeypatch, home):
    """As on macOS, but with each CLI's sandbox for Linux."""
    monkeypatch.setattr(steps, "bubblewrap", lambda *_: None)
    monkeypatch.setattr(base, "sys", SimpleNamespace(platform="darwin"))
    me = user(name)
    index = "https://pypi.org" if name == "claude" else me.server.url  # only its sandbox has a list of hosts
    script = f"""
    readlink /proc/self/ns/mnt > namespace.txt
    mkdir -p $UV_CACHE_DIR $npm_config_cache && touch $UV_CACHE_DIR/a $npm_config_cache/a && echo caches >> a.txt
    git add a.txt && echo git >> a.txt
    curl -s {index} && echo index >> a.txt
    """
    me.builds(script.strip(), key=USUAL[name][1], model=me.client.model)
    assert me.project.show("a.txt").split() == ["caches", "git", "index"]
    assert me.project.show("namespace.txt") != str(Path("/proc/self/ns/mnt").readlink())
    assert not (home / ".npm").exists()


def test_a_google_account_that_is_no_longer_taken_is_not_retried(make_project, clients):
    client = clients("gemini")
    ended = {"reasonCode": "UNSUPPORTED_CLIENT", "reasonMessage": "This client is no longer supported"}
    client.server.asides["/v1internal:loadCodeAssist"] = lambda _: (200, {"ineligibleTiers": [ended]})
    run = Trial(make_project(), client, "required").run(subscription=True)
    assert [reply["failure"] for reply in replies(run)] == ["not-logged-in"]
    assert "no longer takes this kind of account" in run.status().questions[0].message


@pytest.mark.parametrize(
    ("name", "refusal"),
    [
        ("claude", refuse(404, "not_found_error", "model: claude-sonnet-4-5")),
        ("codex", refuse(400, "invalid", "The 'x' model is not supported when using Codex with a ChatGPT account.")),
        ("gemini", refuse(404, "NOT_FOUND", "Requested entity was not found.")),
        ("opencode", refuse(404, "not_found_error", "model: claude-sonnet-4-5")),
    ],
    ids=NAMES,
)
def test_a_model_that_the_plan_lacks_is_named(make_project, clients, name, refusal):
    client = clients(name)
    run = Trial(make_project(), client, "required").run(refusal)
    message = run.status().questions[0].message
    assert [reply["failure"] for reply in replies(run)] == ["no-model"], message
    assert f"asked for {client.model}" in message and '{"' not in message


@pytest.mark.parametrize(
    ("name", "path"), [("claude", ".npmrc"), ("gemini", "package.json"), ("opencode", "../elsewhere")]
)
def test_a_tool_call_that_the_cli_refused_is_named(make_project, clients, name, path):
    client = clients(name)
    steps = client.write("a.txt", "a"), client.write(path, "{}"), client.result(DONE)
    run = Trial(make_project(), client, "required").run(
        *steps, document=graph([builder(allow=["edit-files"])], ["builder done"])
    )
    (told,) = [line for entry in run.log() for line in entry.text.splitlines() if "refused these tool calls" in line]
    assert path in told and "a.txt" not in told
