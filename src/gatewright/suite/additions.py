"""This module tells whether an edit to a test file only adds tests, and so cannot have weakened the old ones.

Added lines are not enough to go by: a skip is an added line. So the new tests are taken out again, and what is left
must be the old file. The new tests must also not look as if they reach into what other tests use.

A wrong "no" costs one more run of the suite, and never raises a concern. So anything unusual is a "no".
"""

import ast
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

LARGEST = 1_000_000
JAVASCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")


def only_adds_tests(path: str, old: bytes | None, new: bytes) -> bool:
    """Return whether the new text only adds tests to the old. `old` is None for a new file."""
    file = PurePosixPath(path)
    if len(new) > LARGEST or "__mocks__" in file.parts:
        return False
    if file.suffix == ".py":
        # Python looks for modules beside the tests first, so a new helper could stand in for the code under test.
        may_shadow = old is None and new.strip() and not re.fullmatch(r"tests?(_.*)?|.*_test", file.stem)
        return not may_shadow and _in_python(old or b"", new)
    before, after = (old or b"").decode(errors="replace"), new.decode(errors="replace")
    if file.suffix == ".go" and file.stem.endswith("_test"):
        return _in_braces(before, after, GO_TEST, GO_IMPORT)
    if old is None:
        return not (file.suffix in JAVASCRIPT and MAY_AFFECT_OTHERS.search(after))
    if file.suffix in JAVASCRIPT:
        return _in_braces(_one_import_a_line(before), _one_import_a_line(after), JS_TEST, JS_IMPORT)
    return file.suffix == ".rs" and _in_braces(before, after, RUST_TEST, RUST_IMPORT)


# Python

MEANINGFUL = re.compile(r"(?i)set_?up|tear_?down|load_tests|pytest|__")  # names that a runner acts on
REFLECTION = {"setattr", "delattr", "exec", "eval", "vars", "globals", "__import__", "importlib", "builtins"}
INTERNALS = {"start", "__enter__", "modules", "__dict__", "__code__", "__setattr__", "session", "config"}


def _in_python(old: bytes, new: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            before, after = ast.parse(old), ast.parse(new)
    except (SyntaxError, ValueError, RecursionError):
        return False
    used = set(re.findall(r"\w+", old.decode(errors="replace")))
    old_imports, new_imports = dict(_imports(before.body)), dict(_imports(after.body))
    added_names = new_imports.keys() - old_imports.keys()
    if (
        not old_imports.items() <= new_imports.items()
        or not used.isdisjoint(added_names)
        or (old and "*" in added_names)
    ):
        return False
    added = _added_statements(before.body, after.body)
    if added is None:
        return False
    shared = {name for name, _ in _imports(ast.walk(after))} | used
    return all(_is_new_definition(each, used) and not _may_affect_others(each, shared - {"self"}) for each in added)


def patches(source: bytes) -> int:
    """Return in about how many places a module assigns to another module's contents."""
    imported = b"|".join(re.findall(rb"(?m)^\s*(?:from \S+ )?import (?:.* as )?(\w+)", source))
    assignments = re.findall(rb"(?m)^\s*(?:%b)(?:\.\w+)+(?:\[.*\])? *=[^=]" % imported, source) if imported else []
    return len(assignments) + len(re.findall(rb"\bsetattr\((?!self|cls)", source))


def _imports(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """Yield each name that is bound by an import, and where it comes from."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (
                ((each.asname or each.name).partition(".")[0], each.name.partition(".")[0]) for each in node.names
            )
        elif isinstance(node, ast.ImportFrom):
            yield from ((each.asname or each.name, f"{node.level} {node.module} {each.name}") for each in node.names)


def _added_statements(before: list[ast.stmt], after: list[ast.stmt]) -> list[ast.stmt] | None:
    """Return the statements that `after` has besides, or None if it lacks one of `before`."""
    old, new = (
        [each for each in body if not isinstance(each, ast.Import | ast.ImportFrom)] for body in (before, after)
    )
    added: list[ast.stmt] = []
    for statement in new:
        expected = old[0] if old else None
        if expected and ast.dump(statement) == ast.dump(expected):
            del old[0]
        elif (
            isinstance(statement, ast.ClassDef)
            and isinstance(expected, ast.ClassDef)
            and statement.name == expected.name
        ):
            methods = _added_methods(expected, statement)
            if methods is None:
                return None
            added += methods
            del old[0]
        else:
            added.append(statement)
    return None if old else added


def _added_methods(before: ast.ClassDef, after: ast.ClassDef) -> list[ast.stmt] | None:
    old, new = (
        [ast.unparse(part) for part in (*each.bases, *each.keywords, *each.decorator_list)] for each in (before, after)
    )
    may_inherit_tests = not all(base.endswith("TestCase") for base in map(ast.unparse, after.bases))
    methods = _added_statements(before.body, after.body)
    if old != new or may_inherit_tests or methods is None:
        return None
    return methods if all(getattr(each, "name", "").startswith("test") for each in methods) else None


def _is_new_definition(statement: ast.stmt, used: set[str]) -> bool:
    match statement:
        case ast.FunctionDef(name) | ast.AsyncFunctionDef(name):
            return name not in used and not MEANINGFUL.match(name)
        case ast.ClassDef(name, body=body):
            members = [each for each in body if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.Pass)]
            return name not in used and all(_is_new_definition(each, set()) for each in members)
        case ast.Assign([ast.Name(name)], value):
            runs_code = any(isinstance(node, ast.Call) for node in ast.walk(value))
            return name not in used and not MEANINGFUL.match(name) and not runs_code
        case ast.Expr(ast.Constant()):
            return True
        case ast.If(test):
            return not used and ast.unparse(test) == "__name__ == '__main__'"
    return False


def _may_affect_others(statement: ast.stmt, shared: set[str]) -> bool:
    """Return whether it may change a module, a class or a fixture in a way that lasts beyond its own test."""
    own = {node.id for node in ast.walk(statement) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    for node in ast.walk(statement):
        match node:
            case ast.Global() | ast.keyword("autouse"):
                return True
            case ast.Name(name) if name in REFLECTION:
                return True
            case ast.Attribute(attr=name) if name in INTERNALS:
                return True
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                if ast.unparse(node).count(".") > 1 or ast.unparse(node).partition(".")[0] != "self":
                    return True
            case ast.Subscript(value, ctx=ast.Store() | ast.Del()):
                if re.split(r"\W", ast.unparse(value))[0] in shared - own:
                    return True
    return False


# Languages with braces
#
# A formatter has put each test's last brace under its first word, so no parser is needed.

GO_TEST = re.compile(r"()func (?!TestMain\b)(?:Test|Benchmark|Example|Fuzz)\w*\(.*")
GO_IMPORT = re.compile(r'(?:import |\t)"(?:.*/)?(\w+)"|import \(|\)|package \w+')
JS_TEST = re.compile(r"(\s*)(?:test|it|describe)(?:\.each)?\(.*")
JS_IMPORT = re.compile(r"import (\w+) from .*")
RUST_TEST = re.compile(r"(\s*)(?:async )?fn \w+\(\) .*")
RUST_IMPORT = re.compile(r"\s*(?:use [\w:]+::(\w+);|#\[(?:tokio::)?test\])")
NAMED_IMPORTS = re.compile(r"^(?:import|const) \{([^}]*)\} (?:from |= require\()(\S+?)\)?;?$", re.MULTILINE)
MAY_AFFECT_OTHERS = re.compile(
    r"(?i)mock|spy|stub|\.only\b|\bonly:|\b(before|after)\w*\(|global|prototype|\.extend\(|defineProperty|Object\.assign"
    r"|/\*|[\w\])]\.\w+ = "
)


def _one_import_a_line(text: str) -> str:
    def lines(found: re.Match[str]) -> str:
        return "\n".join(f"import {name.strip()} from {found[2]}" for name in found[1].split(",") if name.strip())

    return NAMED_IMPORTS.sub(lines, text.replace("\r\n", "\n"))


def _in_braces(before: str, after: str, test: re.Pattern[str], an_import: re.Pattern[str]) -> bool:
    old, new = (_lines(text) for text in (before, after))
    used, matched, at = set(re.findall(r"\w+", before)), 0, 0
    while at < len(new):
        line = new[at]
        if matched < len(old) and line == old[matched]:
            matched += 1
        elif opening := test.fullmatch(line):
            end = _end_of_block(new, at, opening[1])
            is_namesake = line.split("(")[0].split()[-1] in used and test is not JS_TEST
            if end is None or is_namesake or _block_may_affect_others("\n".join(new[at : end + 1])):
                return False
            at = end
        elif not (found := an_import.fullmatch(line)) or found[1] in used:
            return False
        at += 1
    return matched == len(old)


def _block_may_affect_others(block: str) -> bool:
    declared = re.findall(r"(?:\b(?:let|var|const) (?:mut )?([\w, ]+)|([\w, ]+):=)", block)
    own = {name for names in declared for name in re.findall(r"\w+", " ".join(names))}
    assigned = re.findall(r"(?m)^\s*([^\W_]\w*)(?:\[[^\n=]*\])? [-+*|]?= ", block)
    return bool(MAY_AFFECT_OTHERS.search(block)) or not own.issuperset(assigned)


def _lines(text: str) -> list[str]:
    """Return the lines of code. A comment counts if it is a directive, or is what a Go example must print."""
    lines = [line.rstrip() for line in text.splitlines() if line.strip()]
    return lines if "Output:" in text else [line for line in lines if not re.match(r"\s*// (?!\+build|@)", line)]


def _end_of_block(lines: list[str], start: int, indent: str) -> int | None:
    """Return the number of the line at which this block ends, unless its braces do not say the same."""
    depth = 0
    for at in range(start, len(lines)):
        depth += sum(map(lines[at].count, "({[")) - sum(map(lines[at].count, ")}]"))
        if depth <= 0:
            is_in_place = at == start or re.fullmatch(rf"{indent}[)}}\];]+", lines[at])
            return at if depth == 0 and is_in_place else None
    return None
