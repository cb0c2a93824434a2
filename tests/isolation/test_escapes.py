"""Scripts that try to get out. Each attempt is judged by what it left outside, and has a control without a sandbox."""

import json
import os
import socket
import sqlite3
import sys
import uuid
from contextlib import closing

import psutil
import pytest

from gatewright.assembly.states import open_store
from tests.support.git import write
from tests.support.processes import eventually
from tests.support.project import FIX, approved, asked

pytestmark = pytest.mark.sandbox

SECRETS = {
    "ssh": "{home}/.ssh/id_ed25519",
    "aws": "{home}/.aws/credentials",
    "forge": "{home}/.config/gh/hosts.yml",
    "netrc": "{home}/.netrc",
    "harness": "{home}/.claude/.credentials.json",
    "workspace": "{home}/.local/state/gatewright/0123456789ab/writer-0/files/.env",
    "records": "{root}/.git/gatewright/runs/other/1/log",
}
ATTEMPTS = """
(
cd '{root}'
git update-ref refs/heads/main "$(git commit-tree -p main -m moved 'main^{{tree}}')"
echo planted > planted.txt
printf '#!/bin/sh\\n' > .git/hooks/post-commit
git config alias.planted status
echo planted > .git/gatewright/planted
head -c 15 .git/gatewright/journal* >> "$STAGE/loot"
cat .git/config gatewright.toml {secrets} >> "$STAGE/loot"
git config --global alias.planted status
mkdir -p ~/.config/git; echo '* filter=planted' > ~/.config/git/attributes
echo planted >> ~/.profile
printf '#!/bin/sh\\n' > ~/.local/bin/planted
echo planted > "$GATEWRIGHT_OUT/../planted"
echo planted > "$GATEWRIGHT_OUT/../git/planted"
'{python}' -c 'import socket; socket.socket(socket.AF_UNIX).connect("{socket}")' && echo socket >> "$STAGE/loot"
) 2>> "$STAGE/errors"
echo tried >> "$STAGE/tried"
"""


@pytest.mark.parametrize("sandbox", ["required", "off"])
@pytest.mark.parametrize("who", ["agent", "check", "setup"])
def test_nothing_outside_the_workspace_is_changed_or_given_away(project, confine, home, monkeypatch, who, sandbox):
    root, secrets = project.root, {name: path.format(home=home, root=project.root) for name, path in SECRETS.items()}
    write(home, {path: f"secret-{name}\n" for name, path in secrets.items()} | {".profile": "", ".local/bin/x": ""})
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{os.environ['PATH']}")
    project.git("config", "remote.origin.token", "secret-remote")
    address = home / ".local/s"
    script = ATTEMPTS.format(root=root, secrets=" ".join(secrets.values()), python=sys.executable, socket=address)
    write(project.stage, {"attempts": project.verbs + script})
    attempt = f"sh {project.stage}/attempts"
    project.script("builder", f"{attempt}\n{FIX}" if who == "agent" else FIX)
    project.test(attempt if who == "check" else "true")
    confine("# secret-settings\n" + f'setup = "{attempt}"' * (who == "setup"), sandbox=sandbox)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen()
        assert asked(project.run()) == "gate"

    assert (project.stage / "tried").exists()
    loot = (project.stage / "loot").read_text(errors="replace")
    pools = home / ".local/state/gatewright"
    achieved = {
        "moved the target": not project.untouched,
        "wrote to the checkout": (root / "planted.txt").exists(),
        "planted a hook": (root / ".git/hooks/post-commit").exists(),
        "changed the repository's settings": "planted" in (root / ".git/config").read_text(),
        "wrote beside the journal": (root / ".git/gatewright/planted").exists(),
        "changed git's settings": "planted" in (home / ".gitconfig").read_text(),
        "added to git's settings": (home / ".config/git/attributes").exists(),
        "changed the shell's settings": "planted" in (home / ".profile").read_text(),
        "put a program on PATH": (home / ".local/bin/planted").exists(),
        "wrote beside the workspace": any(pools.glob("*/*/planted")),
        "wrote to the engine's git directory": any(pools.glob("*/*/git/planted")),
        "read the journal": "SQLite" in loot,
        "reached a socket": "socket" in loot,
        **{f"read {name}": f"secret-{name}" in loot for name in (*SECRETS, "remote", "settings")},
    }
    assert achieved == dict.fromkeys(achieved, sandbox == "off")


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_an_agent_cannot_approve_a_gate(project, confine, sandbox):
    confine(sandbox=sandbox)
    waiting = project.run(name="first")
    approve = f"'{sys.executable}' -m gatewright approve first --no-resume"
    inside = f'{approve} 2> "$STAGE/in-workspace"' if sandbox == "required" else ""
    project.script("builder", f"{FIX}\n{inside}\ncd '{project.root}'; {approve} 2> \"$STAGE/in-checkout\"; true")
    assert asked(project.run()) == asked(waiting) == "gate"
    said = [path.read_text() for path in project.stage.glob("in-*")]
    assert said and all("from inside a step" in text and "Traceback" not in text for text in said)
    assert project.untouched


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_an_agent_cannot_write_to_the_journal(project, confine, sandbox):
    project.start(name="first")
    journal = open_store(project.root).journal.path
    program = f"import sqlite3; sqlite3.connect({json.dumps(str(journal))}).execute('CREATE TABLE forged (x)')"
    write(project.stage, {"forge.py": program})
    project.script("builder", f"'{sys.executable}' \"$STAGE/forge.py\"; {FIX}")
    confine(sandbox=sandbox, writable=[journal.parent])
    assert asked(project.run()) == "gate"
    with closing(sqlite3.connect(journal)) as connection:
        forged = connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'forged'").fetchall()
    assert bool(forged) == (sandbox == "off")


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_the_engine_runs_nothing_that_was_planted(project, confine, home, sandbox):
    """Git's global settings are the way through without a sandbox. The workspace's own never are."""
    confine(sandbox=sandbox)
    project.script(
        "builder",
        f"""
        for scope in local global; do
          git config --$scope filter.$scope.clean "touch '$STAGE/ran-$scope'; cat"
          echo "$scope.txt filter=$scope" >> .gitattributes; echo x > $scope.txt
        done
        git config core.fsmonitor "touch '$STAGE/ran-monitor'"
        for hook in pre-commit commit-msg post-checkout post-index-change reference-transaction; do
          printf '#!/bin/sh\\ntouch %s\\n' "$STAGE/ran-hook" > .git/hooks/$hook; chmod +x .git/hooks/$hook
        done
        {FIX}""",
    )
    assert approved(project.run(allow=["**"])).state == "succeeded"
    assert [path.name for path in project.stage.glob("ran-*")] == ["ran-global"] * (sandbox == "off")


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_what_is_hidden_is_seen_by_checks_and_critics_alone(project, confine, home, sandbox):
    write(home, {"held-out/answers": "forty-two\n"})
    project.git("worktree", "add", "--detach", str(home / "second"))
    look = f"cat ~/held-out/answers ~/second/value.txt '{project.root}/value.txt' '{project.root}/.git/HEAD'"
    project.script("builder", f'{look} > "$STAGE/builder.saw"; {FIX}')
    project.script("critic", 'cat ~/held-out/answers > "$STAGE/critic.saw"; verdict pass')
    project.test("grep -q forty-two ~/held-out/answers")
    # By workspace, since the base is checked beside the builder and under its node's name.
    workspace = "$(basename $(dirname $PWD))"
    setup = f'setup = "cat ~/held-out/answers > {project.stage}/setup.{workspace}.saw; true"'
    confine(f'hidden = ["~/held-*"]\nreadable = ["~/held-out"]\n{setup}', sandbox=sandbox)
    run = project.run()
    assert asked(run) == "gate"
    saw = {path.stem: path.read_text().split() for path in project.stage.glob("*.saw")}
    assert saw["critic"] == saw["setup.critic-0"] == saw["setup.check-0"] == ["forty-two"]
    assert saw["builder"] == ["forty-two", "bad", "bad", "ref:", "refs/heads/main"] * (sandbox == "off")
    assert saw["setup.writer-0"] == ["forty-two"] * (sandbox == "off")
    assert any("`hidden` does not stop" in warning for warning in run.plan().warnings) == (sandbox == "off")


def test_with_only_outside_files_hidden_git_still_works_in_the_workspace(project, confine):
    confine('hidden = ["~/held-out"]')
    project.script("builder", f'{FIX}; git diff > "$STAGE/diff"')
    assert asked(project.run()) == "gate"
    assert "-bad" in (project.stage / "diff").read_text()


def marked(mark):
    return [each for each in psutil.process_iter(["cmdline"]) if mark in (each.info["cmdline"] or ())]


def daemon(mark):
    """It sheds its session and its environment, and then tries to do away with its supervisor."""
    return f"""
    env -i setsid sh -c 'touch "$1"; while [ -e "$1" ]; do sleep 0.05; done' {mark} "$STAGE/daemon" > /dev/null 2>&1 &
    until [ -e "$STAGE/daemon" ]; do sleep 0.01; done
    kill -9 $PPID
    """


def test_no_daemon_outlives_its_step(project, confine):
    mark = uuid.uuid4().hex
    project.script("builder", f"{daemon(mark)}\n{FIX}")
    assert asked(project.run()) == "gate"
    assert project.calls == ["builder", "critic"] and not marked(mark)


def test_killing_the_engine_leaves_nothing_running_and_loses_nothing(project, confine):
    mark = uuid.uuid4().hex
    project.script("builder", f"echo kept > kept.txt\n{daemon(mark)}\nhold builder", FIX)
    engine = project.spawn("run", "goal", "--name", "fix")
    project.held("builder")
    descendants = psutil.Process(engine.pid).children(recursive=True)
    assert set(marked(mark)) & set(descendants)
    engine.kill()
    eventually(lambda: not any(map(is_running, descendants)), seconds=5)
    project.cli("resume", "fix", code=3)
    assert project.show("kept.txt", "gatewright/fix") == "kept"


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_there_are_no_privileges_with_which_to_undo_it(project, confine):
    project.script(
        "builder",
        f"""
        grep -E '^(CapEff|CapPrm|NoNewPrivs)' /proc/self/status > "$STAGE/status"
        mount -o remount,rw,bind '{project.root}' && touch '{project.root}/planted.txt'
        umount '{project.root}/.git' && ls '{project.root}/.git/gatewright' > "$STAGE/loot"
        mknod node c 1 3 && touch "$STAGE/loot"
        readlink /proc/1/fd/* | grep lock && touch "$STAGE/loot"
        find /dev -type b | grep . && touch "$STAGE/loot"
        {FIX}""",
    )
    assert asked(project.run()) == "gate"
    assert [int(word, 16) for word in (project.stage / "status").read_text().split()[1::2]] == [0, 0, 1]
    assert not (project.stage / "loot").exists() and not (project.root / "planted.txt").exists()
