"""Which Python environments a list of commands could use, and where those keep their packages."""

import functools
import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.agents.search_path import find_program, real

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*")
# The second form is what installers write when the path is long or has a space in it.
_SHEBANG = re.compile(rb"#!\s*(?:/bin/sh\n'''exec' [\"']?(/.+?)[\"']? \"\$0\"|(/\S+))")


def environments(checkout: Path, commands: Iterable[str]) -> list[Path]:
    # A relative path names a file in the workspace, which is no danger.
    names = [word for command in commands for word in _words(command) if os.sep not in word or word[0] == os.sep]
    programs = [name if os.sep in name else find_program(name, checkout) for name in ("python", "python3", *names)]
    found = [_environment(Path(program)) for program in programs if program]
    first_python = programs[0] or programs[1]
    if first_python and _head(Path(first_python)).startswith(b"#!"):
        found.append(_behind_shim(first_python, checkout))
    return list(dict.fromkeys(real(path) for path in found if path))


def site_folders(environment: Path) -> Iterator[Path]:
    yield from environment.glob("lib/py*/site-packages")
    yield from environment.glob("local/lib/python*/dist-packages")
    settings = _head(environment / "pyvenv.cfg")
    if not settings or b"include-system-site-packages = true" in settings:
        yield from Path.home().glob(".local/lib/python*/site-packages")
        yield from Path.home().glob("Library/Python/*/lib/python/site-packages")


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    values = (word.rpartition("=")[2] for word in words)  # as in `make PYTHON=/opt/env/bin/python`
    return [os.path.expandvars(os.path.expanduser(value)) for value in values]  # noqa: PTH111 (never raises)


def _environment(program: Path) -> Path | None:
    """A virtualenv's python is a link out of it, and a tool may be a link into it, so each is tried both ways."""
    for path in (program, real(program)):
        if path.parent.name == "bin" and _head(path.parent.parent / "pyvenv.cfg"):
            return path.parent.parent
    if shebang := _SHEBANG.match(_head(program)):
        program = Path(os.fsdecode(shebang[1] or shebang[2]))
    if not _INTERPRETER.fullmatch(program.name):
        return None
    return (program if _head(program.parent.parent / "pyvenv.cfg") else real(program)).parent.parent


@functools.cache
def _behind_shim(shim: str, checkout: Path) -> Path | None:
    """Only running a version manager's shim tells which Python it stands for."""
    argv = [shim, "-I", "-S", "-c", "import sys; print(sys.executable)"]
    try:
        done = subprocess.run(argv, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return _environment(Path(os.fsdecode(done.stdout.strip())))


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():  # a command may name a device or a pipe
            return b""
        with path.open("rb") as file:
            return file.read(1024)
    except OSError:
        return b""
