"""Which paths are tests, and which decide how tests run. A gate points out changes to either."""

import re
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "e2e", "testdata", "__snapshots__"}
TEST_NAME = re.compile(r"test[_-].+\.\w+|tests?\.\w+|.+[._-](test|spec)s?\.\w+|.+[a-z]Tests?\.(java|kt|cs|php|swift)")
NOT_CODE = {".md", ".rst", ".txt", ".json", ".yml", ".yaml", ".toml", ".ini", ".cfg"}

CONFIG_NAMES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml pyproject.toml setup.cfg tox.ini tox.toml noxfile.py
    .coveragerc sitecustomize.py
    package.json jest.config.* jest.setup.* setupTests.* vitest.config.* vitest.setup.* vitest.workspace.* vite.config.*
    .mocharc* mocha.opts karma.conf.* playwright.config.* cypress.config.* ava.config.* .nycrc* .c8rc* bunfig.toml
    Cargo.toml nextest.toml .rspec phpunit.xml* pom.xml build.gradle*
    Makefile makefile GNUmakefile justfile Justfile Taskfile.y*ml mise.toml .mise.toml mise.*.toml .envrc
    .gitlab-ci.yml .travis.yml azure-pipelines.yml bitbucket-pipelines.yml Jenkinsfile .pre-commit-config.yaml
""".split()  # noqa: SIM905
CI_FOLDERS = (".github/workflows/", ".github/actions/", ".circleci/", ".buildkite/", ".ci/")


def is_test(path: str) -> bool:
    """`path` is relative to the repository's root, as git prints it."""
    file = PurePosixPath(path)
    named_as_one = TEST_NAME.fullmatch(file.name) is not None and file.suffix not in NOT_CODE
    return named_as_one or not TEST_FOLDERS.isdisjoint(folder.lower() for folder in file.parent.parts)


def is_test_config(path: str) -> bool:
    name = PurePosixPath(path).name
    return path.startswith(CI_FOLDERS) or any(fnmatchcase(name, pattern) for pattern in CONFIG_NAMES)
