"""A real repository whose agents are shell scripts, for tests of whole runs."""

import json
import subprocess
import sys

import gatewright
from tests.support.git import git, make_repo, write
from tests.support.processes import written_pids

# The nth dispatch of a node runs its nth script, and the last one again after that.
AGENT = """
echo "$GATEWRIGHT_NODE" >> "$STAGE/calls"
N=$(grep -cx "$GATEWRIGHT_NODE" "$STAGE/calls")
cat > "$STAGE/$GATEWRIGHT_NODE.$N.prompt"
script="$STAGE/$GATEWRIGHT_NODE.$N.sh"
[ -e "$script" ] || script="$STAGE/$GATEWRIGHT_NODE.sh"
. "$script"
"""
VERBS = """
usage() { echo '{"type": "usage", "usd": '"$1"', "tokens": '"${2:-100}"', "turns": 1}'; }
verdict() { echo '{"type": "result", "verdict": "'"$1"'", "summary": "'"${2:-}"'"}'; }
finding() { echo '{"type": "result", "verdict": "fail", "findings": [{"id": "F1", "message": "'"$1"'"}]}'; }
propose() { printf '%s\\n' '{"type": "result", "commit_message": "'"$1"'"}'; }
report() { echo "${2:-text}" > "$GATEWRIGHT_OUT/$1"; }
hold() {
  echo $$ >> "$STAGE/$1.held"
  until [ -e "$STAGE/$1.released" ] || [ ! -d "$STAGE" ]; do sleep 0.02; done
}
"""
FIX = "echo good > value.txt"
# A different tree on every dispatch, which passes the tests.
REWORK = 'echo good > value.txt; echo "$N" > attempt.txt'


class Project:
    """The tests pass once value.txt says `good`. Unless scripted otherwise, the builder does that and critics pass."""

    person = "Test User <test@example.com>"

    def __init__(self, folder, files=None, init=(), name="repo"):
        self.stage = folder / "stage"
        self._engines = []
        self.verbs = f"STAGE='{self.stage}'\n{VERBS}"
        write(self.stage, {"agent": self.verbs + AGENT, "test": f'{self.verbs}. "$STAGE/test.sh"\n', "calls": ""})
        self.test_command = f"sh '{self.stage}/test'"
        self.test("grep -qx good value.txt")
        self.script("builder", FIX)
        self.script("critic", "verdict pass")
        files = {"value.txt": "bad\n", "gatewright.toml": self.toml(), **(files or {})}
        self.root = make_repo(folder / name, files, *init)
        self.base = self.tip()

    def toml(self, top="", tables="", test=True):
        test = f"test = {json.dumps(self.test_command)}\n" if test else ""
        command = json.dumps(["sh", str(self.stage / "agent")])
        # The scripts write to the stage and give their process ids, which a sandbox would keep from the test.
        top = top if "sandbox" in top else f'{top}\nsandbox = "off"'
        return f'harness = "scripted"\n{test}{top}\n[harnesses.scripted]\ncommand = {command}\n{tables}\n'

    def configure(self, *args, **options):
        write(self.root, {"gatewright.toml": self.toml(*args, **options)})

    def script(self, node, *bodies):
        for old in self.stage.glob(f"{node}.*.sh"):
            old.unlink()
        write(self.stage, {f"{node}.{n}.sh": body for n, body in enumerate(bodies, 1)} | {f"{node}.sh": bodies[-1]})

    def test(self, body):
        write(self.stage, {"test.sh": body})

    def hook(self, name, body, folder=".git/hooks"):
        write(self.root / folder, {name: f"#!/bin/sh\n{body}\n"})
        (self.root / folder / name).chmod(0o755)

    def graph(self, document):
        write(self.stage, {"graph.json": json.dumps(document)})
        return self.stage / "graph.json"

    # Running

    def start(self, goal="Make the value good", **options):
        return gatewright.start(goal, **{"cwd": self.root, "name": "fix", **options})

    def run(self, *args, **options):
        run = self.start(*args, **options)
        run.drive()
        return run

    def spawn(self, *args, cwd=None, **options):
        command = [sys.executable, "-m", "gatewright", *map(str, args)]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        self._engines.append(subprocess.Popen(command, cwd=cwd or self.root, text=True, **streams))
        return self._engines[-1]

    def cli(self, *args, code=0, **options):
        return finished(self.spawn(*args, **options), code)

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)

    def held(self, name, count=1):
        """Wait for a script to reach `hold NAME`, and return the ids of those that have."""
        return written_pids(self.stage / f"{name}.held", count)

    def release(self, name):
        (self.stage / f"{name}.released").touch()

    def close(self):
        for engine in self._engines:
            if engine.returncode is None:
                engine.kill()
                engine.communicate()

    # Looking

    @property
    def calls(self):
        return (self.stage / "calls").read_text().split()

    def prompt(self, node, n=1):
        return (self.stage / f"{node}.{n}.prompt").read_text()

    def status(self, name="fix"):
        return gatewright.get(name, cwd=self.root).status()

    def git(self, *args, **options):
        return git(self.root, *args, **options)

    def tip(self, branch="main"):
        return self.git("rev-parse", branch)

    def show(self, path, revision="main"):
        return self.git("show", f"{revision}:{path}")

    def files(self, revision="main"):
        return set(self.git("ls-tree", "-rz", "--name-only", revision).strip("\0").split("\0")) - {"gatewright.toml"}

    @property
    def untouched(self):
        return self.tip() == self.base


def finished(process, code):
    stdout, stderr = process.communicate()
    assert process.returncode == code, f"exit {process.returncode}\n{stdout}\n{stderr}"
    assert "Traceback" not in (stderr or "")
    return subprocess.CompletedProcess(process.args, code, stdout, stderr)


def asked(run):
    """The code of the one question that the run is waiting on."""
    status = run.status()
    assert status.state == "waiting", (status.state, status.reason)
    (question,) = status.questions
    return question.code


def approved(run):
    assert asked(run) == "gate", run.status().questions
    run.approve()
    return run.drive()
