"""This module finds how a Python project is installed, tested and linted."""

import configparser
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from gatewright.inputs.project_files import Detected, peek, table, toml_table

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pytest.ini", "tox.ini", "manage.py")
NOT_SEARCHED = {"node_modules", "venv", "env", "build", "dist", "target", "vendor", "site-packages", "__pycache__"}
TEST_FILE = re.compile(r"(test_.*|.*_test|tests?)\.py")
PYTEST = "-m pytest -q"
MOST_READ = 200
DEEPEST = 4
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


def detect(root: Path) -> Detected | None:
    manifests = [root / name for name in (*MANIFESTS, *requirement_files(root)) if (root / name).is_file()]
    if not manifests:
        return None
    uses_pytest = (root / "pytest.ini").is_file() or any("pytest" in peek(path) for path in manifests)
    return _commands(root, test_files(root), uses_pytest)


def detect_loose_tests(root: Path) -> Detected | None:
    """Detect tests with no manifest beside them."""
    files = test_files(root)
    return _commands(root, files, uses_pytest=False) if files else None


def _commands(root: Path, files: list[Path], uses_pytest: bool) -> Detected:
    runner = PYTEST if uses_pytest else _runner(root, files)
    setup = setup_command(root, pytest=runner == PYTEST)
    if runner is None:
        return Detected(None, setup, "python")
    if runner == PYTEST and all(file.stem in ("test", "tests") for file in files):  # names that pytest passes over
        runner = " ".join([runner, *(shlex.quote(str(file)) for file in files)])
    test = f"{'python' if setup else 'python3'} {runner}"
    if setup and (rebuild := rebuild_command(root)):
        test = f"{rebuild} && {test}"
    packaged = (root / "pyproject.toml").is_file() or (root / "setup.py").is_file()
    return Detected(f"PYTHONPATH=src {test}" if (root / "src").is_dir() and not packaged else test, setup, "python")


def _runner(root: Path, files: list[Path]) -> str | None:
    """Return Python's arguments. unittest passes when it finds nothing, so it is chosen only if it finds every file."""
    if not files:
        return None
    texts = [peek(root / file) for file in files]
    if any("pytest" in text for text in texts) or any((root / f.parent / "conftest.py").is_file() for f in files):
        return PYTEST
    if (root / "manage.py").is_file():
        return "manage.py test"
    if all(map(_is_unittest, files, texts)):
        starts = {_discovery_start(root, file) for file in files}
        if starts == {Path()}:
            return "-m unittest"
        if len(starts) == 1 and re.fullmatch(r"[\w/-]+", start := str(starts.pop())):
            return f"-m unittest discover -s {start}"
    return PYTEST


def _is_unittest(file: Path, text: str) -> bool:
    pytest_style = re.search(r"^(async )?def test|^class Test\w*:", text, re.MULTILINE)
    return file.name.startswith("test") and not pytest_style and bool(re.search(r"unittest|TestCase", text))


def _discovery_start(root: Path, file: Path) -> Path:
    """Return the nearest folder that is not a package, since unittest descends only into packages."""
    return next((folder for folder in file.parents if not (root / folder / "__init__.py").is_file()), Path())


def test_files(root: Path) -> list[Path]:
    found: list[Path] = []
    folders = [root]
    for _ in range(DEEPEST):
        entries = sorted(entry for folder in folders for entry in folder.glob("[!.]*"))
        found += (entry.relative_to(root) for entry in entries if TEST_FILE.fullmatch(entry.name))
        folders = [entry for entry in entries if entry.name not in NOT_SEARCHED and entry.is_dir()]
    return found[:MOST_READ]


# The command that makes `.venv` in a copy of a Python project, with the project and its test tools in it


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
    """Return the command that builds compiled code.

    An editable install does not follow edits to compiled code, so tests alone would pass on the old build.
    """
    if not any(COMPILES.search(peek(root / name)) for name in ("setup.py", "pyproject.toml")):
        return None
    installer = "uv pip install -q --reinstall" if (root / "uv.lock").is_file() else "python -m pip install -q"
    return f"{installer} --no-deps -e ."


def requirement_files(root: Path) -> list[str]:
    """Return the project's requirements, and its tests' or else its developers'."""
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
    """Return the pytest plugins in Poetry's groups, one by one, since pip cannot read those groups."""
    poetry = table(pyproject, "tool", "poetry")
    groups = [table(group, "dependencies") for group in table(poetry, "group").values()]
    names = {name for group in (*groups, table(poetry, "dev-dependencies")) for name in group}
    return sorted(shlex.quote(name) for name in names if name.startswith("pytest-"))


def _for_tests(names: Collection[str]) -> list[str]:
    """Return the extra or group that tests need, if there is one."""
    return [name for name in (*TEST_NAMES, "dev") if name in names][:1]


def _options(option: str, values: list[str]) -> list[str]:
    return [f"{option} {value}" for value in values]


# Finding the linters, formatters and type checkers that a Python project configures, and what its set-up installs


def checks(root: Path) -> Iterator[tuple[str, str]]:
    """Yield each name and command. A formatter rewrites files only if the project's own hook does."""
    tool, ini = table(toml_table(root / "pyproject.toml"), "tool"), _ini(root)
    hooks = re.findall(r"\bid: *([\w-]+)", peek(root / ".pre-commit-config.yaml"))
    ruff_files = [file for name in ("ruff.toml", ".ruff.toml") if (file := root / name).is_file()]
    if ruff_files or "ruff" in tool or {"ruff", "ruff-check"} & set(hooks):
        yield "ruff", "ruff check ."
    if "ruff-format" in hooks:
        yield "ruff-format", "ruff format ."
    elif "format" in (toml_table(ruff_files[0]) if ruff_files else table(tool, "ruff")):
        yield "ruff-format", "ruff format --check ."
    if "black" in hooks or "black" in tool:
        yield "black", "black ." if "black" in hooks else "black --check ."
    if "flake8" in ini:
        # flake8 would look into the `.venv` that `setup` makes, and the option replaces the project's own list.
        excluded = re.findall(r"[^,\s]+", ini["flake8"].get("extend-exclude", ini["flake8"].get("extend_exclude", "")))
        yield "flake8", f"flake8 --extend-exclude {shlex.quote(','.join(dict.fromkeys([*excluded, '.venv'])))}"
    if "mypy" in tool or "mypy" in ini:
        has_targets = {"files", "packages", "modules"} & set(ini["mypy"] if "mypy" in ini else table(tool, "mypy"))
        yield "mypy", "mypy" if has_targets else "mypy src" if (root / "src").is_dir() else "mypy ."
    # A project that has pyright verify its public types alone often fails pyright's full check.
    verifies_types = any("--verifytypes" in peek(root / name) for name in ("pyproject.toml", "tox.ini"))
    if ("pyright" in tool or (root / "pyrightconfig.json").is_file()) and not verifies_types:
        yield "pyright", "pyright"


def installed(root: Path, setup: str) -> set[str]:
    """Return the packages that a detected `setup` is certain to install."""
    pyproject, words = toml_table(root / "pyproject.toml"), shlex.split(setup)
    project, uv, poetry = (
        table(pyproject, "project"),
        table(pyproject, "tool", "uv"),
        table(pyproject, "tool", "poetry"),
    )
    all_groups = table(pyproject, "dependency-groups")
    extras = re.findall(r"(?:--extras? |\.\[)(\w+)", setup)
    groups = re.findall(r"--(?:group|with) (\w+)", setup)
    wanted = [line for name in re.findall(r"-r (\S+)", setup) for line in _requirements(root / name)]
    if {"-e", "uv", "poetry", "pdm"} & set(words):
        wanted += _list(project.get("dependencies"))
        wanted += [each for extra in extras for each in _list(table(project, "optional-dependencies").get(extra))]
    if "uv" in words:
        defaults = uv.get("default-groups", ["dev"])
        groups += list(all_groups) if defaults == "all" else _list(defaults)
        wanted += _list(uv.get("dev-dependencies"))
    if "poetry" in words:
        wanted += table(poetry, "dev-dependencies")
        for name, group in table(poetry, "group").items():
            wanted += table(group, "dependencies") if name in groups or not table(group).get("optional") else ()
    if "pipenv" in words:
        wanted += [name for key in ("packages", "dev-packages") for name in table(toml_table(root / "Pipfile"), key)]
    for name in groups:  # the list grows as groups include others
        for entry in _list(all_groups.get(str(name))):
            if isinstance(entry, str):
                wanted.append(entry)
            elif (included := table(entry).get("include-group")) not in groups:
                groups.append(included)
    return {re.split(r"[^\w.-]", str(each).strip().lower())[0] for each in wanted} - {""}


def _requirements(file: Path) -> list[str]:
    """Return the lines of a requirements file, and of those that it includes directly."""
    included = re.findall(r"^-r *(\S+)", peek(file), re.MULTILINE)
    return [line for each in (file, *(file.parent / name for name in included)) for line in peek(each).splitlines()]


def _ini(root: Path) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, inline_comment_prefixes=("#",))
    for name in ("tox.ini", "setup.cfg", ".flake8", ".mypy.ini", "mypy.ini"):
        with suppress(configparser.Error):
            parser.read_string(peek(root / name))
    return parser


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
