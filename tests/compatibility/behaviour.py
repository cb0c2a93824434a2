"""python -m tests.compatibility.behaviour FOLDER writes down what this commit does, for `diff -r` against another's.

A change that is meant to alter nothing should leave every file the same: the events of simulated runs and programs with
what people and agents are shown of them, the schema of events, each `--help`, and the output for the stored runs.
"""

import contextlib
import json
import os
import sys
import tempfile
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import msgspec
from click.testing import CliRunner

import gatewright
from gatewright.assembly.states import new_state
from gatewright.cli import main
from gatewright.core.briefing import brief
from gatewright.core.fold import apply
from gatewright.events import events as ev
from gatewright.events.jobs import RunAgent
from gatewright.views.observation import observe
from gatewright.views.status import question_view
from tests.compatibility.test_stored_runs import FIXTURES, unpacked
from tests.simulation.programs.world import Program
from tests.simulation.world import World

RUNS, PROGRAMS = 2000, 200
ABOUT_A_RUN = ("status", "why", "log", "cost", "diff", "draw", "decisions")


def digest(values):
    return f"{zlib.crc32(msgspec.json.encode(values, order='deterministic')):08x}"


def shown(events):
    """Yield what the person is shown of each question, and what each agent is told."""
    state = new_state(events[0])
    for event in events[1:]:
        apply(state, event)
        if isinstance(event, ev.Asked):
            view = question_view(state, event.question)
            yield [*view.options.items()], view.commands, view.can_edit, observe(state)
        elif isinstance(event, ev.StepStarted) and isinstance(event.job, RunAgent):
            briefing = brief(state, state.ledger.steps[event.step])
            yield briefing.feedback, briefing.notes, briefing.reports, briefing.verdicts


def describe(world):
    runs = {}
    for task, event in world.run().log:
        runs.setdefault(task if isinstance(world, Program) else None, []).append(event)
    return f"events {digest([*world.log])} shown {digest([[*shown(events)] for events in runs.values()])}"


def describe_run(seed):
    return f"run {seed}: {describe(World(seed))}"


def describe_program(seed):
    return f"program {seed}: {describe(Program(seed))}"


def printed(*arguments):
    result = CliRunner().invoke(main, arguments)
    return f"$ gatewright {' '.join(arguments)}\n{result.output}exit {result.exit_code} {result.exception!r}\n"


def helps(command, path=()):
    yield printed(*path, "--help")
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from helps(command.get_command(context, name), (*path, name))


def stored_runs(fixture):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(unpacked(fixture, Path(folder))):
        commands = [["status"], ["inbox"], ["cost"]]
        for run in gatewright.runs():
            commands += [[command, run.name] for command in ABOUT_A_RUN]
            commands.append(["log", run.name, "--replay"])
        output = "".join(printed(*command) + printed(*command, "--json") for command in commands)
        return output.replace(folder, "FOLDER").replace(',"', ',\n"')


def write(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "schema").write_text(json.dumps(msgspec.json.schema(ev.Event), indent=1))
    (folder / "help").write_text("".join(helps(main)))
    for fixture in FIXTURES:
        (folder / fixture.name.removesuffix(".tar.xz")).write_text(stored_runs(fixture))
    with ProcessPoolExecutor() as pool:
        lines = [*pool.map(describe_run, range(RUNS), chunksize=20), *pool.map(describe_program, range(PROGRAMS))]
    (folder / "simulated").write_text("\n".join(lines))


if __name__ == "__main__":
    if os.environ.get("PYTHONHASHSEED") != "0":  # the order of a set must be the same in both commits
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    write(Path(sys.argv[1]).absolute())
