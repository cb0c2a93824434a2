"""This module reads gatewright.toml, and limits from the command line or from Python."""

import json
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from gatewright.errors import GatewrightError
from gatewright.events.config import Config, Limits
from gatewright.graph.schema_errors import Fault, KeyPath, dotted, find_faults, plain
from gatewright.inputs.text_files import read_text
from gatewright.text import shown

CONFIG_NAME = "gatewright.toml"
MOST_LISTED = 30
# A program's budgets, as its decisions name them.
SCHEMA_NAMES = {
    "activethreads": "threads",
    "nativehelpers": "helpers",
    "helperdepth": "helper_depth",
    "providerturns": "turns",
    "wallclockminutes": "minutes",
    "concurrentworktrees": "worktrees",
    "cpumillis": "cpu_ms",
    "memorymib": "memory_mib",
    "diskmib": "disk_mib",
    "taskattempts": "attempts",
    "taskwallclockminutes": "task_minutes",
    "tasktokens": "task_tokens",
}
# The time and memory that `tomllib` takes grow with the square of a key's parts.
MOST_KEY_PARTS = 16
# Closing quotes are optional, so that no text is scanned twice.
KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]++|\\.)*+"?+|'[^'\n]*+'?+)"""
TOKEN = re.compile(
    r'"""(?:[^"\\]++|\\[\s\S]|"(?!""))*+"{0,5}'
    r"|'''(?:[^']++|'(?!''))*+'{0,5}"
    r"|#.*"
    rf"|(?P<long_key>{KEY_PART}(?:[ \t]*+\.[ \t]*+{KEY_PART}){{{MOST_KEY_PARTS}}})|{KEY_PART}"
)
PART = r"""(?:"[^"]*"|'[^']*'|[\w-]+)"""
KEY = rf"{PART}(?:\s*\.\s*{PART})*"
HEADER = re.compile(rf"\s*\[+\s*({KEY})\s*\]+\s*(?:#.*)?$")
ASSIGNMENT = re.compile(rf"\s*({KEY})\s*=")
LONG_STRING = re.compile(r"(?s)=[ \t]*(\"{3}|'{3}).*?\1")


def read_config(root: Path) -> Config:
    path = root / CONFIG_NAME
    if not path.exists() and not path.is_symlink():
        return Config()
    text = read_text(path)
    values = parse_toml(text, path)
    misnamed = {fault.path: fault for fault in _misnamed_checks(values)}
    faults = [_advised(fault, values) for fault in find_faults(values, Config) if fault.path[:2] not in misnamed]
    faults += [*misnamed.values(), *_escaping_paths(values), *_garbled_commands(values)]
    if faults:
        placed = [(line_of(fault.path, text), fault) for fault in faults[:MOST_LISTED]]
        placed.sort(key=lambda pair: pair[0] or 0)
        raise refusal([(f"{path}:{line}: " if line else f"{path}: ", fault) for line, fault in placed])
    return msgspec.convert(plain(values), Config)


def check_limits(values: Mapping[str, object]) -> Limits:
    """Return limits from Python values, or as typed after `--limit`. None leaves one unset."""
    given = dict(
        _as_a_limit(key.strip().replace("-", "_"), number_or_word(value) if isinstance(value, str) else value)
        for key, value in values.items()
        if value is not None or key not in Limits.__struct_fields__
    )
    if faults := find_faults(given, Limits):
        raise refusal([("The limit ", fault) for fault in faults])
    return msgspec.convert(plain(given), Limits)


def _as_a_limit(key: str, value: object) -> tuple[str, object]:
    spelling = re.sub("[_.]", "", key).lower()
    if spelling == "costmilliusd":
        return "usd", value / 1000 if type(value) is int or type(value) is float else value
    return SCHEMA_NAMES.get(spelling, key), value


def number_or_word(text: str) -> object:
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text.strip().removeprefix("$"))
    return text.strip()


def parse_toml(text: str, path: Path | str, parse_float: Callable[[str], object] = float) -> dict[str, Any]:
    require_short_keys(text, path)
    try:
        return tomllib.loads(text, parse_float=parse_float)
    except (ValueError, RecursionError) as error:
        place = re.search(r" \(at line (\d+), column (\d+)\)", str(error))
        where = f"{path}:{place[1]}:{place[2]}" if place else str(path)
        reason = str(error).removesuffix(place[0] if place else "")
        raise GatewrightError(f"{where}: this is not TOML: {reason}.", _syntax_remedy(reason)) from None


def _syntax_remedy(reason: str) -> str:
    if "overwrite" in reason or "twice" in reason:
        return "A key or table may appear only once. Keep the one that you mean."
    if "\\" in reason or "hex" in reason:
        return "Put a string that has backslashes in single quotes, and close it on the same line."
    return 'Write each setting as key = value, with text in straight quotes: test = "pytest -q". Comments start with #.'


def _advised(fault: Fault, values: dict[str, Any]) -> Fault:
    """Return the fault with a better remedy, if it is one of the mistakes that TOML invites."""
    match fault.path:
        case (_, *_, str(key)) if fault.kind == "unknown" and key in Config.__struct_fields__:
            remedy = f"Move it above the first [table] header: down here it belongs to [{dotted(fault.path[:-1])}]."
        case (str(key),) if key in Limits.__struct_fields__:
            remedy = "Put it under a [limits] header."
        case ("checks", *_):
            remedy = 'Under a [checks] header, give each a name of letters, digits and dashes: lint = "ruff check ."'
        case ("harnesses", name, "command" | "acp" as key) if isinstance(line := values["harnesses"][name][key], str):
            remedy = f"List the program and its arguments: {key} = {json.dumps(_words(line), ensure_ascii=False)}"
        case _:
            remedy = fault.remedy
    return Fault(fault.path, fault.problem.replace("an object", "a table"), remedy)


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _escaping_paths(values: dict[str, Any]) -> Iterator[Fault]:
    names = values.get("copy")
    for index, name in enumerate(names if isinstance(names, list) else ()):
        if isinstance(name, str) and not _inside_repository(name):
            yield Fault(
                ("copy", index),
                f"should be a path inside the repository, not {shown(name)}",
                'Name a file or folder from the root of the repository, such as ".env", without ".." or ".git".',
            )
    if isinstance(junit := values.get("junit"), str) and not _is_glob_in_repository(junit):
        remedy = 'Give it from the root of the repository, such as "reports/*.xml" or "**/surefire-reports/*.xml".'
        yield Fault(("junit",), f"should be a pattern inside the repository, not {shown(junit)}", remedy)


def _is_glob_in_repository(pattern: str) -> bool:
    return _inside_repository(pattern) and all(part == "**" or "**" not in part for part in pattern.split("/"))


def _inside_repository(name: str) -> bool:
    parts = PurePosixPath(name.lower()).parts
    return bool(parts) and not name.startswith(("/", "~")) and not {"..", ".git"} & set(parts)


def _garbled_commands(values: dict[str, Any]) -> Iterator[Fault]:
    for key in ("test", "setup"):
        yield from garbled(values.get(key), (key,))
    for name, command in _checks(values).items():
        yield from garbled(command, ("checks", name))


def _checks(values: dict[str, Any]) -> dict[str, Any]:
    return checks if isinstance(checks := values.get("checks"), dict) else {}


def _misnamed_checks(values: dict[str, Any]) -> Iterator[Fault]:
    """Yield the checks that have a setting's name.

    Any name is valid TOML under [checks], so a setting that has slipped there would be run as a command.
    """
    for name in _checks(values):
        path, rename = ("checks", name), "If it is a check, give it another name."
        if name.lower() == "hooks":
            yield Fault(path, "has the name under which your commit hooks run", "Give the check another name.")
        elif name.lower() in Config.__struct_fields__:
            yield Fault(
                path, "has the name of a top-level setting", f"Move it above the first [table] header. {rename}"
            )
        elif name.lower() in Limits.__struct_fields__:
            yield Fault(path, "has the name of a limit", f"Put it under a [limits] header. {rename}")


def garbled(command: object, path: KeyPath) -> Iterator[Fault]:
    """Yield a fault for each odd space in a command.

    A command pasted from a web page may have spaces that the shell does not take for spaces.
    """
    if isinstance(command, str) and (odd := re.search(r"[\0\xa0\u200b\u202f]", command)):
        yield Fault(path, f"holds the invisible character U+{ord(odd[0]):04X}", "Retype it with plain spaces.")


def refusal(faults: list[tuple[str, Fault]]) -> GatewrightError:
    """Return one error that lists each fault after its prefix, with its remedy."""
    sentences = [(f"{prefix}{dotted(fault.path)} {fault.problem}.", fault.remedy) for prefix, fault in faults]
    if len(sentences) == 1:
        return GatewrightError(*sentences[0])
    listing = "\n".join(f"{message}\n  {remedy}" for message, remedy in sentences)
    return GatewrightError(listing, "Correct these and try again.")


# Refusing a TOML key that is long enough to keep the parser busy for minutes


def require_short_keys(text: str, path: Path | str) -> None:
    if key := next((token for token in TOKEN.finditer(text) if token["long_key"]), None):
        line = text.count("\n", 0, key.start()) + 1
        raise GatewrightError(
            f"{path}:{line}: this key has more than {MOST_KEY_PARTS} parts.",
            "Shorten it. If it is meant as text, put it in quotes.",
        )


# Finding the line of a TOML text that sets a key, which `tomllib` does not say


def line_of(path: KeyPath, text: str) -> int | None:
    """Return the line that sets this key, or else the nearest key or table around it."""
    lines = _lines_by_key(text)
    return next((lines[path[:length]] for length in range(len(path), 0, -1) if path[:length] in lines), None)


@lru_cache(maxsize=1)
def _lines_by_key(text: str) -> dict[KeyPath, int]:
    lines: dict[KeyPath, int] = {}
    table: KeyPath = ()
    latest: dict[KeyPath, int] = {}  # the index reached in each top-level [[array]]
    text = LONG_STRING.sub(lambda string: "=" + "\n" * string[0].count("\n"), text)
    for number, line in enumerate(text.split("\n"), start=1):
        if header := HEADER.match(line):
            key = _parts(header[1])
            if len(key) == 1 and line.lstrip().startswith("[["):
                latest[key] = latest.get(key, -1) + 1
            key = table = (key[0], latest[key[:1]], *key[1:]) if key[:1] in latest else key
        elif assignment := ASSIGNMENT.match(line):
            key = (*table, *_parts(assignment[1]))
        else:
            continue
        for length in range(len(key)):
            lines.setdefault(key[: length + 1], number)
    return lines


def _parts(key: str) -> KeyPath:
    return tuple(part.strip("\"'") for part in re.findall(PART, key))
