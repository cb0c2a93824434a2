"""Agents share the packages of the real npm, uv and pip, and each can still change its own."""

import json
import subprocess

import pytest

from tests.installs.registry import BACKEND, pyproject
from tests.support.git import commit
from tests.support.readying import Agents, megabytes

pytestmark = pytest.mark.setups

LARGE = "." * 12_000_000
TEST = "import unittest\nclass Test(unittest.TestCase):\n    def test(self): import large\n"
PACKAGE = {"dependencies": {"large": "1", "old": "1", "gone": "1"}, "scripts": {"test": "where"}}
SITE = "$(echo .venv/lib/*/site-packages)"
PYTHON = {
    "files": {"backend.py": BACKEND, "pyproject.toml": pyproject("large", "old<2", "gone"), "test_app.py": TEST},
    "large": f"{SITE}/large.py",
    "listing": f"cd {SITE} && ls -d extra*.py gone*.py old*.py 2> /dev/null; true",
    "cache": f"python -c 'import large' && ls {SITE}/__pycache__/large.*",
}
TOOLS = {
    "npm": {
        "files": {"package.json": json.dumps(PACKAGE)},
        "lock": "npm install --package-lock-only",
        "large": "node_modules/large/index.js",
        "listing": "cd node_modules && ls */*.py | cut -d/ -f2",
        "cache": "mkdir node_modules/.cache && touch node_modules/.cache/entry",
        "change": "npm install extra old@2 && npm uninstall gone",
    },
    "uv": {**PYTHON, "lock": "uv lock", "change": "uv add extra 'old>=2' && uv remove gone"},
    "pip": {
        **PYTHON,
        "lock": "true",
        "change": "sed -i \"s/'old<2', 'gone'/'old>=2', 'extra'/\" pyproject.toml && "
        "pip install extra 'old>=2' && pip uninstall -y gone",
    },
}


@pytest.fixture
def packages(registry):
    """`large` has the program `where`, which prints the path of the project's src/app.py."""
    where = "def main():\n    import app\n    print(app.__file__)\n"
    scripts = {"large-1.dist-info/entry_points.txt": "[console_scripts]\nwhere = where:main"}
    registry.add_wheel("large", files={"large.py": "#original\n", "where.py": where, "large.txt": LARGE, **scripts})
    where = "#!/usr/bin/env node\nconsole.log(require('path').resolve(__dirname, '../../src/app.py'))"
    files = {"index.js": "#original\n", "where.js": where, "large.txt": LARGE}
    registry.add_npm_package("large", files, bin={"where": "where.js"})
    for name, version in ("old", "1"), ("old", "2"), ("gone", "1"), ("extra", "1"):
        files = {f"{name}{version}.py": "", f"{name}/inner/data.txt": ""}
        registry.add_wheel(name, version=version, files=files)
        registry.add_npm_package(name, files, f"{version}.0.0")


@pytest.mark.parametrize("name", TOOLS)
def test_each_agent_changes_only_its_own_view_of_the_packages(make_project, packages, name):
    tool = TOOLS[name]
    project = make_project(tool["files"] | {"src/app.py": "", ".gitignore": ".venv\nnode_modules\n"})
    subprocess.run(f"{tool['lock']} && git add .", shell=True, cwd=project.root, check=True, capture_output=True)
    base = commit(project.root, {"gatewright.toml": project.toml('sandbox = "required"', test=False)})
    read, tamper = f"cat {tool['large']}", f"echo '#tampered' 1<> {tool['large']}"

    with Agents(project.root) as agents:
        workspaces = agents.at_once(["writer", "writer"])
        listing = agents.printed(workspaces[0], tool["listing"])
        assert {"old1.py", "gone1.py"} <= set(listing.split())
        for each in workspaces:
            assert megabytes(each.folder) < 3
            assert agents.printed(each, "where") == f"{each.path}/src/app.py"
            assert agents.printed(each, f"{read} && {tamper} && {read}") == "#original\n#tampered"
            agents.printed(each, f"{tool['cache']} && {tool['change']}")
            changed = agents.printed(each, tool["listing"])
            assert {"old2.py", "extra1.py"} <= set(changed.split()) and "old1" not in changed and "gone" not in changed
        assert agents.checks.printed(base, f"{read} && {tamper}") == "#original"

        repo = agents.checks.store.repo
        candidate = repo.commit(each.snapshot(base=base, limit_bytes=2**20).tree, [base], "Change the packages")
        critic = agents.ready("critic", candidate, base)
        assert agents.printed(critic, read) == "#original" and megabytes(critic.folder) < 3
        assert {"old2.py", "extra1.py"} <= set(agents.printed(critic, tool["listing"]).split())
        assert agents.printed(agents.ready(), tool["listing"]) == listing
