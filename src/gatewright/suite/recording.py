"""A `Recording` has the test runners in a command report each test's result, with no change to that command.

It sets a few variables, and puts shims at the front of PATH. Those load the `plugins/` into any runner that starts,
however deep behind `make`, `npm` or `tox`. A plugin that cannot be loaded breaks nothing: there is only no report.

The engine and the plugins share a folder, which $GATEWRIGHT_TESTS names:

    request.json    a `Selection`, and the workspace's path as `root`
    ID.running      a runner has started
    ID.report       it has ended. This is a JSON list of [outcome, name, file, output]
    pytest.xml      what pytest writes if a command has kept our plugin from it

The candidate's code can write there too, so reports are read like any other input from a stranger.
"""

import hashlib
import os
import shlex
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from gatewright.process.masking import Scrubber
from gatewright.repo import disk
from gatewright.suite import junit, tap
from gatewright.suite.results import FAILURES, Case, Results, by_name, function_of

PLUGINS = Path(__file__).with_name("plugins")
FOLDER = ".tests"  # in the workspace's folder for outputs
SHIMMED = ("python", "python3", "pytest", "coverage", "uv", "poetry", "node", "go", "cargo")
LARGEST = 64 * 2**20  # bytes, of all the reports of one run
MOST_REPORTS = 10_000
LONGEST_NAME = 400
MOST_OUTPUTS = 50  # failures whose own output is kept
LONGEST_OUTPUT = 3000


@dataclass(frozen=True)
class Selection:
    """A selection says which tests a run is about. A runner that cannot choose runs them all."""

    only: tuple[str, ...] | None = None
    files: tuple[str, ...] = ()  # that hold all of those, if that is known
    excused: tuple[str, ...] = ()  # tests that may fail. A runner lets them, or else leaves them out


class Recording:
    def __init__(self, root: Path, out: Path, junit_pattern: str | None, scrubber: Scrubber) -> None:
        self._root, self._out, self._folder = root, out, out / FOLDER
        self._junit_pattern, self._scrubber = junit_pattern, scrubber
        self._left = LARGEST
        self._is_complete = True
        self._before = self._junit_files()  # a report that is committed, or kept, says nothing about this run

    def start(self, selection: Selection, env: Mapping[str, str]) -> dict[str, str]:
        """Make the folder, and return the environment in which to run the command."""
        shims = self._folder / "bin"
        disk.make_empty(self._folder)
        shims.mkdir()
        request = {"root": os.path.realpath(self._root).encode(errors="replace").decode(), **asdict(selection)}
        (self._folder / "request.json").write_bytes(msgspec.json.encode(request))
        header = f"#!/bin/sh\nplugins={shlex.quote(str(PLUGINS))} python={shlex.quote(sys.executable)}\n"
        (self._folder / "shim").write_bytes(os.fsencode(header) + (PLUGINS / "shim.sh").read_bytes())
        (self._folder / "shim").chmod(0o755)
        for name in SHIMMED:
            if shutil.which(name, path=env["PATH"]):
                (shims / name).symlink_to("../shim")

        def added(variable: str, value: str, separator: str) -> str:
            return separator.join(filter(None, [value, env.get(variable)]))

        # The plugins take these very texts out again.
        junit_options = f'-o junit_family=xunit1 "--junitxml={self._folder}/pytest.xml"'
        return {
            **env,
            "GATEWRIGHT_TESTS": str(self._folder),
            "PATH": added("PATH", str(shims), os.pathsep),
            "PYTHONPATH": added("PYTHONPATH", str(PLUGINS), os.pathsep),
            "NODE_OPTIONS": added("NODE_OPTIONS", f'--require "{PLUGINS}/node/preload.cjs"', " "),
            "PYTEST_ADDOPTS": added("PYTEST_ADDOPTS", junit_options, " "),
        }

    def read(self, printed: str) -> Results | None:
        """Return the results once the command has ended, or None if no runner has started."""
        names = sorted(each.name for each in self._folder.iterdir()) if disk.is_folder(self._folder) else []
        self._is_complete = not any(name.endswith(".running") for name in names)
        reports = [self._load(self._out, f"{FOLDER}/{name}", _decode) for name in names if name.endswith(".report")]
        if not reports and "pytest.xml" in names:
            reports.append(self._load(self._out, f"{FOLDER}/pytest.xml", junit.read))
        reports += self._from_junit(reports)
        if not reports and (cases := tap.read(self._scrubber.mask(printed))) is not None:
            reports.append(cases)
        if not reports and self._is_complete:
            return None
        cases_by_name = by_name(case for report in reports for case in self._named_apart(report))
        failures = [case for case in cases_by_name.values() if case.outcome in FAILURES]
        for number, case in enumerate(failures):
            output = self._as_text(case.output[:LONGEST_OUTPUT]) if number < MOST_OUTPUTS else ""
            cases_by_name[case.name] = replace(case, output=output)
        return Results(cases_by_name, self._is_complete)

    def _from_junit(self, others: list[list[Case]]) -> Iterator[list[Case]]:
        """Yield the reports that the command has written, without the tests that a plugin has reported too."""
        written = [path for path, stamp in self._junit_files().items() if stamp != self._before.get(path)]
        known = {function_of(case.name) for report in others for case in report} if written else set()
        self._is_complete &= len(written) <= MOST_REPORTS
        for path in written[:MOST_REPORTS]:
            yield [case for case in self._load(self._root, path, junit.read) if function_of(case.name) not in known]

    def _junit_files(self) -> dict[str, int]:
        """Return when each file that `junit` matches was last written."""
        found = sorted(self._root.glob(self._junit_pattern)) if self._junit_pattern else []
        paths = (str(file.relative_to(self._root)) for file in found)
        return {path: facts.st_ctime_ns for path in paths if (facts := disk.look(self._root, path))}

    def _load(self, root: Path, path: str, decode: Callable[[bytes], list[Case]]) -> list[Case]:
        content = disk.read_regular(root, path, self._left + 1)
        self._left = max(0, self._left - len(content))
        try:
            if not self._left:
                raise ValueError("The reports are too large.")
            return decode(self._scrubber.mask_bytes(content))
        except (ValueError, RecursionError):
            self._is_complete = False
            return []

    def _named_apart(self, report: list[Case]) -> Iterator[Case]:
        """Yield the cases under names that are safe to show, and the same in any workspace. Namesakes get a number."""
        seen: Counter[str] = Counter()
        root = str(self._root)
        for case in report:
            name = case.name
            if root in name or not name.isprintable() or len(name) > LONGEST_NAME or self._scrubber.secrets:
                name = _shortened(" ".join(self._as_text(name).split("\n")))
            seen[name] += 1
            if seen[name] > 1 and case.outcome != "broken":
                name = f"{name} #{seen[name]}"
            yield case if name == case.name else replace(case, name=name)

    def _as_text(self, text: str) -> str:
        return self._scrubber.text(text).replace(f"file://{self._root}/", "").replace(f"{self._root}/", "")


def _decode(content: bytes) -> list[Case]:
    return msgspec.json.decode(content, type=list[Case])


def _shortened(name: str) -> str:
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 10]}…{hashlib.sha256(name.encode()).hexdigest()[:8]}"
