"""Nothing that is stored about a run holds a secret that its steps were given, or a terminal's control sequence."""

import pytest

from tests.support.git import write
from tests.support.project import FIX, approved, asked

SECRETS = {
    "PASSED": "s3cr3t-by-pass-env",
    "URL": "p4ssw0rd-in-url",
    "SET": "k3y-in-the-file",
    "COPIED": "t0ken-in-dotenv",
}
ALL = '"$PASSED $DATABASE_URL $MY_API_KEY $(cat .env)"'


@pytest.fixture
def project(make_project, monkeypatch):
    project = make_project({".gitignore": ".env\n"})
    monkeypatch.setenv("PASSED", SECRETS["PASSED"])
    monkeypatch.setenv("MODE", "development")
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{SECRETS['URL']}@localhost/app")
    write(project.root, {".env": f"export SLACK_TOKEN='{SECRETS['COPIED']}'\n"})
    top = 'pass_env = ["PASSED", "DATABASE_URL", "MODE"]\ncopy = [".env"]'
    project.configure(top, f'env = {{ MY_API_KEY = "{SECRETS["SET"]}" }}')
    return project


def stored(project):
    return b"".join(path.read_bytes() for path in (project.root / ".git/gatewright").rglob("*") if path.is_file())


def test_secrets_are_masked_in_logs_reports_the_journal_and_the_commit(project):
    project.test(f"echo {ALL}; echo {ALL} >&2; grep -qx good value.txt")
    project.script("builder", f"echo {ALL}", f'{FIX}; test -n "$MY_API_KEY" && propose "Use $MY_API_KEY in $MODE"')
    project.script("critic", f"echo {ALL} >&2; report REVIEW.md {ALL}; verdict pass {ALL}")
    assert approved(project.run()).landed
    assert project.git("log", "-1", "--format=%s") == "Use [masked] in development"
    assert [name for name, secret in SECRETS.items() if secret.encode() in stored(project)] == []
    assert b"[masked] postgres://app:[masked]@localhost/app [masked] export SLACK_TOKEN='[masked]'" in stored(project)


def test_a_secret_that_has_left_the_file_is_asked_for(project):
    run = project.start()
    before = (project.root / "gatewright.toml").read_text()
    project.configure()
    run.drive()
    assert asked(run) == "failed" and "MY_API_KEY is no longer under" in run.status().questions[0].message
    write(project.root, {"gatewright.toml": before})
    run.resume()
    run.drive()
    assert approved(run).landed


def test_control_sequences_reach_neither_the_log_nor_the_commit(project):
    printed = r"printf 'a\033[2J\033]0;title\007b\rc\010\n'"
    project.script("builder", rf'{FIX}; {printed}; {printed} >&2; propose "Fix\\u001b[1A it\\u009b"')
    run = project.run()
    assert approved(run).landed
    assert run.output(1).read_text().count("ab\nc?\n") == 2 and b"\x1b" not in run.output(1).read_bytes()
    assert project.git("log", "-1", "--format=%s") == "Fix it?"
