"""What a step finds of the user's files: the toolchains, and nothing that was not named."""

import os
import shutil
import uuid

import pytest

from tests.support.git import write
from tests.support.project import FIX, approved, asked

pytestmark = pytest.mark.sandbox

# Where tools are known to keep logins, and the form that one has there.
LOGINS = {
    ".npmrc": "//registry.npmjs.org/:_authToken=CANARY",
    ".zshrc": "export KEY=CANARY",
    ".m2/settings.xml": "<settings><servers><server><password>CANARY</password></server></servers></settings>",
    ".gradle/gradle.properties": "signingKey=CANARY",
    ".config/pypoetry/auth.toml": '[pypi-token]\npypi = "CANARY"',
    ".local/share/uv/credentials/credentials.toml": '[[credential]]\nservice = "https://pypi.org"\npassword = "CANARY"',
    ".cargo/credentials.toml": '[registry]\ntoken = "CANARY"',
    ".config/mise/config.toml": '[env]\nANYTHING = "CANARY"',
    ".config/stripe/config.toml": 'key = "CANARY"',
    ".netrc": "machine github.com login me password CANARY",
    "snap/firefox/common/.mozilla/firefox/profile/logins.json": "CANARY",
    "code/other/.env": "KEY=CANARY",
}


def program(path, body):
    write(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)


def put_on_path(monkeypatch, folder):
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_no_step_reads_a_canary(project, confine, home, tmp_path, monkeypatch, sandbox):
    folders = [home, home / ".config", home / ".cache", home / ".local", home / ".local/share", home / ".cargo"]
    folders += [home / ".cache/pip", home / "code/other", tmp_path, project.root]
    canaries = {folder / uuid.uuid4().hex / uuid.uuid4().hex: "CANARY" for folder in folders}
    canaries |= {folder / f".{uuid.uuid4().hex}": "CANARY" for folder in folders}
    canaries |= {home / path: text for path, text in LOGINS.items()}
    write(home, {path: text.replace("CANARY", f"canary-{n}-") for n, (path, text) in enumerate(canaries.items())})
    for folder in (".local/bin", ".cargo/bin", "code/other/bin"):
        program(home / folder / "tool", "")
        put_on_path(monkeypatch, home / folder)
    project.git("config", "--global", "http.extraHeader", f"Authorization: canary-{len(canaries)}-")

    def look(who):
        files = " ".join(map(str, [*canaries, home / ".gitconfig"]))
        return f"cat {files} 2> /dev/null | grep -o 'canary-[0-9]*-' >> {project.stage}/{who}.saw; true"

    project.script("builder", f"{look('builder')}; {FIX}")
    project.script("critic", f"{look('critic')}; verdict pass")
    project.test(look("check"))
    project.hook("pre-commit", look("hook"))
    confine(f'setup = "{look("setup")}"', sandbox=sandbox)

    assert asked(project.run()) == "gate"

    saw = {path.stem: len(set(path.read_text().split())) for path in project.stage.glob("*.saw")}
    expected = len(canaries) + 1 if sandbox == "off" else 0
    assert saw == dict.fromkeys(["builder", "critic", "check", "hook", "setup"], expected)


# A folder on PATH, the program that a shim or a link there leads to, and a file that the program needs.
INSTALLATIONS = {
    "pyenv": (".pyenv/shims", ".pyenv/versions/3.12.1/bin", ".pyenv/versions/3.12.1/lib/os.py"),
    "asdf": (".asdf/shims", ".asdf/installs/nodejs/20/bin", ".tool-versions"),
    "mise": (".local/share/mise/shims", ".local/share/mise/installs/go/1/bin", ".local/share/mise/installs/go/1/src"),
    "rustup": (".cargo/bin", ".rustup/toolchains/stable/bin", ".rustup/settings.toml"),
    "nvm": (".nvm/versions/node/v20/bin", ".nvm/versions/node/v22/bin", ".nvm/alias/default"),
    "pnpm": (".local/share/pnpm", ".local/share/pnpm/global/5/bin", ".local/share/pnpm/nodejs/20/node"),
    "uv": (".local/bin", ".local/share/uv/tools/ruff/bin", ".local/share/uv/python/cpython-3.12/lib/os.py"),
    "poetry": (".local/bin", ".local/share/pypoetry/venv/bin", ".local/share/pypoetry/venv/lib/poetry.py"),
    "conda": ("miniforge3/condabin", "miniforge3/envs/work/bin", "miniforge3/conda-meta/history"),
    "go": ("opt/go/bin", "opt/go/pkg/tool", "opt/go/src/fmt/print.go"),
}


def test_the_usual_version_managers_need_no_settings(project, confine, home, monkeypatch):
    """Scripts stand in for the programs, in the folders that each manager uses."""
    monkeypatch.delenv("PYENV_ROOT", raising=False)
    for name, (on_path, installed, needed) in INSTALLATIONS.items():
        write(home, {needed: name})
        program(home / installed / f"real-{name}", f"grep -qx {name} {home / needed}")
        program(home / on_path / f"shim-{name}", f"exec {home / installed}/real-{name}")
        put_on_path(monkeypatch, home / on_path)
    work = " && ".join(f"shim-{name}" for name in INSTALLATIONS)
    project.script("builder", f"{work} && {FIX}")
    project.test(f"{work} && grep -qx good value.txt")

    assert asked(project.run()) == "gate"


def test_a_program_that_is_linked_from_path_brings_its_environment(project, confine, home, monkeypatch):
    write(home, {"tools/black/pyvenv.cfg": "", "tools/black/lib/black.py": "", "tools/notes.txt": ""})
    program(home / "tools/black/bin/black", f"cat {home}/tools/black/lib/black.py && ! cat {home}/tools/notes.txt")
    (home / "bin").mkdir()
    (home / "bin/black").symlink_to("../tools/black/bin/black")
    put_on_path(monkeypatch, home / "bin")
    project.test("black && grep -qx good value.txt")

    assert asked(project.run()) == "gate"


def test_a_toolchain_cannot_be_changed(project, confine, home, monkeypatch):
    program(home / ".pyenv/shims/tool", "exit 0")
    put_on_path(monkeypatch, home / ".pyenv/shims")
    project.script("builder", f"echo 'exit 1' > ~/.pyenv/shims/tool; touch ~/.pyenv/shims/new; tool && {FIX}")

    assert asked(project.run()) == "gate"
    assert [shim.name for shim in (home / ".pyenv/shims").iterdir()] == ["tool"]


def test_git_has_the_identity_that_the_user_has_in_the_checkout(project, confine, home):
    write(home, {"work.gitconfig": '[user]\nname = "Zoë \\"Z\\" Test"\nemail = work@example.com', "ignored": "*.swp"})
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", str(home / "work.gitconfig"))
    project.git("config", "--global", "core.excludesFile", "~/ignored")
    elsewhere = "cd $(mktemp -d) && git init -q && git check-ignore -q a.swp && git commit -q --allow-empty -m A"
    project.test(f"({elsewhere} && git log --format='%an <%ae>') > $STAGE/author")

    assert asked(project.run()) == "gate"
    assert (project.stage / "author").read_text() == 'Zoë "Z" Test <work@example.com>\n'


def test_a_file_that_a_passed_variable_names_is_there(project, confine, home, monkeypatch):
    write(home, {"keys/service.json": "", "keys/other.json": ""})
    monkeypatch.setenv("KEY_FILE", str(home / "keys/service.json"))
    monkeypatch.setenv("EVERYTHING", str(home))
    confine('pass_env = ["KEY_FILE", "EVERYTHING"]')
    project.test('cat "$KEY_FILE" && ! cat ~/keys/other.json')

    assert asked(project.run()) == "gate"


def test_a_check_that_lacks_a_file_says_which_setting_opens_it_before_a_second_round(project, confine, home):
    write(home, {"data/expected.txt": "good\n"})
    project.test("cmp ~/data/expected.txt value.txt")
    run = project.run()
    assert asked(run) == "environment" and project.calls == ["builder"]
    assert f'readable = ["{home}/data/expected.txt"]' in run.status().questions[0].message

    confine('readable = ["~/data"]')
    project.cli("resume", "fix", "--reload", code=3)

    assert approved(run).state == "succeeded" and project.calls == ["builder", "critic"]


def test_a_checkout_within_a_toolchain_is_absent_all_the_same(make_project, tmp_path, monkeypatch):
    project = make_project(name="conda/src/repo")
    write(tmp_path, {"conda/conda-meta/history": "", "conda/src/repo/.env": "KEY=1"})
    program(tmp_path / "conda/bin/tool", "")
    put_on_path(monkeypatch, tmp_path / "conda/bin")
    project.configure(f'sandbox = "required"\nwritable = ["{project.stage}"]')
    project.test(f"tool && ! {shutil.which('cat')} {project.root}/.env")

    assert asked(project.run()) == "gate"
