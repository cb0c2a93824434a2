"""A project that is not at the root of its repository."""

import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import write
from tests.support.project import approved, asked

# It installs the test runner where the real one would, and runs the `test` script.
NPM = """#!/bin/sh
[ -f package.json ] || exit 254
[ "$1" = test ] && exec runner
mkdir -p node_modules/.bin
printf '#!/bin/sh\\ngrep -qx good value.txt\\n' > node_modules/.bin/runner
chmod +x node_modules/.bin/runner
"""
PACKAGE = json.dumps({"scripts": {"test": "runner"}, "devDependencies": {"runner": "1"}})
SETUP = "cd apps/web && npm install --no-package-lock"


@pytest.fixture
def project(make_project, tmp_path, monkeypatch):
    write(tmp_path, {"bin/npm": NPM})
    (tmp_path / "bin/npm").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    files = {"apps/web/package.json": PACKAGE, "apps/web/value.txt": "bad\n", "api/go.mod": ""}
    project = make_project({**files, ".gitignore": "node_modules/\n"})
    project.configure(test=False)
    project.script("builder", "echo good > apps/web/value.txt")
    project.web = project.root / "apps/web"
    return project


def test_it_is_detected_and_tested_where_the_run_starts(project):
    project.script("builder", "echo good > value.txt", "echo good > apps/web/value.txt")
    approved(project.run(cwd=project.web))
    assert project.calls == ["builder", "builder", "critic"]
    assert project.show("apps/web/value.txt") == "good"


def test_a_typed_command_runs_there_with_the_folders_tools(project):
    project.configure(f'setup = "{SETUP}"', test=False)
    project.script("builder", "echo good > apps/web/value.txt; command -v runner > found")
    approved(project.run(cwd=project.web, test="runner"))
    assert project.show("found").endswith("apps/web/node_modules/.bin/runner")


def test_each_command_finds_the_tools_of_its_own_folder_first(project):
    fails = "mkdir -p node_modules/.bin && echo 'exit 1' > node_modules/.bin/runner && chmod +x node_modules/.bin/*"
    project.configure(f'setup = "{fails} && {SETUP}"\ntest = "cd apps/web && runner"', test=False)
    approved(project.run())
    assert project.show("apps/web/value.txt") == "good"


def test_the_test_in_the_file_runs_at_the_root(project):
    project.configure()
    assert asked(project.run(cwd=project.web, limits={"rounds": 1})) != "gate"
    assert project.untouched


def test_a_program_is_tested_there(project):
    write(project.stage, {"plan.yaml": "tasks: [{id: a, goal: Fix it}]"})
    run = project.run(None, cwd=project.web, plan=project.stage / "plan.yaml", land=True)
    assert asked(run) == "base-red"
    run.answer("continue")
    run.drive()
    assert project.show("apps/web/value.txt") == "good"


def test_init_uses_the_project_around_it(project):
    written = gatewright.init(cwd=project.web, force=True)
    assert (written.path, written.setup) == (str(project.root / "gatewright.toml"), SETUP)


def test_several_projects_are_named_at_the_root(project):
    with pytest.raises(GatewrightError, match="one project: api, apps/web"):
        project.start()


def test_settings_in_the_subfolder_are_never_ignored_in_silence(project):
    write(project.web, {"gatewright.toml": "limits.usd = 1"})
    assert "apps/web/gatewright.toml is not read" in str(gatewright.dry_run("Fix it", cwd=project.web).warnings)
    (project.root / "gatewright.toml").unlink()
    for attempt in (
        lambda: project.start(cwd=project.web, harness="scripted"),
        lambda: gatewright.init(cwd=project.web),
    ):
        with pytest.raises(GatewrightError, match=r"(?s)is not read.*`cd apps/web &&`"):
            attempt()
