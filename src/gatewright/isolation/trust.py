"""This module carries the trust that the user gave mise and direnv in the checkout over to a workspace.

Each tool is asked what it trusts, and told through variables, so the user's own trust stores are never written.
"""

import filecmp
import json
import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from gatewright.inputs.project_files import table, toml_table
from gatewright.process.environment import find_program, real, search_path
from gatewright.repo import disk
from gatewright.repo.workspace import Workspace

# The group is the folder that mise trusts or not.
MISE_FILE = re.compile(
    r"(.*?/)??(?:\.config/)?(?:\.?mise(?:\.[\w.-]+)?\.toml|\.?mise/(?:config[\w.-]*|conf\.d/[^/]+)\.toml|\.tool-versions)"
)
NAMES = ("mise", ".tool-versions", ".envrc")  # Each file that either tool loads has one of these in its path.
ANSWER_SECONDS = 10


def trusted_files(root: Path, files: Sequence[str]) -> list[str]:
    """List those of the files that mise or direnv would load in the checkout without asking."""
    return [*(name for name, _ in _trusted_by_mise(root, files)), *_trusted_by_direnv(root, files)]


def variables(root: Path, workspace: Workspace, files: Sequence[str]) -> dict[str, str]:
    """Return the variables with which the tools trust the workspace's copies of the trusted files."""

    def is_unchanged(name: str) -> bool:
        return (workspace.path / name).is_file() and filecmp.cmp(root / name, workspace.path / name, shallow=False)

    env = {}
    if names := [name for name, by_path in _trusted_by_mise(root, files) if by_path or is_unchanged(name)]:
        # A folder here would cover every file under it. The variable replaces the user's setting, so it repeats that.
        paths = [*_mise_setting(root), *(str(workspace.path / name) for name in names)]
        env["MISE_TRUSTED_CONFIG_PATHS"] = os.pathsep.join(paths)
    if names := list(filter(is_unchanged, _trusted_by_direnv(root, files))):
        _write_direnv_config(direnv_folder(workspace), [str(workspace.path / name) for name in names])
        env["DIRENV_CONFIG"] = str(direnv_folder(workspace))
    return env


def direnv_folder(workspace: Workspace) -> Path:
    return workspace.folder / "direnv"


def _trusted_by_mise(root: Path, files: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Yield each file, and whether any content is trusted there. In its paranoid mode, mise trusts one content."""
    for name in files:
        if ("mise" in name or ".tool-versions" in name) and (found := MISE_FILE.fullmatch(name)):
            folder = root / (found[1] or "")
            lines = re.findall(r"^(.+): trusted$", _ask(_mise(root), folder, "trust", "--show"), re.MULTILINE)
            trusted = {Path(line).expanduser() for line in lines}
            if trusted & {folder, root / name}:
                yield name, folder in trusted


def _mise_setting(root: Path) -> list[str]:
    return re.findall(r'"([^"]+)"', _ask(_mise(root), Path("/"), "settings", "get", "trusted_config_paths"))


def _mise(root: Path) -> str | None:
    """Return the path of mise. Only its shims may be on PATH, and each is a link to it."""
    shims = (shim for entry in search_path(root) if entry.endswith("/shims") for shim in Path(entry).glob("*"))
    return find_program("mise", root) or next((str(real(shim)) for shim in shims if real(shim).name == "mise"), None)


def _trusted_by_direnv(root: Path, files: Sequence[str]) -> Iterator[str]:
    for name in files:
        if name.rpartition("/")[2] == ".envrc" and (root / name).is_file():
            status = _ask(find_program("direnv", root), (root / name).parent, "status")
            if re.search(r"^Found RC allowed (true|0)$", status, re.MULTILINE):  # 0 since direnv 2.33
                yield name


def _write_direnv_config(folder: Path, allowed: list[str]) -> None:
    """Make a copy of the user's direnv settings that also allows these files."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    users = Path(os.environ.get("DIRENV_CONFIG") or config_home / "direnv")
    disk.make_empty(folder)
    for entry in users.glob("*"):
        if entry.suffix != ".toml":
            (folder / entry.name).symlink_to(entry)
    settings = toml_table(users / "direnv.toml")
    whitelist = table(settings, "whitelist")
    tables = {
        "global": table(settings, "global"),
        "whitelist": {**whitelist, "exact": [*whitelist.get("exact", ()), *allowed]},
    }
    pairs = ((f"{name}.{key}", value) for name, values in tables.items() for key, value in values.items())
    text = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in pairs)
    (folder / "direnv.toml").write_bytes(os.fsencode(text))


def _ask(program: str | None, folder: Path, *arguments: str) -> str:
    """Return what a tool prints. One that is missing or gives no answer trusts nothing."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if program:
            done = subprocess.run(
                [program, *arguments], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=ANSWER_SECONDS
            )
            return os.fsdecode(done.stdout)
    return ""
