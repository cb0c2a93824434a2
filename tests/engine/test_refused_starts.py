"""What is refused, or warned of, before anything is paid for."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import commit
from tests.support.project import approved

HUGE = "é" * 2_500_000


def package(version, **fields):
    return json.dumps({"dependencies": {"lib": version}, **fields})


@pytest.mark.parametrize(
    ("files", "test"),
    [
        ({"package.json": package("file:../lib")}, "npm test"),
        ({"web/package.json": package("link:../../lib")}, "cd web && pnpm test"),
        ({"package.json": '{"workspaces": ["a"]}', "a/package.json": package("../../lib")}, "npm test"),
        ({"Cargo.toml": '[target.x.dependencies]\nlib = { path = "../lib" }'}, "cargo test"),
        ({"pyproject.toml": '[tool.uv.sources]\nlib = [{ path = "../lib" }]'}, "uv run pytest"),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nlib.path = "../lib"'}, "poetry run pytest"),
        ({"requirements/dev.txt": "six\n-e ../lib[x]  # ours\n"}, "pip install -r requirements/dev.txt"),
        ({"go.mod": "replace (\n\ta/lib v1.0.0 => ../lib\n)"}, "go test ./..."),
        ({"go.work": "use (\n\t.\n\t../lib\n)"}, "go test ./..."),
    ],
)
def test_a_dependency_outside_the_repository_is_named(make_project, files, test):
    project = make_project(files)
    with pytest.raises(GatewrightError, match=r"depends on (\.\./)+lib, which is outside"):
        project.start(test=test)
    assert gatewright.runs(cwd=project.root) == []


def test_dependencies_inside_the_repository_land(make_project):
    files = {"web/package.json": package("file:../lib"), "web/go.mod": "replace a => ../lib // => ../../old"}
    project = make_project(files | {"tests/fixtures/package.json": package("file:../../../lib")})
    test = f"(cd web && echo npm go) && {project.test_command}"
    assert "outside" not in str(gatewright.dry_run("Fix it", cwd=project.root, test=test).warnings)
    approved(project.run(test=test))
    assert project.show("value.txt") == "good"


def test_a_dependency_that_no_command_is_known_to_need_is_a_warning(make_project):
    project = make_project({"package.json": package("file:../lib")})
    assert "depends on ../lib" in str(gatewright.dry_run("Fix it", cwd=project.root).warnings)
    project.configure('setup = "git clone https://example.com/lib ../lib && npm ci"')
    assert "../lib" not in str(gatewright.dry_run("Fix it", cwd=project.root).warnings)


def test_an_unlocked_git_crypt_repository_is_named(project):
    commit(project.root, {".gitattributes": "secret filter=git-crypt\n"})
    project.git("config", "filter.git-crypt.smudge", "git-crypt smudge")
    with pytest.raises(GatewrightError, match="unlocked with git-crypt"):
        project.start()
    assert gatewright.runs(cwd=project.root) == [] and project.git("branch", "--list", "gatewright/*") == ""


@pytest.mark.parametrize("option", ["goal", "test", "slots", "allow", "name"])
def test_text_has_the_limit_of_files(project, option):
    with pytest.raises(GatewrightError, match="is larger than 4 MB"):
        project.start(**{option: {"task": HUGE} if option == "slots" else HUGE})
    assert gatewright.runs(cwd=project.root) == []


def test_a_pasted_test_command_is_checked_as_one_in_the_file_is(project):
    with pytest.raises(GatewrightError, match=r"--test holds the invisible character U\+00A0"):
        project.start(test="make\xa0test")
