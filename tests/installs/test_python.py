"""Detected set-ups with the real pip and uv, in the sandbox unless a test says otherwise."""

import subprocess

import pytest

from gatewright.installs.python import uv_update
from tests.installs.registry import BACKEND, pyproject
from tests.support.git import commit
from tests.support.project import approved, asked
from tests.support.readying import Checks

pytestmark = pytest.mark.setups

TEST = "import unittest, app\nclass Test(unittest.TestCase):\n    def test(self): self.assertTrue(app)\n"
FILES = {".gitignore": ".venv\n__pycache__\n", "backend.py": BACKEND, "src/app.py": "import six\n", "test_app.py": TEST}
SIX = "$(python -c 'import six; print(six.__file__)')"
VALUES = "python -c 'import built, six; print(built.value, six.value)'"
WHEN_INSTALLED = f"stat -c %z {SIX}"


@pytest.fixture
def python_project(make_project, registry):
    def make(installer, settings="", sandbox="required", files=()):
        for name in ("six", "extra"):
            registry.add_wheel(name)
        project = make_project({**FILES, "pyproject.toml": pyproject("six"), **dict(files)})
        project.configure(f'sandbox = "{sandbox}"\nwritable = ["{project.stage}"]\n{settings}', test=False)
        project.git("commit", "--all", "-m", "Configure")
        if installer == "uv":
            lock(project)
        return project

    return make


def lock(project):
    subprocess.run(["uv", "lock", "--quiet"], cwd=project.root, check=True)
    return commit(project.root, {"uv.lock": (project.root / "uv.lock").read_text()})


def assert_refused(project, script):
    before = project.tip()
    project.script("builder", script)
    run = project.run(name="second", limits={"rounds": 1})
    assert asked(run) != "gate" and project.tip() == before
    assert "No module named" in "".join(log.read_text() for log in project.root.glob(".git/**/second/*/log"))


def test_a_change_that_drops_a_package_that_is_still_imported_does_not_land(python_project):
    project = python_project("pip")
    assert approved(project.run()).landed == project.tip()

    assert_refused(project, "sed -i \"s/'six'/'extra'/\" pyproject.toml")


def test_a_package_of_a_cancelled_run_cannot_be_imported_undeclared(python_project):
    project = python_project("pip")
    project.script("builder", "sed -i \"s/'six'/'six', 'extra'/\" pyproject.toml; echo 'import extra' >> src/app.py")
    cancelled = project.run()
    assert asked(cancelled) == "gate"
    cancelled.cancel()

    assert_refused(project, "echo 'import extra' >> src/app.py")


@pytest.mark.parametrize(("installer", "sandbox"), [("pip", "required"), ("uv", "required"), ("uv", "off")])
def test_packages_are_reused_until_a_check_alters_one(python_project, installer, sandbox):
    project = python_project(installer, sandbox=sandbox)
    checks, second = Checks(project.root), commit(project.root, {"value.txt": "good\n"})
    installed = checks.printed(f"{second}~", f"{WHEN_INSTALLED} && touch $(dirname {SIX})/planted.py")

    assert checks.printed(second, f"! python -c 'import planted' && {WHEN_INSTALLED}").endswith(installed)
    assert checks.run(VALUES).stdout == "good original\n"

    # The file keeps its inode, its size and its modification time.
    tamper = f"f={SIX}; touch -r $f stamp; echo 'value = \"tampered\"' 1<> $f; touch -r stamp $f; grep tampered $f"
    assert checks.run(tamper).code == 0
    assert checks.printed(second, f"{VALUES} && ! grep tampered {SIX}") == "good original"


def test_uv_builds_the_project_again_under_a_custom_setup(python_project):
    project = python_project("uv", 'setup = "uv sync --locked"')
    checks, second = Checks(project.root), commit(project.root, {"value.txt": "good\n"})

    assert checks.printed(f"{second}~", VALUES) == "bad original"
    assert checks.printed(second, f"git diff-index --quiet HEAD && {VALUES}") == "good original"


FLIT = """
[project]
name = "app"
description = "An app"
readme = "README.md"
requires-python = ">=3.11"
dependencies = ["six"]
%s
[build-system]
requires = ["flit_core>=3"]
build-backend = "flit_core.buildapi"
"""
METADATA = ".venv/lib/*/site-packages/app-*.dist-info/METADATA"


@pytest.mark.parametrize("installer", ["uv", "pip"])
def test_a_build_by_flit_is_reused_until_something_that_it_reads_changes(python_project, registry, installer):
    registry.add_installed("flit-core")
    files = {"pyproject.toml": FLIT % 'version = "1"', "README.md": "first", "src/app/__init__.py": ""}
    project = python_project(installer, files=files)
    project.git("rm", "src/app.py")
    checks = Checks(project.root)
    when_built = f"python -c 'import app' && stat -c %z {METADATA}"
    built = checks.printed(commit(project.root, {"value.txt": "first"}), when_built)

    assert checks.printed(commit(project.root, {"src/app/__init__.py": "import six"}), when_built) == built
    assert checks.printed(commit(project.root, {"README.md": "second"}), f"tail -1 {METADATA}") == "second"
    project.git("mv", "src/app", "app")
    assert checks.printed(commit(project.root, {"value.txt": "moved"}), "python -I -c 'import app'") == ""
    project.git("rm", "README.md")
    assert "README.md" in checks.ready(commit(project.root, {"value.txt": "no readme"})).output


def test_a_module_that_breaks_pip_fails_a_check_whose_build_could_be_reused(python_project, registry):
    registry.add_installed("flit-core")
    project = python_project("pip", files={"pyproject.toml": FLIT % 'version = "1"', "README.md": ""})
    checks = Checks(project.root)
    assert checks.ready(project.tip()) is None

    assert "shadowed" in checks.ready(commit(project.root, {"types.py": "raise SystemExit('shadowed')"})).output


def test_a_build_by_flit_that_reads_the_module_is_not_reused(python_project, registry):
    registry.add_installed("flit-core")
    files = {"pyproject.toml": FLIT % 'dynamic = ["version"]', "README.md": "", "value.txt": "1"}
    project = python_project("uv", files=files | {"src/app.py": "__version__ = open('value.txt').read()"})
    checks, version = Checks(project.root), f"grep ^Version {METADATA}"

    assert checks.printed(project.tip(), version) == "Version: 1"
    assert checks.printed(commit(project.root, {"value.txt": "2"}), version) == "Version: 2"


def test_uv_drops_a_package_that_left_the_lock_file(python_project):
    project = python_project("uv")
    checks = Checks(project.root)
    checks.printed(project.tip(), VALUES)
    commit(project.root, {"pyproject.toml": pyproject("extra")})

    assert checks.ready(lock(project)) is None
    assert "No module named 'six'" in checks.run(VALUES).output


@pytest.mark.parametrize(("needed", "is_reused"), [("extra", True), ("shares", False)])
def test_uv_keeps_the_other_packages_unless_they_share_a_file(python_project, registry, needed, is_reused):
    project = python_project("uv")
    registry.add_wheel("dropped", modules=["space/dropped.py", "both.py", "dropped-1.data/data/share/a/b"])
    registry.add_wheel("shares", modules=["both.py"])
    checks = Checks(project.root)
    commit(project.root, {"pyproject.toml": pyproject("six", "dropped", needed)})
    installed = checks.printed(lock(project), WHEN_INSTALLED)
    commit(project.root, {"pyproject.toml": pyproject("six", needed)})

    assert (checks.printed(lock(project), WHEN_INSTALLED) == installed) == is_reused
    assert checks.run("test ! -e .venv/share").code == 0
    assert "No module named 'space'" in checks.run("python -c 'import space'").output
    assert (checks.run("python -c 'import both'").code == 0) == (needed == "shares")


def test_uv_installs_from_nothing_if_a_new_package_shares_a_file(python_project, registry):
    project = python_project("uv")
    registry.add_wheel("first", modules=["both.py"])
    registry.add_wheel("second", modules=["both.py"])
    checks, installed = Checks(project.root), set()
    for needed in (["first"], ["first", "second"]):
        commit(project.root, {"pyproject.toml": pyproject("six", *needed)})
        installed.add(checks.printed(lock(project), WHEN_INSTALLED))

    assert len(installed) == 2


def test_uv_cannot_update_an_archive_that_changed_at_its_url(tmp_path):
    entry = '[[package]]\nname = "a"\nversion = "1"\nsource = { url = "a.tar.gz" }\nsdist = { hash = "%s" }\n'
    update = uv_update("", tmp_path, entry % "new", [])

    assert update.prepare(tmp_path, entry % "new", update.lock)
    assert not update.prepare(tmp_path, entry % "old", update.lock)


def test_uv_installs_a_version_again_if_its_file_has_changed(python_project, registry):
    project = python_project("uv")
    checks = Checks(project.root)
    checks.printed(project.tip(), VALUES)
    (registry.folder / "simple/six/six-1-py3-none-any.whl").rename(registry.folder / "six-1-py3-none-any.whl")
    moved = (project.root / "uv.lock").read_text().replace("/simple/six/six-1", "/six-1")
    installed = checks.run(WHEN_INSTALLED).stdout.strip()

    assert checks.printed(commit(project.root, {"uv.lock": moved}), WHEN_INSTALLED) != installed


def test_pip_does_not_install_a_release_of_the_project_itself(python_project, registry):
    registry.add_wheel("plugin", needs=["app"])
    registry.add_wheel("app", needs=["extra"])
    project = python_project("pip", files={"pyproject.toml": pyproject("six", "plugin")})

    assert Checks(project.root).printed(project.tip(), f"{VALUES} && ! python -c 'import extra'") == "bad original"
