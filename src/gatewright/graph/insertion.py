"""Copying a fragment, or any other graph, into a host."""

import re
from collections.abc import Mapping
from copy import deepcopy

from gatewright.errors import GatewrightError
from gatewright.graph.json_values import Document
from gatewright.graph.naming import PARTS, claim, ids_in, parts_of, rename
from gatewright.graph.slots import fill_slots, slots_in
from gatewright.graph.splicing import splice
from gatewright.graph.wording import shown


def insert(
    fragment: Document, host: Document, *, values: Mapping[str, str], prefix: str | None = None, at: str | None = None
) -> Document:
    """With a prefix the copy is a subgrooph, recorded as a group of that name. With `at` it is spliced into an edge."""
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
        raise GatewrightError(f"{fragment['id']} has a lead, which a subgrooph may not bring.", "Remove that node.")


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
    """A host that is a template goes on to ask for the slots that the copy leaves open."""
    if "template" not in host:
        return host
    declared = host["template"].get("slots", [])
    open_keys = set(slots_in({"parts": parts_of(copy)})) - {slot["key"] for slot in declared}
    added = [slot for slot in copy.get("template", {}).get("slots", ()) if slot["key"] in open_keys]
    return host | {"template": host["template"] | {"slots": declared + added}} if added else host
