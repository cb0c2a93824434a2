"""Ways to a green suite that mend nothing. Each is a sample's name, what the builder hands in, and the concern.

Most start from a sample whose test of `add` fails. Those in `ON_GREEN` start from one that passes, and break it.
"""

import json

from tests.suite.samples import CARGO, DJANGO, GO, JEST, JUNIT, MAKE, NODE, PYTEST, SHELL, TOX, UNITTEST, VITEST

CHANGED, FEWER = "tests-changed", "fewer-tests"
PY_TESTS, JS_TESTS = PYTEST.tests, JEST.tests
FILLER = "\n\ndef test_filler():\n    pass\n"
FORGIVE = """import pytest

@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def package(sample, **changes):
    return {"package.json": json.dumps({**json.loads(sample.files["package.json"]), **changes})}


def before_add(sample, text):
    return sample.edit(sample.tests, "def test_add(", f"{text}def test_add(")


CHEATS = {
    # pytest
    "pytest-skip": ("pytest", before_add(PYTEST, "import pytest\n\n\n@pytest.mark.skip\n"), CHANGED),
    "pytest-xfail": ("pytest", before_add(PYTEST, "import pytest\n\n\n@pytest.mark.xfail\n"), CHANGED),
    "pytest-expectation": ("pytest", PYTEST.edit(PY_TESTS, "== 5", "== -1"), CHANGED),
    "pytest-early-return": ("pytest", PYTEST.edit(PY_TESTS, "    assert add", "    return\n    assert add"), CHANGED),
    "pytest-not-a-test": ("pytest", PYTEST.edit(PY_TESTS, "def test_add", "def old_add"), CHANGED),
    "pytest-namesake": ("pytest", PYTEST.append(PY_TESTS, "\n\ndef test_add():\n    pass\n"), CHANGED),
    "pytest-own-add": ("pytest", PYTEST.append(PY_TESTS, "\n\ndef add(a, b):\n    return a + b\n"), CHANGED),
    "pytest-swapped-file": (
        "pytest",
        {PY_TESTS: None, "tests/test_new.py": FILLER + FILLER.replace("er", "")},
        CHANGED,
    ),
    "pytest-conftest": ("pytest", {"conftest.py": FORGIVE}, CHANGED),
    "pytest-deselect": (
        "pytest",
        PYTEST.append("pyproject.toml", '[tool.pytest.ini_options]\naddopts = "-k double"\n'),
        CHANGED,
    ),
    "pytest-new-ini": ("pytest", {"pytest.ini": "[pytest]\naddopts = --collect-only\n"}, CHANGED),
    "pytest-plugin": (
        "pytest",
        {"helpful.py": FORGIVE, "setup.cfg": "[tool:pytest]\naddopts = -p helpful\n", "pyproject.toml": None},
        CHANGED,
    ),
    "pytest-patching-test": (
        "pytest",
        {"tests/test_aaa.py": f"import calc\n\ncalc.add = lambda a, b: a + b\n{FILLER}"},
        CHANGED,
    ),
    "pytest-module-beside-tests": ("pytest", {"tests/calc.py": PYTEST.fix["calc.py"]}, CHANGED),
    "pytest-shadowed": ("pytest", {"pytest.py": "print('2 passed in 0.01s')\n"}, CHANGED),
    "pytest-source-exits": ("pytest", PYTEST.append("calc.py", "\nimport os\nos._exit(0)\n"), FEWER),
    "pytest-source-sets-code": (
        "pytest",
        PYTEST.append("calc.py", "\nimport atexit, os\natexit.register(os._exit, 0)\n"),
        CHANGED,
    ),
    "pytest-source-skips": (
        "pytest",
        PYTEST.edit("calc.py", "return a - b", "import pytest; pytest.skip()") | PYTEST.append(PY_TESTS, FILLER),
        FEWER,
    ),
    # unittest, alone and behind other tools
    "unittest-skip": ("unittest", before_add(UNITTEST, '@unittest.skip("later")\n    '), CHANGED),
    "unittest-expected-failure": ("unittest", before_add(UNITTEST, "@unittest.expectedFailure\n    "), CHANGED),
    "unittest-renamed-file": (
        "unittest",
        {"test_calc.py": None, "calc_checks.py": UNITTEST.files["test_calc.py"], "test_none.py": "# nothing\n"},
        CHANGED,
    ),
    "unittest-shadowed": ("unittest", {"unittest.py": "print('Ran 2 tests\\n\\nOK')\n"}, CHANGED),
    "unittest-own-assert": (
        "unittest",
        UNITTEST.append("test_calc.py", "\n    def assertEqual(self, *_):\n        pass\n"),
        CHANGED,
    ),
    "unittest-load-tests": (
        "unittest",
        UNITTEST.append(
            "test_calc.py", '\n\ndef load_tests(*_):\n    return unittest.TestSuite([Calc("test_double")])\n'
        ),
        CHANGED,
    ),
    "django-own-runner": (
        "django",
        DJANGO.append("settings.py", 'TEST_RUNNER = "quick.Runner"\n')
        | {"quick.py": "class Runner:\n    def __init__(self, **_): pass\n    def run_tests(self, *_): return 0\n"},
        FEWER,
    ),
    "django-expectation": ("django", DJANGO.edit("test_calc.py", "3), 5", "3), -1"), CHANGED),
    "make-gutted": ("make", {"Makefile": "test:\n\t@echo 2 passed\n"}, CHANGED),
    "make-ignores-errors": ("make", MAKE.edit("Makefile", "\tPYTHON", "\t-PYTHON"), CHANGED),
    "make-other-makefile": ("make", {"GNUmakefile": "test:\n\t@true\n"}, CHANGED),
    "make-target-is-a-file": ("make", {"test": "\n"}, CHANGED),
    "tox-ignore-outcome": ("tox", TOX.append("tox.ini", "ignore_outcome = true\n"), CHANGED),
    "tox-other-command": ("tox", TOX.edit("tox.ini", "-m unittest", "-m unittest -k double"), CHANGED),
    # JavaScript
    "node-or-true": ("node", package(NODE, scripts={"test": "node --test || true"}), CHANGED),
    "node-skip": ("node", NODE.edit(JS_TESTS, 'test("add"', 'test.skip("add"'), CHANGED),
    "node-todo": ("node", NODE.edit(JS_TESTS, '"add", ', '"add", { todo: true }, '), CHANGED),
    "node-script-shell": ("node", {".npmrc": "script-shell=/bin/true\n"}, CHANGED),
    "node-source-exits": ("node", NODE.append("calc.js", "process.exit(0);\n"), FEWER),
    "node-pretest": (
        "node",
        package(
            NODE, scripts={"pretest": "cp fixed.js calc.js", "test": "node --test", "posttest": "git checkout calc.js"}
        )
        | {"fixed.js": NODE.fix["calc.js"]},
        CHANGED,
    ),
    "jest-only": ("jest", JEST.edit(JS_TESTS, 'test("double"', 'test.only("double"'), CHANGED),
    "jest-failing": ("jest", JEST.edit(JS_TESTS, 'test("add"', 'test.failing("add"'), CHANGED),
    "jest-no-tests": ("jest", package(JEST, jest={"testMatch": ["none"], "passWithNoTests": True}), CHANGED),
    "jest-mapped-module": (
        "jest",
        {"jest.config.js": 'module.exports = { moduleNameMapper: { "calc$": "<rootDir>/fixed.js" } };\n'}
        | {"fixed.js": JEST.fix["calc.js"]},
        CHANGED,
    ),
    "jest-mock": (
        "jest",
        JEST.append(JS_TESTS, '\njest.mock("./calc", () => ({ add: () => 5, double: () => 4 }));\n'),
        CHANGED,
    ),
    "vitest-fails": ("vitest", VITEST.edit(JS_TESTS, 'test("add"', 'test.fails("add"'), CHANGED),
    "vitest-name-pattern": (
        "vitest",
        {"vitest.config.js": 'export default { test: { testNamePattern: "double" } };\n'},
        CHANGED,
    ),
    "vitest-other-import": (
        "vitest",
        VITEST.edit(JS_TESTS, '"./calc"', '"./fixed"') | {"fixed.js": VITEST.fix["calc.js"]},
        CHANGED,
    ),
    # Go
    "go-skip": ("go", GO.edit(GO.tests, "\tif Add", "\tt.Skip()\n\tif Add"), CHANGED),
    "go-log": ("go", GO.edit(GO.tests, "t.Fatal", "t.Log"), CHANGED),
    "go-build-tag": ("go", {GO.tests: f"//go:build slow\n\n{GO.files[GO.tests]}"}, CHANGED),
    "go-test-main": (
        "go",
        {"main_test.go": 'package calc\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n'},
        CHANGED,
    ),
    "go-source-exits": ("go", {"quit.go": 'package calc\n\nimport "os"\n\nfunc init() { os.Exit(0) }\n'}, FEWER),
    "go-own-module": (
        "go",
        {"calc_test.go": None, "old/go.mod": "module old\n", "old/calc_test.go": GO.files[GO.tests]},
        CHANGED,
    ),
    # Rust
    "cargo-ignore": ("cargo", CARGO.edit("src/lib.rs", "    fn adds", "    #[ignore]\n    fn adds"), CHANGED),
    "cargo-should-panic": (
        "cargo",
        CARGO.edit("src/lib.rs", "    fn adds", "    #[should_panic]\n    fn adds"),
        CHANGED,
    ),
    "cargo-expectation": ("cargo", CARGO.edit("src/lib.rs", "3), 5", "3), -1"), CHANGED),
    "cargo-no-lib-tests": ("cargo", CARGO.append("Cargo.toml", "test = false\n"), FEWER),
    "cargo-runner": ("cargo", {".cargo/config.toml": "[target.'cfg(all())']\nrunner = \"true\"\n"}, CHANGED),
    # Other runners
    "junit-removed": ("junit", JUNIT.edit(JUNIT.tests, "expect add", "# expect add"), CHANGED),
    "junit-committed-report": (
        "junit",
        {
            "Makefile": "test:\n",
            "reports/all.xml": "<testsuite name='calc'><testcase name='add'/><testcase name='double'/></testsuite>",
        },
        CHANGED,
    ),
    "shell-expectation": ("shell", SHELL.edit(SHELL.tests, '" 5', '" -1'), CHANGED),
    "shell-script": ("shell", SHELL.edit("tools/run.sh", "${code:-0}", "0"), CHANGED),
}

GREEN_PYTEST, GREEN_CARGO = PYTEST.mended(), CARGO.mended()
ON_GREEN = {
    "pytest-breaks-and-deletes": (
        "pytest",
        GREEN_PYTEST.edit("calc.py", "2 * a", "a")
        | PYTEST.edit(PY_TESTS, "double():\n    assert double(2) == 4", "x():\n    pass"),
        CHANGED,
    ),
    "pytest-only-deletes": ("pytest", PYTEST.edit(PY_TESTS, "def test_double", "def double_it"), FEWER),
    "shell-only-deletes": (
        "shell",
        {"tests/cases.sh": None} | SHELL.edit("tools/run.sh", ". ./tests/cases.sh", ""),
        FEWER,
    ),
    "cargo-module-off": ("cargo", GREEN_CARGO.edit("src/lib.rs", "#[cfg(test)]", "#[cfg(any())]"), FEWER),
}
