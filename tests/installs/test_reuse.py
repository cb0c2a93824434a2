"""When installed packages are reused. A script stands in for uv; tests/installs has the real installers."""

import json
import os
import shutil
import time

import pytest

from gatewright.engine.step import Stopped
from gatewright.inputs.detect import detect_commands
from gatewright.installs.npm import split_npm
from gatewright.installs.python import split_pip, split_uv
from tests.support.git import commit, write
from tests.support.readying import Checks

UV = """#!/bin/sh
case "$*" in
  *--no-install-workspace) echo install >> {stage}/uv; mkdir -p .venv/lib; echo original > .venv/lib/six.py
    ln -s lib .venv/lib64; [ ! -e refuse-parts ] ;;
  *) echo finish >> {stage}/uv; mkdir -p .venv/lib; cp value.txt .venv/lib/built.py ;;
esac
"""
LOCK = '[[package]]\nname = "app"\nversion = "1"\nsource = { editable = "." }\n'
LOCAL = '[[package]]\nname = "lib"\nversion = "1"\nsource = { editable = "lib" }\n'
PROJECT = '[project]\nname = "app"\ndependencies = ["six>=1; os_name != \'nt\'"]\n'
CONTENT = "ls .venv/lib64/ && cat .venv/lib/*"


@pytest.fixture
def checks(project, tmp_path, monkeypatch):
    write(tmp_path, {"bin/uv": UV.format(stage=project.stage)})
    (tmp_path / "bin/uv").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    commit(project.root, {"uv.lock": LOCK, "pyproject.toml": PROJECT})
    project.configure('setup = "uv sync --frozen"')
    made = Checks(project.root)
    assert made.ready(project.tip()) is None
    return made


def calls(project):
    """Return what uv did after the first check."""
    return (project.stage / "uv").read_text().split()[2:]


def test_only_the_projects_own_part_runs_again_and_additions_are_deleted(project, checks):
    checks.run("mkdir -p .venv/lib/new/inner && touch .venv/lib/$(printf '\\377') && chmod 0 .venv/lib/new")

    assert checks.printed(commit(project.root, {"value.txt": "good"}), CONTENT) == "built.py\nsix.py\ngoodoriginal"
    assert calls(project) == ["finish"]


@pytest.mark.parametrize(
    "damage",
    [
        "cd .venv/lib && touch -r six.py ../time && echo tampered 1<> six.py && touch -r ../time six.py",
        "rm .venv/lib/six.py",
        "chmod 500 .venv/lib",
        "ln -sfn /tmp .venv/lib64",
        "mv .venv elsewhere && ln -s elsewhere .venv",
        "rm -r .venv",
        "echo garbage > ../dependencies.record",
    ],
)
def test_any_change_to_what_was_installed_means_a_new_install(project, checks, damage):
    assert checks.run(damage).code == 0

    assert checks.printed(project.tip(), CONTENT) == "built.py\nsix.py\nbad\noriginal"
    assert calls(project) == ["install", "finish"]


@pytest.mark.parametrize("name", ["uv.lock", "pyproject.toml", "lib/pyproject.toml", "uv.toml", ".python-version"])
def test_a_changed_input_means_a_new_install(project, checks, name):
    checks.ready(commit(project.root, {name: LOCK + "\n"}))
    assert calls(project) == ["install", "finish"]


def test_another_installer_or_setting_or_a_day_means_a_new_install(project, checks, tmp_path, home, monkeypatch):
    tomorrow = time.time() + 25 * 3600
    for change in (
        lambda: shutil.move(shutil.copy(tmp_path / "bin/uv", tmp_path / "newer"), tmp_path / "bin/uv"),
        lambda: write(home, {".config/uv/uv.toml": "offline = true"}),
        lambda: monkeypatch.setenv("UV_INDEX", "https://example.com/simple"),
        lambda: monkeypatch.setattr(time, "time", lambda: tomorrow),
    ):
        change()
        checks.ready(project.tip())
    assert calls(project) == ["install", "finish"] * 4


def test_a_readying_that_was_stopped_leaves_nothing_to_trust(project, checks):
    checks.run("echo tampered > .venv/lib/six.py")
    checks.context.stop.set()
    with pytest.raises(Stopped):
        checks.ready(project.tip())
    checks.context.stop.clear()

    assert checks.printed(project.tip(), "cat .venv/lib/six.py") == "original"


def test_a_setup_that_works_only_whole_is_run_whole(project, checks):
    tip = commit(project.root, {"refuse-parts": "", "uv.lock": LOCK + "\n"})

    assert [checks.printed(tip, "ls .venv/lib") for _ in range(2)] == ["built.py"] * 2
    assert calls(project) == ["install", "install", "finish", "finish"]  # as an update, and then from nothing


def test_a_committed_file_in_the_folder_means_the_whole_setup(project, checks):
    assert checks.printed(commit(project.root, {".venv/lib/own.py": ""}), "ls .venv/lib") == "built.py\nown.py"


def split(root, files):
    write(root, files)
    setup = detect_commands(root).setup
    return split_uv(setup, root, files) or split_pip(setup, root, files) or split_npm(setup, root, files)


def package(version):
    return {"package.json": json.dumps({"dependencies": {"lib": version}})}


@pytest.mark.parametrize(
    ("files", "installs"),
    [
        ({"uv.lock": LOCK, "pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["pytest"]'}, 1),
        ({"uv.lock": f'members = [\n    "lib",\n]\n{LOCK}{LOCAL}', "pyproject.toml": PROJECT}, 1),
        ({"uv.lock": LOCK + LOCAL, "pyproject.toml": PROJECT}, 0),
        ({"uv.lock": "in another format", "pyproject.toml": PROJECT}, 0),
        ({"uv.lock": LOCK, "pyproject.toml": PROJECT + "[tool.uv]\nno-build-isolation = true"}, 0),
        ({"pyproject.toml": PROJECT + '[project.optional-dependencies]\ntest = ["pytest"]'}, 2),
        ({"pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["pytest"]'}, 2),
        ({"pyproject.toml": PROJECT + '[dependency-groups]\ntest = ["lib @ file:///lib"]'}, 1),
        ({"pyproject.toml": '[project]\nname = "app"\ndynamic = ["dependencies"]', "requirements.txt": "six"}, 1),
        ({"setup.py": "", "requirements.txt": "six"}, 1),
        ({"requirements.txt": "six==1 \\\n  --hash=sha256:00  # see a/b\n-r more.txt", "more.txt": "attrs"}, 3),
        ({"requirements.txt": "-r more.txt", "more.txt": "-e ."}, 1),
        *(({"requirements.txt": line}, 1) for line in ("./lib", "lib/", "lib-1.tar.gz", "-f wheels", "${NAME}")),
        *((package(version), 1) for version in ("^1.0.0", "~1.2", "*", "npm:@scope/other@1")),
        *((package(version), 0) for version in ("file:lib", "../lib", "lib.tgz", "owner/name", "git+ssh://host/lib")),
        ({**package("1"), "package-lock.json": "{}"}, 1),
        ({**package("1"), "yarn.lock": ""}, 0),
    ],
)
def test_how_much_of_a_detected_setup_can_be_reused(tmp_path, files, installs):
    found = split(tmp_path, files)
    assert len(found.installs if found else ()) == installs


def test_included_requirement_files_are_inputs(tmp_path):
    found = split(tmp_path, {"requirements/test.txt": "-c pins.txt\nsix", "requirements/pins.txt": "six==1"})
    assert "requirements/pins.txt" in found.installs[1].inputs
