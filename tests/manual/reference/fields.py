"""These functions describe a record's fields: their types in words, and their meanings from the source's comments.

A field's meaning is the comment at the end of its line, or the `#:` lines above it. Comments cost nothing at start-up,
and unlike `msgspec.Meta` they change neither the journal's schema nor an error message.
"""

import ast
import inspect
import json
import re
import sys
from functools import cache
from itertools import takewhile

from msgspec import inspect as types

from tests.manual.reference.markdown import either, sentence

RECORDS = (types.StructType, types.DataclassType, types.NamedTupleType)
SIMPLE = {types.StrType: "string", types.BoolType: "boolean", types.NoneType: "`null`", types.AnyType: "value"}


@cache
def _source(module):
    text = inspect.getsource(sys.modules[module])
    return text.splitlines(), {node.name: node for node in ast.parse(text).body if isinstance(node, ast.ClassDef)}


def summary(cls):
    """Return the first paragraph of the class's own docstring."""
    docstring = ast.get_docstring(_source(cls.__module__)[1][cls.__name__]) or ""
    return docstring.split("\n\n")[0]


def meanings(cls):
    lines, classes = _source(cls.__module__)
    found = {}
    for node in classes[cls.__name__].body:
        if isinstance(node, ast.AnnAssign):
            above = [*takewhile(lambda line: line.startswith("    #: "), reversed(lines[: node.lineno - 1]))]
            beside = lines[node.end_lineno - 1][node.end_col_offset :]
            words = [line.lstrip(" #:") for line in (*reversed(above), beside)]
            found[node.target.id] = sentence(" ".join(words).strip())
    return found


def in_words(kind, *, record, mapping, nullable=True):
    """Return a type in words. `record` words a nested record, and `mapping` is the format's word for a dictionary."""

    def plural(kind):
        return re.sub(r"^[a-z]+", r"\g<0>s", words(kind))

    def words(kind):
        match kind:
            case types.Metadata():
                return words(kind.type)
            case types.UnionType():
                return ", or ".join(words(each) for each in kind.types if nullable or each != types.NoneType())
            case types.LiteralType():
                return either([f"`{json.dumps(value)}`" for value in kind.values])
            case types.IntType() | types.FloatType():
                bounds = {"from": kind.ge, "above": kind.gt, "to": kind.le}
                name = "integer" if isinstance(kind, types.IntType) else "number"
                return " ".join([name, *(f"{word} {n:,}" for word, n in bounds.items() if n is not None)])
            case types.CollectionType():
                return f"list of {plural(kind.item_type)}"
            case types.TupleType():
                return f"[{', '.join(map(words, kind.item_types))}]"
            case types.DictType():
                return f"{mapping} of {plural(kind.value_type)}"
        return record(kind) if isinstance(kind, RECORDS) else SIMPLE[type(kind)]

    return words(kind)
