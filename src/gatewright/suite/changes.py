"""This module takes a change apart into its code and its tests, and makes the trees that mix the old with the new."""

import re
from collections.abc import Iterable, Mapping
from functools import cache, cached_property, partial
from pathlib import PurePosixPath

from gatewright.inputs.detect import is_manifest
from gatewright.repo.objects import SUBMODULE, TreeEntry, contents, tree_entries
from gatewright.repo.rebase import with_entries
from gatewright.repo.repository import Repository
from gatewright.suite import additions, set_up, tampering

TEST_FOLDERS = {
    "test",
    "tests",
    "__tests__",
    "e2e",
    "testdata",
    "fixtures",
    "golden",
    "__snapshots__",
    "__mocks__",
}
TEST_NAME = re.compile(
    r"test[_-].+\.\w+|tests?\.\w+|.+[._-]tests?\.\w+|.+[._-]spec\.(rb|lua|[cm]?[jt]sx?)"
    r"|.+[a-z]Tests?\.(java|kt|cs|php|swift)|.+\.(snap|golden|bats)"
)
IN_SPEC_FOLDER = re.compile(r"spec/.*\.(rb|[cm]?[jt]s)")
HAS_PYTHON_TESTS = re.compile(rb"def test|TestCase|pytest|unittest|\bassert")
NOT_CODE = {".md", ".rst", ".txt", ".json", ".yml", ".yaml", ".toml", ".ini", ".cfg"}
# Rust keeps unit tests in a module of the source file. That ends at a brace in the first column, before the next item.
RUST_TESTS = re.compile(
    rb"^#\[cfg\(test\)\]\s+(?:#\[[^\n]*\s+)*(?:pub )?mod \w+"
    rb"(?:;| \{.*?^\}\s*?(?=\Z|^(?:#\[|//|pub |fn |impl|mod |struct )))",
    re.MULTILINE | re.DOTALL,
)
Files = Mapping[str, bytes | TreeEntry | None]  # new content, an entry of another tree, or None to delete the file


def is_test(path: str) -> bool:
    """Return whether the file belongs to the tests. `path` is relative to the repository's root, as git prints it."""
    return is_named_as_test(path) or _is_in_test_folder(path)


def _is_in_test_folder(path: str) -> bool:
    return not TEST_FOLDERS.isdisjoint(path.lower().split("/")[:-1]) or IN_SPEC_FOLDER.fullmatch(path) is not None


def has_tests(files: Iterable[str]) -> bool:
    return any(is_test(path) or path.endswith(".rs") for path in files)


def is_named_as_test(path: str) -> bool:
    name = path.rpartition("/")[2]
    return TEST_NAME.fullmatch(name) is not None and PurePosixPath(name).suffix not in NOT_CODE


class SplitChange:
    """This is a change as one check's command sees it."""

    def __init__(self, repo: Repository, base: str, commit: str, command: str) -> None:
        self._repo, self._base, self._commit, self._command_line = repo, base, commit, command
        self._before, self._after = tree_entries(repo.git, base), tree_entries(repo.git, commit)
        self.paths = [change.path for change in repo.changes(base, commit)]

    @cached_property
    def test_files(self) -> list[str]:
        def is_only_named_so(path: str) -> bool:  # as `ab_test.py` may be
            texts = (self._old(path) or b"", self._new(path) or b"")
            return path.endswith("_test.py") and not (
                _is_in_test_folder(path) or any(map(HAS_PYTHON_TESTS.search, texts))
            )

        return [path for path in self.paths if is_test(path) and not (self._is_set_up(path) or is_only_named_so(path))]

    @cached_property
    def old_set_up(self) -> Files:
        """Return the files of the set-up that have changed, as they are with the base's set-up."""
        files: dict[str, bytes | TreeEntry | None] = {}
        for path in self.paths:
            if self._is_set_up(path) or (not is_test(path) and self._may_be_read(path) and self._command.reads(path)):
                files[path] = self._before.get(path)
            elif set_up.is_mixed(path) and not is_test(path) and (new := self._new(path)) is not None:
                content = set_up.with_old_set_up(path, self._old(path) or b"", new, self._command)
                files |= {} if content == new else {path: content}
        return files

    @cached_property
    def old_command(self) -> Files:
        """Return the part of `old_set_up` that bears on any command, such as a linter's."""
        return {
            path: content
            for path, content in self.old_set_up.items()
            if self._command.reads(path) or self._command.reads_part_of(path)
        }

    @cached_property
    def edited_tests(self) -> list[str]:
        """Return the files in which more has happened to the tests than that some were added."""
        edited = []
        for path, (old, new) in self._tests.items():
            if new is None or not additions.only_adds_tests(path, old, new):
                edited.append(path)
        return edited

    @property
    def files_with_new_tests(self) -> list[str]:
        return [path for path, (_, new) in self._tests.items() if new]

    def words_in(self, paths: list[str]) -> set[str]:
        """Return the words in these files' tests, which is how to find a test whose runner names no file."""
        texts = (self._tests[path][1] or b"" for path in paths)
        return {word for text in texts for word in re.findall(r"\w+", text.decode(errors="replace"))}

    @property
    def may_weaken_tests(self) -> bool:
        return bool(self.edited_tests or self.old_set_up or (self.test_files and self._patches_modules))

    @property
    def _patches_modules(self) -> bool:
        """Return whether there is new code that a new test could import for its effect on what the old ones use."""
        code = (path for path in self.paths if path.endswith(".py") and not is_test(path))
        return any(
            additions.patches(self._new(path) or b"") > additions.patches(self._old(path) or b"") for path in code
        )

    @property
    def changes_dependencies(self) -> bool:
        return any(map(is_manifest, self.paths))

    @property
    def test_files_lost(self) -> list[str]:
        """Return the deleted test files, if more were deleted than added."""
        named = [path for path in self.test_files if is_named_as_test(path)] or self.test_files
        deleted = [path for path in named if path not in self._after]
        return deleted if len(deleted) > sum(path not in self._before for path in named) else []

    @property
    def tampering_files(self) -> list[str]:
        """Return the files of code that have begun to look for a test runner, or to reach into one."""
        code = [path for path in self.paths if not (is_test(path) or self._is_set_up(path))]
        texts = {
            path: [RUST_TESTS.sub(b"", each or b"") for each in (self._old(path), self._new(path))] for path in code
        }
        moved = b"".join(old for old, new in texts.values() if not new)  # a new file may be one of these
        return [path for path, (old, new) in texts.items() if tampering.has_begun(path, old or moved, new)]

    # The mixed trees

    def old_tests_tree(self) -> str:
        """Return the candidate's tree with the base's tests and set-up."""
        files = {path: self._before.get(path) for path in self.test_files} | dict(self.old_set_up)
        inline = {path: _with_tests(self._new(path), old) for path, (old, _) in self._inline.items()}
        return self._tree(self._commit, files | inline)

    def old_command_tree(self) -> str:
        return self._tree(self._commit, self.old_command)

    def new_tests_tree(self) -> str:
        """Return the base's tree with the candidate's tests and set-up, and the dependencies that they may need."""
        paths = [*self.test_files, *self.old_set_up, *filter(is_manifest, self.paths)]
        inline = {path: _with_tests(self._old(path), new) for path, (_, new) in self._inline.items()}
        return self._tree(self._base, {path: self._after.get(path) for path in paths} | inline)

    def _tree(self, commit: str, files: Files) -> str:
        def entry(content: bytes | TreeEntry) -> TreeEntry:
            if isinstance(content, TreeEntry):
                return content
            return TreeEntry(
                "100644", self._repo.git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
            )

        entries = {path: entry(content) for path, content in files.items() if content is not None}
        return with_entries(self._repo, commit, list(files), entries)

    # Reading the files

    @cached_property
    def _tests(self) -> dict[str, tuple[bytes | None, bytes | None]]:
        """Return the old and the new text of each changed file's tests."""
        return {path: (self._old(path), self._new(path)) for path in self.test_files} | self._inline

    @cached_property
    def _inline(self) -> dict[str, tuple[bytes | None, bytes | None]]:
        sources = (path for path in self.paths if path.endswith(".rs") and not is_test(path))
        modules = {path: (_rust_tests(self._old(path)), _rust_tests(self._new(path))) for path in sources}
        # The tests of a file that has moved are those that it had under its old name.
        deleted = [old for path, (old, _) in modules.items() if old and path not in self._after]
        for path, (_, new) in modules.items():
            if new and path not in self._before:
                modules[path] = next((old for old in deleted if _rust_functions(old) & _rust_functions(new)), None), new
        return {path: (old, new) for path, (old, new) in modules.items() if old != new}

    @cached_property
    def _contents(self) -> list[dict[str, bytes]]:
        wanted = [
            path for path in self.paths if is_test(path) or path.endswith(tampering.SUFFIXES) or set_up.is_mixed(path)
        ]
        listed = ({path: tree[path] for path in wanted if path in tree} for tree in (self._before, self._after))
        return [contents(self._repo.git, {p: e for p, e in each.items() if e.mode != SUBMODULE}) for each in listed]

    def _old(self, path: str) -> bytes | None:
        return self._contents[0].get(path)

    def _new(self, path: str) -> bytes | None:
        return self._contents[1].get(path)

    def _is_set_up(self, path: str) -> bool:
        is_new = path not in self._before
        return set_up.is_set_up(path, is_new=is_new) or (is_new and self._may_shadow_a_module(path))

    def _may_shadow_a_module(self, path: str) -> bool:
        """Return whether an import that found an unchanged module could find this new file instead."""
        stem, _, suffix = path.rpartition(".")
        if f".{suffix}" in additions.JAVASCRIPT:
            twins = [stem + each for each in additions.JAVASCRIPT]
        else:
            twins = [f"{path.removesuffix('/__init__.py')}.py"] if path.endswith("/__init__.py") else []
        return not is_test(path) and any(twin in self._before and twin not in self.paths for twin in twins)

    def _may_be_read(self, path: str) -> bool:
        """Return whether it is worth following the command to see. Most changed files are plainly code or prose."""
        name = path.rpartition("/")[2]
        is_task_file = "." not in name or name == "Taskfile.yml"
        return is_task_file or any(
            pattern.fullmatch(name)
            for pattern in (set_up.ANY_SETTINGS, set_up.SHELL_SCRIPT, set_up.TEST_SCRIPT, set_up.SET_UP_SCRIPT)
        )

    @cached_property
    def _command(self) -> set_up.CheckCommand:
        return set_up.CheckCommand(self._command_line, self._before, cache(partial(self._repo.read, self._base)))


def _rust_tests(source: bytes | None) -> bytes | None:
    return b"\n".join(module.strip() for module in RUST_TESTS.findall(source or b"")) or None


def _rust_functions(tests: bytes) -> set[bytes]:
    return set(re.findall(rb"#\[test\]\s+fn (\w+)", tests))


def _with_tests(source: bytes | None, tests: bytes | None) -> bytes | None:
    """Return a Rust file with other unit tests in place of its own."""
    return source and b"\n".join([RUST_TESTS.sub(b"", source), tests or b"", b""])
