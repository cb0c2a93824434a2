"""The command that makes `.venv` in a copy of a Python project, with the project and its test tools in it."""

import re
import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

from gatewright.inputs.ecosystems import peek, table, toml_table

TEST_NAMES = ("test", "tests", "testing")
TEST_REQUIREMENTS = (
    "requirements-{}.txt",
    "requirements_{}.txt",
    "{}-requirements.txt",
    "{}_requirements.txt",
    "requirements/{}.txt",
    "{}/requirements.txt",
)
PIP = ".venv/bin/python -m pip install -q"
COMPILES = re.compile(
    r"\b(ext[_-]modules|rust_extensions|cffi_modules)\b|build-backend *= *.(maturin|scikit_build_core)"
)


def setup_command(root: Path, *, pytest: bool) -> str | None:
    pyproject = toml_table(root / "pyproject.toml")
    extras = _for_tests(_extras(root, pyproject))
    groups = _for_tests(table(pyproject, "dependency-groups"))
    add_pytest = f".venv/bin/python -m ensurepip && {PIP} pytest"
    if (lock := root / "uv.lock").is_file():
        command = ["uv sync --frozen", *_options("--extra", extras), *_options("--group", groups)]
        add_pytest = "uv pip install pytest"
    elif (lock := root / "poetry.lock").is_file():
        groups = groups or _for_tests(table(pyproject, "tool", "poetry", "group"))
        command = ["POETRY_VIRTUALENVS_IN_PROJECT=true poetry install -n"]
        command += [*_options("--extras", extras), *_options("--with", groups)]
    elif (lock := root / "pdm.lock").is_file():
        command = ["python3 -m venv .venv && pdm sync && rm -f .pdm-python"]
    elif (lock := root / "Pipfile.lock").is_file():
        command = ["PIPENV_VENV_IN_PROJECT=1 pipenv sync --dev"]
    elif (lock := root / "Pipfile").is_file():
        command = ["PIPENV_VENV_IN_PROJECT=1 pipenv install --dev --skip-lock"]
    else:
        return _with_pip(root, pyproject, extras, groups, pytest)
    lacks_pytest = pytest and not re.search(r'^(name = "pytest"|\s*"?pytest"? ?[=:])', peek(lock), re.MULTILINE)
    return " ".join([*command, f"&& {add_pytest}"] if lacks_pytest else command)


def rebuild_command(root: Path) -> str | None:
    """An editable install does not follow edits to compiled code, so tests alone would pass on the old build."""
    if not any(COMPILES.search(peek(root / name)) for name in ("setup.py", "pyproject.toml")):
        return None
    installer = "uv pip install -q --reinstall" if (root / "uv.lock").is_file() else "python -m pip install -q"
    return f"{installer} --no-deps -e ."


def requirement_files(root: Path) -> list[str]:
    """The project's requirements, and its tests' or else its developers'."""
    candidates = [form.format(name) for name in (*TEST_NAMES, "dev") for form in TEST_REQUIREMENTS]
    for_tests = [name for name in candidates if (root / name).is_file()][:1]
    return ["requirements.txt", *for_tests] if (root / "requirements.txt").is_file() else for_tests


def _with_pip(root: Path, pyproject: dict[str, Any], extras: list[str], groups: list[str], pytest: bool) -> str | None:
    wanted = _options("-r", requirement_files(root)) + _options("--group", groups)
    if extras or _needs_installing(root, pyproject):
        wanted.insert(0, f"-e {shlex.quote(f'.[{extras[0]}]' if extras else '.')}")
    if pytest:
        wanted += ["pytest", *_poetry_plugins(pyproject)]
    if not wanted:
        return None
    upgrade = [f"{PIP} 'pip>=25.1'"] if groups else []  # the first with --group
    return " && ".join(["python3 -m venv .venv", *upgrade, " ".join([PIP, *wanted])])


def _needs_installing(root: Path, pyproject: dict[str, Any]) -> bool:
    project, poetry = table(pyproject, "project"), table(pyproject, "tool", "poetry")
    if poetry.get("package-mode") is False:
        return False
    if (root / "setup.py").is_file() or poetry or "build-system" in pyproject:
        return True
    return bool(project) and (bool(project.get("dependencies") or project.get("dynamic")) or (root / "src").is_dir())


def _extras(root: Path, pyproject: dict[str, Any]) -> Collection[str]:
    if declared := table(pyproject, "project", "optional-dependencies") or table(pyproject, "tool", "poetry", "extras"):
        return declared
    in_cfg = peek(root / "setup.cfg").partition("[options.extras_require]")[2].partition("\n[")[0]
    in_script = peek(root / "setup.py").partition("extras_require")[2]
    return re.findall(r"^(\w+) *=", in_cfg, re.MULTILINE) + re.findall(r"""["'](\w+)["'] *:""", in_script)


def _poetry_plugins(pyproject: dict[str, Any]) -> list[str]:
    """pip cannot read Poetry's groups, so the pytest plugins in them are named one by one."""
    poetry = table(pyproject, "tool", "poetry")
    groups = [table(group, "dependencies") for group in table(poetry, "group").values()]
    names = {name for group in (*groups, table(poetry, "dev-dependencies")) for name in group}
    return sorted(shlex.quote(name) for name in names if name.startswith("pytest-"))


def _for_tests(names: Collection[str]) -> list[str]:
    """The extra or group that tests need, if there is one."""
    return [name for name in (*TEST_NAMES, "dev") if name in names][:1]


def _options(option: str, values: list[str]) -> list[str]:
    return [f"{option} {value}" for value in values]
