"""Shows the scripts that a run's commands name, and the files that the variables given to it name.

A command's other paths are not shown. Commands can come from a plan that an agent wrote, and a path in one may be
there by mistake.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from gatewright.agents.sandbox.mounts import Rule, each
from gatewright.agents.sandbox.toolchains import BESIDE_BIN, installation
from gatewright.agents.search_path import real

INTERPRETER = re.compile(r"(.*/)?((ba|da|z)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|source|\.)")
SCRIPT = re.compile(r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|jar)$")
TEMPORARY = re.compile(r"(^|_)TE?MP_?(DIR)?$")


def of_variables(env: Mapping[str, str], too_wide: Collection[Path]) -> Iterator[Rule]:
    """What a variable names is there to be read, unless it is a tool's temporary folder."""
    for name, value in env.items():
        for path in filter(None, map(existing, dict.fromkeys([value, *re.split("[=:]", value)]))):
            if real(path) not in too_wide:
                yield Rule("private" if TEMPORARY.search(name) and path.is_dir() else "show", path)


def of_programs(programs: Iterable[Path], too_wide: Collection[Path]) -> Iterator[Rule]:
    """A program is readable even in a folder that is denied. A script finds its helpers beside itself."""
    for program in programs:
        for path in installation(program, too_wide):
            yield Rule("show" if path.name in BESIDE_BIN else "read", path)
        yield from each("show", (each for each in (program.parent, real(program).parent) if real(each) not in too_wide))


def scripts_in(words: Sequence[str]) -> Iterator[Path]:
    """Yield the files that a command names in full and could run. A word may be a command too, as after `sh -c`."""
    is_after_interpreter = False
    for before, word in zip(["", *words], words, strict=False):
        if before.endswith(">"):
            continue
        path = existing(word) or existing(word.rpartition("=")[2])
        if path and path.is_file() and (is_after_interpreter or os.access(path, os.X_OK) or SCRIPT.search(word)):
            yield path
        elif "/" in word and (inner := _words(word)) != [word]:
            yield from scripts_in(inner)
        is_after_interpreter = bool(INTERPRETER.fullmatch(word)) or (is_after_interpreter and word.startswith("-"))


def existing(text: str) -> Path | None:
    """Return the file or folder that the text names in full, if there is one."""
    path = os.path.expanduser(text) if "\0" not in text else ""  # noqa: PTH111 (never raises)
    is_there = path.startswith("/") and (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113 (the same)
    return Path(path) if is_there else None


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()
