"""The same loops in LangGraph, with its SQLite checkpointer at full durability. It prints the seconds that they took.

It runs in a virtualenv of its own: `steps DATABASE N`, or `loop DATABASE ROUNDS REPOSITORY`. Imports are not timed.
"""

import sqlite3
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph


class State(TypedDict):
    round: int
    commit: str


def timed(database: str, rounds: int, act: Callable[[str, State], str]) -> float:
    graph = StateGraph(State)
    graph.add_node("builder", lambda state: {"commit": act("builder", state)})
    graph.add_node("tests", lambda state: {"commit": act("tests", state)})
    graph.add_node("critic", lambda state: {"commit": act("critic", state), "round": state["round"] + 1})
    for source, to in ((START, "builder"), ("builder", "tests"), ("tests", "critic")):
        graph.add_edge(source, to)
    graph.add_conditional_edges("critic", lambda state: END if state["round"] == rounds else "builder")
    connection = sqlite3.connect(database, check_same_thread=False)
    connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
    loop = graph.compile(checkpointer=SqliteSaver(connection))

    def run(thread: str, start: int) -> None:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 4 * rounds}
        assert loop.invoke({"round": start, "commit": "main"}, config, durability="sync")["round"] == rounds

    run("warm-up", rounds - 1)
    began = time.perf_counter()
    run("timed", 0)
    return time.perf_counter() - began


def in_a_worktree(root: Path) -> Callable[[str, State], str]:
    files = root.with_name("worktree")

    def git(folder: Path, *args: str) -> str:
        command = ["git", "-C", folder, "-c", "core.fsync=objects,reference", "-c", "gc.auto=0", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def act(node: str, state: State) -> str:
        commit = state["commit"]
        git(root, "worktree", "add", "--detach", str(files), commit)
        script = f"echo {state['round']} > value.txt" if node == "builder" else "true"
        subprocess.run(["sh", "-c", script], cwd=files, check=True)
        if node == "builder":
            git(files, "add", "--all")
            git(files, "commit", "--message", "Round")
            commit = git(files, "rev-parse", "HEAD")
        git(root, "worktree", "remove", "--force", str(files))
        return commit

    return act


if __name__ == "__main__":
    kind, database, rounds, *root = sys.argv[1:]
    print(timed(database, int(rounds), in_a_worktree(Path(root[0])) if kind == "loop" else lambda *_: "main"))
