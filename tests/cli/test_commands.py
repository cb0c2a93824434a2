"""What scripts see: exit codes, JSON and plain lines."""

import json
import os
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import gatewright
from tests.support.git import git, write
from tests.support.project import FIX


@pytest.fixture
def waiting(project):
    project.script("builder", f"echo thinking aloud; usage 0.75 40000; {FIX}")
    project.script("critic", "usage 0.5 8000; verdict pass 'Looks right'")
    project.run()
    return project


def test_status_has_the_documented_fields(waiting):
    status = waiting.json("status", "fix")
    assert {key: status[key] for key in ("name", "state", "candidate", "landed", "manager", "conductor")} == {
        "name": "fix",
        "state": "waiting",
        "candidate": waiting.tip("gatewright/fix"),
        "landed": None,
        "manager": "ESCALATE",
        "conductor": "ASK",
    }
    assert [(q["id"], q["code"], q["node"]) for q in status["questions"]] == [("q1", "gate", "merge-gate")]
    assert status["spent"].items() >= {"usd": 1.25, "tokens": 48000, "dispatches": 3, "estimated": False}.items()


def test_every_report_comes_as_json(waiting):
    assert [run["name"] for run in waiting.json("status")["runs"]] == ["fix"]
    assert [question["run"] for question in waiting.json("inbox")["questions"]] == ["fix"]
    assert waiting.json("log", "fix")["events"][-1]["type"] == "asked"
    assert "thinking aloud" in waiting.json("log", "fix", "--step", "1")["output"]
    assert waiting.json("diff", "fix")["files"] == [
        {"path": "value.txt", "status": "modified", "added": 1, "removed": 1}
    ]
    assert [charge["spent"]["usd"] for charge in waiting.json("cost", "fix")["charges"]] == [0.75, 0, 0.5]
    assert waiting.json("cost")["usd"] == 1.25


def test_every_report_comes_as_plain_lines(waiting):
    expected = {
        ("status",): "waiting",
        ("status", "fix"): "Looks right",
        ("inbox",): "gatewright approve fix",
        ("log", "fix"): "critic #4: pass: Looks right",
        ("diff", "fix"): "-bad\n+good",
        ("diff", "fix", "--stat"): "value.txt +1 -1",
        ("cost",): "$1.25",
        ("cost", "fix"): "40,000",
    }
    for args, words in expected.items():
        shown = waiting.cli(*args, env={**os.environ, "FORCE_COLOR": "1"}).stdout
        assert words in shown and "\x1b" not in shown and " " * 100 not in shown


def test_a_piped_run_shows_its_plan_and_never_reads_its_input(project):
    project.script("critic", r"""printf '%s\n' '{"type":"result","verdict":"pass","summary":"[red]a\u001b[2Jb"}'""")
    read, write_end = os.pipe()
    os.write(write_end, b"1\n")
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    shown = project.cli("run", "fix the flaky checkout test", stdin=read, env=ascii_only, code=3).stdout
    assert os.read(read, 10) == b"1\n"
    for words in (project.test_command, "$20.00", "40 dispatches", "5 rounds", "Approving lands it on main", "[red]a"):
        assert words in shown
    assert "\x1b" not in shown and "gatewright approve fix-flaky-checkout-test" in shown


def test_no_resume_only_records(waiting):
    waiting.cli("approve", "fix", "--no-resume")
    assert waiting.untouched
    assert waiting.json("resume", "fix")["landed"] == waiting.tip()


def test_an_answer_that_is_not_on_offer_changes_nothing(waiting):
    assert "approve, reject" in waiting.cli("answer", "fix", "maybe", code=2).stderr
    waiting.cli("reject", "fix", "-m", " ", code=2)
    assert waiting.status().questions[0].id == "q1"


def test_clean_removes_what_has_landed_and_other_work_only_by_force(waiting, home):
    waiting.cli("approve", "fix")
    waiting.script("builder", "echo more > other.txt")
    waiting.run(name="open")
    assert waiting.json("clean") == {"workspaces": 3, "branches": ["gatewright/fix"], "runs": []}
    assert not list(home.rglob("value.txt")) and "+good" in waiting.cli("diff", "fix").stdout
    waiting.cli("clean", "fix", "open", code=2)
    assert waiting.json("clean", "fix", "open", "--force")["runs"] == ["fix", "open"]
    assert waiting.git("for-each-ref", "--format=%(refname)").split() == ["refs/heads/main", "refs/notes/gatewright"]
    assert waiting.start().status().spent.dispatches == 0


def test_init_writes_what_it_detects_and_overwrites_nothing(project):
    write(project.root, {"go.mod": "module example.com/shop\n"})
    project.cli("init", code=2)
    assert project.json("init", "--force")["test"] == "go test ./..."
    assert 'test = "go test ./..."' in (project.root / "gatewright.toml").read_text()


def test_the_demo_finishes_by_itself_with_no_identity(project, tmp_path, home):
    (home / ".gitconfig").write_text("[commit]\ngpgsign = true\n")
    shown = project.cli("demo", tmp_path / "sample").stdout
    assert "scripted agent" in shown and "failed (exit 1)" in shown
    assert "Gatewright-Run: demo" in git(tmp_path / "sample", "log", "-1")
    subprocess.run(["python3", "-m", "unittest", "--quiet"], cwd=tmp_path / "sample", check=True)
    assert "not empty" in project.cli("demo", tmp_path / "sample", code=2).stderr


def test_help_puts_the_everyday_commands_first(project):
    shown = project.cli("--help").stdout
    assert shown.index("Everyday") < shown.index("approve ") < shown.index("Guide a run") < shown.index("steer")


def test_the_shell_completes_run_names(waiting):
    script = waiting.cli("completion", "bash").stdout
    probe = 'COMP_WORDS=(gatewright approve f); COMP_CWORD=2; _gatewright_completion gatewright; echo "$COMPREPLY"'
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", f"{script}\n{probe}"], cwd=waiting.root, env=env) == b"fix\n"


def test_the_api_gives_what_the_command_line_prints(waiting):
    (run,) = gatewright.runs(cwd=waiting.root)
    assert json.loads(msgspec.json.encode(run.status())) == waiting.json("status", "fix")
    assert all(getattr(gatewright, name) for name in gatewright.__all__)


def test_reading_a_run_does_not_wait_for_the_engine_to_be_imported(project, monkeypatch):
    project.run()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    imported = project.cli("status", "fix", "--json").stderr
    assert "gatewright.views.status" in imported and "gatewright.engine.step" not in imported
