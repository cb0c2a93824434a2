"""Programs whose agents are shell scripts."""

import json

import gatewright
from tests.support.git import write
from tests.support.processes import eventually

# Each task makes a file of its own, unless it has a script. `task.TASK.N` is for its nth dispatch alone.
BUILDER = """
echo "$GATEWRIGHT_TASK" >> "$STAGE/built"
T=$GATEWRIGHT_TASK; K=$(grep -cxF "$T" "$STAGE/built")
if [ -e "$STAGE/task.$T.$K" ]; then . "$STAGE/task.$T.$K"
elif [ -e "$STAGE/task.$T" ]; then . "$STAGE/task.$T"
else . "$STAGE/task"; fi
"""
OWN_FILE = 'echo "$K" > "$T.txt"'


class Programs:
    """Wraps a `Project`, whose tests then pass unless there is a file named `broken`."""

    def __init__(self, project):
        self.project, self.plan_file = project, project.stage / "plan.json"
        project.test("[ ! -e broken ]")
        project.script("builder", BUILDER)
        write(project.stage, {"built": "", "task": OWN_FILE})

    def __getattr__(self, name):
        return getattr(self.project, name)

    def plan(self, *tasks, **top):
        """A task is a dict, or "id" or "id: need need"."""

        def entry(task):
            name, _, needs = task.partition(":") if isinstance(task, str) else (task["id"], "", "")
            return {"id": name, "goal": f"Do {name}", "needs": needs.split()} | ({} if isinstance(task, str) else task)

        draft = self.plan_file.with_suffix(".new")
        draft.write_text(json.dumps({"title": "The epic", "tasks": [*map(entry, tasks)], **top}, indent=1))
        return draft.replace(self.plan_file)

    def builds(self, task, *bodies):
        """Its nth dispatch runs the nth, and the last again after that. With no task, for every one."""
        stem = f"task.{task}" if task else "task"
        write(self.stage, {stem: bodies[-1]} | {f"{stem}.{n}": body for n, body in enumerate(bodies, 1) if task})

    def start(self, *tasks, **options):
        source = {"plan": self.plan(*tasks)} if tasks else {}
        return gatewright.start(**{"cwd": self.root, "name": "p", **source, **options})

    def run(self, *tasks, **options):
        program = self.start(*tasks, **options)
        program.drive()
        return program

    def gather(self, *tasks, options=()):
        """Start a program, and return its engine once `first` has landed and these tasks are held by their critics.

        Releasing `critics` then has them join the queue together, each built on a commit that is no longer the tip.
        """
        self.script("critic", '[ "$GATEWRIGHT_TASK" = first ] && hold first || hold critics; verdict pass')
        plan = self.plan("first", *tasks)
        engine = self.spawn("run", "--plan", plan, "--name", "p", "--parallel", len(tasks) + 1, *options)
        self.held("critics", len(tasks))
        self.release("first")
        eventually(lambda: self.states()["first"] == "succeeded")
        eventually(lambda: self.tip("refs/gatewright-runs/p") == self.tip("gatewright/p"))  # the engine has seen that
        return engine

    def tips(self, branch="gatewright/p"):
        """Every commit that the branch has been at, even for a moment."""
        return self.git("reflog", "--format=%H", branch).split()

    def get(self, name="p"):
        return gatewright.get(name, cwd=self.root)

    def states(self):
        return {task.id: task.state for task in self.get().status().tasks}

    @property
    def built(self):
        return (self.stage / "built").read_text().split()

    def landed(self, branch="main"):
        """The tasks whose commits it has, oldest first."""
        trailers = self.git("log", "--reverse", "--format=%(trailers:key=Gatewright-Run,valueonly)", branch)
        return [name.removeprefix("p.") for name in trailers.split()]
