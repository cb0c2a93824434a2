"""How a Go module or workspace is tested."""

import posixpath
import re
import shlex
from pathlib import Path

from gatewright.inputs.ecosystems import Detected, peek


def detect(root: Path) -> Detected | None:
    return Detected(f"go test {found}", None, "go") if (found := packages(root)) else None


def packages(root: Path) -> str:
    """Return the arguments that name every package. At a workspace's root, `./...` leaves out the other modules."""
    modules = [module for module in workspace_modules(root) if not module.startswith(("/", ".."))]
    if not modules and (root / "go.mod").is_file():
        modules = ["."]
    return shlex.join("./..." if module == "." else f"./{module}/..." for module in modules)


def workspace_modules(root: Path) -> list[str]:
    """List the folders that go.work uses."""
    text = re.sub(r"//.*", "", peek(root / "go.work"))
    uses = re.findall(r"^[ \t]*use\b[ \t]*(?:\(([^)]*)|(.+))", text, re.MULTILINE)
    lines = (line.strip().strip('"`') for block, single in uses for line in (block or single).splitlines())
    return [posixpath.normpath(line) for line in lines if line]
