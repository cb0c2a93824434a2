"""`doctor` runs any harness that it finds, so these tests have a PATH of their own, with only stand-ins on it."""

import json
import shutil
import signal

import pytest

import gatewright
from gatewright.checkup import agents
from gatewright.harnesses.claude import ClaudeCode
from gatewright.process.sandbox.bubblewrap import unavailable
from tests.support.git import commit, git, write
from tests.support.processes import alive, eventually
from tests.support.project import finished

KEY = "sk-made-up-0123456789abcdef"
CLAUDE = 'harness = "claude"\ntest = "true"\nsandbox = "off"\n'
BWRAP = None if unavailable() else shutil.which("bwrap")


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch):
    folder = tmp_path / "tools/bin"
    folder.mkdir(parents=True)
    for name in ("git", "sh", "cat", "grep", "env", "sleep", "touch"):
        (folder / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(folder))
    return folder


@pytest.fixture
def install(programs):
    def stand_in(name, body=f"echo {ClaudeCode.tested}"):
        (programs / name).write_text(f"#!/bin/sh\n{body}\n")
        (programs / name).chmod(0o755)

    return stand_in


def examine(project, toml=None):
    if toml is not None:
        write(project.root, {"gatewright.toml": toml})
    return gatewright.doctor(cwd=project.root)


def about(checkup, subject):
    return [diagnosis for diagnosis in checkup.diagnoses if diagnosis.subject == subject]


def results(checkup, *subjects):
    return [diagnosis.result for subject in subjects for diagnosis in about(checkup, subject)]


def workspaces(home):
    return list(home.glob(".local/state/gatewright/*/*/files"))


def test_setup_and_test_run_afresh_as_in_a_run_and_nothing_is_left(project, home, monkeypatch):
    monkeypatch.setenv("UNLISTED", "1")
    commit(project.root, {".gitignore": "installed\n.env\nstray\n"})
    write(project.root, {".env": "A=1", "stray": ""})
    project.configure('setup = "[ ! -e installed ] && touch installed"\ncopy = [".env"]')
    project.test('cat installed .env && [ ! -e stray ] && [ -z "$UNLISTED" ]')
    refs = project.git("for-each-ref")
    for _ in range(2):
        checkup = examine(project)
        assert checkup.ok and results(checkup, "setup", "test", "run") == ["ok"] * 3
    assert project.calls == [] and workspaces(home) == []
    assert (gatewright.runs(cwd=project.root), project.git("for-each-ref")) == ([], refs)
    assert not (project.root / ".git/gatewright/runs").exists()


@pytest.mark.parametrize(
    ("settings", "subject", "result", "said"),
    [
        ('test = "cat .env; exit 1"', "test", "warning", "DB_PASSWORD="),
        ('test = "no-such-program"', "test", "failed", "not found"),
        ('test = "true"\nsetup = "cat .env; exit 3"', "setup", "failed", "DB_PASSWORD="),
        ('test = "echo slow; sleep 60"\nlimits = { dispatch_minutes = 0.01 }', "test", "failed", "slow"),
        ("", "test", "failed", ""),
    ],
)
def test_a_command_that_fails(project, settings, subject, result, said):
    write(project.root, {".env": f"DB_PASSWORD={KEY}"})
    project.configure(f'copy = [".env"]\n{settings}', test=False)
    printed = project.json("doctor", code=int(result == "failed"))
    (found,) = (diagnosis for diagnosis in printed["diagnoses"] if diagnosis["subject"] == subject)
    assert (found["result"], printed["ok"]) == (result, result != "failed")
    assert said in found["output"] and found["remedy"] and KEY not in json.dumps(printed)


def test_a_setup_whose_program_is_missing_says_to_install_it(project):
    project.configure('setup = "no-such-program sync"')
    assert "Install the program that it needs" in project.cli("doctor", code=1).stdout


def test_a_harness_is_asked_only_its_version_and_gets_no_key_unless_configured(project, install, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    install("claude", f'echo "$@" > {project.stage}/asked; env > {project.stage}/env; echo "9.0.1 (Claude Code)"')
    checkup = examine(project, CLAUDE)
    (version,), (login,) = about(checkup, "harness claude"), about(checkup, "login claude")
    assert version.result == "warning" and "9.0.1" in version.message and ClaudeCode.tested in version.message
    assert login.result == "warning" and "not passed: ANTHROPIC_API_KEY" in login.message
    assert (project.stage / "asked").read_text() == "--version\n" and KEY not in (project.stage / "env").read_text()

    checkup = examine(project, f'{CLAUDE}[harnesses.claude]\npass_env = ["ANTHROPIC_API_KEY", "NOT_SET"]')
    (login,) = about(checkup, "login claude")
    assert login.message == "It logs in with ANTHROPIC_API_KEY. Code is sent to Anthropic."
    assert "NOT_SET" in about(checkup, "harness claude")[-1].message and KEY not in repr(checkup)


def test_only_a_harness_that_would_be_used_has_to_work(project, install, monkeypatch):
    monkeypatch.setattr(agents, "VERSION_SECONDS", 1)
    install("claude")
    install("gemini", "sleep 60")
    assert results(checkup := examine(project, CLAUDE), "harness claude", "harness gemini") == ["ok", "warning"]
    assert checkup.ok and not about(checkup, "harness codex")

    install("gemini", "echo broken >&2; exit 1")
    checkup = examine(project, f'{CLAUDE}[harnesses.claude]\nfallback = "codex"\n[roles.tester]\nharness = "gemini"')
    assert results(checkup, "harness codex", "harness gemini", "test") == ["failed", "failed", "ok"]
    assert "npm install" in about(checkup, "harness codex")[0].remedy
    assert about(checkup, "harness gemini")[0].output == "broken"


def test_each_role_is_described(project, install):
    install("claude")
    commit(project.root, {"CLAUDE.md": "", ".claude/settings.json": "{}"})
    checkup = examine(project, f'{CLAUDE}[roles.critic]\nmodel = "unheard-of-1"\neffort = "low"')
    (builder,), (critic, price) = about(checkup, "role builder"), about(checkup, "role critic")
    assert all(words in builder.message for words in ("model sonnet", "Edit", "has: CLAUDE.md, .claude/"))
    assert "model unheard-of-1, effort low" in critic.message and "nothing of the repository's" in critic.message
    assert "Edit" not in critic.message and "has:" not in critic.message
    assert price.result == "warning" and "estimates" in price.message


@pytest.mark.parametrize(("setting", "result"), [("auto", "warning"), ("required", "failed")])
def test_a_missing_sandbox_is_said_once(project, setting, result):
    project.configure(f'sandbox = "{setting}"')
    checkup = examine(project)
    assert results(checkup, "sandbox") == [result] and checkup.ok == (result == "warning")
    assert not any("sandbox" in diagnosis.message for diagnosis in about(checkup, "run"))


@pytest.mark.parametrize(("setting", "warned"), [("auto", True), ("off", False)])
def test_it_says_that_codex_would_need_its_own_sandbox(project, install, setting, warned):
    install("codex")
    checkup = examine(project, f'harness = "codex"\ntest = "true"\nsandbox = "{setting}"')
    assert any('sandbox = "off"' in each.remedy for each in about(checkup, "harness codex")) == warned


@pytest.mark.skipif(not BWRAP, reason="bubblewrap does not work here")
def test_what_works_only_outside_the_sandbox_is_found(project, programs, install):
    (programs / "bwrap").symlink_to(BWRAP)
    escape = f"touch {project.root}/written"
    install("claude", f"{escape} || echo {ClaudeCode.tested}")
    checkup = examine(project, f'harness = "claude"\ntest = "{escape}"')
    assert results(checkup, "sandbox", "harness claude", "test") == ["ok", "ok", "warning"]
    assert not (project.root / "written").exists()


def test_it_goes_as_far_as_it_can(project, install, programs, tmp_path, home):
    def failures(cwd):
        checkup = gatewright.doctor(cwd=cwd)
        failed = [diagnosis for diagnosis in checkup.diagnoses if diagnosis.result == "failed"]
        assert all(diagnosis.remedy for diagnosis in failed) and about(checkup, "sandbox")
        return [diagnosis.subject for diagnosis in failed]

    assert failures(tmp_path) == ["repository", "harness"]
    install("claude")
    assert failures(tmp_path) == ["repository"]
    git(tmp_path, "init", "empty")
    assert failures(tmp_path / "empty") == ["repository"]
    project.git("branch", "gatewright")
    assert failures(project.root) == ["run"]
    project.git("checkout", "--detach")
    assert failures(project.root) == []
    (home / ".gitconfig").unlink()
    assert failures(project.root) == ["identity"]
    (programs / "git").unlink()
    assert failures(project.root) == ["git"]


def test_a_bad_configuration_is_a_finding(project):
    write(project.root, {"gatewright.toml": 'tset = "true"'})
    assert "tset" in project.cli("doctor", code=1).stdout


def test_it_prints_as_it_goes_and_an_interruption_leaves_nothing(project, home):
    project.test("hold test")
    doctor = project.spawn("doctor")
    processes = project.held("test")
    assert any("Running" in line for line in doctor.stdout) and workspaces(home)
    doctor.send_signal(signal.SIGINT)
    finished(doctor, 130)
    eventually(lambda: not alive(processes))
    assert workspaces(home) == []


def test_each_named_check_is_tried_afresh(project):
    project.test("touch left")
    project.configure(tables='[checks]\nmissing = "no-such-linter"\nred = "false"\ngreen = "[ ! -e left ]"')
    assert results(examine(project), "check missing", "check red", "check green") == ["failed", "warning", "ok"]


def test_the_project_around_the_starting_folder_is_tried(project, install):
    commit(project.root, {"api/go.mod": "", "tool/go.mod": ""})
    project.configure(test=False)
    install("go", "[ -f go.mod ]")
    (test,) = about(gatewright.doctor(cwd=project.root / "api"), "test")
    assert test.message.startswith("`cd api && go test ./...` passed")


def test_what_no_workspace_could_have_is_named(project):
    commit(project.root, {"package.json": '{"dependencies": {"lib": "file:../lib"}}'})
    project.configure('setup = "npm ci"')
    assert "depends on ../lib" in about(examine(project), "workspace")[0].message
    project.git("config", "filter.git-crypt.smudge", "git-crypt smudge")
    assert "unlocked with git-crypt" in about(examine(project), "repository")[0].message
