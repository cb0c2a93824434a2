"""Splits the set-ups that we detect for uv and pip."""

import posixpath
import re
import shlex
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gatewright.engine.checks.dependencies import flit
from gatewright.engine.checks.dependencies.split import Install, Split
from gatewright.engine.checks.dependencies.uv_update import uv_update
from gatewright.inputs.ecosystems import peek, table, toml_table

UV = re.compile(r"(?P<sync>uv sync --frozen( --(extra|group) [\w.-]+)*)(?P<pytest> && uv pip install pytest)?")
PIP = re.compile(
    r"""python3\ -m\ venv\ \.venv
    (?P<upgrade>\ &&\ \.venv/bin/python\ -m\ pip\ install\ -q\ 'pip>=25\.1')?
    \ &&\ (?P<finish>\.venv/bin/python\ -m\ pip\ install\ -q
        (?P<editable>\ -e\ (\.|'\.\[(?P<extra>[\w.-]+)\]'))?
        (?P<others>(\ -r\ [\w./-]+|\ --group\ [\w.-]+|\ pytest(-[\w.-]+)?)*)
    )""",
    re.VERBOSE,
)
# A name with its extras, versions, markers and hashes. A path, an archive or a URL may hold the project's own code.
FROM_INDEX = re.compile(r"(?![^;]*\.(whl|zip|tar|tgz)\b)\w[^/@$\\]*")
INDEX_OPTION = re.compile(r"(-i|--index-url|--extra-index-url)[ =]https?://\S+|--trusted-host[ =]\S+")
INCLUDE = re.compile(r"(?:-[rc] *|--(?:requirement|constraint)[ =])([\w./-]+)")
# Without -I, a module of the project's could stand in for one that pip imports.
ISOLATED_PIP = ".venv/bin/python -I -m pip install -q"


def split_uv(command: str, root: Path, files: Collection[str]) -> Split | None:
    if not (found := UV.fullmatch(command)) or "uv.lock" not in files:
        return None
    manifests = [path for path in files if posixpath.basename(path) == "pyproject.toml"]
    if any("no-build-isolation" in peek(root / name) for name in ("pyproject.toml", "uv.toml")):
        return None  # a dependency's build could then import the project
    if _has_path_dependency(lock := peek(root / "uv.lock")):
        return None
    # A hard link would let a check that edits an installed file edit uv's cache too.
    copying = "export UV_LINK_MODE=copy && "
    sync = f"{copying}{found['sync']} --no-install-workspace"
    install = Install(sync, ("uv.lock", "uv.toml", *manifests), True, update=uv_update(sync, root, lock, manifests))
    finish = copying + re.sub(r"(^|&& )uv ", r"\1{uv} ", command)
    if found["pytest"] or (inputs := flit.build_inputs(root, files)) is None:
        return Split(("uv",), (".venv",), (install,), finish)
    return Split(("uv",), (".venv",), (install, Install(finish, inputs, is_locked=False)), finish="")


def _has_path_dependency(lock: str) -> bool:
    """Return whether the lock file names a local package that is not a member of the uv workspace.

    uv always writes these lines in the same form, and parsing a whole lock file takes longer than `uv sync`.
    """
    members = re.findall(r'"(.+?)"', found[0]) if (found := re.search(r"(?m)^members = \[[^\]]*\]", lock)) else []
    packages = re.findall(r'(?m)^name = "(.+)"\n(?:version = .*\n)?source = \{ \w+ = "(.*?)"', lock)
    if not packages or len(packages) != lock.count("[[package]]"):
        return True
    return any(not re.match(r"\.$|(https?|ssh)://", place) and name not in members for name, place in packages)


def split_pip(command: str, root: Path, files: Collection[str]) -> Split | None:
    if not (found := PIP.fullmatch(command)):
        return None
    upgrade = f" && {ISOLATED_PIP} 'pip>=25.1'" if found["upgrade"] else ""
    installs = [Install(f"python3 -I -m venv .venv{upgrade}", (), is_locked=not upgrade)]
    packages = _pip_packages(found, root)
    if packages is None:
        return Split(("python3",), (".venv",), tuple(installs), found["finish"])
    installs.append(packages)
    inputs = flit.build_inputs(root, files) if found["editable"] else ()
    if inputs is None or _may_shadow_pip(files):
        return Split(("python3",), (".venv",), tuple(installs), found["finish"])
    installs.append(Install(found["finish"], inputs, is_locked=False))
    return Split(("python3",), (".venv",), tuple(installs), finish="")


def _may_shadow_pip(files: Collection[str]) -> bool:
    """Return whether `python -m pip` could import a module of the project's in place of one of its own."""
    modules = {re.split(r"[./]", path)[0] for path in files if re.fullmatch(r"\w+(/__\w+__)?\.pyc?", path)}
    return not modules.isdisjoint({"pip", *sys.stdlib_module_names})


def _pip_packages(found: re.Match[str], root: Path) -> Install | None:
    """Return the command that installs all but the project, if what that is can be told without building it."""
    pyproject = toml_table(root / "pyproject.toml")
    project, others = table(pyproject, "project"), found["others"]
    declared = _declared(project, found["extra"]) if found["editable"] else []
    requirement_files = _with_includes(root, re.findall(r" -r (\S+)", others))
    if declared is None or requirement_files is None:
        return None
    groups = table(pyproject, "dependency-groups").values() if "--group" in others else ()
    grouped = [each for group in groups if isinstance(group, list) for each in group if isinstance(each, str)]
    if not all(FROM_INDEX.fullmatch(each) for each in (*declared, *grouped)) or not (declared or others):
        return None
    command = f"{ISOLATED_PIP} {shlex.join(declared)}{others}"
    if found["editable"]:
        # If anything needs the project itself, this fails, where pip would else fetch a release of the same name.
        constraint = shlex.quote(f"{project['name']} @ file:///dev/null/the-project")
        command = f"echo {constraint} | {command} -c /dev/stdin"
    return Install(command, ("pyproject.toml", *requirement_files), is_locked=False)


def _declared(project: dict[str, Any], extra: str | None) -> list[str] | None:
    """Return the project's dependencies with an extra's, unless its build decides them."""
    dynamic = str(project.get("dynamic"))
    if "name" not in project or "'dependencies'" in dynamic or (extra and "'optional-dependencies'" in dynamic):
        return None
    required = project.get("dependencies", [])
    optional = table(project, "optional-dependencies").get(extra) if extra else []
    return list(map(str, required + optional)) if isinstance(required, list) and isinstance(optional, list) else None


def _with_includes(root: Path, paths: list[str]) -> list[str] | None:
    """Return these requirement files and those that they include, if all name only packages from an index."""
    for path in paths:
        if not (text := peek(root / path)):
            return None
        for line in text.replace("\\\n", " ").splitlines():
            line = re.sub(r"(^|\s)#.*", "", line).strip()
            if include := INCLUDE.fullmatch(line):
                included = posixpath.normpath(posixpath.join(posixpath.dirname(path), include[1]))
                if included not in paths:
                    paths.append(included)
            elif line and not (FROM_INDEX.fullmatch(line) or INDEX_OPTION.fullmatch(line)):
                return None
    return paths
