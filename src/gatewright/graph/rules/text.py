"""Rules about the document as it is written."""

import json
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
    counted = {key: value for key, value in index.document.items() if key != "layout"}
    # The compact text is never the longer one, and takes a tenth of the time to write.
    compact = json.dumps(counted, ensure_ascii=False, separators=(",", ":"))
    if len(compact) > LONGEST or len(canonical(counted).encode("utf-16-le", "surrogatepass")) // 2 > LONGEST:
        yield issue(
            "W_DOC_TOO_LARGE",
            f"the document is longer than the {LONGEST:,} characters that the format advises",
            [index.graph.id],
            "Move long briefs into files that they name, or split the graph.",
        )
