"""Detected set-ups with the real npm, in the sandbox."""

import json
import subprocess

import pytest

from tests.support.git import commit, git
from tests.support.project import approved, asked
from tests.support.readying import Checks

pytestmark = pytest.mark.setups

WORKSPACE = {
    "package.json": json.dumps(
        {
            "workspaces": ["packages/*"],
            "dependencies": {"plain": "1", "generator": "1"},
            "scripts": {"test": "node test.js", "postinstall": "echo root >> scripts.log"},
        }
    ),
    "packages/lib/package.json": json.dumps(
        {
            "name": "lib",
            "version": "1.0.0",
            "main": "dist/index.js",
            "bin": {"lib": "dist/index.js"},
            "scripts": {"prepare": "mkdir -p dist && cp src/* dist && echo lib >> ../../scripts.log"},
        }
    ),
    "packages/lib/src/index.js": "exports.two = 2\n",
    "test.js": "require('assert').equal(require('lib').two, 2)\n",
    "schema.txt": "first\n",
    ".gitignore": "node_modules\ndist\n*.log\n",
}
WHEN_INSTALLED = "stat -c %z node_modules/plain/index.js"
# Every file with its kind, mode and link, and then every file's content.
LISTING = (
    "find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort && "
    "find . -name .git -prune -o -type f ! -name .package-lock.json -print | sort | xargs sha256sum"
)


def lock(folder):
    command = ["npm", "install", "--package-lock-only", "--ignore-scripts", "--script-shell=true"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def fresh_listing(checks, root, clone):
    git(root, "clone", root, clone)
    command = f"({checks.context.spec.config.setup}) > /dev/null && {LISTING}"
    return subprocess.run(command, shell=True, cwd=clone, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def npm_project(make_project, registry):
    """`generator` copies a file of the project's when it is installed, and links to its program as esbuild does."""

    def make(locked=True, folder="."):
        registry.add_npm_package("plain", {"index.js": "original\n"}, bin={"plain": "index.js"})
        registry.add_npm_package("program", {"program": "binary\n"})
        script = {"postinstall": "cp ../../schema.txt generated && ln ../program/program program"}
        registry.add_npm_package("generator", {}, scripts=script, optionalDependencies={"program": "1"})
        project = make_project({f"{folder}/{name}": text for name, text in WORKSPACE.items()})
        setup = "" if folder == "." else f'setup = "cd {folder} && npm ci"\ntest = "true"'
        project.configure(f'sandbox = "required"\nwritable = ["{project.stage}"]\n{setup}', test=False)
        if locked:
            lock(project.root / folder)
        project.git("add", "--all")
        project.git("commit", "-m", "Configure")
        return project

    return make


def test_a_change_that_breaks_a_library_built_by_prepare_does_not_land(npm_project):
    project = npm_project()
    landed = approved(project.run()).landed
    assert landed == project.tip()

    project.script("builder", "git mv packages/lib/src/index.js packages/lib/src/main.js")
    second = project.run(name="second", limits={"rounds": 1})

    assert asked(second) != "gate" and project.tip() == landed
    assert "Cannot find module" in "".join(log.read_text() for log in project.root.glob(".git/**/second/*/log"))


@pytest.mark.parametrize(("locked", "folder"), [(True, "."), (False, "."), (True, "apps/web")])
def test_reused_packages_leave_the_files_of_a_fresh_clone(npm_project, tmp_path, locked, folder):
    project = npm_project(locked, folder)
    checks = Checks(project.root)
    litter = "mkdir node_modules/undeclared node_modules/plain/.cache packages/lib/node_modules"
    installed = checks.printed(project.tip(), f"cd {folder} && {litter} && {WHEN_INSTALLED}")
    second = commit(project.root, {f"{folder}/schema.txt": "second\n", f"{folder}/packages/lib/src/more.js": ""})

    assert checks.printed(second, f"cd {folder} && {WHEN_INSTALLED}") == installed

    assert checks.run(LISTING).stdout == fresh_listing(checks, project.root, tmp_path / "clone")


@pytest.mark.parametrize(
    ("before", "after", "is_reused"),
    [
        pytest.param({"old": "1"}, {"old": "2", "@scope/tool": "1"}, True, id="upgraded and added"),
        pytest.param({"old": "2", "@scope/tool": "1"}, {}, True, id="removed"),
        pytest.param({"@scope/tool": "1"}, {"@scope/tool": "1", "old": "2"}, True, id="nested"),
        pytest.param({"old": "2", "@scope/tool": "1"}, {"@scope/tool": "1"}, True, id="hoisted"),
        pytest.param({"@scope/built": "1"}, {}, True, id="one with a script removed"),
        pytest.param({}, {"with-optional": "1"}, False, id="optional"),
        pytest.param({"a-rival": "1"}, {}, False, id="two programs of one name"),
    ],
)
def test_a_changed_lock_file_gives_the_files_of_a_fresh_clone(
    npm_project, registry, tmp_path, before, after, is_reused
):
    project = npm_project()
    for version in ("1.0.0", "2.0.0"):
        registry.add_npm_package("old", {f"{version}.js": ""}, version)
    registry.add_npm_package("@scope/tool", {"tool.js": ""}, bin={"tool": "tool.js"}, dependencies={"old": "1"})
    registry.add_npm_package("@scope/built", {}, scripts={"install": "true"})
    registry.add_npm_package("with-optional", {}, optionalDependencies={"old": "1"})
    registry.add_npm_package("a-rival", {"rival.js": ""}, bin={"plain": "rival.js"})
    checks, installed = Checks(project.root), []
    for dependencies in (before, after):
        package = json.loads(WORKSPACE["package.json"])
        package["dependencies"] |= dependencies
        (project.root / "package-lock.json").unlink()
        (project.root / "package.json").write_text(json.dumps(package))
        lock(project.root)
        project.git("commit", "--all", "--allow-empty", "-m", "Change the dependencies")
        installed.append(checks.printed(project.tip(), WHEN_INSTALLED))

    fresh = fresh_listing(checks, project.root, tmp_path / "clone")
    assert checks.run(LISTING).stdout == fresh
    assert (installed[0] == installed[1]) == is_reused
    assert checks.printed(project.tip(), WHEN_INSTALLED) == installed[1] and checks.run(LISTING).stdout == fresh


def test_a_package_that_a_check_altered_is_installed_again(npm_project):
    project = npm_project()
    checks = Checks(project.root)
    checks.printed(project.tip(), "echo tampered 1<> node_modules/plain/index.js")

    assert checks.printed(project.tip(), "cat node_modules/plain/index.js") == "original"


def test_a_manifest_that_disagrees_with_the_lock_file_fails_as_npm_ci_does(npm_project):
    project = npm_project()
    checks = Checks(project.root)
    checks.printed(project.tip(), "true")
    package = WORKSPACE["package.json"].replace('"plain": "1"', '"plain": "1", "missing": "npm:program@1"')

    assert "are in sync" in checks.ready(commit(project.root, {"package.json": package})).output
