"""This module finds and fills `{{slots}}`, turns a template into a graph, and inserts one graph into another."""

import re
from collections.abc import Iterator, Mapping
from copy import deepcopy
from itertools import chain, count
from typing import cast

from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.graph.schema import to_graph
from gatewright.graph.schema_errors import Document
from gatewright.graph.topology import entries
from gatewright.text import did_you_mean, listed, shown

SLOT = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
NOT_SEARCHED = ("template", "notes", "layout")
PARTS = ("nodes", "edges", "loops", "policies", "groups")


def slots_in(document: Document) -> list[str]:
    """Return the distinct keys in use, in order of first use."""
    searched = [value for key, value in document.items() if key not in NOT_SEARCHED]
    return list(dict.fromkeys(key for text in _strings(searched) for key in SLOT.findall(text)))


def fill_slots(document: Document, values: Mapping[str, str]) -> Document:
    """Fill the slots in one pass. A value is neither quoted nor searched, and a slot without a value stays."""
    declared = [slot["key"] for slot in document.get("template", {}).get("slots", ())]
    known = list(dict.fromkeys([*declared, *slots_in(document)]))
    for key in values:
        if key not in known:
            available = f"Its slots are {listed(known)}." if known else "It has none, so leave the value out."
            raise GatewrightError(
                f"The graph {document['id']} has no slot {shown(key)}.",
                f"{did_you_mean(key, known)} {available}".lstrip(),
            )
    return {key: value if key in NOT_SEARCHED else _filled(value, values) for key, value in document.items()}


def instantiate(document: Document) -> Document:
    """Return a template as a graph of its own.

    Fill its slots first, since their declarations go with the template block.
    """
    if "template" not in document:
        return document
    name = document["id"]
    if document["template"]["kind"] == "fragment":
        raise GatewrightError(
            f"{name} is a fragment, which is meant to be part of a graph and cannot run alone.",
            'Copy its nodes and edges into a graph, or choose a template whose kind is "graph".',
        )
    kept = {key: value for key, value in document.items() if key not in ("template", "notes")}
    return kept | {"version": 1, "lineage": {"pattern": name, "from": f"{name}@{int(document['version'])}"}}


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _strings(part)


def _filled(value: object, values: Mapping[str, str]) -> object:
    match value:
        case str():
            return SLOT.sub(lambda slot: values.get(slot[1], slot[0]), value)
        case list():
            return [_filled(item, values) for item in value]
        case dict():
            return {key: _filled(item, values) for key, item in value.items()}
    return value


# Putting a corrected test command into a graph whose slots have been filled


def with_command(document: Document, old: str, new: str) -> Document:
    """Replace the command where a check runs it or prose quotes it. A longer command that contains it stays."""
    return cast(Document, _replaced(document, "", old, new))


def _replaced(value: object, key: str, old: str, new: str) -> object:
    match value:
        case dict():
            return {name: _replaced(item, name, old, new) for name, item in value.items()}
        case list():
            return [_replaced(item, key, old, new) for item in value]
        case str() if key == "run":
            return new if value == old else value
        case str() if f"`{old}`" in value:
            return value.replace(f"`{old}`", f"`{new}`")
        case str() if prose.command_in(value) == old.strip():
            return f"output of {new}"
    return value


# Finding a free id, and changing ids wherever they are used


def parts_of(document: Document) -> list[Document]:
    return [part for key in PARTS for part in document.get(key, ())]


def ids_in(document: Document) -> set[str]:
    return {part["id"] for part in (document, *parts_of(document), *document.get("notes", ()))}


def claim(name: str, taken: set[str]) -> str:
    """Take the name, with the lowest numeric suffix that makes it free."""
    free = next(each for each in chain([name], (f"{name}-{n}" for n in count(2))) if each not in taken)
    taken.add(free)
    return free


def rename(document: Document, names: Mapping[str, str]) -> None:
    for holder, key in _uses(document):
        if isinstance(holder.get(key), list):
            holder[key] = [names.get(name, name) for name in holder[key]]
        elif key in holder:
            holder[key] = names.get(holder[key], holder[key])
    for policy in document.get("policies", ()):
        kind, _, name = policy["scope"].partition(":")
        if name in names:
            policy["scope"] = f"{kind}:{names[name]}"


def _uses(document: Document) -> Iterator[tuple[Document, str]]:
    """Yield each object and key that may hold an id, or a list of them."""
    yield from ((part, "id") for part in parts_of(document))
    yield from ((edge, end) for edge in document["edges"] for end in ("from", "to"))
    yield from ((group, "members") for group in document.get("groups", ()))
    for loop in document["loops"]:
        yield from ((loop, "members"), (loop, "back"), (loop.get("bar", {}), "answerKeyFrom"))
        yield from ((stop, "then") for stop in loop["stops"])


# Copying a fragment, or any other graph, into a host


def insert(
    fragment: Document, host: Document, *, values: Mapping[str, str], prefix: str | None = None, at: str | None = None
) -> Document:
    """Copy the fragment into the host.

    With a prefix the copy is a subgrooph, recorded as a group of that name. With `at` it is spliced into an edge.
    """
    copy, host = fill_slots(fragment, values), deepcopy(host)
    copy["policies"] = _new_policies(copy, host)
    taken = ids_in(host)
    if prefix is not None:
        _require_subgrooph(copy, prefix, taken)
        taken.add(prefix)
    rename(copy, _new_names(copy, prefix, taken))
    if at is not None:
        splice(copy, host, at, taken)
    if prefix is not None:
        copy["groups"] = [*copy.get("groups", ()), _record(copy, prefix, values)]
    return _with_open_slots(host, copy) | {key: [*host.get(key, ()), *copy[key]] for key in PARTS if copy.get(key)}


def _new_policies(fragment: Document, host: Document) -> list[Document]:
    def meaning(policy: Document) -> tuple[object, ...]:
        return policy["kind"], policy["scope"], policy.get("params", {})

    known = [meaning(policy) for policy in host.get("policies", ()) if policy["scope"] == "graph"]
    return [policy for policy in fragment.get("policies", ()) if meaning(policy) not in known]


def _require_subgrooph(fragment: Document, prefix: str, taken: set[str]) -> None:
    if not re.fullmatch(r"[a-z][a-z0-9-]*", prefix):
        remedy = "Use lower-case letters, digits and hyphens, a letter first."
        raise GatewrightError(f"{shown(prefix)} cannot start an id.", remedy)
    if prefix in taken:
        raise GatewrightError(f'The host already has something named "{prefix}".', "Choose another --prefix.")
    if any(node.get("role") == "lead" for node in fragment["nodes"]):
        raise GatewrightError(
            f"{fragment['id']} has a lead, which a graph that is inserted with --prefix may not have.",
            "Remove that node.",
        )


def _new_names(fragment: Document, prefix: str | None, taken: set[str]) -> dict[str, str]:
    wanted = {part["id"]: f"{prefix}-{part['id']}" if prefix else part["id"] for part in parts_of(fragment)}
    clashing = [old for old, new in wanted.items() if new in taken]
    taken.update(wanted.values())
    return wanted | {old: claim(wanted[old], taken) for old in clashing}


def _record(copy: Document, name: str, values: Mapping[str, str]) -> Document:
    groups = copy.get("groups", [])
    held = {member for group in groups for member in group["members"]}
    members = [part["id"] for part in (*copy["nodes"], *groups) if part["id"] not in held]
    origin = {"from": f"{copy['id']}@{int(copy['version'])}"} if copy["version"] else {}
    return {"id": name, "name": copy["name"], "members": members} | origin | ({"with": dict(values)} if values else {})


def _with_open_slots(host: Document, copy: Document) -> Document:
    """Declare the copy's unfilled slots in the host.

    A host that is a template goes on to ask for the slots that the copy leaves open.
    """
    if "template" not in host:
        return host
    declared = host["template"].get("slots", [])
    open_keys = set(slots_in({"parts": parts_of(copy)})) - {slot["key"] for slot in declared}
    added = [slot for slot in copy.get("template", {}).get("slots", ()) if slot["key"] in open_keys]
    return host | {"template": host["template"] | {"slots": declared + added}} if added else host


# Putting a fragment on an edge of its host
#
# The edge then leads to the fragment's entries, and the fragment's success to the edge's target.


def splice(fragment: Document, host: Document, at: str, taken: set[str]) -> None:
    """Rewire the fragment and the host, which have no id in common."""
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
    """Make a way out of the fragment stand for the edge that it replaces.

    The target keeps its evidence and, if it cannot be undone, the question just before it.
    """
    if evidence := list(dict.fromkeys([*way_out.get("evidence", ()), *edge.get("evidence", ())])):
        way_out["evidence"] = evidence
    if any(node["id"] == edge["to"] and node.get("irreversible") for node in host["nodes"]):
        way_out["approval"] = True


def _join_loops(fragment: Document, host: Document, edge: Document, exits: list[Document]) -> None:
    """Add the fragment to the loops of the edge that it replaces.

    Were the edge to stay a back edge, the fragment's entries would become entries of the whole run.
    """
    steps = [node["id"] for node in fragment["nodes"] if node["kind"] != "stop"]
    for loop in host["loops"]:
        if edge["from"] in loop["members"] and edge["to"] in loop["members"]:
            loop["members"] += steps
        if edge["id"] in loop["back"]:
            loop["back"] = [name for name in loop["back"] if name != edge["id"]] + [each["id"] for each in exits]
