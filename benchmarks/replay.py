"""Replay the last commits of real repositories as a builder's changes, and count their proofs and their concerns.

    REPOSITORIES=~/cachetools:~/pflag COMMITS=30 python -m benchmarks.replay

Each commit on the first-parent line is one run of `grind`, with the default settings. Its commands are those of the
clone's own gatewright.toml, committed or not, and else the detected ones. The clone itself is only read.
"""

import json
import os
import sys
import tempfile
import tomllib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import tomli_w

import gatewright
from tests.support.git import git

RESULT = json.dumps({"type": "result", "leaves_old_failures": True})
BUILDER = f"""cat > /dev/null; git read-tree -u --reset "$0"; echo '{RESULT}'"""


@dataclass(frozen=True)
class Replayed:
    title: str
    status: gatewright.Status
    changes_tests: bool
    further_runs: set[str]  # beside that of the candidate

    @property
    def passes(self) -> bool:
        return bool(self.status.checks[0].passed)

    @property
    def is_proven(self) -> bool:
        tests = self.status.checks[0].tests
        return bool(tests and (tests.proven or tests.fixed))


def replay(source: Path, commits: int, folder: Path) -> Iterator[Replayed]:
    root, own = folder / source.name, source / "gatewright.toml"
    git(folder, "clone", "--quiet", source, root)
    git(root, "config", "user.name", "Replay")
    git(root, "config", "user.email", "replay@example.com")
    settings = tomllib.loads(own.read_text()) if own.exists() else {}
    line = git(root, "rev-list", "--first-parent", "--min-parents=1", f"--max-count={commits}", "HEAD").split()
    for commit in reversed(line):  # oldest first, so that each base was the last candidate
        git(root, "checkout", "--quiet", "--force", "-B", "replayed", f"{commit}^")
        harnesses = {"replay": {"command": ["sh", "-c", BUILDER, commit]}}
        ours = {"harness": "replay", "harnesses": harnesses, "unprotect": ["*"]}
        (root / "gatewright.toml").write_text(tomli_w.dumps(settings | ours))
        run = gatewright.start("Replay a commit", cwd=root, name=commit[:10], graph="grind", limits={"rounds": 1})
        while [question.code for question in run.drive().questions] == ["known-failures"]:
            run.answer("accept")
        status = run.status()
        step = root / ".git/gatewright/runs" / commit[:10] / str(status.checks[0].step)
        further = {name for name in ("old-tests", "new-tests") if (step / name).exists()}
        changes_tests = any("test" in file.path for file in run.change().files)
        yield Replayed(git(root, "log", "-1", "--format=%h %s", commit), status, changes_tests, further)


def main() -> None:
    if "REPOSITORIES" not in os.environ:
        sys.exit(__doc__)
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory(prefix="gatewright-bench-") as folder:
        os.environ["GATEWRIGHT_HOME"] = f"{folder}/workspaces"
        for source in (Path(each).expanduser().resolve() for each in os.environ["REPOSITORIES"].split(os.pathsep)):
            counts: Counter[str] = Counter()
            for each in replay(source, int(os.environ.get("COMMITS", 30)), Path(folder)):
                counts.update(_counted(each))
                _tell(each)
            print(f"{source.name}: {_shares(counts)}\n", flush=True)
            total += counts
    print(f"In all: {_shares(total)}")


def _counted(each: Replayed) -> list[str]:
    facts = {
        "pass": True,
        "change a test": each.changes_tests,
        "have a proving test": each.is_proven,
        "have a concern": bool(each.status.concerns),
        "needed the old tests' run": "old-tests" in each.further_runs,
    }
    return ["commits", *(fact for fact, holds in facts.items() if holds and each.passes)]


def _tell(each: Replayed) -> None:
    """Print what a person has to read: every concern, and every commit whose own tests do not pass here."""
    if not each.passes:
        reasons = [question.message for question in each.status.questions] or [each.status.reason]
        print(f"  {each.title}\n    does not pass: {' '.join(reasons[0].split())[:400]}", flush=True)
    for concern in each.status.concerns:
        print(f"  {each.title}\n    {concern.code}: {concern.message}: {', '.join(concern.subjects[:5])}", flush=True)


def _shares(counts: Counter[str]) -> str:
    facts = [fact for fact in counts if fact not in ("commits", "pass")]
    shares = [f"{counts[fact]} ({counts[fact] / counts['pass']:.0%}) {fact}" for fact in sorted(facts)]
    return f"{counts['pass']} of {counts['commits']} commits pass. Of those, {', '.join(shares) or 'none has any'}."


if __name__ == "__main__":
    main()
