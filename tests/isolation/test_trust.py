"""Runs in repositories that use the real mise, direnv and git-crypt."""

import json
import subprocess
from pathlib import Path

import pytest

from gatewright import GatewrightError
from tests.support.git import commit, git, write
from tests.support.project import FIX, approved, asked

pytestmark = pytest.mark.envtools

TOOLS = Path(__file__).parents[2] / ".tools/envtools/bin"
TEST = 'grep -qx "$WANTED" value.txt'
MISE = f"[env]\nWANTED = 'good'\n[tasks.test]\nrun = '{TEST}'\n"
DIRENV = f"direnv exec . sh -c '{TEST}'"
ENVRC = "export WANTED=good\n"


@pytest.fixture(autouse=True)
def tools(tmp_path, monkeypatch, home):
    folder = tmp_path / "tools"
    folder.mkdir()
    for name in ("mise", "direnv"):
        (folder / name).symlink_to((TOOLS / name).resolve(strict=True))
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    write(home, {".config/mise/config.toml": "[settings]\noffline = true\n"})
    return folder


@pytest.fixture(params=["off", "required"])
def run(project, request):
    def run(test, top=""):
        top += f'\nsandbox = "{request.param}"\nwritable = ["{project.stage}"]\ntest = {json.dumps(test)}'
        project.configure(top, test=False)
        return project.run(limits={"rounds": 1})

    return run


def user(folder, command):
    subprocess.run(command, shell=True, cwd=folder, check=True, stdin=subprocess.DEVNULL)


def stores(home):
    return {*home.glob(".local/state/mise/trusted-configs/*"), *home.glob(".local/share/direnv/allow/*")}


def is_refused(project, run):
    logs = "".join(log.read_text() for log in project.root.glob(".git/gatewright/runs/fix/*/log"))
    return asked(run) != "gate" and project.untouched and ("not trusted" in logs or "is blocked" in logs)


@pytest.mark.parametrize(
    ("name", "text", "grant", "test"),
    [
        ("mise.toml", MISE, "mise trust", "mise run test"),
        (".config/mise/config.toml", MISE, "mise trust", "mise run test"),
        ("mise.toml", MISE, "mise settings set paranoid true && mise trust", "mise run test"),
        ("mise.toml", MISE, 'mise settings add trusted_config_paths "$PWD"', "mise run test"),
        (".envrc", ENVRC, "direnv allow", DIRENV),
    ],
    ids=["mise", "mise-folder", "paranoid", "mise-setting", "direnv"],
)
def test_trust_carries_over_and_the_users_stores_stay_as_they_are(project, home, run, name, text, grant, test):
    commit(project.root, {name: text})
    user(project.root, grant)
    before = stores(home)
    project.script("builder", f"{FIX}; {test} >&2 && touch tried")
    approved(run(test))
    assert (project.show("value.txt"), stores(home)) == ("good", before)
    assert "tried" in project.files()


@pytest.mark.parametrize(
    ("name", "text", "test"), [("mise.toml", MISE, "mise run test"), (".envrc", ENVRC, DIRENV)], ids=["mise", "direnv"]
)
def test_what_the_user_has_not_trusted_stays_untrusted(project, run, name, text, test):
    project.base = commit(project.root, {name: text})
    assert is_refused(project, run(test))


def test_trust_in_one_folder_does_not_reach_another(project, run):
    project.base = commit(project.root, {"mise.toml": MISE, "sub/mise.toml": MISE, "sub/value.txt": "good"})
    user(project.root, "mise trust")
    assert is_refused(project, run("cd sub && mise run test"))


def test_shims_work_where_mise_itself_is_not_on_path(project, home, run, tools, monkeypatch):
    installed = home / ".local/share/mise/installs/node/1.0.0/bin"
    write(installed, {"node": f"#!/bin/sh\n{TEST}\n"})
    (installed / "node").chmod(0o755)
    commit(project.root, {"mise.toml": f"{MISE}[tools]\nnode = '1.0.0'\n"})
    (tools / "mise").unlink()
    user(project.root, f"'{TOOLS}/mise' trust && '{TOOLS}/mise' reshim")
    monkeypatch.setenv("PATH", str(home / ".local/share/mise/shims"), prepend=":")
    approved(run("node"))
    assert project.show("value.txt") == "good"


def test_a_copied_envrc_is_trusted_and_finds_the_users_own_functions(project, home, run):
    commit(project.root, {".gitignore": ".envrc\n"})
    write(project.root, {".envrc": "use wanted\n"})
    settings = f'[global]\nstrict_env = true\n[whitelist]\nprefix = ["{project.root}"]\n'
    write(home / ".config/direnv", {"direnvrc": "use_wanted() { export WANTED=good; }\n", "direnv.toml": settings})
    approved(run(DIRENV, 'copy = [".envrc"]'))
    assert project.show("value.txt") == "good"


def test_an_agent_may_not_rewrite_a_trusted_task(project, run):
    project.base = commit(project.root, {"mise.toml": MISE})
    user(project.root, "mise trust")
    project.script("builder", "sed -i s/good/bad/ mise.toml")
    assert asked(run("mise run test")) != "gate"
    assert project.untouched and "critic" not in project.calls


@pytest.mark.parametrize(
    ("name", "text", "grant", "test"),
    [
        ("mise.toml", MISE, "mise settings set paranoid true && mise trust", "mise run test"),
        (".envrc", ENVRC, "direnv allow", DIRENV),
    ],
    ids=["paranoid", "direnv"],
)
def test_trust_in_one_content_does_not_pass_to_an_edit(project, run, name, text, grant, test):
    project.base = commit(project.root, {name: text})
    user(project.root, grant)
    project.script("builder", f"sed -i s/good/bad/ {name}")
    assert is_refused(project, run(test, f'unprotect = ["{name}"]'))


def test_git_crypt_is_refused_while_unlocked_and_a_locked_clone_works(project, tmp_path):
    user(project.root, "git-crypt init")
    commit(project.root, {".gitattributes": "secret filter=git-crypt diff=git-crypt\n", "secret": "plain\n"})
    with pytest.raises(GatewrightError, match="git-crypt"):
        project.start()
    secret = project.git("rev-parse", "main:secret")
    git(tmp_path, "clone", project.root, "locked")
    project.root = tmp_path / "locked"
    approved(project.run())
    assert (project.show("value.txt"), project.git("rev-parse", "main:secret")) == ("good", secret)
