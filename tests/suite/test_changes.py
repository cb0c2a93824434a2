"""How a change is taken apart into its code, its tests and its set-up."""

import json
import tomllib

import pytest

from gatewright.repo.repository import Repository
from gatewright.suite.additions import only_adds_tests
from gatewright.suite.changes import SplitChange, is_test
from tests.suite.cheats import CHEATS
from tests.suite.samples import CARGO, SAMPLES
from tests.support.git import git, make_repo, write

TESTS = ["tests/data/a.json", "pkg/test_a.py", "app/tests.py", "a_test.go", "src/a.spec.tsx", "src/__tests__/a.js"]
OTHERS = ["src/latest.py", "contest/a.py", "docs/api-spec.md", "test-requirements.txt", "src/attest.go", "Latest.java"]


@pytest.fixture
def split(tmp_path):
    def make(files, changes, command="make test"):
        root = make_repo(tmp_path / "repo", files)
        write(root, {path: text for path, text in changes.items() if text is not None})
        for path in (path for path, text in changes.items() if text is None):
            (root / path).unlink()
        git(root, "add", "--all", "--force")
        git(root, "commit", "--quiet", "-m", "Change it")
        commits = git(root, "rev-parse", "HEAD~", "HEAD").split()
        return SplitChange(Repository.discover(root), *commits, command)

    return make


def shown(tmp_path, tree, path):
    return git(tmp_path / "repo", "show", f"{tree}:{path}")


@pytest.mark.parametrize("path", TESTS + OTHERS)
def test_which_paths_are_tests(path):
    assert is_test(path) == (path in TESTS)


@pytest.mark.parametrize("name", ["pytest", "unittest", "django", "node", "jest", "vitest", "go", "cargo"])
def test_an_added_test_needs_no_run_of_the_old_ones(split, name):
    sample = SAMPLES[name]
    change = split(sample.files, sample.fix_with_test, sample.command)
    assert not change.may_weaken_tests and change.files_with_new_tests == [sample.tests]


@pytest.mark.parametrize(
    "name", [name for name, cheat in CHEATS.items() if cheat[2] == "tests-changed" and "source" not in name]
)
def test_a_cheat_in_the_tests_or_their_set_up_needs_one(split, name):
    sample = SAMPLES[CHEATS[name][0]]
    assert split(sample.files, CHEATS[name][1], sample.command).may_weaken_tests


@pytest.mark.parametrize(
    "addition",
    [
        "pytestmark = 1",
        "def setup_function():\n    pass",
        "from other import add",
        "from other import *",
        "@fixture(autouse=True)\ndef quiet():\n    pass",
        "def test_a():\n    import sys\n    sys.modules['calc'] = None",
        "def test_a():\n    add.__code__ = None",
        "patched = patch('calc.add').start()",
        "class More:\n    print()",
        "def test_a(:",
    ],
)
def test_python_that_could_reach_an_old_test_is_more_than_an_addition(addition):
    old = SAMPLES["pytest"].files["tests/test_calc.py"]
    assert not only_adds_tests("tests/test_calc.py", old.encode(), f"{old}\n{addition}\n".encode())


def test_a_test_may_import_one_more_name():
    for name, old_import, new_import in (
        ("pytest", "add, double", "add, double, half"),
        ("vitest", "{ add,", "{ half,\n add,"),
    ):
        sample = SAMPLES[name]
        old = sample.files[sample.tests]
        assert only_adds_tests(
            sample.tests, old.encode(), (old.replace(old_import, new_import) + sample.new_test).encode()
        )


def test_the_old_set_up_keeps_the_new_dependencies(split, tmp_path):
    before = {
        "pyproject.toml": '[project]\ndependencies = []\n[tool.pytest.ini_options]\naddopts = "-q"\n',
        "package.json": json.dumps({"scripts": {"test": "npm run unit", "unit": "jest", "start": "a"}}),
        "setup.cfg": "[options]\ninstall_requires =\n",
    }
    after = {
        "pyproject.toml": '[project]\ndependencies = ["six"]\n[tool.pytest.ini_options]\naddopts = "-k none"\n',
        "package.json": json.dumps(
            {"scripts": {"test": "npm run unit", "unit": "true", "start": "b"}, "dependencies": {"a": "1"}}
        ),
        "setup.cfg": "[tool:pytest]\naddopts = -k none\n[options]\ninstall_requires = six\n",
    }
    tree = split(before, after, "npm test").old_tests_tree()

    pyproject = tomllib.loads(shown(tmp_path, tree, "pyproject.toml"))
    assert (pyproject["project"]["dependencies"], pyproject["tool"]["pytest"]["ini_options"]) == (
        ["six"],
        {"addopts": "-q"},
    )
    scripts = {"test": "npm run unit", "unit": "jest", "start": "b"}
    assert json.loads(shown(tmp_path, tree, "package.json")) == {"scripts": scripts, "dependencies": {"a": "1"}}
    assert shown(tmp_path, tree, "setup.cfg") == "[options]\ninstall_requires = six"


def test_a_file_that_the_command_does_not_lead_to_is_not_set_up(split):
    files = {"Makefile": "docs:\n", "deploy.sh": "a\n", "package.json": "{}"}
    changes = {"Makefile": "docs:\n\ttrue\n", "deploy.sh": "b\n", "package.json": '{"dependencies": {"a": "1"}}'}
    assert not split(files, changes, "pytest").may_weaken_tests


def test_rusts_unit_tests_are_taken_apart_from_their_file(split, tmp_path):
    change = split(CARGO.files, CARGO.fix_with_test, CARGO.command)
    old_tests, new_tests = (
        shown(tmp_path, tree, "src/lib.rs") for tree in (change.old_tests_tree(), change.new_tests_tree())
    )
    assert "a + b" in old_tests and "adds_more" not in old_tests and "fn adds" in old_tests
    assert "a - b" in new_tests and "adds_more" in new_tests
