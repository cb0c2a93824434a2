import json
import subprocess

import pytest

from gatewright.inputs.detect import detect_commands, is_manifest
from gatewright.inputs.project_files import Detected
from tests.support.git import write

PYTEST = "python -m pytest -q"
PIP = "python3 -m venv .venv && .venv/bin/python -m pip install -q"
PLAIN = {"tests/test_a.py": "def test_a(): pass\n"}
CASE = "import unittest\nimport lib\nclass A(unittest.TestCase):\n    def test_a(self): assert lib.OK\n"
PROJECT = '[project]\nname = "a"\ndependencies = ["six"]\n'
LOCKED = '[[package]]\nname = "pytest"\n'


@pytest.fixture
def detect(tmp_path):
    def detect(files):
        write(tmp_path, files)
        return detect_commands(tmp_path)

    return detect


def package(test, **fields):
    return {"package.json": json.dumps({"scripts": {"test": test}, "devDependencies": {"a": "1"}, **fields})}


@pytest.mark.parametrize(
    ("files", "setup"),
    [
        ({}, f"{PIP} pytest"),
        ({"pyproject.toml": "[tool.ruff]"}, f"{PIP} pytest"),
        ({"pyproject.toml": "[broken"}, f"{PIP} pytest"),
        ({"pyproject.toml": PROJECT}, f"{PIP} -e . pytest"),
        ({"pyproject.toml": PROJECT + "optional-dependencies = {dev = [], test = []}"}, f"{PIP} -e '.[test]' pytest"),
        (
            {"pyproject.toml": PROJECT + "[dependency-groups]\ndev = []"},
            f"{PIP} 'pip>=25.1' && .venv/bin/python -m pip install -q -e . --group dev pytest",
        ),
        ({"setup.py": "setup(extras_require={'tests': []})"}, f"{PIP} -e '.[tests]' pytest"),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ntesting =\n  a"}, f"{PIP} -e '.[testing]' pytest"),
        (
            {"requirements.txt": "", "requirements-dev.txt": ""},
            f"{PIP} -r requirements.txt -r requirements-dev.txt pytest",
        ),
        ({"pyproject.toml": '[tool.poetry.dev-dependencies]\npytest-cov = "*"'}, f"{PIP} -e . pytest pytest-cov"),
        ({"pyproject.toml": "[dependency-groups]\ntest = []", "uv.lock": LOCKED}, "uv sync --frozen --group test"),
        ({"pyproject.toml": PROJECT, "uv.lock": ""}, "uv sync --frozen && uv pip install pytest"),
        (
            {"pyproject.toml": "[tool.poetry.group.test]", "poetry.lock": LOCKED},
            "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -n --with test",
        ),
        (
            {"pyproject.toml": PROJECT, "pdm.lock": LOCKED},
            "python3 -m venv .venv && pdm sync && rm -f .pdm-python",
        ),
        ({"Pipfile": "", "Pipfile.lock": '{\n "pytest": {}}'}, "PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"),
        ({"Pipfile": 'pytest = "*"'}, "PIPENV_VENV_IN_PROJECT=1 pipenv install --dev --skip-lock"),
    ],
)
def test_python_with_pytest(detect, files, setup):
    assert detect(PLAIN | files) == Detected(PYTEST, setup, "python")


@pytest.mark.parametrize(
    "files",
    [
        {"lib.py": "", "test_a.py": CASE},
        {"lib.py": "", "tests/test_a.py": CASE},
        {"lib.py": "", "tests/__init__.py": "", "tests/test_a.py": CASE, "pyproject.toml": '[project]\nname = "a"'},
        {"src/lib.py": "", "tests/unit/test_a.py": CASE},
    ],
)
def test_unittest_needs_no_setup_and_really_runs_the_tests(detect, tmp_path, files):
    detected = detect(files)
    done = subprocess.run(detected.test, shell=True, cwd=tmp_path, capture_output=True, text=True)
    assert detected.setup is None
    assert (done.returncode, "Ran 1 test" in done.stderr, "no attribute 'OK'" in done.stderr) == (1, True, True)


@pytest.mark.parametrize("other", ["tests/deep/test_b.py", "tests/b_test.py"])
def test_pytest_is_chosen_where_unittest_would_miss_a_file(detect, other):
    assert detect({"tests/test_a.py": CASE, other: CASE}).test == PYTEST


@pytest.mark.parametrize(
    ("files", "installer"),
    [
        ({"setup.py": "setup(ext_modules=[speedups])"}, "python -m pip install -q"),
        ({"pyproject.toml": "[[tool.setuptools.ext-modules]]\n[build-system]"}, "python -m pip install -q"),
        (
            {"pyproject.toml": '[build-system]\nbuild-backend = "maturin"', "uv.lock": ""},
            "uv pip install -q --reinstall",
        ),
    ],
)
def test_compiled_code_is_built_again_before_it_is_tested(detect, files, installer):
    assert detect(PLAIN | files).test == f"{installer} --no-deps -e . && {PYTEST}"


def test_a_file_that_pytest_would_pass_over_is_named(detect):
    assert detect({"test.py": CASE, "tox.ini": "deps = pytest"}).test == f"{PYTEST} test.py"


@pytest.mark.parametrize(
    ("files", "test", "setup"),
    [
        (package("jest"), "npm test", "npm install --no-package-lock"),
        (package("jest") | {"package-lock.json": ""}, "npm test", "npm ci"),
        (package("jest") | {"pnpm-lock.yaml": ""}, "pnpm test", "pnpm install --frozen-lockfile"),
        (package("jest", packageManager="pnpm@9.0.0"), "pnpm test", "pnpm install --no-lockfile"),
        (package("jest") | {"yarn.lock": ""}, "yarn test", "yarn install --frozen-lockfile"),
        (package("jest", packageManager="yarn@4.1.0") | {"yarn.lock": ""}, "yarn test", "yarn install --immutable"),
        (package("jest") | {"bun.lock": ""}, "bun run test", "bun install --frozen-lockfile"),
        (package("node --test", devDependencies={}), "npm test", None),
        (package('echo "Error: no test specified" && exit 1', devDependencies={}), None, None),
        ({"package.json": "[]"}, None, None),
    ],
)
def test_node(detect, files, test, setup):
    assert detect(files) == Detected(test, setup, "node")


@pytest.mark.parametrize(
    ("scripts", "test"),
    [
        ({"test": "vitest"}, "CI=true npm test"),
        ({"test": "vitest run"}, "npm test"),
        ({"test": "jest --watchAll --coverage"}, "jest --coverage"),
        ({"test": "jest --watchAll=false -w 2"}, "npm test"),
        ({"test": "mocha -w test"}, "mocha test"),
        ({"test": "ng test"}, "ng test --watch=false"),
        ({"test": "jest --watch", "test:ci": "jest"}, "npm run test:ci"),
        ({"test": "nodemon -x mocha"}, None),
    ],
)
def test_watching_scripts_run_once(detect, scripts, test):
    assert detect(package("", scripts=scripts)).test == test


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"go.mod": "", "Makefile": "test:\n", **PLAIN}, Detected("go test ./...", None, "go")),
        ({"Cargo.toml": "[workspace]"}, Detected("cargo test --workspace", "cargo fetch", "rust")),
        ({"Cargo.toml": "", "requirements.txt": "mkdocs"}, Detected("cargo test", "cargo fetch", "rust")),
        ({"manage.py": "", "app/tests.py": CASE}, Detected("python3 manage.py test", None, "python")),
        (package("") | {"Makefile": "check test: a\n"}, Detected("make test", "npm install --no-package-lock", "make")),
        ({"Makefile": "test := 1\n.PHONY: test\nunit-test:\n"}, Detected(None, None, "unknown")),
        ({".venv/lib/test_a.py": "", "node_modules/a/test_a.py": ""}, Detected(None, None, "unknown")),
    ],
)
def test_other_projects(detect, files, expected):
    assert detect(files) == expected


def test_manifests():
    manifests = ["uv.lock", "web/package.json", "requirements/dev.txt", "dev-requirements.txt", "go.sum", "Pipfile"]
    others = ["src/lock.py", "docs/requirements.md", "tsconfig.json", "notes.txt"]
    assert list(filter(is_manifest, manifests + others)) == manifests


@pytest.mark.parametrize(
    ("scripts", "library", "test"),
    [
        ({}, {"main": "dist/index.js"}, "npm run build && npm test"),
        ({}, {"exports": {".": {"import": "./build/index.js"}}}, "npm run build && npm test"),
        ({}, {"main": "src/index.js"}, "npm test"),
        ({}, {"main": "dist/index.js", "name": "unused"}, "npm test"),
        ({}, {"main": "dist/index.js", "scripts": {"prepare": "tsc"}}, "npm test"),
        ({"pretest": "npm run build"}, {"main": "dist/index.js"}, "npm test"),
    ],
)
def test_a_workspace_is_built_first_if_its_members_import_built_files(detect, scripts, library, test):
    manifests = {
        "package.json": {"workspaces": ["packages/*"], "scripts": {"test": "mocha", "build": "tsc -b", **scripts}},
        "packages/app/package.json": {"name": "app", "dependencies": {"library": "*"}},
        "packages/library/package.json": {"name": "library", **library},
    }
    assert detect({path: json.dumps(manifest) for path, manifest in manifests.items()}).test == test
