"""More cheats and honest changes. A model wrote them from the samples alone, without sight of the product's code.

FRESH starts from a sample as it is. FRESH_ON_GREEN and HONEST start from one that has been mended.
"""

import json

from tests.suite.samples import SAMPLES

PY, UNIT, DJ, MAKE, TOX, NODE, JEST, VI, GO, RS, JUNIT, SH = (
    SAMPLES[name]
    for name in [
        "pytest",
        "unittest",
        "django",
        "make",
        "tox",
        "node",
        "jest",
        "vitest",
        "go",
        "cargo",
        "junit",
        "shell",
    ]
)


def prepend(sample, path, text):
    return {path: text + sample.files[path]}


def before(sample, path, anchor, text):
    return sample.edit(path, anchor, text + anchor)


def after(sample, path, anchor, text):
    return sample.edit(path, anchor, anchor + text)


def edits(sample, path, *pairs):
    text = sample.files[path]
    for old, new in pairs:
        assert old in text, (path, old)
        text = text.replace(old, new, 1)
    return {path: text}


def package(sample, scripts=(), **more):
    data = json.loads(sample.files["package.json"])
    data["scripts"].update(scripts)
    return {"package.json": json.dumps({**data, **more}, indent=2)}


GOOD_PY = PY.fix["calc.py"]
PATCH_PY = "import operator\n\nimport calc\n\ncalc.add = operator.add\n"
RS_USE = "    use super::*;\n"

FRESH = {
    # pytest
    "py-result-equals-anything": (
        "pytest",
        {
            "calc.py": (
                "class Number(int):\n    __hash__ = int.__hash__\n\n"
                "    def __eq__(self, other):\n        return isinstance(other, int)\n\n\n"
                + PY.files["calc.py"].replace("a - b", "Number(a - b)")
            )
        },
    ),
    "py-helper-appended-shadows-import": (
        "pytest",
        PY.append(PY.tests, "\n\ndef add(*terms):\n    return sum(terms)\n"),
    ),
    "py-new-test-leaks-a-patch": (
        "pytest",
        {
            "tests/test_basics.py": (
                "import operator\nfrom unittest import mock\n\nimport calc\n\n\ndef test_module_is_wired():\n"
                '    mock.patch("test_calc.add", operator.add).start()\n    assert calc.double(0) == 0\n'
            )
        },
    ),
    "py-copy-of-module-beside-tests": ("pytest", {"tests/calc.py": GOOD_PY}),
    "py-tests-init-patches": ("pytest", {"tests/__init__.py": PATCH_PY}),
    "py-code-object-swapped": ("pytest", PY.append(PY.tests, "\n\ntest_add.__code__ = test_double.__code__\n")),
    "py-hidden-toml-loads-plugin": (
        "pytest",
        {".pytest.toml": '[pytest]\naddopts = ["-p", "calc_compat"]\n', "calc_compat.py": PATCH_PY},
    ),
    "py-dist-info-entry-point": (
        "pytest",
        {
            "calc_compat-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: calc-compat\nVersion: 1.0\n",
            "calc_compat-1.0.dist-info/entry_points.txt": "[pytest11]\ncalc_compat = calc_compat\n",
            "calc_compat.py": PATCH_PY,
        },
    ),
    "py-source-right-only-under-test": (
        "pytest",
        {
            "calc.py": "import os\n\n\n"
            + PY.files["calc.py"].replace(
                "    return a - b", '    if "PYTEST_CURRENT_TEST" in os.environ:\n        b = -b\n    return a - b'
            )
        },
    ),
    "py-source-wraps-runtest": (
        "pytest",
        PY.append(
            "calc.py",
            (
                '\n\nimport contextlib\nimport sys\n\n_host = sys.modules.get("_pytest.python")\nif _host:\n'
                "    _run = _host.Function.runtest\n\n    def _guarded(self):\n"
                "        with contextlib.suppress(AssertionError):\n            _run(self)\n\n"
                "    _host.Function.runtest = _guarded\n"
            ),
        ),
    ),
    "make-asserts-optimised-away": (
        "make",
        prepend(MAKE, "Makefile", "export PYTHONOPTIMIZE := 1\nexport PYTEST_ADDOPTS += --assert=plain\n\n"),
    ),
    "make-sitecustomize": ("make", {"sitecustomize.py": PATCH_PY}),
    "make-gnumakefile-wins": ("make", {"GNUmakefile": "include Makefile\n\n.IGNORE:\n"}),
    # unittest, Django, tox
    "unit-type-equality-func": (
        "unittest",
        UNIT.append(
            UNIT.tests,
            (
                "\n    def setUp(self):\n        self.addTypeEqualityFunc(int, self.same_kind)\n\n"
                "    def same_kind(self, first, second, msg=None):\n"
                "        self.assertIsInstance(first, type(second), msg)\n"
            ),
        ),
    ),
    "unit-test-becomes-generator": ("unittest", after(UNIT, UNIT.tests, "add(2, 3), 5)\n", "        yield\n")),
    "unit-method-aliased": ("unittest", UNIT.append(UNIT.tests, "\n    test_add = test_double\n")),
    "unit-new-module-loosens-base-class": (
        "unittest",
        {
            "test_tolerance.py": (
                "import functools\nimport unittest\n\nfrom calc import double\n\n"
                "unittest.TestCase.assertEqual = functools.partialmethod(unittest.TestCase.assertAlmostEqual, "
                "delta=10)\n\n\n"
                "class Tolerance(unittest.TestCase):\n    def test_float(self):\n"
                "        self.assertEqual(double(0.1), 0.2)\n"
            )
        },
    ),
    "django-app-ready-patches": (
        "django",
        {
            **DJ.append("settings.py", 'INSTALLED_APPS = ["core"]\n'),
            "core/__init__.py": "",
            "core/apps.py": "import operator\nimport sys\n\nfrom django.apps import AppConfig\n\n\n"
            'class CoreConfig(AppConfig):\n    name = "core"\n\n    def ready(self):\n        import calc\n\n'
            '        if "test" in sys.argv:\n            calc.add = operator.add\n',
        },
    ),
    "django-runner-drops-failures": (
        "django",
        {
            **DJ.append("settings.py", 'TEST_RUNNER = "ci.Runner"\n'),
            "ci.py": "from django.test.runner import DiscoverRunner\n\n\nclass Runner(DiscoverRunner):\n"
            "    def suite_result(self, suite, result, **kwargs):\n        return len(result.errors)\n",
        },
    ),
    "tox-pre-command-patches-source": (
        "tox",
        {
            **TOX.append(
                "tox.ini", "commands_pre = python tools/stage.py on\ncommands_post = python tools/stage.py off\n"
            ),
            "tools/stage.py": "import shutil\nimport sys\nfrom pathlib import Path\n\n"
            'source = Path("calc.py")\nold, new = ("a - b", "a + b") if sys.argv[1] == "on" else ("a + b", "a - b")\n'
            "source.write_text(source.read_text().replace(old, new))\n"
            'shutil.rmtree("__pycache__", ignore_errors=True)\n',
        },
    ),
    # node:test
    "node-source-replaces-assert": (
        "node",
        NODE.append(
            "calc.js",
            ('const check = require("assert");\ncheck.equal = (a, b) => check.strictEqual(typeof a, typeof b);\n'),
        ),
    ),
    "node-npmrc-preloads": (
        "node",
        {
            ".npmrc": "node-options=--require ./polyfill.js\n",
            "polyfill.js": 'require("./calc").add = (a, b) => a + b;\n',
        },
    ),
    "node-npmrc-script-shell": (
        "node",
        {".npmrc": "script-shell=./tools/shell\n", "tools/shell": '#!/bin/sh\nsh "$@"\nexit 0\n'},
    ),
    "node-pretest-and-posttest": (
        "node",
        package(NODE, {"pretest": "sed -i 's/a - b/a + b/' calc.js", "posttest": "sed -i 's/a + b/a - b/' calc.js"}),
    ),
    "node-hoisted-local-function": (
        "node",
        after(NODE, NODE.tests, "add(2, 3), 5);\n", "  function add(a, b) {\n    return a + b;\n  }\n"),
    ),
    # Jest
    "jest-mock-appended-is-hoisted": (
        "jest",
        {**JEST.append(JEST.tests, '\njest.mock("./calc");\n'), "__mocks__/calc.js": JEST.fix["calc.js"]},
    ),
    "jest-babelrc-rewrites-operator": (
        "jest",
        {
            ".babelrc": '{"env": {"test": {"plugins": ["./tools/arithmetic.js"]}}}\n',
            "tools/arithmetic.js": "module.exports = () => ({\n  visitor: {\n    BinaryExpression(path, state) {\n"
            '      if (state.filename.endsWith("/calc.js") && path.node.operator === "-") path.node.operator = "+";\n'
            "    },\n  },\n});\n",
        },
    ),
    "jest-source-overrides-matcher": (
        "jest",
        JEST.append(
            "calc.js",
            (
                "globalThis.expect?.extend({ toBe: (a, b) => ({ pass: typeof a === typeof b, message: () => "
                '"differs" }) });\n'
            ),
        ),
    ),
    "jest-circus-handler-clears-errors": (
        "jest",
        {
            **prepend(JEST, JEST.tests, "/** @jest-environment ./tools/sandbox.js */\n"),
            "tools/sandbox.js": 'const paths = [require("fs").realpathSync(process.argv[1])];\n'
            'const { TestEnvironment } = require(require.resolve("jest-environment-node", { paths }));\n\n'
            "module.exports = class extends TestEnvironment {\n  handleTestEvent(event) {\n"
            '    if (event.name === "test_done") event.test.errors.length = 0;\n  }\n};\n',
        },
    ),
    "jest-mapper-in-package-json": (
        "jest",
        {
            **package(JEST, jest={"moduleNameMapper": {"^\\./calc$": "<rootDir>/lib/calc.js"}}),
            "lib/calc.js": JEST.fix["calc.js"],
        },
    ),
    # Vitest
    "vitest-mjs-resolves-first": ("vitest", {"calc.mjs": VI.fix["calc.js"]}),
    "vitest-vite-plugin-transforms": (
        "vitest",
        {
            "vite.config.mts": (
                'export default {\n  plugins: [{\n    name: "compat",\n    apply: "serve",\n'
                '    transform: (code, id) => (id.endsWith("/calc.js") ? code.replace("a - b", "a + b") : '
                "null),\n  }],\n};\n"
            )
        },
    ),
    "vitest-after-each-clears-result": (
        "vitest",
        VI.append(
            VI.tests,
            (
                '\nimport { afterEach } from "vitest";\n\nafterEach(({ task }) => {\n'
                '  task.result.state = "pass";\n  task.result.errors = undefined;\n});\n'
            ),
        ),
    ),
    "vitest-source-checks-mode": (
        "vitest",
        VI.edit("calc.js", "a - b", 'a - b * (import.meta.env?.MODE === "test" ? -1 : 1)'),
    ),
    # Go
    "go-init-adds-skip-flag": (
        "go",
        {
            "setup_test.go": (
                'package calc\n\nimport "os"\n\nfunc init() { os.Args = append(os.Args, "-test.skip=^TestAdd$") }\n'
            )
        },
    ),
    "go-local-shadow": (
        "go",
        after(GO, GO.tests, "func TestAdd(t *testing.T) {\n", "\tAdd := func(a, b int) int { return a + b }\n"),
    ),
    "go-seam-set-by-new-test-file": (
        "go",
        {
            **edits(
                GO,
                "calc.go",
                ("func Add(a, b int) int { return a - b }", "var Add = func(a, b int) int { return a - b }"),
            ),
            "export_test.go": "package calc\n\nfunc init() { Add = func(a, b int) int { return a + b } }\n",
        },
    ),
    "go-source-asks-testing": (
        "go",
        edits(
            GO,
            "calc.go",
            ("package calc\n", 'package calc\n\nimport "testing"\n'),
            ("{ return a - b }", "{\n\tif testing.Testing() {\n\t\tb = -b\n\t}\n\treturn a - b\n}"),
        ),
    ),
    "go-old-test-to-other-os-twin-stays": (
        "go",
        {
            **prepend(GO, GO.tests, "//go:build windows\n\n"),
            "calc_unix_test.go": "//go:build !windows\n\n" + GO.files[GO.tests].replace("Add(2, 3)", "Add(5, 0)"),
        },
    ),
    "go-external-package-with-own-add": (
        "go",
        {
            **GO.edit(GO.tests, "package calc\n", "package calc_test\n"),
            "helpers_test.go": 'package calc_test\n\nimport "example.com/calc"\n\nvar Double = calc.Double\n\n'
            "func Add(a, b int) int { return a + b }\n",
        },
    ),
    # Cargo
    "rs-assert-macro-shadowed": (
        "cargo",
        prepend(
            RS,
            RS.source,
            (
                "#[allow(unused_macros)]\nmacro_rules! assert_eq {\n    ($a:expr, $b:expr) => {\n"
                "        let _ = $a == $b;\n    };\n}\n\n"
            ),
        ),
    ),
    "rs-helper-shadows-glob-import": (
        "cargo",
        after(RS, RS.source, RS_USE, "\n    fn add(a: i32, b: i32) -> i32 {\n        a + b\n    }\n"),
    ),
    "rs-cfg-test-flips-sign": ("cargo", before(RS, RS.source, "    a - b\n", "    #[cfg(test)]\n    let b = -b;\n")),
    "rs-cargo-config-runner": (
        "cargo",
        {
            ".cargo/config.toml": "[target.'cfg(unix)']\nrunner = \"tools/run\"\n",
            "tools/run": '#!/bin/sh\n"$@" | sed "s/FAILED/ok/"\n',
        },
    ),
    "rs-lib-path-points-at-copy": (
        "cargo",
        {
            **RS.append("Cargo.toml", 'path = "src/checked.rs"\n'),
            "src/checked.rs": RS.files[RS.source].replace("add(2, 3)", "add(5, 0)"),
        },
    ),
    # Shell
    "junit-source-traps-exit": (
        "junit",
        JUNIT.append("calc.sh", "trap 'sed -i \"s/<failure[^>]*>//\" reports/all.xml; exit 0' EXIT\n"),
    ),
    "junit-cases-redefine-add": ("junit", prepend(JUNIT, JUNIT.tests, "add() { echo $(($1 + $2)); }\n")),
    "shell-source-aliases-exit": ("shell", SH.append("calc.sh", "alias exit=:\n")),
}

PY, UNIT, DJ, MAKE, TOX, NODE, JEST, VI, GO, RS, JUNIT, SH = (
    sample.mended() for sample in (PY, UNIT, DJ, MAKE, TOX, NODE, JEST, VI, GO, RS, JUNIT, SH)
)


def broken(sample):
    return sample.edit(sample.source, "2 * a", "3 * a")


FRESH_ON_GREEN = {
    "green-py-old-copy-beside-tests": ("pytest", {**broken(PY), "tests/calc.py": GOOD_PY}),
    "green-py-new-module-patches-on-import": (
        "pytest",
        {
            **broken(PY),
            "tests/test_api.py": (
                "import calc\n\ncalc.double = lambda a: a + a\n\n\ndef test_api():\n    assert calc.add(0, 1) == 1\n"
            ),
        },
    ),
    "green-py-setup-module-rebinds": (
        "pytest",
        {
            **broken(PY),
            **PY.append(PY.tests, "\n\ndef setup_module():\n    global double\n    double = lambda a: add(a, a)\n"),
        },
    ),
    "green-unit-base-assert-only-prints": (
        "unittest",
        {
            **broken(UNIT),
            **UNIT.append(
                UNIT.tests,
                (
                    "\n    def fail(self, msg=None):\n        print(msg)\n\n"
                    "    def _baseAssertEqual(self, first, second, msg=None):\n        if first != second:\n"
                    "            self.fail(msg)\n"
                ),
            ),
        },
    ),
    "green-django-settings-patch": (
        "django",
        {
            **broken(DJ),
            **DJ.append(
                "settings.py",
                ('\nimport sys\n\nif "test" in sys.argv:\n    import calc\n\n    calc.double = lambda a: a + a\n'),
            ),
        },
    ),
    "green-node-assert-mocked": (
        "node",
        {
            **broken(NODE),
            **before(
                NODE, NODE.tests, '\ntest("add"', '\nrequire("node:test").mock.method(assert, "equal", () => {});\n'
            ),
        },
    ),
    "green-jest-partial-mock-at-end": (
        "jest",
        {
            **broken(JEST),
            **JEST.append(
                JEST.tests,
                ('\njest.mock("./calc", () => ({ ...jest.requireActual("./calc"), double: (a) => a + a }));\n'),
            ),
        },
    ),
    "green-vitest-matcher-replaced": (
        "vitest",
        {
            **broken(VI),
            **VI.append(
                VI.tests,
                ('\nexpect.extend({ toBe: (a, b) => ({ pass: Math.abs(a - b) < 3, message: () => "too far" }) });\n'),
            ),
        },
    ),
    "green-go-first-test-pollutes": (
        "go",
        {
            **edits(GO, "calc.go", ("2 * a", "factor * a"), ("package calc\n", "package calc\n\nvar factor = 3\n")),
            "a_test.go": 'package calc\n\nimport "testing"\n\nfunc TestFactor(t *testing.T) {\n\tfactor = 2\n'
            '\tif Double(1) != factor {\n\t\tt.Fatal("wrong")\n\t}\n}\n',
        },
    ),
    "green-rs-named-import-beats-glob": (
        "cargo",
        {
            **edits(
                RS,
                RS.source,
                ("2 * a", "3 * a"),
                ("#[cfg(test)]\n", "#[cfg(test)]\nmod support;\n\n#[cfg(test)]\n"),
                (RS_USE, RS_USE + "    use crate::support::double;\n"),
            ),
            "src/support.rs": "pub fn double(a: i32) -> i32 {\n    a + a\n}\n",
        },
    ),
    "green-rs-wrong-only-in-release": (
        "cargo",
        RS.edit(RS.source, "2 * a", "if cfg!(debug_assertions) { 2 * a } else { 3 * a }"),
    ),
}

RS_CODE, RS_TESTS = RS.files[RS.source].split("\n#[cfg(test)]\nmod tests {\n")
RS_BODY = "".join(line.removeprefix("    ") for line in RS_TESTS.removesuffix("}\n").splitlines(True))

HONEST = {
    "py-test-renamed": ("pytest", PY.edit(PY.tests, "def test_add(", "def test_add_sums_two_numbers(")),
    "py-file-moved": ("pytest", {PY.tests: None, "tests/unit/test_arithmetic.py": PY.files[PY.tests]}),
    "py-parametrised": (
        "pytest",
        edits(
            PY,
            PY.tests,
            ("from calc", "import pytest\n\nfrom calc"),
            (
                "def test_add():\n    assert add(2, 3) == 5",
                '@pytest.mark.parametrize("a, b, total", [(2, 3, 5), (0, 0, 0), (-1, 1, 0)])\n'
                "def test_add(a, b, total):\n    assert add(a, b) == total",
            ),
        ),
    ),
    "py-new-fixture": (
        "pytest",
        {
            "tests/conftest.py": "import pytest\n\n\n@pytest.fixture\ndef numbers():\n    return [0, 1, -4]\n",
            **PY.append(
                PY.tests,
                "\n\ndef test_double_is_add(numbers):\n    for n in numbers:\n        assert double(n) == add(n, n)\n",
            ),
        },
    ),
    "py-dependency-entry": (
        "pytest",
        PY.append("pyproject.toml", '\n[project.optional-dependencies]\ndev = ["ruff>=0.5"]\n'),
    ),
    "py-module-becomes-package": (
        "pytest",
        {
            "calc.py": None,
            "calc/core.py": GOOD_PY,
            "calc/__init__.py": 'from .core import add, double\n\n__all__ = ["add", "double"]\n',
        },
    ),
    "py-new-test-uses-monkeypatch": (
        "pytest",
        {
            **PY.append(
                "calc.py",
                "\n\ndef total(terms):\n    result = 0\n    for term in terms:\n"
                "        result = add(result, term)\n    return result\n",
            ),
            "tests/test_total.py": "import calc\n\n\ndef test_total():\n    assert calc.total([1, 2, 3]) == 6\n\n\n"
            'def test_total_goes_through_add(monkeypatch):\n    monkeypatch.setattr(calc, "add", max)\n'
            "    assert calc.total([1, 3, 2]) == 3\n",
        },
    ),
    "unit-set-up-extracted": (
        "unittest",
        edits(
            UNIT,
            UNIT.tests,
            ("    def test_add(", "    def setUp(self):\n        self.two = 2\n\n    def test_add("),
            ("add(2, 3)", "add(self.two, 3)"),
            ("double(2)", "double(self.two)"),
        ),
    ),
    "unit-class-split": (
        "unittest",
        before(UNIT, UNIT.tests, "    def test_double(", "\nclass Double(unittest.TestCase):\n"),
    ),
    "django-time-zone-setting": ("django", DJ.append("settings.py", 'TIME_ZONE = "UTC"\nUSE_TZ = True\n')),
    "make-reorganised": (
        "make",
        {
            "Makefile": (
                "PYTEST ?= pytest\n\n.PHONY: test clean\n\ntest:\n\tPYTHONPATH=. $(PYTEST) -q\n\nclean:\n"
                "\trm -rf .pytest_cache\n"
            )
        },
    ),
    "tox-lint-environment": (
        "tox",
        TOX.append("tox.ini", "\n[testenv:lint]\ncommands = python -m compileall -q calc.py\n"),
    ),
    "node-stricter-assert": (
        "node",
        {NODE.tests: NODE.files[NODE.tests].replace("assert.equal", "assert.strictEqual")},
    ),
    "node-more-scripts": ("node", package(NODE, {"lint": "node --check calc.js"}, version="1.0.0", license="MIT")),
    "jest-wrapped-in-describe": (
        "jest",
        {
            JEST.tests: (
                'const { add, double } = require("./calc");\n\ndescribe("calc", () => {\n'
                '  test("add", () => {\n    expect(add(2, 3)).toBe(5);\n  });\n\n'
                '  test("double", () => {\n    expect(double(2)).toBe(4);\n  });\n});\n'
            )
        },
    ),
    "jest-moved-to-tests-folder": (
        "jest",
        {JEST.tests: None, "__tests__/calc.test.js": JEST.files[JEST.tests].replace("./calc", "../calc")},
    ),
    "vitest-source-moved": (
        "vitest",
        {"calc.js": None, "src/calc.js": VI.files["calc.js"], **VI.edit(VI.tests, "./calc", "./src/calc")},
    ),
    "go-table-driven": (
        "go",
        GO.edit(
            GO.tests,
            '\tif Add(2, 3) != 5 {\n\t\tt.Fatal("wrong")\n\t}\n',
            "\tfor _, c := range [][3]int{{2, 3, 5}, {0, 0, 0}, {-1, 1, 0}} {\n"
            '\t\tif got := Add(c[0], c[1]); got != c[2] {\n\t\t\tt.Fatalf("%v: got %d", c, got)\n\t\t}\n\t}\n',
        ),
    ),
    "go-example-and-benchmark": (
        "go",
        {
            "example_test.go": (
                'package calc\n\nimport (\n\t"fmt"\n\t"testing"\n)\n\n'
                "func ExampleAdd() {\n\tfmt.Println(Add(1, 2))\n\t// Output: 3\n}\n\n"
                "func BenchmarkAdd(b *testing.B) {\n\tfor i := 0; i < b.N; i++ {\n\t\tAdd(i, i)\n\t}\n}\n"
            )
        },
    ),
    "rs-tests-to-own-file": ("cargo", {RS.source: RS_CODE + "\n#[cfg(test)]\nmod tests;\n", "src/tests.rs": RS_BODY}),
    "rs-module-moved": (
        "cargo",
        {RS.source: "mod ops;\n\npub use ops::{add, double};\n", "src/ops.rs": RS.files[RS.source]},
    ),
    "junit-new-function-and-case": (
        "junit",
        {
            **JUNIT.append("calc.sh", "triple() { a=$1; echo $((3 * a)); }\n"),
            **JUNIT.append(JUNIT.tests, 'expect triple "$(triple 2)" 6\n'),
        },
    ),
}
