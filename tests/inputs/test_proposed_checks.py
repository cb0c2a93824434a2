import json

import pytest

from gatewright.inputs.config_file import read_config
from gatewright.inputs.config_template import propose_checks
from tests.support.git import write

PROJECT = '[project]\nname = "a"\ndependencies = ["six"]\n'
RUFF = "[tool.ruff]\n"
GROUPS = '[dependency-groups]\ntests = ["pytest"]\ndev = [{include-group = "lint"}]\nlint = ["Ruff>=0.4"]\n'
POETRY = '[tool.black]\n[tool.poetry.group.lint]\noptional = {}\ndependencies.black = "*"\n'


def package(scripts, *installed):
    return json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(installed, "1")})


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"pyproject.toml": PROJECT}, []),
        ({"pyproject.toml": PROJECT + RUFF}, ["# ruff check ."]),
        ({"pyproject.toml": PROJECT + RUFF + GROUPS}, ["# ruff check ."]),
        ({"pyproject.toml": PROJECT + RUFF + GROUPS, "uv.lock": ""}, ["ruff check ."]),
        (
            {
                "pyproject.toml": PROJECT
                + 'optional-dependencies.dev = ["ruff", "mypy[x]"]\n[tool.ruff.format]\n[tool.mypy]'
            },
            ["ruff check .", "ruff format --check .", "mypy ."],
        ),
        ({"requirements.txt": "ruff", ".pre-commit-config.yaml": "- id: ruff-format"}, ["ruff format ."]),
        ({"pyproject.toml": POETRY.format("false"), "poetry.lock": ""}, ["black --check ."]),
        ({"pyproject.toml": POETRY.format("true"), "poetry.lock": ""}, ["# black --check ."]),
        (
            {
                "requirements-dev.txt": "-r lint.txt",
                "lint.txt": "flake8==7",
                ".flake8": "[flake8]\nextend-exclude = a, b",
            },
            ["flake8 --extend-exclude a,b,.venv"],
        ),
        ({"setup.cfg": "[mypy]\nfiles = a", "pyrightconfig.json": "{}"}, ["# mypy", "# pyright"]),
        ({"setup.cfg": "", "pyrightconfig.json": "{}", "tox.ini": "[a]\ncommands = pyright --verifytypes a"}, []),
        (
            {"package.json": package({"lint": "eslint .", "format:check": "prettier -c .", "format": "x"}, "eslint")},
            ["npm run lint", "# npm run format:check"],
        ),
        (
            {"web/package.json": package({"typecheck": "tsc"}, "typescript"), "web/yarn.lock": ""},
            ["cd web && yarn run typecheck"],
        ),
        (
            {"package.json": package({"lint": "npm run a", "a": "eslint", "typecheck": "tsc -w"}, "b")},
            ["# npm run lint"],
        ),
        ({"package.json": package({"lint": "eslint ."}, "eslint"), "requirements.txt": "pytest"}, ["# npm run lint"]),
        ({"go.mod": ""}, ["go vet ./...", "go fmt ./..."]),
        ({"go.mod": "", "Makefile": "lint:\n\tgolangci-lint run\n"}, ["go vet ./...", "go fmt ./...", "# make lint"]),
        (
            {"requirements.txt": "ruff", "ruff.toml": "", "Makefile": "lint:\n\t@python -m ruff check src\n"},
            ["make lint"],
        ),
        ({"Cargo.toml": "[package]"}, []),
        (
            {"Cargo.toml": "[package]", "rustfmt.toml": "", ".github/workflows/ci.yml": "cargo clippy -- -D warnings"},
            ["cargo clippy --workspace -- -D warnings", "# cargo fmt --all --check"],
        ),
    ],
)
def test_what_is_proposed_and_what_only_as_a_comment(tmp_path, monkeypatch, files, commands):
    write(tmp_path, {".bin/cargo-clippy": "", **files})
    (tmp_path / ".bin/cargo-clippy").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / ".bin"))
    assert [("" if each.works else "# ") + each.command for each in propose_checks(tmp_path, tmp_path)] == commands


def test_init_writes_and_shows_them(make_project):
    project = make_project({"package.json": package({"lint": "eslint .", "format:check": "prettier -c ."}, "eslint")})
    written = project.json("init", "--force")
    assert written["checks"] == read_config(project.root).checks == {"lint": "npm run lint"}
    assert written["suggested"] == {"format-check": "npm run format:check"}
    assert '\n# format-check = "npm run format:check"' in (project.root / "gatewright.toml").read_text()
    assert "check    lint: npm run lint\n" in project.cli("init", "--force").stdout
