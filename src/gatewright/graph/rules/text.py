"""Rules about the document as it is written."""

from collections.abc import Iterator

from gatewright.graph.canonical import canonical
from gatewright.graph.document import Graph
from gatewright.graph.faults import unknown_key_remedy
from gatewright.graph.issues import Issue, issue
from gatewright.graph.json_schema import schema_of, unknown_keys
from gatewright.graph.json_values import locate
from gatewright.graph.rules.index import Index

LONGEST = 24_000


def unknown_key(index: Index) -> Iterator[Issue]:
    for path, known in unknown_keys(schema_of(Graph), index.document):
        if path == ("$schema",):  # how a document tells an editor where its JSON Schema is
            continue
        place, at = locate(index.document, path)
        message = f"{place} is not a known key, and is ignored"
        yield issue("W_UNKNOWN_KEY", message, at, unknown_key_remedy(str(path[-1]), known))


def doc_too_large(index: Index) -> Iterator[Issue]:
    text = canonical({key: value for key, value in index.document.items() if key != "layout"})
    length = len(text.encode("utf-16-le", "surrogatepass")) // 2
    if length > LONGEST:
        yield issue(
            "W_DOC_TOO_LARGE",
            f"the document has {length:,} characters, and the format advises at most {LONGEST:,}",
            [index.graph.id],
            "Move long briefs into files that they name, or split the graph.",
        )
