"""This module finds a project's test set-up: the files, and the parts of files, that say how its tests run.

A manifest holds both dependencies and set-up. Only the set-up is taken from the base, since the candidate's code may
need a dependency that the base lacks.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from fnmatch import translate
from pathlib import PurePosixPath
from typing import Any

import tomli_w

from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import parse_toml
from gatewright.inputs.project_files import table

NAMES = """
    conftest.py pytest.ini .pytest.ini pytest.toml .pytest.toml tox.ini tox.toml noxfile.py .coveragerc sitecustomize.py
    usercustomize.py *.pth entry_points.txt runtests.* run[-_]tests.* jest.config.* jest.setup.* setupTests.*
    vitest.config.* vitest.setup.* vitest.workspace.* vite.config.* .mocharc* mocha.opts karma.conf.*
    playwright.config.* cypress.config.* ava.config.* .taprc .nycrc* .c8rc* bunfig.toml .npmrc nextest.toml .rspec
    phpunit.xml*
""".split()  # noqa: SIM905
_NAME = re.compile("|".join(map(translate, NAMES)))
# These would be run in place of the real runner.
_SHADOW = re.compile(r"(src/)?(_?pytest|pluggy|unittest)(\.py|/__(init|main)__\.py)|(.*/)?(node_modules|\.venv)/.*")
TASK_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    "task": ("Taskfile.yml",),
}
RULE = re.compile(r"^([\w./ -]+):(?!:?=).*(?:\n[ \t].*)*", re.MULTILINE)  # of make or just
# A command may also name the program under test, so only a file with a name like these is taken to be its script.
SHELL_SCRIPT = re.compile(r".*\.(sh|bash|mk)")
TEST_SCRIPT = re.compile(r"(?i)(.*[_-])?(tests?|specs?|checks?|verify|ci)([_-][\w-]*)?(\.(sh|bash|py|[cm]?js|rb|pl))?")
JS_CONFIG = re.compile(r"(jest|vite|vitest)\.config\.|package\.json")
SET_UP_SCRIPT = re.compile(r"(?i).*(set-?up|global|env|init|bootstrap|polyfill).*\.[cm]?[jt]sx?")
SET_UP_FILES = re.compile(r"(?:setupFiles\w*|globalSetup)\W*?[:=]\s*(\[[^\]]*\]|\S+)")
# A command may run these beside its tests, or in their place. Their settings then have a say in whether it passes.
LINTERS = {
    "ruff": r"\.?ruff\.toml",
    "mypy": r"\.?mypy\.ini",
    "flake8": r"\.flake8",
    "pylint": r"\.?pylintrc",
    "pyright": r"pyrightconfig\.json",
    "black": "",
    "eslint": r"\.eslint(rc.*|ignore)|eslint\.config\..*",
    "prettier": r"\.prettier(rc.*|ignore)",
    "biome": r"biome\.jsonc?",
    "tsc": r"tsconfig.*\.json",
    "golangci-lint": r"\.golangci\..*",
    "clippy": r"\.?clippy\.toml",
}
ANY_SETTINGS = re.compile("|".join(filter(None, LINTERS.values())))
PYPROJECT_TABLES = (
    *(("tool", name) for name in ("pytest", "tox", "coverage", "poe", "taskipy")),
    *(("tool", "hatch", "envs"), ("tool", "pdm", "scripts"), ("project", "entry-points", "pytest11")),
)
# A library has its tests in its own files, so its path chooses which tests run.
CARGO_KEYS = (("test",), ("lib", "test"), ("lib", "harness"), ("lib", "path"), ("package", "autotests"))
TOML_KEYS = {"pyproject.toml": PYPROJECT_TABLES, "Cargo.toml": CARGO_KEYS}
PACKAGE_KEYS = ("jest", "vitest", "mocha", "ava", "tap", "c8", "nyc", "config")
INI_SECTION = re.compile(
    rb"^\[(?:tool:pytest|coverage:\w+|tox:tox|testenv[^\]]*)\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL
)
# These files cannot be taken apart, so one is set-up if a line like that has changed.
BUILD_FILES = (
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    "CMakeLists.txt",
    "Rakefile",
    "composer.json",
    "mix.exs",
    ".babelrc",
    "babel.config.js",
    "babel.config.cjs",
    "babel.config.json",
)
ABOUT_TESTS = re.compile(rb"(?im)^(?!.*(?:<scope>|<artifactId>|testImplementation|testRuntimeOnly)).*(?:test|skip).*$")
MOST_FILES = 50  # that a command leads to
Read = Callable[[str], bytes | None]


def is_set_up(path: str, *, is_new: bool) -> bool:
    """Return whether the whole file says how tests run, whichever command starts them."""
    if _NAME.fullmatch(PurePosixPath(path).name) or re.search(r"(^|/)\.cargo/config(\.toml)?$", path):
        return True
    return is_new and _SHADOW.fullmatch(path) is not None


class CheckCommand:
    """This class follows a check's command through the base's npm scripts, make rules and shell scripts."""

    def __init__(self, command: str, files: Iterable[str], read: Read) -> None:
        self._own_words = _words(command)
        self.words = set(self._own_words)  # of the command, and of all that it leads to
        self._read = read
        self._paths: dict[str, list[str]] = {}  # by the file's name
        for path in files:
            self._paths.setdefault(path.rpartition("/")[2], []).append(path)
        configs = self._texts(filter(JS_CONFIG.match, self._paths))
        self._files = set(
            self._named(_words(" ".join(each for text in configs for each in SET_UP_FILES.findall(text))))
        )
        self._follow()

    def _follow(self) -> None:
        """Add the words of each task and script that a known word names, until there are no new ones."""
        tasks = [task for text in self._texts(["package.json"]) for task in _scripts(text.encode()).items()]
        followed: set[str] = set()
        while ahead := self.words - followed:
            followed |= ahead
            for text in self._texts(name for word in ahead for name in TASK_FILES.get(word, ())):
                tasks += [(target, rule[0]) for rule in RULE.finditer(text) for target in rule[1].split()]
                self.words |= _words(RULE.sub("", text))
            self.words |= _words(" ".join(text for name, text in tasks if _is_script_for(name, self.words)))
            scripts = [word for word in ahead if SHELL_SCRIPT.fullmatch(word) or TEST_SCRIPT.fullmatch(word)]
            self._files.update(self._named(scripts))
            # The program under test may be a shell script too, and a test script is sure to name that.
            inner = _words(" ".join(self._texts(filter(SHELL_SCRIPT.fullmatch, scripts))))
            self.words |= {word for word in inner if not SHELL_SCRIPT.fullmatch(word) or TEST_SCRIPT.fullmatch(word)}

    def _named(self, names: Iterable[str]) -> list[str]:
        return [path for name in sorted(names) for path in self._paths.get(name, ())][:MOST_FILES]

    def _texts(self, names: Iterable[str]) -> list[str]:
        return [_text(self._read(path)) for path in self._named(names)]

    def reads(self, path: str) -> bool:
        """Return whether the file has a say in what the command does. A new one may take the place of an old one."""
        name = path.rpartition("/")[2]
        is_task_file = any(name in TASK_FILES[tool] for tool in self.words & TASK_FILES.keys())
        # Make does nothing for a target that is also a file.
        is_like_a_target = "make" in self._own_words and path in self._own_words
        is_linters = any(re.fullmatch(LINTERS[linter], name) for linter in self.linters)
        return path in self._files or is_task_file or is_like_a_target or is_linters

    def reads_part_of(self, path: str) -> bool:
        if path.endswith("package.json"):
            return not self.words.isdisjoint(["npm", "pnpm", "yarn", "bun"])
        return path.endswith("pyproject.toml") and bool(self.linters)

    @property
    def linters(self) -> set[str]:
        return self.words & LINTERS.keys()


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w.:-]+", text))


def _text(content: bytes | None) -> str:
    return (content or b"").decode("utf-8-sig", errors="replace")


def _scripts(manifest: bytes | None) -> dict[str, str]:
    with suppress(ValueError, RecursionError):
        return {name: str(text) for name, text in table(json.loads(_text(manifest)), "scripts").items()}
    return {}


def _is_script_for(name: str, words: set[str]) -> bool:
    return not words.isdisjoint([name, name.removeprefix("pre"), name.removeprefix("post")])


# Manifests


def is_mixed(path: str) -> bool:
    return path.rpartition("/")[2] in ("package.json", "setup.cfg", *TOML_KEYS, *BUILD_FILES)


def with_old_set_up(path: str, old: bytes, new: bytes, command: CheckCommand) -> bytes | None:
    """Return the new manifest with the old one's set-up. That is `new` itself if the set-up has not changed."""
    name = path.rpartition("/")[2]
    if name in BUILD_FILES:
        return new if ABOUT_TESTS.findall(old) == ABOUT_TESTS.findall(new) else old or _unless_needed(name, new)
    if name == "setup.cfg":
        before, after = ([section.strip() for section in INI_SECTION.findall(each)] for each in (old, new))
        return new if before == after else b"\n".join([INI_SECTION.sub(b"", new), *before, b""])
    try:
        if name in TOML_KEYS:
            source, target = (parse_toml(_text(each), path) for each in (old, new))
            tables = [*TOML_KEYS[name], *(("tool", linter) for linter in command.linters)]
            return tomli_w.dumps(target).encode() if _copy(source, target, tables) else new
        source, target = (table(json.loads(_text(each or b"{}"))) for each in (old, new))
        scripts = [each for each in (*_scripts(old), *_scripts(new)) if old and _is_script_for(each, command.words)]
        keys = [*((key,) for key in PACKAGE_KEYS), *(("scripts", each) for each in scripts)]
        return json.dumps(target, indent=2).encode() if _copy(source, target, keys) else new
    except (GatewrightError, ValueError, TypeError, RecursionError):
        return old or new


def _unless_needed(name: str, new: bytes) -> bytes | None:
    """Return a new build file, since it is a new module's. Babel's settings can be done without."""
    return None if "babel" in name else new


def _copy(source: dict[str, Any], target: dict[str, Any], keys: Iterable[tuple[str, ...]]) -> bool:
    """Give `target` the values that `source` has under these keys, and return whether any differed."""
    differs = False
    for *outer, key in keys:
        value = table(source, *outer).get(key)
        if value == table(target, *outer).get(key):
            continue
        differs, place = True, target
        for each in outer:
            place[each] = table(place, each)
            place = place[each]
        place.pop(key, None)
        if value is not None:
            place[key] = value
    return differs
