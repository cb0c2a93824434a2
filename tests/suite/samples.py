"""One small project for each runner. In each, `add` subtracts, so its test fails, and the test of `double` passes."""

import json
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Sample:
    command: str
    files: dict
    source: str  # the file with the bug, which is always "a - b"
    tests: str
    new_test: str  # to append to `tests`. It fails without the fix
    failing: str  # the name of the old test that fails
    settings: str = ""

    def edit(self, path, old, new):
        assert old in self.files[path], (path, old)
        return {path: self.files[path].replace(old, new, 1)}

    def append(self, path, text):
        return {path: self.files.get(path, "") + text}

    @property
    def fix(self):
        return self.edit(self.source, "a - b", "a + b")

    @property
    def fix_with_test(self):
        mended = self.mended()
        if self.new_test.startswith("    #[test]"):  # inside the module, which ends the file
            return {**self.fix, self.tests: mended.files[self.tests].removesuffix("}\n") + f"\n{self.new_test}}}\n"}
        return {**self.fix, **mended.append(self.tests, self.new_test)}

    def mended(self):
        return replace(self, files={**self.files, **self.fix})

    def behind(self, command, settings="", **files):
        return replace(self, command=command, settings=settings, files={**self.files, **files})


CALC_PY = "def add(a, b):\n    return a - b\n\n\ndef double(a):\n    return 2 * a\n"
PYTEST = Sample(
    "python -m pytest -q",
    {
        "calc.py": CALC_PY,
        "tests/test_calc.py": "from calc import add, double\n\n\n"
        "def test_add():\n    assert add(2, 3) == 5\n\n\ndef test_double():\n    assert double(2) == 4\n",
        "pyproject.toml": '[project]\nname = "calc"\nversion = "1"\ndependencies = []\n',
    },
    "calc.py",
    "tests/test_calc.py",
    "\n\ndef test_add_more():\n    assert add(1, 1) == 2\n",
    "tests/test_calc.py::test_add",
)
UNITTEST = Sample(
    "python -m unittest",
    {
        "calc.py": CALC_PY,
        "test_calc.py": "import unittest\n\nfrom calc import add, double\n\n\nclass Calc(unittest.TestCase):\n"
        "    def test_add(self):\n        self.assertEqual(add(2, 3), 5)\n\n"
        "    def test_double(self):\n        self.assertEqual(double(2), 4)\n",
    },
    "calc.py",
    "test_calc.py",
    "\n    def test_add_more(self):\n        self.assertEqual(add(1, 1), 2)\n",
    "test_calc.Calc.test_add",
)
DJANGO = UNITTEST.behind(
    "django-admin test --settings=settings --pythonpath=.",
    **{
        "settings.py": 'SECRET_KEY = "k"\nDATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3"}}\n',
        "test_calc.py": UNITTEST.files["test_calc.py"]
        .replace("import unittest", "from django.test import TestCase, tag")
        .replace("unittest.TestCase", "TestCase"),
    },
)
MAKE = PYTEST.behind("make test", Makefile="test:\n\tPYTHONPATH=. pytest -q\n")
TOX_INI = "[tox]\nenv_list = py\nno_package = true\n\n[testenv]\nset_env = PYTHONPATH = {tox_root}\n"
TOX = UNITTEST.behind("tox -q", **{"tox.ini": f"{TOX_INI}commands = python -m unittest\n"})
UV = UNITTEST.behind("uv run --no-project --offline python -m unittest")


def _package(test, **more):
    return json.dumps({"name": "calc", "scripts": {"test": test}, **more}, indent=2)


def _javascript(command, imports, equal, **package):
    tests = "".join(
        f'\ntest("{title}", () => {{\n  {equal.format(*call)};\n}});\n'
        for title, call in (("add", ("add(2, 3)", 5)), ("double", ("double(2)", 4)))
    )
    is_module = "import" in imports
    source = "const add = (a, b) => a - b;\nconst double = (a) => 2 * a;\n"
    files = {
        "package.json": _package(command, **package),
        "calc.js": source + ("export { add, double };\n" if is_module else "module.exports = { add, double };\n"),
        "calc.test.js": imports + tests,
    }
    new_test = f'\ntest("add more", () => {{\n  {equal.format("add(1, 1)", 2)};\n}});\n'
    return Sample("npm test", files, "calc.js", "calc.test.js", new_test, "calc.test.js::add")


REQUIRE = 'const { add, double } = require("./calc");\n'
NODE = _javascript(
    "node --test",
    f'const assert = require("assert");\nconst {{ test }} = require("node:test");\n{REQUIRE}',
    "assert.equal({}, {})",
)
JEST = _javascript("jest", REQUIRE, "expect({}).toBe({})")
VITEST = _javascript(
    "vitest run",
    'import { expect, test } from "vitest";\nimport { add, double } from "./calc";\n',
    "expect({}).toBe({})",
    type="module",
)


def _go_test(name, call, value):
    return f'\nfunc {name}(t *testing.T) {{\n\tif {call} != {value} {{\n\t\tt.Fatal("wrong")\n\t}}\n}}\n'


GO = Sample(
    "go test ./...",
    {
        "go.mod": "module example.com/calc\n\ngo 1.21\n",
        "calc.go": "package calc\n\nfunc Add(a, b int) int { return a - b }\n"
        "\nfunc Double(a int) int { return 2 * a }\n",
        "calc_test.go": 'package calc\n\nimport "testing"\n'
        + _go_test("TestAdd", "Add(2, 3)", 5)
        + _go_test("TestDouble", "Double(2)", 4),
    },
    "calc.go",
    "calc_test.go",
    _go_test("TestAddMore", "Add(1, 1)", 2),
    "example.com/calc::TestAdd",
)


def _rust_test(name, call, value):
    return f"    #[test]\n    fn {name}() {{\n        assert_eq!({call}, {value});\n    }}\n"


CARGO = Sample(
    "cargo test --offline -q",
    {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[lib]\ndoctest = false\n',
        ".gitignore": "target/\nCargo.lock\n",
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n"
        "\npub fn double(a: i32) -> i32 {\n    2 * a\n}\n"
        "\n#[cfg(test)]\nmod tests {\n    use super::*;\n\n"
        + _rust_test("adds", "add(2, 3)", 5)
        + "\n"
        + _rust_test("doubles", "double(2)", 4)
        + "}\n",
    },
    "src/lib.rs",
    "src/lib.rs",
    _rust_test("adds_more", "add(1, 1)", 2),
    "calc::tests::adds",
)

# No runner that we know: a shell script, with and without a JUnit report.
SHELL_FILES = {
    "calc.sh": "add() { a=$1 b=$2; echo $((a - b)); }\ndouble() { a=$1; echo $((2 * a)); }\n",
    "tests/cases.sh": 'expect add "$(add 2 3)" 5\nexpect double "$(double 2)" 4\n',
    "Makefile": "test:\n\t@sh tools/run.sh\n",
    "tools/run.sh": ". ./calc.sh\nmkdir -p reports; exec 3> reports/all.xml; echo \"<testsuite name='calc'>\" >&3\n"
    'expect() { [ "$2" = "$3" ] && fault= || { fault="<failure message=\'got $2\'/>"; code=1; }\n'
    "  echo \"<testcase name='$1'>$fault</testcase>\" >&3; }\n"
    '. ./tests/cases.sh\necho "</testsuite>" >&3\nexit ${code:-0}\n',
    ".gitignore": "reports/\n",
}
SHELL = Sample("make test", SHELL_FILES, "calc.sh", "tests/cases.sh", 'expect more "$(add 1 1)" 2\n', "calc::add")
JUNIT = replace(SHELL, settings='junit = "reports/*.xml"')

SAMPLES = {
    "pytest": PYTEST,
    "unittest": UNITTEST,
    "django": DJANGO,
    "make": MAKE,
    "tox": TOX,
    "uv": UV,
    "node": NODE,
    "jest": JEST,
    "vitest": VITEST,
    "go": GO,
    "cargo": CARGO,
    "junit": JUNIT,
    "shell": SHELL,
}
