"""What worked without a sandbox goes on working in one, or says what to set."""

import json
import os
import shutil
import signal

import pytest

import gatewright
from gatewright.process.run import run_command
from tests.support.git import git, make_repo, write
from tests.support.processes import make_launch, make_sandbox
from tests.support.project import FIX, approved, asked

pytestmark = pytest.mark.sandbox


@pytest.mark.parametrize(
    ("command", "code", "ending"),
    [
        ("exit 0", 0, "exited"),
        ("exit 1", 1, "exited"),
        ("exit 137", 137, "exited"),
        ("kill -9 $$", -signal.SIGKILL, "exited"),
        ("no-such-program", 127, "unstartable"),
        (["no-such-program"], None, "unstartable"),
        ("sleep 60", None, "timed-out"),
    ],
)
def test_endings_are_told_apart(tmp_path, command, code, ending):
    sandbox = make_sandbox(tmp_path)
    result = run_command(command, make_launch(tmp_path, sandbox=sandbox, timeout=0.2 if ending == "timed-out" else 60))
    assert (result.code, result.ending) == (code, ending)


@pytest.mark.parametrize("pool", ["writer", "check"])
def test_a_sandbox_that_cannot_start_is_no_failed_check_and_no_paid_dispatch(project, confine, monkeypatch, pool):
    flaky = f"""#!/bin/sh
    case "$*" in *{pool}-0*) [ -e {project.stage}/mended ] || {{ echo 'bwrap: out of order' >&2; exit 1; }};; esac
    exec {shutil.which("bwrap")} "$@"
    """
    write(project.stage, {"bin/bwrap": flaky})
    (project.stage / "bin/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{project.stage}/bin:{os.environ['PATH']}")
    run = project.run()
    status = run.status()
    assert "The sandbox could not start: bwrap: out of order" in status.questions[0].message
    assert (status.round, status.spent.dispatches) == (0, len(project.calls))
    (project.stage / "mended").touch()
    project.cli("resume", "fix", code=3)
    assert asked(run) == "gate" and project.calls == ["builder", "critic"]


@pytest.mark.parametrize(("readable", "setting"), [([], "readable = ["), (["~/.tool"], "writable = [")])
def test_what_a_step_lacks_is_named_with_the_setting_that_opens_it(project, confine, home, readable, setting):
    write(home, {".tool/state": ""})
    setup = f'setup = "touch ~/.tool/state"\nreadable = {json.dumps(readable)}'
    confine(setup)
    run = project.run()
    assert run.status().questions[0].message.count(setting) == 1
    confine(setup, writable=["~/.tool"])
    project.cli("resume", "fix", "--reload", code=3)
    assert asked(run) == "gate"


def test_readable_opens_a_path_to_those_it_is_given_to(project, confine, home):
    write(home, {".aws/credentials": "key"})
    project.script("builder", f"grep -q key ~/.aws/credentials && {FIX}")
    project.test("grep -qx good value.txt && ! cat ~/.aws/credentials")
    confine(tables='readable = ["~/.aws"]')
    assert asked(project.run()) == "gate"


def test_a_command_that_wraps_a_cli_keeps_its_login(project, confine, home):
    write(home, {".codex/auth.json": "codex", ".claude/.credentials.json": "claude"})
    confine(tables='kind = "codex"')
    project.script("builder", f"cat ~/.codex/auth.json ~/.claude/.credentials.json > seen; {FIX}")
    assert asked(project.run()) == "gate" and project.show("seen", "gatewright/fix") == "codex"


def test_temporary_folders_are_private(project, confine, tmp_path):
    write(tmp_path, {"other": ""})
    private = f'[ ! -e {tmp_path}/other ] && [ ! -e /tmp/mine ] && touch "$TMPDIR/mine" /var/tmp/mine /dev/shm/mine'
    project.script("builder", f"{private} && {FIX}")
    project.test(f"{private} && grep -qx good value.txt")
    assert asked(project.run()) == "gate"


def test_what_setup_adds_to_home_stays_with_the_workspace(project, confine, home):
    confine('setup = "mkdir -p ~/.cache/browser ~/.tool && touch ~/.cache/browser/it ~/.tool/it"')
    project.test("ls ~/.cache/browser/it ~/.tool/it")
    assert asked(project.run()) == "gate"
    assert {path.name for path in home.iterdir()} == {".gitconfig", ".local"}


def test_a_link_left_in_home_does_not_redirect_a_later_step(project, confine, home):
    project.script("builder", f"ln -s /nowhere ~/later; mkdir -p ~/file/x; {FIX}")
    assert asked(project.run(name="first")) == "gate"
    write(home, {"later/value": "good\n", "file": ""})
    confine('readable = ["~/later/value", "~/file"]')
    project.script("builder", "[ -f ~/file ] && cp ~/later/value value.txt")
    assert asked(project.run()) == "gate"


def test_the_scripts_and_programs_that_a_run_names_are_there(project, tmp_path, monkeypatch):
    files = {"agent/main.sh": ". $(dirname $0)/helper.sh", "agent/helper.sh": f"tool && {FIX}; echo '{PASS}'"}
    write(tmp_path, files | {"real/tool": "#!/bin/sh\n", "data/compare.sh": "grep -qx good $1"})
    (tmp_path / "real/tool").chmod(0o755)
    (tmp_path / "linked").symlink_to("real")
    monkeypatch.setenv("PATH", f"{tmp_path}/linked:{os.environ['PATH']}")
    test = f"git log -1 && sh -c 'sh {tmp_path}/data/compare.sh value.txt'"
    command = json.dumps(["sh", f"{tmp_path}/agent/main.sh"])
    git(tmp_path, "clone", "--shared", str(project.root), "borrower")
    settings = f'sandbox = "required"\nharness = "mine"\ntest = "{test}"\n[harnesses.mine]\ncommand = {command}'
    write(tmp_path, {"borrower/gatewright.toml": settings})
    assert asked(project.run(cwd=tmp_path / "borrower")) == "gate"


PASS = '{"type": "result", "verdict": "pass"}'


def test_hooks_among_the_projects_files_run_and_find_their_helpers(project, confine):
    write(
        project.root, {"hooks/commit-msg": '#!/bin/sh\ncat "$(dirname "$0")/trailer" >> "$1"', "hooks/trailer": "A: b"}
    )
    (project.root / "hooks/commit-msg").chmod(0o755)
    project.git("add", "hooks")
    project.git("commit", "-m", "Add a hook")
    project.git("config", "core.hooksPath", "hooks")
    assert approved(project.run()).state == "succeeded"
    assert "A: b" in project.git("log", "-1", "--format=%B")


def test_git_works_in_a_submodule(project, confine, tmp_path):
    library = make_repo(tmp_path / "library", {"a.txt": "a\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/library")
    project.git("commit", "-m", "Add a submodule")
    project.test("git -C vendor/library show HEAD:a.txt")
    assert asked(project.run()) == "gate"


def test_the_judge_is_confined_too(project, confine, home):
    write(home, {".ssh/key": "secret", "packet.txt": "What happened"})
    project.script("judge", f'touch {project.root}/planted; verdict VERIFY "saw:$(cat ~/.ssh/key)"')
    advice = gatewright.judge(home / "packet.txt", question="manager", harness="scripted", cwd=project.root)
    assert advice.reason == "saw:" and not (project.root / "planted").exists()


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ("", "reach only listed hosts."),
        ('network = "open"\ncheck_network = false', "any host. Checks and hooks are offline"),
    ],
)
def test_the_start_of_a_run_says_what_is_confined(project, confine, settings, says):
    confine(settings)
    said = project.cli("run", "goal", code=3)
    assert says in " ".join((said.stdout + said.stderr).split())


def test_the_demo_runs_in_it(project, tmp_path):
    assert "no sandbox" not in project.cli("demo", tmp_path / "demo").stdout
    assert "sandbox" not in (tmp_path / "demo/gatewright.toml").read_text()
