"""python -m tests.compatibility.record NAME: keeps a repository's runs, as this version stores them, as a fixture.

Record a new one whenever events gain a type or a field. Never record over an old one.
"""

import json
import os
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from msgspec import to_builtins

import gatewright
from gatewright.assembly.states import open_store
from gatewright.events.events import DailyShareSet
from tests.support.git import commit, git, make_repo, write
from tests.support.graphs import builder, graph

HERE = Path(__file__).parent
# All in the configuration, so that the fixture needs no file from outside itself.
AGENT = """
cat > /dev/null
echo '{"type": "usage", "usd": 0.25, "tokens": 100, "turns": 1}'
result() { echo '{"type": "result", '"$1"'}'; }
case $GATEWRIGHT_RUN/$GATEWRIGHT_ROLE/$GATEWRIGHT_ROUND in
  asking/builder/*) [ -e asking.txt ] || result '"question": "Which way?"' ;;
  crashed/builder/*) [ -e crashed.txt.3 ] || { echo >> crashed.txt.$(ls crashed.txt.* | wc -l); exit 1; } ;;
  limited/builder/*) [ -e limited.txt ] || echo '{"type": "limit", "resets_at": 1}' ;;
  disputed/critic/*) result '"verdict": "fail", "findings": [{"message": "Thin", "severity": "blocking"}]'; exit ;;
  disputed/builder/*) result '"responses": [{"id": "F1", "message": "It is enough", "disputed": true}]' ;;
  */critic/0) echo 'Say more' > "$GATEWRIGHT_OUT/REVIEW.md"; result '"verdict": "fail", "findings": ["Thin"]'; exit ;;
  */critic/*) result '"verdict": "pass"'; exit ;;
esac
echo "$GATEWRIGHT_NODE $GATEWRIGHT_ROUND" >> "$GATEWRIGHT_RUN$(echo "$GATEWRIGHT_NODE" | tr -dc 0-9).txt"
rm -f broken
"""
PLAN = "tasks: [{id: a, goal: One}, {id: b, goal: Two}, {id: c, goal: Three, needs: a}]"
CONFIG = f"""harness = "scripted"
test = "[ ! -e broken ]"
setup = "true"
[harnesses.scripted]
command = {json.dumps(["sh", "-c", AGENT])}
"""


def play(root):
    def start(name, **options):
        return gatewright.start(f"Write {name}.txt", name=name, cwd=root, **options)

    def drive(run, *decisions):
        for decision in (lambda: None, *decisions):
            decision()
            run.drive()

    run = start("reopened")
    drive(run, run.approve, run.verify, lambda: commit(root, {"broken": ""}), run.verify, run.resume, run.approve)
    drive(run, lambda: run.reopen("Once more"))

    run = start("gate")
    run.steer("Keep it short")
    run.grant(repairs=1, allow=["docs/"])
    drive(run, lambda: run.reject("Again"), lambda: write(run.edit(), {"by-hand.txt": "mine\n"}), run.finish_edit)

    write(root.parent, {"sketch.txt": "Like this\n"})
    run = start("rewound", attach=[root.parent / "sketch.txt"], effort="low", limits={"rounds": 9})
    drive(run, lambda: run.amend("Write more"), lambda: run.rewind(run.status().earlier[0].commit))
    drive(run, lambda: run.approve(commit_message="Say it better"))

    run = start("capped", limits={"rounds": 1})
    drive(run, lambda: write(root, {"gatewright.toml": f"test_retries = 1\n{CONFIG}"}), run.reload)
    git(root, "checkout", "gatewright.toml")

    run = start("unlanded", land=False, limits={"rounds": 1})
    drive(run, lambda: run.resume(rounds=1), run.approve)

    write(root.parent, {"two.json": json.dumps(graph([builder("w1"), builder("w2")], ["w1 done", "w2 done"]))})
    run = start("parallel", graph=root.parent / "two.json")
    drive(run, lambda: commit(root, {"other.txt": "moved\n"}), run.land)

    for name in ("asking", "crashed", "limited", "disputed", "cancelled"):
        drive(run := start(name))
    run.cancel()
    start("paused").pause()

    write(root.parent, {"plan.yaml": PLAN})
    drive(gatewright.start(plan=root.parent / "plan.yaml", name="done", cwd=root, land=True))
    drive(gatewright.start(plan=root.parent / "plan.yaml", name="epic", cwd=root, limits={"dispatches": 8}))

    # Two of these pass alone and fail together, until one has been back to its builder.
    tasks = [{"id": n, "title": f"Part {n}", "status": "pending", "dependencies": []} for n in range(1, 5)]
    commit(root, {"tasks.json": json.dumps({"master": {"tasks": tasks}})})
    clash = "[ $(cat batch.*[24].txt | wc -l) != 4 ]"
    drive(gatewright.start(plan=root / "tasks.json", name="batch", cwd=root, test=clash))

    start("watched")
    open_store(root).history("watched").record(lambda _: [DailyShareSet(15)])

    play_tests(root, drive)

    run = start("interrupted")
    with suppress(KeyboardInterrupt):
        run.drive(watch=interrupt)


def play_tests(root, drive):
    """Leave a run with results by test, an accepted failure and concerns at its gate."""
    cases = "".join(f"    def test_{n}(self):\n        assert {n}\n" for n in range(3))
    commit(root, {"test_it.py": f"import unittest\nclass It(unittest.TestCase):\n{cases}"})
    said = '{"type": "result", "verdict": "pass", "test_changes": "Not needed", "leaves_old_failures": true}'
    agent = f"cat > /dev/null; grep -v '[_ ]2' test_it.py > t; mv t test_it.py; ln -sf /tmp out; echo '{said}'"
    config = f"harness = 'tests'\ncheck_parallel = 2\n[harnesses.tests]\ncommand = {json.dumps(['sh', '-c', agent])}\n"
    write(root, {"gatewright.toml": config})
    run = gatewright.start("Drop a test", name="tests", cwd=root, test="python3 -B -m unittest")
    drive(run, lambda: run.answer("accept"))
    git(root, "checkout", "gatewright.toml")


def play_false_successes(root):
    """Leave at their gates a run that passes only beside an old `dist/`, and one whose target is another's branch."""
    agent = """cat > /dev/null
case $GATEWRIGHT_RUN/$GATEWRIGHT_ROLE/$GATEWRIGHT_ROUND in
  */critic/*) echo '{"type": "result", "verdict": "pass"}' ;;
  stale/builder/0) rm src/util.sh ;;
  stale/builder/*) echo true > src/main.sh ;;
  *) echo one > "$GATEWRIGHT_RUN.txt" ;;
esac"""
    test = "mkdir -p dist && cp src/*.sh dist/ && sh dist/main.sh"
    config = f'test = "{test}"\n[harnesses.scripted]\ncommand = {json.dumps(["sh", "-c", agent])}\n'
    modules = {"src/main.sh": ". ./dist/util.sh\n", "src/util.sh": "true\n"}
    commit(root, {"gatewright.toml": config, ".gitignore": "dist/\n", **modules})
    gatewright.start("Add a file", name="first", cwd=root, harness="scripted", graph="grind", land=True).drive()
    gatewright.start("Drop a module", name="stale", cwd=root, harness="scripted").drive()
    for name, onto in (("lower", "main"), ("upper", "gatewright/lower")):
        gatewright.start("Add a file", name=name, cwd=root, harness="scripted", onto=onto).drive()


def interrupt():
    raise KeyboardInterrupt


def looks(run):
    """What a user can see of it, apart from what depends on where and when it is read."""
    status = to_builtins(run.status())
    kept = ("state", "candidate", "landed", "landings", "round", "spent", "checks", "reviews", "manager", "conductor")
    return {key: status[key] for key in kept} | {
        "questions": [[question[key] for key in ("id", "code", "message")] for question in status["questions"]],
        "reports": {name: Path(path).read_text() for name, path in status["reports"].items()},
        "position": status["observation"]["position"],
        "diff": run.diff().decode(),
    }


def portable(entry):
    entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
    return None if Path(entry.name).name in ("hooks", "logs", "index", "journal.db-shm") else entry


def main(name, play=play):
    with tempfile.TemporaryDirectory() as folder, tarfile.open(HERE / f"{name}.tar.xz", "x:xz") as archive:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=folder, PATH=path, GIT_CONFIG_NOSYSTEM="1")
        write(Path(folder), {".gitconfig": "[user]\nname = Test User\nemail = test@example.com\n"})
        root = make_repo(Path(folder, "repo"), {"gatewright.toml": CONFIG}, "--initial-branch=main")
        play(root)
        seen = {run.name: looks(run) for run in gatewright.runs(cwd=root)}
        write(root, {"expected.json": json.dumps(seen, indent=1)})
        archive.add(root / "expected.json", "expected.json", filter=portable)
        archive.add(root / ".git", "repo/.git", filter=portable)


if __name__ == "__main__":
    main(sys.argv[1])
