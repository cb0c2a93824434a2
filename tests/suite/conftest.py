import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gatewright
from tests.support.git import git, make_repo, write

TOOLS = Path(__file__).parents[2] / ".tools"
REAL_HOME = Path.home()
# The nth dispatch of a node copies the nth set of files in, deletes those that are listed, and gives that result.
AGENT = """
cd "$(dirname "$0")" && stage=$PWD && cd "$OLDPWD"
echo "$GATEWRIGHT_NODE" >> "$stage/calls"
n=$(grep -cx "$GATEWRIGHT_NODE" "$stage/calls")
cat > "$stage/$GATEWRIGHT_NODE.$n.prompt"
[ "$GATEWRIGHT_ROLE" = critic ] && exec echo '{"type": "result", "verdict": "pass"}'
turn=$stage/${GATEWRIGHT_TASK:-turn}.$n
[ -n "$GATEWRIGHT_TASK" ] && turn=$stage/$GATEWRIGHT_TASK.1
[ -d "$turn" ] || exit 0
xargs -r rm -f < "$turn/deleted"
cp -RP "$turn/files/." . && (cd "$turn/files" && find . ! -type d) | xargs -r git add -f
cat "$turn/result"
"""


class Trial:
    """A sample project with the default settings, the sandbox among them, and a builder that hands in given files."""

    def __init__(self, folder, sample, settings=""):
        self.stage, self.sample = folder / "stage", sample
        write(self.stage, {"agent": AGENT, "calls": ""})
        writable = [str(self.stage), *filter(None, [os.environ.get("GOCACHE")])]
        toml = (
            f'harness = "scripted"\ntest = {json.dumps(sample.command)}\n{sample.settings}\n{settings}\n'
            f"readable = {json.dumps([str(TOOLS)] if TOOLS.exists() else [])}\nwritable = {json.dumps(writable)}\n"
            f"[harnesses.scripted]\ncommand = {json.dumps(['sh', str(self.stage / 'agent')])}\n"
        )
        ignored = sample.files.get(".gitignore", "") + "__pycache__/\n.pytest_cache/\n.tox/\nnode_modules/\n"
        files = {path: text.replace("@STAGE@", str(self.stage)) for path, text in sample.files.items()}
        self.root = make_repo(folder / "repo", {**files, "gatewright.toml": toml, ".gitignore": ignored})
        self.base = git(self.root, "rev-parse", "main")

    def hands_in(self, files, turn="turn.1", **result):
        """A file whose content is None is deleted."""
        folder = self.stage / turn
        shutil.rmtree(folder, ignore_errors=True)
        (folder / "files").mkdir(parents=True)
        write(folder / "files", {path: text for path, text in files.items() if text is not None})
        for path, text in files.items():
            if isinstance(text, str) and text.startswith("#!"):
                (folder / "files" / path).chmod(0o755)
        deleted = "".join(f"{path}\n" for path, text in files.items() if text is None)
        write(folder, {"deleted": deleted, "result": json.dumps({"type": "result", **result}) + "\n"})

    def run(self, *turns, name="fix", **options):
        """By default nothing but the tests stands between the builder and the target."""
        write(self.stage, {"calls": ""})
        for number, files in enumerate(turns, 1):
            self.hands_in(files, f"turn.{number}")
        run = gatewright.start("Mend add", cwd=self.root, name=name, **{"graph": "grind", "land": True, **options})
        run.drive()
        return run

    def cli(self, *arguments):
        command = [sys.executable, "-m", "gatewright", *arguments]
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, check=True).stdout

    @property
    def has_landed(self):
        return git(self.root, "rev-parse", "main") != self.base

    @property
    def calls(self):
        return (self.stage / "calls").read_text().split()

    def prompt(self, node="builder", number=1):
        return (self.stage / f"{node}.{number}.prompt").read_text()


@pytest.fixture
def trial(tmp_path, monkeypatch, request):
    """Python's runners are the development environment's. The others are for `make test-runners`."""
    folders = [Path(sys.executable).parent]
    if request.node.get_closest_marker("runners"):
        runners = TOOLS / "runners"
        folders = [runners / "python/bin", runners / "node_modules/.bin", runners / "compilers/bin", TOOLS / "uv/bin"]
        (runners / "go-cache").mkdir(exist_ok=True)  # or each test would compile Go's own library
        monkeypatch.setenv("GOCACHE", str(runners / "go-cache"))
        if (REAL_HOME / ".rustup").exists():
            monkeypatch.setenv("RUSTUP_HOME", str(REAL_HOME / ".rustup"))
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    return lambda *arguments, **options: Trial(tmp_path, *arguments, **options)
