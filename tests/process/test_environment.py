import os
import venv

import pytest

from gatewright.process.environment import EditableInstall, child_environment, editable_installs, find_program
from gatewright.process.run import run_command
from tests.support.git import write
from tests.support.processes import make_launch

FINDER = """
import importlib.util, sys
MAPPING = {{'calc': '{src}/calc'}}
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + '/__init__.py')
sys.meta_path.append(Finder)
"""
STYLES = {
    "pth": {"calc.pth": "# a comment\n{src}\n"},
    "finder": {"__editable__.calc.pth": "import __editable___calc_finder\n", "__editable___calc_finder.py": FINDER},
    "redirector": {"_editable_impl_calc.py": "F.map_module('calc', '{src}/calc/__init__.py')\n"},
    "egg-link": {"calc.egg-link": "{src}\n../"},
}


@pytest.fixture
def checkout(tmp_path):
    write(tmp_path / "checkout", {"src/calc/__init__.py": "answer = 42\n"})
    return tmp_path / "checkout"


@pytest.fixture
def workspace(tmp_path):
    write(tmp_path / "workspace", {"src/calc/__init__.py": "answer = 0\n"})
    return tmp_path / "workspace"


def set_path(monkeypatch, *entries):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, entries), os.defpath]))


def make_venv(path, checkout, style=None):
    venv.create(path, symlinks=True)
    [store] = path.glob("lib/*/site-packages")
    write(store, {name: text.format(src=checkout / "src") for name, text in STYLES.get(style, {}).items()})
    return store


def program(path, text):
    write(path.parent, {path.name: text})
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("address", "given"),
    [
        ("https://mirror-of-the-company.example/simple/", "https://mirror-of-the-company.example/simple/"),
        ("https://user:secret@mirror.example/simple", "https://mirror.example/simple"),
        ("https://mirror.example/simple?token=secret", "https://mirror.example/simple"),
        ("https://mirror.example/Zk3p9QwLm2Xv8RtY/simple", "https://mirror.example/withheld/simple"),
    ],
)
def test_a_package_mirror_passes_without_its_login(checkout, workspace, monkeypatch, address, given):
    monkeypatch.setenv("PIP_INDEX_URL", address)
    assert child_environment(checkout, workspace, ())["PIP_INDEX_URL"] == given
    assert child_environment(checkout, workspace, ["PIP_INDEX_URL"])["PIP_INDEX_URL"] == address


def test_only_safe_and_named_variables_pass(checkout, workspace, monkeypatch, home):
    for name in (
        "CARGO_HOME",
        "https_proxy",
        "DATABASE_URL",
        "GITHUB_TOKEN",
        "SSH_AUTH_SOCK",
        "GIT_DIR",
        "VIRTUAL_ENV",
    ):
        monkeypatch.setenv(name, "set")
    env = child_environment(checkout, workspace, ["DATABASE_URL", "UNSET", "VIRTUAL_ENV"])
    assert {name for name, value in env.items() if value == "set"} == {"CARGO_HOME", "https_proxy", "DATABASE_URL"}
    assert env["HOME"] == str(home)
    assert not {"UNSET", "PYTHONPATH"} & set(env)


def test_paths_into_the_checkout_are_dropped(tmp_path, checkout, workspace, monkeypatch):
    (tmp_path / "link-in").symlink_to(checkout)
    (checkout / "link-out").symlink_to(tmp_path)
    beside = f"{checkout}-tools"
    set_path(monkeypatch, checkout / "bin", tmp_path / "link-in/bin", checkout / "link-out/bin", "", ".", beside)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(checkout), "lib", beside]))
    env = child_environment(checkout, workspace, ["PYTHONPATH", "PATH"])
    assert env["PATH"] == f"{workspace}/.venv/bin:{workspace}/node_modules/.bin:{beside}:{os.defpath}"
    assert env["PYTHONPATH"] == f"lib:{beside}"


def test_programs_are_looked_up_outside_the_checkout(tmp_path, checkout, monkeypatch):
    for folder in (checkout / "bin", tmp_path / "bin"):
        program(folder / "tool", "")
    set_path(monkeypatch, checkout / "bin", tmp_path / "bin")
    assert find_program("tool", checkout) == str(tmp_path / "bin/tool")
    assert find_program("bin/tool", checkout) == str(checkout / "bin/tool")
    assert find_program("no-such-tool", checkout) is None


@pytest.mark.parametrize("style", ["pth", "finder"])
@pytest.mark.parametrize(
    ("place", "python"),
    [("env", "python"), ("checkout/.venv", "{env}/bin/python"), ("workspace/.venv", "python")],
    ids=["active", "named", "copied"],
)
def test_a_breaking_candidate_fails(tmp_path, checkout, workspace, monkeypatch, style, place, python):
    make_venv(tmp_path / place, checkout, style)
    if place != "workspace/.venv":
        set_path(monkeypatch, tmp_path / place / "bin")
    check = python.format(env=tmp_path / place) + " -c 'import calc; assert calc.answer == 42'"
    naive = {"PATH": str(tmp_path / place / "bin")}
    assert run_command(check, make_launch(tmp_path, env=naive)).code == 0
    done = run_command(check, make_launch(tmp_path, env=child_environment(checkout, workspace, (), [check])))
    assert done.code == 1 and "AssertionError" in done.output


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_install_is_found(tmp_path, checkout, monkeypatch, style):
    make_venv(tmp_path / "env", checkout, style)
    set_path(monkeypatch, tmp_path / "env/bin")
    assert editable_installs(checkout, []) == [EditableInstall(tmp_path / "env", ("src",))]


def test_installs_made_of_links_are_found(tmp_path, checkout):
    (make_venv(tmp_path / "flit", checkout) / "calc").symlink_to(checkout / "src/calc")
    links = checkout / "build/__editable__.calc-1.0"
    (links / "calc").mkdir(parents=True)
    (links / "calc/__init__.py").symlink_to(checkout / "src/calc/__init__.py")
    write(make_venv(tmp_path / "strict", checkout), {"calc.pth": str(links)})
    found = editable_installs(checkout, [f"{tmp_path}/flit/bin/python", f"{tmp_path}/strict/bin/python"])
    assert [install.paths for install in found] == [("src",), ("src",)]


@pytest.mark.parametrize(
    "command", ["cd src&&tool -q", "long-tool", ". ~/env/bin/activate; true", "make PY=$HOME/env/bin/python 'unclosed"]
)
def test_an_environment_is_found_through_the_words_of_a_command(checkout, monkeypatch, home, command):
    make_venv(home / "env", checkout, "pth")
    program(home / "bin/tool", f"#!{home}/env/bin/python\n")
    program(home / "bin/long-tool", f'#!/bin/sh\n\'\'\'exec\' "{home}/env/bin/python" "$0" "$@"\n')
    set_path(monkeypatch, home / "bin")
    assert editable_installs(checkout, ["true"]) == []
    assert editable_installs(checkout, [command]) == [EditableInstall(home / "env", ("src",))]


def test_a_shim_is_asked_once(tmp_path, checkout, monkeypatch):
    make_venv(tmp_path / "env", checkout, "pth")
    program(tmp_path / "shims/python", f'#!/bin/sh\necho >> {tmp_path}/asked\nexec {tmp_path}/env/bin/python "$@"\n')
    set_path(monkeypatch, tmp_path / "shims")
    for _ in range(2):
        assert editable_installs(checkout, []) == [EditableInstall(tmp_path / "env", ("src",))]
    assert (tmp_path / "asked").read_text() == "\n"


def test_an_environment_that_checks_cannot_reach_is_no_concern(checkout, monkeypatch):
    make_venv(checkout / ".venv", checkout, "pth")
    set_path(monkeypatch, checkout / ".venv/bin")
    assert editable_installs(checkout, ["python -m pytest", ".venv/bin/python -m pytest"]) == []


def test_paths_elsewhere_or_within_the_environment_are_no_concern(tmp_path, checkout):
    write(make_venv(checkout / ".venv", checkout), {"other.pth": f"{tmp_path}/other\nvendored\nimport os\n"})
    assert editable_installs(checkout, [f"{checkout}/.venv/bin/python"]) == []
