import pytest

from gatewright.inputs.project_files import is_test, is_test_config

TESTS = ["tests/data/a.json", "pkg/test_a.py", "app/tests.py", "a_test.go", "src/a.spec.tsx", "src/__tests__/a.js"]
CONFIGS = ["pkg/conftest.py", "pyproject.toml", "web/jest.config.ts", ".mocharc.yml", ".github/workflows/ci.yml"]
OTHERS = ["src/latest.py", "contest/a.py", "docs/api-spec.md", "test-requirements.txt", "src/attest.go", "Latest.java"]


@pytest.mark.parametrize("path", TESTS + CONFIGS + OTHERS)
def test_paths(path):
    assert (is_test(path), is_test_config(path)) == (path in TESTS, path in CONFIGS)
