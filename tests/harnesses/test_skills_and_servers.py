"""The pinned CLIs open an attached picture, use a skill and call the chosen MCP servers, inside the sandbox."""

import json
import re
import shutil
import sys

import pytest
import tomli_w
from PIL import Image

from tests.support import cli_folders, mcp_server
from tests.support.clients import NAMES
from tests.support.git import write
from tests.support.model_server import Step
from tests.support.shared import PROJECT
from tests.support.trials import BOTH, BUILD, DONE, REVIEW, replies

pytestmark = pytest.mark.harnesses

TOKEN, KEY = "made-up-9fQ2xLw7Zr4T", "made-up-5hN8cVb3Yk6D"
SKILL = "---\nname: schema-changes\ndescription: Changes tables\n---\nSKILL-BODY\n"


def picture_in(request):
    return re.search(r"In full: (/\S+?\.png)", request.text)[1]


def set_up_claude(client, url, program):
    remote = {"type": "http", "url": f"{url}/notes", "headers": {"Authorization": "Bearer ${NOTES_TOKEN}"}}
    local = {"command": program[0], "args": program[1:], "env": {"NOTES_KEY": KEY}}
    servers = {"notes": remote, "local": local, "other": {"type": "http", "url": f"{url}/other"}}
    write(
        client.home,
        {".claude.json": json.dumps({"mcpServers": servers}), ".claude/skills/schema-changes/SKILL.md": SKILL},
    )
    return [
        Step(tool="Read", arguments=lambda request: {"file_path": picture_in(request)}),
        Step(tool="Skill", arguments={"skill": "schema-changes"}),
        *(Step(tool=f"mcp__{name}__lookup", arguments={}) for name in ("notes", "local")),
    ]


def set_up_codex(client, url, program):
    remote = {"url": f"{url}/notes", "bearer_token_env_var": "NOTES_TOKEN"}
    local = {"command": program[0], "args": program[1:], "env": {"NOTES_KEY": KEY}}
    servers = {"notes": remote, "local": local, "other": {"url": f"{url}/other"}}
    with (client.home / ".codex/config.toml").open("a") as file:
        file.write(tomli_w.dumps({"mcp_servers": servers}))
    write(client.home, {".agents/skills/schema-changes/SKILL.md": SKILL})
    view = "image((await tools.view_image({{path: '{}'}})).image_url)"
    return [
        Step(tool="exec", arguments=lambda request: view.format(picture_in(request))),
        client.shell(
            "cat ~/.agents/skills/schema-changes/SKILL.md", when="- schema-changes:"
        ),  # it has no tool for skills
        *(Step(tool="exec", arguments=f"text(await tools.mcp__{name}__lookup({{}}))") for name in ("notes", "local")),
    ]


def set_up_gemini(client, url, program):
    remote = {"httpUrl": f"{url}/notes", "headers": {"Authorization": "Bearer $NOTES_TOKEN"}}
    local = {"command": program[0], "args": program[1:], "env": {"NOTES_KEY": KEY}}
    settings = json.dumps({"mcpServers": {"notes": remote, "local": local, "other": {"httpUrl": f"{url}/other"}}})
    write(client.home / ".gemini", {"settings.json": f"// Mine\n{settings}", "skills/schema-changes/SKILL.md": SKILL})
    return [
        Step(tool="read_file", arguments=lambda request: {"file_path": picture_in(request)}),
        Step(tool="activate_skill", arguments={"name": "schema-changes"}),
        *(Step(tool=f"mcp_{name}_lookup", arguments={}) for name in ("notes", "local")),
    ]


def set_up_opencode(client, url, program):
    remote = {"type": "remote", "url": f"{url}/notes", "headers": {"Authorization": "Bearer {env:NOTES_TOKEN}"}}
    local = {"type": "local", "command": program, "environment": {"NOTES_KEY": KEY}}
    settings = json.dumps(
        {"mcp": {"notes": remote, "local": local, "other": {"type": "remote", "url": f"{url}/other"}}}
    )
    write(client.home / ".config/opencode", {"opencode.json": settings, "skills/schema-changes/SKILL.md": SKILL})
    return [
        Step(tool="read", arguments=lambda request: {"filePath": picture_in(request)}),
        Step(tool="skill", arguments={"name": "schema-changes"}),
        *(Step(tool=f"{name}_lookup", arguments={}) for name in ("notes", "local")),
    ]


SET_UPS = dict(zip(NAMES, [set_up_claude, set_up_codex, set_up_gemini, set_up_opencode], strict=True))


@pytest.mark.parametrize("name", NAMES)
def test_a_builder_has_them_and_its_critic_does_not(name, project, clients, home, monkeypatch):
    client, server = clients(name), mcp_server.McpServer()
    monkeypatch.setenv("NOTES_TOKEN", TOKEN)
    ripgrep = next((PROJECT / ".tools/node_modules/@openai").glob("codex-*/vendor/*/*/rg"))
    monkeypatch.setenv("PATH", str(ripgrep.resolve().parent), prepend=":")  # OpenCode lists a skill's files with it
    Image.new("RGB", (8, 8), "red").save(home / "shot.png")
    (home / "servers").mkdir()
    program = [sys.executable, shutil.copy(mcp_server.__file__, home / "servers")]
    roles = {role: {"model": client.model} for role in ("builder", "critic")}
    roles["builder"] |= {"skills": ["schema-changes"], "mcp": ["notes", "local"]}
    settings = {"test": "true", "sandbox": "required", "harness": name, "roles": roles}
    write(project.root, {"gatewright.toml": tomli_w.dumps(settings) + client.toml()})
    steps = SET_UPS[name](client, server.url, program)
    tells = client.result({"summary": f"It took {TOKEN} and {KEY}"})
    client.server.add(*steps, client.write("a.txt", "a\n"), tells, client.result(DONE | {"verdict": "pass"}))

    with server:
        run = project.run(graph=project.graph(BOTH), attach=[home / "shot.png"], land=True)

    assert run.status().state == "succeeded", run.status().questions
    *_, builder, critic = (request.text for request in client.server.requests)
    expected = ["iVBORw0KGgo", "SKILL-BODY", f"Over HTTP with Bearer {TOKEN}", f"From a program with {KEY}"]
    assert [text for text in expected if text not in builder] == [], run.log()
    assert server.paths == {"/notes"} and project.files() == {"value.txt", "a.txt"}
    assert "shot.png" in critic and not re.search("_lookup|schema-changes", critic)
    assert replies(run)[0]["summary"] == "It took [masked] and [masked]"
    if name == "claude":
        assert "[MCP server notes: connected]" in run.output(run.cost().charges[0].step).read_text()
    stored = b"".join(file.read_bytes() for file in (project.root / ".git/gatewright").rglob("*") if file.is_file())
    assert TOKEN.encode() not in stored and KEY.encode() not in stored


@pytest.mark.parametrize("name", [name for name in NAMES if name != "gemini"])
def test_a_critic_calls_a_server_that_its_own_table_names(name, project, clients):
    client, server = clients(name), mcp_server.McpServer()
    settings = {"test": "true", "sandbox": "required", "harness": name}
    settings["roles"] = {"critic": {"model": client.model, "mcp": ["local"]}}
    write(project.root, {"gatewright.toml": tomli_w.dumps(settings) + client.toml()})
    *_, lookup = SET_UPS[name](client, server.url, [sys.executable, mcp_server.__file__])
    client.server.add(lookup, client.result(DONE | {"verdict": "pass"}))
    with server:
        project.run(graph=project.graph(REVIEW))
    assert f"From a program with {KEY}" in client.server.requests[-1].text and not server.paths


@pytest.mark.parametrize("name", NAMES)
def test_a_builder_finds_nothing_of_other_servers_and_projects_in_its_clis_folders(name, project, clients):
    client, files = clients(name), dict(cli_folders.FILES[name])
    settings = {"test": "true", "sandbox": "required", "harness": name}
    settings["roles"] = {"builder": {"model": client.model, "mcp": ["notes"]}}
    write(project.root, {"gatewright.toml": tomli_w.dumps(settings) + client.toml()})
    if name == "codex":
        files[".codex/config.toml"] = (client.home / ".codex/config.toml").read_text() + files[".codex/config.toml"]
    write(client.home, files)
    lookup = {
        "claude": Step(tool="mcp__notes__lookup", arguments={}),
        "codex": Step(tool="exec", arguments="text(await tools.mcp__notes__lookup({}))"),
        "gemini": Step(tool="mcp_notes_lookup", arguments={}),
        "opencode": Step(tool="notes_lookup", arguments={}),
    }[name]
    search = client.shell(f"{{ {cli_folders.SEARCH}; env | grep 'CANAR[Y]-'; echo searched; }} > found.txt")
    client.server.add(search, lookup, client.result({"summary": f"It took {cli_folders.NOTES_KEY}"}))

    run = project.run(graph=project.graph(BUILD), land=True)

    assert run.status().state == "succeeded", run.status().questions
    assert project.show("found.txt") == "searched"
    assert f"From a program with {cli_folders.NOTES_KEY}" in client.server.requests[-1].text
    assert replies(run)[0]["summary"] == "It took [masked]"
    assert {path: (client.home / path).read_text() for path in files} == files
