"""Keeps the workspace's programs, which come first on an agent's PATH, from standing in for the harness's own."""

import os
import re
import shlex
import shutil
from pathlib import Path

from gatewright.agents.request import Casting
from gatewright.agents.search_path import outside
from gatewright.errors import GatewrightError

HELPERS = ("bash", "bwrap", "env", "git", "node", "rg", "sh", "zsh")  # what the CLIs and their wrappers run unasked
THROUGH_ENV = re.compile(rb"#!\s*(\S*/env)[ \t]+(?:-S[ \t]*)?((?:\w+=\S*[ \t]+)*)([\w.][\w.+-]*)(\s.*)?", re.DOTALL)


def starting(program: str, path: str, workspace: Path) -> list[str]:
    """The words that start it, with the interpreter that `#!/usr/bin/env` would look up on `path`."""
    try:
        with Path(program).open("rb") as file:
            shebang = THROUGH_ENV.fullmatch(file.readline(256))
    except PermissionError:  # which no script can be run with
        return [program]
    if not shebang:
        return [program]
    env, variables, name, options = map(os.fsdecode, shebang.groups(b""))
    if interpreter := shutil.which(name, path=_trusted(path, workspace)):
        return [env, *shlex.split(variables), interpreter, *shlex.split(options), program]
    raise GatewrightError(f"{program} needs {name}, which was not found.", "Install it outside the repository.")


def critics_path(casting: Casting, path: str, workspace: Path, folder: Path) -> str:
    """One that runs commands needs the project's tools, so `folder` is put before them, to cover any helper there."""
    trusted = _trusted(path, workspace)
    if casting.capabilities.isdisjoint({"run-commands", "run-tests"}):
        return trusted
    for name in HELPERS:
        if (own := shutil.which(name, path=trusted)) != shutil.which(name, path=path):
            body = f'exec {shlex.quote(own)} "$@"' if own else f"echo '{name}: not found' >&2; exit 127"
            folder.mkdir(exist_ok=True)
            (folder / name).write_bytes(os.fsencode(f"#!/bin/sh\n{body}\n"))
            (folder / name).chmod(0o700)
    return f"{folder}{os.pathsep}{path}" if folder.exists() else path


def _trusted(path: str, workspace: Path) -> str:
    return os.pathsep.join(filter(os.path.isabs, outside(workspace, path)))
