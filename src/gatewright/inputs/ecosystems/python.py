"""How a Python project is tested."""

import re
import shlex
from pathlib import Path

from gatewright.inputs.ecosystems import Detected, peek
from gatewright.inputs.ecosystems.python_setup import rebuild_command, requirement_files, setup_command

MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg", "Pipfile", "pytest.ini", "tox.ini", "manage.py")
NOT_SEARCHED = {"node_modules", "venv", "env", "build", "dist", "target", "vendor", "site-packages", "__pycache__"}
TEST_FILE = re.compile(r"(test_.*|.*_test|tests?)\.py")
PYTEST = "-m pytest -q"
MOST_READ = 200
DEEPEST = 4


def detect(root: Path) -> Detected | None:
    manifests = [root / name for name in (*MANIFESTS, *requirement_files(root)) if (root / name).is_file()]
    if not manifests:
        return None
    uses_pytest = (root / "pytest.ini").is_file() or any("pytest" in peek(path) for path in manifests)
    return _commands(root, test_files(root), uses_pytest)


def detect_loose_tests(root: Path) -> Detected | None:
    """Tests with no manifest beside them."""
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
    """Python's arguments. unittest passes when it finds nothing, so it is chosen only if it would find every file."""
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
    """The nearest folder that is not a package, since unittest descends only into packages."""
    return next((folder for folder in file.parents if not (root / folder / "__init__.py").is_file()), Path())


def test_files(root: Path) -> list[Path]:
    found: list[Path] = []
    folders = [root]
    for _ in range(DEEPEST):
        entries = sorted(entry for folder in folders for entry in folder.glob("[!.]*"))
        found += (entry.relative_to(root) for entry in entries if TEST_FILE.fullmatch(entry.name))
        folders = [entry for entry in entries if entry.name not in NOT_SEARCHED and entry.is_dir()]
    return found[:MOST_READ]
