"""The ids of a document: finding a free one, and changing them wherever they are used."""

from collections.abc import Iterator, Mapping
from itertools import chain, count

from gatewright.graph.json_values import Document

PARTS = ("nodes", "edges", "loops", "policies", "groups")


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
    """Each object and key that may hold an id, or a list of them."""
    yield from ((part, "id") for part in parts_of(document))
    yield from ((edge, end) for edge in document["edges"] for end in ("from", "to"))
    yield from ((group, "members") for group in document.get("groups", ()))
    for loop in document["loops"]:
        yield from ((loop, "members"), (loop, "back"), (loop.get("bar", {}), "answerKeyFrom"))
        yield from ((stop, "then") for stop in loop["stops"])
