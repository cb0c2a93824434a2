"""Putting a fragment on an edge of its host: the edge leads to its entries, and its success to the edge's target."""

from gatewright.errors import GatewrightError
from gatewright.graph.json_values import Document
from gatewright.graph.naming import claim, rename
from gatewright.graph.schema import to_graph
from gatewright.graph.topology import entries
from gatewright.graph.wording import did_you_mean, listed, shown


def splice(fragment: Document, host: Document, at: str, taken: set[str]) -> None:
    """Rewire both documents, which have no id in common."""
    edge = _find_edge(host, at)
    target: str = edge["to"]
    ends = [node["id"] for node in fragment["nodes"] if _is_success(node)]
    starts = [name for name in entries(to_graph(fragment)) if name not in ends]
    if not (starts and ends):
        remedy = "Insert it without --at, and connect it by hand."
        raise GatewrightError(f"{fragment['id']} needs an entry and a success stop to be spliced into an edge.", remedy)
    exits = [each for each in fragment["edges"] if each["to"] in ends]
    _remove_nodes(fragment, ends)
    rename(fragment, dict.fromkeys(ends, target))
    for each in exits:
        _take_over(each, edge, host)
    _join_loops(fragment, host, edge, exits)
    edge["to"] = starts[0]
    host["edges"] += [edge | {"id": claim(at, taken), "to": start} for start in starts[1:]]


def _find_edge(host: Document, name: str) -> Document:
    edges: dict[str, Document] = {edge["id"]: edge for edge in host["edges"]}
    if name not in edges:
        known = f"Its edges are {listed(edges)}." if edges else "It has none, so leave --at out."
        raise GatewrightError(f"{host['id']} has no edge {shown(name)}.", did_you_mean(name, edges) or known)
    return edges[name]


def _is_success(node: Document) -> bool:
    return bool(node["kind"] == "stop" and node.get("outcome", "success") == "success")


def _remove_nodes(fragment: Document, names: list[str]) -> None:
    fragment["nodes"] = [node for node in fragment["nodes"] if node["id"] not in names]
    fragment["edges"] = [edge for edge in fragment["edges"] if edge["from"] not in names]
    for holder in (*fragment["loops"], *fragment.get("groups", ())):
        holder["members"] = [member for member in holder["members"] if member not in names]


def _take_over(way_out: Document, edge: Document, host: Document) -> None:
    """The target keeps its evidence and, if it cannot be undone, the question just before it."""
    if evidence := list(dict.fromkeys([*way_out.get("evidence", ()), *edge.get("evidence", ())])):
        way_out["evidence"] = evidence
    if any(node["id"] == edge["to"] and node.get("irreversible") for node in host["nodes"]):
        way_out["approval"] = True


def _join_loops(fragment: Document, host: Document, edge: Document, exits: list[Document]) -> None:
    """Were the edge to stay a back edge, the fragment's entries would become entries of the whole run."""
    steps = [node["id"] for node in fragment["nodes"] if node["kind"] != "stop"]
    for loop in host["loops"]:
        if edge["from"] in loop["members"] and edge["to"] in loop["members"]:
            loop["members"] += steps
        if edge["id"] in loop["back"]:
            loop["back"] = [name for name in loop["back"] if name != edge["id"]] + [each["id"] for each in exits]
