"""Parts and moves for tests that run one feature of the graph language."""

import json
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.graph.documents import node
from tests.support.graphs import READS, builder
from tests.support.processes import alive, eventually
from tests.support.project import asked


def reader(name, *outputs, **fields):
    """An agent that neither edits nor judges."""
    return builder(name, **{"role": "researcher", "allow": READS, "outputs": list(outputs or ["an answer"]), **fields})


def halt(name="give-up"):
    return node(name, "stop", outcome="halt")


def merge(name="join", *merges):
    return node(name, "merge", merges=list(merges))


def policy(kind, scope="graph", **params):
    return {"id": "rule", "kind": kind, "scope": scope, "params": params}


def result(**fields):
    """A script that gives this structured result."""
    return f"echo '{json.dumps({'type': 'result', **fields})}'"


def start(project, document, **options):
    """Agents that have no script just finish."""
    for each in document["nodes"]:
        if not (project.stage / f"{each['id']}.sh").exists():
            project.script(each["id"], "true")
    return project.start(graph=project.graph(document), **options)


def play(project, document, **options):
    run = start(project, document, **options)
    run.drive()
    return run


def answered(run, code, option=None, note=""):
    """Answer the one open question, by default with its first option, and drive on."""
    assert asked(run) == code, question(run).message
    run.answer(option or next(iter(question(run).options)), note)
    return run.drive()


def question(run):
    (only,) = run.status().questions
    return only


@contextmanager
def driven(run):
    """Drive the run in the background. Leaving the block waits for it to end or ask."""
    stop = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        engine = pool.submit(run.drive, stop=stop)
        try:
            yield
            engine.result()
        finally:
            stop.set()


def active(project):
    """Return who is at work, apart from the engine, whose check of the base may end at any time."""
    return sorted(each.node for each in project.status().active if each.node != "engine")


def most_at_once(run):
    """By the journal's order, counting every kind of step but the checks of the base, which no cap is about."""
    under_way, most = 0, 0
    log = run.log()
    on_base = {entry.step for entry in log if entry.event.get("job", {}).get("purpose") == "base"}
    for entry in (entry for entry in log if entry.step not in on_base):
        under_way += {"step-started": 1, "step-finished": -1}.get(entry.type, 0)
        most = max(most, under_way)
    return most


def kill_at(project, hold, count=1):
    """Drive the run `fix` in another process, and kill -9 that once `count` scripts are at the hold."""
    engine = project.spawn("resume", "fix", start_new_session=True)
    agents = project.held(hold, count)
    os.killpg(engine.pid, signal.SIGKILL)
    engine.communicate()
    eventually(lambda: not alive(agents))
    project.release(hold)
