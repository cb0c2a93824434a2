"""A plugin learns from a `Report` which tests are wanted, and gives it their outcomes. See `recording.py`."""

from __future__ import annotations

import json
import os
from pathlib import Path

VARIABLE = "GATEWRIGHT_TESTS"
PLUGINS = str(Path(__file__).parents[1])
LONGEST_OUTPUT = 3000
MOST_ARGUMENTS = 500  # names that still fit on a command line


class Report:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        request = json.loads((self._folder / "request.json").read_text(encoding="utf-8"))
        self.root: str = request["root"]
        self.only: set[str] | None = None if request["only"] is None else set(request["only"])
        self.excused: set[str] = set(request["excused"])
        self._cases: list[tuple[str, str, str, str]] = []
        self._file = self._folder / os.urandom(8).hex()

    @classmethod
    def claim(cls) -> Report | None:
        """Return a report for this runner, unless a test has started it.

        This also takes our variables out of the environment, so that the tests see what they would in a clone.
        """
        folder = os.environ.pop(VARIABLE, None)
        if not folder:
            return None
        _remove("PATH", f"{folder}/bin", os.pathsep)
        _remove("PYTHONPATH", PLUGINS, os.pathsep)
        _remove("NODE_OPTIONS", f'--require "{PLUGINS}/node/preload.cjs"', " ")
        _remove("PYTEST_ADDOPTS", f'-o junit_family=xunit1 "--junitxml={folder}/pytest.xml"', " ")
        return cls(folder) if os.access(f"{folder}/request.json", os.R_OK) else None

    def is_wanted(self, name: str) -> bool:
        return self.only is None or name in self.only

    def is_excused(self, name: str) -> bool:
        """Return whether the test may fail without failing the command. In a run of chosen tests, any may."""
        return self.only is not None or name in self.excused

    def relative(self, path: str) -> str:
        """Return the path from the repository's root, or an empty string if it is outside."""
        inside = os.path.relpath(os.path.realpath(path), self.root)
        return "" if inside.startswith("..") else inside

    def start(self) -> None:
        self._cases.clear()
        self._file = self._folder / os.urandom(8).hex()
        self._file.with_suffix(".running").touch()

    def add(self, outcome: str, name: str, file: str = "", output: str = "") -> None:
        if len(output) > LONGEST_OUTPUT:
            output = f"{output[: LONGEST_OUTPUT // 2]}\n[...]\n{output[-LONGEST_OUTPUT // 2 :]}"
        self._cases.append((outcome, name, file, output))

    def finish(self) -> None:
        text = json.dumps(self._cases, ensure_ascii=False)
        self._file.with_suffix(".running").write_text(text, encoding="utf-8", errors="replace")
        self._file.with_suffix(".running").rename(self._file.with_suffix(".report"))


def _remove(variable: str, part: str, separator: str) -> None:
    value = f"{separator}{os.environ.get(variable, '')}{separator}"
    if part not in value:
        return
    rest = value.replace(f"{separator}{part}{separator}", separator).strip(separator)
    if rest:
        os.environ[variable] = rest
    else:
        del os.environ[variable]
