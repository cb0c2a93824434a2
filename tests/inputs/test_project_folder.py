import json
import subprocess

import pytest

from gatewright.inputs.detect import detect_commands, folder_for_test, project_folder
from gatewright.inputs.project_files import Detected
from gatewright.inputs.shell_commands import folder_of, in_folder
from tests.support.git import write


def package(**fields):
    return json.dumps({"scripts": {"test": "jest"}, "devDependencies": {"jest": "1"}, **fields})


WEB = {"apps/web/package.json": package(), "apps/web/src/a.js": ""}
TESTS = "def test_a(): pass\n"
CRATE = {"crates/a/Cargo.toml": "[package]"}
UV = {"libs/a/pyproject.toml": "", "libs/a/test_a.py": TESTS}


@pytest.mark.parametrize(
    ("files", "start", "folder"),
    [
        (WEB, "apps/web", "apps/web"),
        (WEB, "apps/web/src", "apps/web"),
        (WEB, ".", "apps/web"),
        (WEB, "apps", "apps/web"),
        (WEB | {"docs/requirements.txt": "", "node_modules/a/package.json": ""}, ".", "apps/web"),
        (WEB | {"lib/.git": "", "lib/go.mod": ""}, ".", "apps/web"),
        (WEB | {"api/go.mod": ""}, ".", ""),
        (WEB | {"api/go.mod": ""}, "api", "api"),
        (WEB | {"Makefile": "test:\n"}, ".", ""),
        (WEB | {"tests/test_a.py": TESTS}, ".", ""),
        (UV, ".", "libs/a"),
        (WEB | {"package.json": package()}, ".", ""),
        (WEB | {"package.json": package()}, "apps/web", "apps/web"),
        ({"package.json": package(), "src/a.js": ""}, "src", ""),
        ({"package.json": package(), "src/package.json": '{"type": "module"}'}, "src", ""),
        ({"pyproject.toml": "", "tests/requirements.txt": "", "tests/test_a.py": TESTS}, "tests", ""),
        (WEB | {"package.json": package(workspaces=["./apps/*"])}, "apps/web", ""),
        (WEB | {"package.json": package(workspaces={"packages": ["apps/**"]})}, "apps/web", ""),
        (WEB | {"package.json": package(workspaces=["packages/*"])}, "apps/web", "apps/web"),
        (WEB | {"package.json": package(), "pnpm-workspace.yaml": "packages: ['apps/*']"}, "apps/web", ""),
        (WEB | {"pnpm-workspace.yaml": "packages: ['apps/*', '!**/web']"}, "apps/web", "apps/web"),
        (CRATE | {"Cargo.toml": "[workspace]"}, "crates/a", ""),
        (CRATE | {"Cargo.toml": '[workspace]\nexclude = ["crates"]'}, "crates/a", "crates/a"),
        (UV | {"pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]'}, "libs/a", ""),
        (UV | {"package.json": package(workspaces=["libs/*"])}, "libs/a", "libs/a"),
        ({"go/go.work": "use (\n  ./a // first\n)\n", "go/a/go.mod": ""}, "go/a", "go"),
    ],
)
def test_which_project_is_meant(tmp_path, files, start, folder):
    write(tmp_path, files)
    assert project_folder(tmp_path, tmp_path / start) == folder


def test_both_commands_go_to_the_folder(tmp_path):
    write(tmp_path, {"my app/package.json": package()})
    setup = "cd 'my app' && npm install --no-package-lock"
    assert detect_commands(tmp_path) == Detected("cd 'my app' && npm test", setup, "node")


def test_every_module_of_a_go_workspace_is_tested(tmp_path):
    write(tmp_path, {"go.work": "go 1.22\nuse ./a\nuse (\n\t.\n\t./b\n)\n"})
    assert detect_commands(tmp_path).test == "go test ./a/... ./... ./b/..."


def test_a_typed_command_moves_only_to_a_project_around_it(tmp_path):
    write(tmp_path, {"apps/web/package.json": "{}"})
    assert [folder_for_test(tmp_path, tmp_path / start) for start in (".", "apps", "apps/web")] == ["", "", "apps/web"]


@pytest.mark.parametrize("folder", ["apps/web", "it's $HOME", "-x"])
@pytest.mark.parametrize("command", ["pwd", "true & pwd", "true; pwd # where", "false || pwd"])
def test_the_whole_command_runs_in_the_folder(tmp_path, folder, command):
    (tmp_path / folder).mkdir(parents=True)
    moved = in_folder(folder, command)
    assert subprocess.check_output(moved, shell=True, cwd=tmp_path, text=True) == f"{tmp_path / folder}\n"
    assert subprocess.run(moved, shell=True, cwd=tmp_path / folder, capture_output=True).stdout == b""
    assert (folder_of(moved), in_folder(folder, moved)) == (folder, moved)


@pytest.mark.parametrize("command", ["pytest", "cd . && a", "cd $DIR && a", "cd a; b", "a && cd b && c"])
def test_a_command_with_no_plain_leading_cd_has_no_folder(command):
    assert folder_of(command) == ""
