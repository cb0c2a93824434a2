"""How far a run has come on its graph."""

from typing import Literal

from msgspec import Struct

NodeState = Literal["pending", "running", "passed", "failed", "waiting"]


class Progress(Struct, frozen=True, kw_only=True):
    run: str
    state: str
    nodes: dict[str, NodeState]
    results: dict[str, str]  # the latest of each node that has one
    dispatches: dict[str, int]  # by node
    edges: dict[str, int]  # how often each was taken
    awaited_edges: tuple[str, ...]  # those that wait for an approval
    rounds: dict[str, int]  # from 0, of each loop that was entered
    stops: tuple[tuple[str, int], ...]  # the loop, and which of its stops, of each `then` that was followed
