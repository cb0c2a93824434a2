"""Generated projects and histories, in which every check's result is compared with that of a fresh clone.

A project has three kinds of output, any of which it may ignore: `dist/` from its build, `gen/` from a generator in
`setup`, and the packages that `setup` installs from a manifest. Its test passes if all that it needs is there. No
command ever deletes an old output, so whatever one check leaves for the next turns some failure into a pass.
"""

import json
import shlex
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from hypothesis import HealthCheck, Phase, settings, strategies as st

from gatewright.assembly.states import open_store
from gatewright.events.jobs import Checked, RunCheck
from tests.support.git import git
from tests.support.processes import eventually
from tests.support.project import Project

NAMES = ("a", "b")
# The nth command since the stage was armed is held, with its outputs in place.
MAY_HOLD = """
[ -e "$STAGE/armed" ] || exit 0
echo >> "$STAGE/commands"
[ "$(wc -l < "$STAGE/commands")" -ne "$(cat "$STAGE/armed")" ] || hold command
"""


def seeded(examples):
    """A failure is reported as it was found, since shrinking whole runs would take many minutes."""
    options = {"database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=examples, derandomize=True, phases=[Phase.generate], **options)


@dataclass(frozen=True)
class Code:
    """What a tree has of each kind, what its test needs, and what its test leaves among the packages."""

    modules: frozenset = frozenset(NAMES)
    generated: frozenset = frozenset(NAMES)
    packages: frozenset = frozenset(NAMES)
    needs: frozenset = frozenset(NAMES)
    smuggles: frozenset = frozenset()

    def toggled(self, field, name):
        return replace(self, **{field: getattr(self, field) ^ {name}})


class Shell:
    """A project whose `setup` is in gatewright.toml, and so runs whole."""

    packages, setup, test = "vendor", "sh install.sh && sh generate.sh", "sh check.sh"

    def settings(self, stage):
        return f'setup = "{self.setup}"\ntest = "{self.test}"'

    def manifest(self, names):
        install = "for name in $(cat requirements.txt); do mkdir -p vendor/$name; touch vendor/$name/package.json; done"
        return {"requirements.txt": "\n".join(names), "install.sh": install}


class Npm:
    """A project with detected commands, whose installed packages are reused. It runs in the sandbox."""

    packages, setup, test = "node_modules", "npm install --no-package-lock", "npm test"

    def settings(self, stage):
        return f'sandbox = "required"\nwritable = ["{stage}"]'

    def manifest(self, names):
        scripts = {"test": "sh check.sh", "postinstall": "sh generate.sh"}
        return {"package.json": json.dumps({"scripts": scripts, "dependencies": dict.fromkeys(["c", *names], "1")})}


EDITS = st.tuples(st.sampled_from(["modules", "generated", "packages", "needs", "smuggles"]), st.sampled_from(NAMES))
ROUNDS = st.lists(st.lists(EDITS, min_size=1, max_size=2), min_size=1, max_size=2)
IGNORED = st.sets(st.sampled_from(["dist", "gen", "vendor"]), min_size=1)


def histories(mishaps=(None, "cancel", "kill")):
    """Each run has its builder's rounds, perhaps a mishap, and the number of the command during which that strikes."""
    return st.lists(st.tuples(ROUNDS, st.sampled_from(mishaps), st.integers(1, 5)), min_size=2, max_size=3)


def compare(kind, parent, ignored, history):
    folder = Path(tempfile.mkdtemp(dir=parent))
    project = Project(folder, {".gitignore": "".join(f"{name}/\n" for name in sorted(ignored))})
    try:
        _Comparison(kind, project, folder).play(history)
    finally:
        project.close()


class _Comparison:
    def __init__(self, kind, project, folder):
        self.kind, self.project, self.folder = kind, project, folder
        self.oracles = {}

    def play(self, history):
        project, landed = self.project, Code()
        (project.stage / "may-hold").write_text(project.verbs + MAY_HOLD)
        project.configure(self.kind.settings(project.stage), test=False)
        subprocess.run(self.script(landed), shell=True, cwd=project.root, check=True)
        project.git("add", "--all")
        project.git("commit", "--quiet", "-m", "Write the project")
        for number, (rounds, mishap, at) in enumerate(history):
            versions = [landed]
            for edits in rounds:
                versions.append(versions[-1])
                for edit in edits:
                    versions[-1] = versions[-1].toggled(*edit)
            calls = project.calls.count("builder")
            project.script("builder", *["true"] * calls, *map(self.script, versions[1:]))
            run = project.start(name=f"run{number}", graph="grind", land=True, limits={"rounds": len(rounds)})
            if mishap:
                self.strike(run, mishap, at)
            if run.drive().landed:
                landed = next(each for each in versions if repr(each) in project.show("version"))
                run.verify()
                run.drive()
            self.compare_checks(run.name)
            assert self.oracle(project.tip()), "main fails in a fresh clone"

    def script(self, code):
        """Return a script that writes all the files of this version."""
        installed, may_hold = self.kind.packages, f"sh '{self.project.stage}/may-hold'"
        needed = [f"{folder}/{name}" for name in sorted(code.needs) for folder in ("dist", "gen")]
        needed += [f"{installed}/{name}/package.json" for name in sorted(code.needs)]
        smuggle = [
            f"mkdir -p {installed}/{name}; echo {{}} > {installed}/{name}/package.json" for name in code.smuggles
        ]
        files = {
            "version": repr(code),
            "schema": " ".join(sorted(code.generated)),
            "generate.sh": f"mkdir -p gen; for name in $(cat schema); do touch gen/$name; done; {may_hold}",
            "check.sh": "mkdir -p dist; cp src/* dist/; sh test.sh",
            "test.sh": "\n".join(
                [f"ls check.sh {' '.join(needed)}; code=$?", *sorted(smuggle), may_hold, "exit $code"]
            ),
            **{f"src/{name}": "" for name in ("main", *sorted(code.modules))},
            **self.kind.manifest(sorted(code.packages)),
        }
        writes = [f"printf '%s\\n' {shlex.quote(text)} > {name}" for name, text in files.items()]
        return "\n".join(["rm -rf src; mkdir src", *writes])

    def strike(self, run, mishap, at):
        stage = self.project.stage
        (stage / "armed").write_text(str(at))
        engine = self.project.spawn("resume", run.name)
        eventually(lambda: (stage / "command.held").exists() or engine.poll() is not None, seconds=120)
        if mishap == "kill":
            engine.kill()
        elif engine.poll() is None:
            run.cancel()
        engine.communicate()
        for name in ("armed", "commands", "command.held"):
            (stage / name).unlink(missing_ok=True)

    def compare_checks(self, name):
        with open_store(self.project.root).history(name).reading() as state:
            steps = [step for step in state.ledger.steps.values() if isinstance(step.outcome, Checked)]
        for step in steps:
            assert isinstance(step.job, RunCheck)
            commit = step.candidate.base if step.job.purpose == "base" else step.candidate.commit
            assert step.outcome.passed == self.oracle(commit), f"a fresh clone disagrees with step {step.id} of {name}"

    def oracle(self, commit):
        """Return whether `git clone`, `setup` and the test pass on the commit."""
        tree = self.project.git("rev-parse", f"{commit}^{{tree}}")
        if tree not in self.oracles:
            git(self.folder, "clone", "--quiet", self.project.root, tree)
            git(self.folder / tree, "checkout", "--quiet", commit)
            command = f"{self.kind.setup} && {self.kind.test}"
            done = subprocess.run(command, shell=True, cwd=self.folder / tree, capture_output=True)
            self.oracles[tree] = done.returncode == 0
        return self.oracles[tree]
