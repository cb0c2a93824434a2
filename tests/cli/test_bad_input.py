"""Bad input gets one clear message, exit 2, no traceback, and nothing created."""

import json
import os
import shutil

import pytest

from tests.support import graphs
from tests.support.git import git, write
from tests.support.project import asked


@pytest.fixture
def refused(project, home):
    def everything():
        return {path for folder in (project.root.parent, home) for path in folder.rglob("*")}

    def check(*args, says, **options):
        before = everything()
        done = project.cli(*args, code=2, **options)
        assert done.stdout == "" and done.stderr.count("gatewright: ") == 1
        assert all(words in done.stderr for words in says), done.stderr
        assert everything() == before

    return check


def test_not_a_repository(refused, project):
    for command in (["run", "goal"], ["status"], ["init"]):
        refused(*command, cwd=project.stage, says=[str(project.stage), "git init"])


def test_no_commits(refused, tmp_path):
    git(tmp_path, "init", "--quiet", "empty")
    refused("run", "goal", cwd=tmp_path / "empty", says=["no commits", "first commit"])


def test_detached_head(refused, project):
    project.git("checkout", "--quiet", "--detach")
    refused("run", "goal", says=["detached", "--onto"])


def test_no_identity(refused, home):
    (home / ".gitconfig").write_text("")
    refused("run", "goal", says=["git config", "user.name"])


def test_no_harness(refused, project, tmp_path):
    write(project.root, {"gatewright.toml": 'test = "true"'})
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    only_git = {**os.environ, "PATH": str(tmp_path / "bin")}
    refused("run", "goal", env=only_git, says=["No harness", "--harness"])
    refused("run", "goal", "--harness", "claude", env=only_git, says=["not found", "npm install"])


def test_no_test_command(refused, project):
    project.configure(test=False)
    refused("run", "goal", says=["No test command", "--test"])


def test_a_test_program_that_only_the_checkout_has(refused, project):
    write(project.root, {".venv/bin/runner": "#!/bin/sh\n"})
    (project.root / ".venv/bin/runner").chmod(0o755)
    active = {**os.environ, "PATH": f"{project.root}/.venv/bin:{os.environ['PATH']}"}
    refused("run", "goal", "--test", "runner", env=active, says=[".venv/bin/runner", "`setup`"])


def test_a_name_in_use(project):
    project.start()
    project.git("branch", "gatewright/theirs")
    for name in ("fix", "FIX", "theirs"):
        assert "in use" in project.cli("run", "goal", "--name", name, code=2).stderr
    assert len(project.json("status")["runs"]) == 1


@pytest.mark.parametrize(
    ("args", "says"),
    [
        (["run"], ["no goal"]),
        (["run", " "], ["no goal"]),
        (["run", "goal", "--name", "../up"], ["cannot name a run"]),
        (["run", "goal", "--onto", "mian"], ["no local branch 'mian'"]),
        (["run", "goal", "--harness", "other"], ["not defined", "[harnesses.other]"]),
        (["run", "goal", "--graph", "missing.json"], ["missing.json"]),
        (["run", "goal", "--limit", "dispaches=3"], ["dispatches"]),
        (["run", "goal", "--limit", "dispatches"], ["KEY=VALUE"]),
        (["run", "goal", "--budget-usd", "nan"], ["usd", "number"]),
        (["run", "goal", "--set", "tsak=x"], ["task"]),
        (["run", "goal", "--allow", "!"], ["path pattern"]),
        (["approve", "nothing"], ["no run named", "gatewright status"]),
    ],
    ids=lambda value: " ".join(value),
)
def test_bad_options(refused, args, says):
    refused(*args, says=says)


@pytest.mark.parametrize(
    ("top", "tables", "says"),
    [
        ('tset = "make"', "", ["gatewright.toml", "tset", '"test"']),
        ("setup = make", "", ["gatewright.toml", "3"]),
        ("", "[limits]\nusd = -1", ["usd", "0 or more"]),
        ("", "[roles.critc]", ["[roles.critic]"]),
        ("", "[nodes.bulder]", ["[nodes.builder]"]),
    ],
)
def test_a_broken_config(refused, project, top, tables, says):
    project.configure(top, tables)
    refused("run", "goal", says=says)


@pytest.mark.parametrize(
    ("old", "new", "says"),
    [
        ('"version": 3,', '"version": 3,,', ["graph.json", "1"]),
        ('"role": "critic"', '"role": "critique"', ["graph.json", "critique", "E_SCHEMA"]),
        ('"to": "done"', '"to": "gone"', ["gone", "E_DANGLING_REF"]),
        ('"brief": "Work"', '"brief": "{{how}}"', ["--set how="]),
    ],
)
def test_a_broken_graph(refused, project, old, new, says):
    path = project.graph(graphs.reviewed())
    path.write_text(path.read_text().replace(old, new))
    refused("run", "--graph", path, says=says)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_files_saved_on_windows_read_the_same(project, encoding):
    path = project.graph({})
    document = json.dumps({**graphs.reviewed(), "goal": "Réparer"}, indent=2, ensure_ascii=False)
    for file, text in ((path, document), (project.root / "gatewright.toml", project.toml())):
        file.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    run = project.run(None, graph=path)
    assert (asked(run), run.status().goal, run.plan().commands) == ("gate", "Réparer", (project.test_command,))
