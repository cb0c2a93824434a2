"""Lists what flit reads to install a project in editable form.

Most build backends can run the project's code, so that their builds have to be repeated for every check. Flit has no
plugins. Unless it is to take the version or the description from the module, it copies metadata and writes one path.
"""

import re
from collections.abc import Collection
from pathlib import Path

from gatewright.inputs.ecosystems import peek, table, toml_table

REQUIREMENT = re.compile(r"flit[-_]core[ <>=!~,.*\d]*", re.IGNORECASE)
DEFAULT_LICENCES = ("COPYING*", "LICEN[CS]E*", "NOTICE*", "AUTHORS*")
# With any of these, uv or flit would bring other packages or files into the build.
OTHER_INPUTS = re.compile(r"extra-build|external-data|config-settings|import-name|tool\.uv\.(sources|workspace)")


def build_inputs(root: Path, files: Collection[str]) -> tuple[str, ...] | None:
    """Return the files that the build reads and the folders that it looks for, or None if that cannot be told."""
    pyproject = toml_table(root / "pyproject.toml")
    system, project, tools = (table(pyproject, name) for name in ("build-system", "project", "tool"))
    requires = system.get("requires")
    if (
        system.get("build-backend") != "flit_core.buildapi"
        or "backend-path" in system
        or not isinstance(requires, list)
    ):
        return None
    if project.get("dynamic") or not all(REQUIREMENT.fullmatch(str(each)) for each in requires):
        return None
    settings = [*table(tools, "flit"), *project, *(f"tool.uv.{key}" for key in table(tools, "uv"))]
    if OTHER_INPUTS.search(" ".join([*settings, peek(root / "uv.toml")])):
        return None

    name = table(table(tools, "flit"), "module").get("name") or str(project.get("name")).replace("-", "_")
    module = str(name).replace(".", "/")
    places = [f"{folder}{module}{suffix}" for folder in ("", "src/") for suffix in ("", ".py")]
    readme = project.get("readme")
    named = [readme if isinstance(readme, str) else table(project, "readme").get("file")]
    named.append(table(project, "license").get("file"))
    try:
        patterns = [*project.get("license-files", ()), *DEFAULT_LICENCES]
        licences = sorted(str(path.relative_to(root)) for pattern in patterns for path in root.glob(pattern))
    except (TypeError, ValueError, NotImplementedError):  # flit will say what is wrong with them
        return None
    read = [*filter(None, named), *licences]
    if not all(isinstance(path, str) and path in files for path in read):
        return None
    return *read, *(place for place in places if (root / place).exists())
