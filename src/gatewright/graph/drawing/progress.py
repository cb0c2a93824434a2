"""How far a run has come on its graph."""

from typing import Literal

from msgspec import Struct

NodeState = Literal["pending", "next", "running", "waiting", "passed", "failed", "halted"]


class NodeProgress(Struct, frozen=True, kw_only=True):
    state: NodeState
    detail: str = ""  # the verdict or answer that it gave, or the code of the question that it waits on
    dispatches: int = 0
    items: int = 0  # how many it was last split into
    items_done: int = 0


class Progress(Struct, frozen=True, kw_only=True):
    run: str
    state: str
    nodes: dict[str, NodeProgress]
    edges: dict[str, int]  # how often each was taken
    awaited_edges: tuple[str, ...]  # those that wait for an approval
    rounds: dict[str, int]  # from 0, of each loop that was entered
    stops: tuple[tuple[str, int], ...]  # the loop, and which of its stops, of each `then` that was followed
