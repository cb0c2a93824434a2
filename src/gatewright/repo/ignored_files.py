"""This module decides what becomes of the new files that an ignore rule keeps out of a snapshot.

Those that the agent added with `git add -f` join the snapshot. Of the others, those that the change seems to need are
kept in a commit of their own, from which they are put back for the run's next editing step.
"""

import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from gatewright.repo import disk
from gatewright.repo.agent_git import AgentGit
from gatewright.repo.checkout import MADE_BY_SETUP, TEMPORARY_INDEX, Checkout, empty_index
from gatewright.repo.git import GitError
from gatewright.repo.ignores import is_dropping, without_tool_output
from gatewright.repo.lender import Lender
from gatewright.repo.objects import Entries, Listing, contents, put_in_index, tree_entries, write_commit
from gatewright.repo.repository import Repository

MOST_FILES = 200  # in one ignored folder. Nobody writes more by hand in one dispatch
READ_BYTES = 256 * 1024
_MANIFEST = re.compile(r"package\.json|pyproject\.toml|setup\.py|Cargo\.toml|go\.mod|pom\.xml|build\.gradle(\.kts)?")
_BUILD_FILE = re.compile(r"package\.json|tsconfig.*\.json|Makefile|justfile|.*\.config\.\w+|build\.\w+")
_GENERATED = re.compile(
    r"""\A.{0,600}(?:(?:auto-?|@|(?:code|file|was|is)\ )generated|generated\ (?:by|from|with)|do\ not\ edit)
    | \A/\*! | \#\ sourceMappingURL= | exports,\ ["']__esModule""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_STAMP_OR_REPORT = re.compile(r"_*version_*\.\w+|build[_-]?info\.\w+|TEST-.*\.xml")
_IMPORT = re.compile(r"^.*\b(?:import|from|require\w*|include|use|mod|source|load)\b.*$", re.MULTILINE)


@dataclass(frozen=True)
class IgnoredFiles:
    forced: Collection[str] = ()
    needed: Collection[str] = ()
    refused: Collection[str] = ()  # staged along with everything else, and not needed


def classify(
    checkout: Checkout,
    ignored: list[str],
    earlier: Collection[str],
    tracked: Listing,
    base: Listing,
    needs: Callable[[list[str], list[str]], list[str]],
) -> IgnoredFiles:
    """Sort out the ignored files that the change needs.

    `earlier` are those that were needed before this step. They stay so until they are added or deleted.
    """
    if not ignored:
        return IgnoredFiles()
    made_by_setup = checkout.recall(MADE_BY_SETUP)
    written = set(checkout.written_since_reset(without_tool_output(ignored, tracked)))
    needed = set(earlier).intersection(ignored)
    if unjudged := written.difference(needed, made_by_setup):
        needed.update(needs(sorted(unjudged), made_by_setup))
    staged = {path for path in _staged(checkout) if path not in tracked}
    forced = staged.intersection(ignored)
    if forced and (forced - written or _has_junk(checkout, staged) or _lost_a_rule(checkout, base)):
        # It ran `git add -f .`, or `git add -A` without the rules. That says nothing about any one file.
        return IgnoredFiles(forced & needed, needed - forced, (forced & written) - needed)
    return IgnoredFiles(forced, needed - forced)


def _staged(checkout: Checkout) -> list[str]:
    """Return the paths in the agent's index, or none if it has not touched that."""
    index = AgentGit(checkout.path).read("index")
    if not index or index == disk.read_if_present(checkout.index):
        return []
    git = empty_index(checkout)
    (checkout.git_dir / TEMPORARY_INDEX).write_bytes(index)
    try:
        return git.fields("ls-files", "-z")
    except GitError:  # The agent has damaged it.
        return []


def _has_junk(checkout: Checkout, staged: Iterable[str]) -> bool:
    return any(is_dropping(path) or path.endswith(".env") or disk.is_within(path, checkout.spared) for path in staged)


def _lost_a_rule(checkout: Checkout, base: Listing) -> bool:
    files = contents(checkout.lender.git, base.named(".gitignore"))
    return any(set(old.split()) - set(disk.read_regular(checkout.path, path).split()) for path, old in files.items())


def commit_of(repo: Repository, files: Entries) -> str:
    """Return a commit that has only these files."""
    lender = Lender.of(repo)
    with tempfile.TemporaryDirectory(prefix="gatewright-") as scratch:
        lender.make_engine_dir(Path(scratch, "git"))
        git = lender.engine_git(Path(scratch, "git"), Path(scratch))
        put_in_index(git, files)
        return write_commit(repo.git, git.text("write-tree"), [], "New files that are ignored")


def put_back(checkout: Checkout, commit: str, paths: Iterable[str]) -> None:
    entries, git = tree_entries(checkout.lender.git, commit), empty_index(checkout)
    put_in_index(git, {path: entries[path] for path in paths})
    git.run("checkout-index", "--all", "--force")


# Guessing which new, ignored files a change needs: hand-written source, tests and data, as opposed to output
#
# A wrong yes costs a dispatch and a concern, and most ignored files are output. So a file has to sit among source or be
# referred to by the change, and show no sign of having been generated.


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SOURCE = _words("""
    .py .pyi .pyx .js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte .astro .go .rs .c .h .cc .cpp .hpp .java .kt .scala
    .cs .fs .swift .m .rb .php .pl .pm .lua .ex .exs .erl .hs .ml .clj .dart .zig .r .jl .sh .bash .sql .proto .tf .scss
""")
DATA = _words(".json .jsonl .yaml .yml .toml .ini .csv .tsv .txt .xml .html .css .graphql .snap .golden .j2 .tmpl")
BYPRODUCTS = _words("""
    .log .out .pid .lock .tmp .bak .orig .rej .swp .map .pyc .o .a .d .so .dylib .dll .exe .class .jar .wasm .mo .db
    .sqlite .sqlite3 .prof .cache .tsbuildinfo .pem .key
""")
COMPILED_FROM = {
    **dict.fromkeys((".js", ".mjs", ".cjs", ".ts"), _words(".ts .tsx .mts .cts .jsx .coffee .vue .res")),
    **dict.fromkeys((".c", ".cpp", ".h"), _words(".pyx .y .l .in")),
    ".css": _words(".scss .sass .less .styl"),
    ".html": _words(".md .rst .pug"),
}
SOURCE_FOLDERS = _words("src source app test tests spec __tests__ internal pkg cmd")
FIXTURE_FOLDERS = _words("fixtures __fixtures__ testdata golden __snapshots__")
FEATURE_NAMES = _words("log logs cache caches reports results artifacts")  # output, unless it is source among source
OUTPUT_FOLDERS = FEATURE_NAMES | _words("""
    dist build _build out output outputs target bin obj gen generated __generated__ coverage htmlcov site _site tmp temp
    test-results vendor deps _deps venv env site-packages
""")
SCRATCH_WORDS = _words("local scratch tmp temp debug secret secrets credentials")
OUTPUT_WORDS = _words("out output result results report junit coverage cache actual received bundle min generated")


class ChangeText:
    """This class holds the files of a snapshot, against which ignored ones are judged."""

    def __init__(self, root: Path, files: Collection[str], changed: Iterable[str], made_by_setup: Iterable[str]):
        self._root = root
        self._changed = changed
        self._setup_folders = disk.folders_of(made_by_setup)
        # A folder that is tracked only for its .gitkeep is an ignored one.
        self._files = [PurePosixPath(path) for path in files if not path.rpartition("/")[2].startswith(".")]
        self._folders = disk.folders_of(map(str, self._files))
        self._names: dict[PurePosixPath, list[PurePosixPath]] = defaultdict(list)
        self._stems: dict[str, list[PurePosixPath]] = defaultdict(list)
        for file in self._files:
            self._names[file.parent].append(file)
            self._stems[_stem(file)].append(file)

    def needs(self, ignored: Iterable[str]) -> list[str]:
        """Return the ignored files that the change seems to need.

        The files of one ignored folder are judged together, since they refer to each other.
        """
        groups = defaultdict(list)
        for path in ignored:
            top = next((folder for folder in disk.parents(path) if folder not in self._folders), path)
            groups[top].append(PurePosixPath(path))
        return [str(file) for top, files in groups.items() for file in self._needed(PurePosixPath(top), files)]

    def _needed(self, top: PurePosixPath, files: list[PurePosixPath]) -> list[PurePosixPath]:
        home = top.parent  # the innermost folder that has tracked files
        project = next((folder for folder in top.parents if self._is_project(folder)), PurePosixPath())
        way = top.relative_to(project).parts
        if len(files) > MOST_FILES or str(top) in self._setup_folders or self._is_build_output(project, top):
            return []
        if way[0] in OUTPUT_FOLDERS:
            return []
        in_sources = not SOURCE_FOLDERS.isdisjoint(way)
        plausible = [file for file in files if _may_be_written(file, home)]
        written = [file for file in plausible if not self._is_generated(file, top, in_sources)]
        if 2 * len(written) < len(plausible):
            return []
        neighbours = {file.suffix for file in self._names[home]} & SOURCE
        among_source = in_sources or bool(neighbours and home != project and way[0] not in ("doc", "docs"))
        for file in written:
            output_names = OUTPUT_FOLDERS - FEATURE_NAMES if file.suffix in SOURCE else OUTPUT_FOLDERS
            is_named_as_output = not output_names.isdisjoint(file.relative_to(home).parent.parts)
            belongs = (among_source or (file == top and file.suffix in neighbours)) and file.suffix in SOURCE | DATA
            if (belongs and not is_named_as_output) or (
                (file.suffix in SOURCE or not is_named_as_output) and self._refers_to(file)
            ):
                return written
        return []

    def _is_project(self, folder: PurePosixPath) -> bool:
        return any(_MANIFEST.fullmatch(file.name) for file in self._names[folder])

    def _is_build_output(self, project: PurePosixPath, top: PurePosixPath) -> bool:
        """Say whether one of the project's build files names it as the place to write to."""
        option = r"(?:out-?(?:dir|file|put)?|dest|\s-[od]|mkdir(?: -p)?|rimraf|rm -rf|>)"
        pattern = re.compile(rf"""{option}["'\s:=]+(?:\./)?{re.escape(str(top.relative_to(project)))}\b""", re.I)
        return any(pattern.search(self._read(f)) for f in self._names[project] if _BUILD_FILE.fullmatch(f.name))

    def _is_generated(self, file: PurePosixPath, top: PurePosixPath, in_sources: bool) -> bool:
        for other in self._stems[_stem(file)]:
            if other.is_relative_to(top.parent) and other.suffix in COMPILED_FROM.get(file.suffix, ()):
                return True
            # A compiler's folder, such as lib/ beside src/, repeats the names of the source files.
            if not in_sources and file != top and other.is_relative_to(top.parent / "src"):
                return True
        text = self._read(file)
        is_program = "\0" in text and not file.suffix
        return is_program or bool(_GENERATED.search(text))

    def _refers_to(self, file: PurePosixPath) -> bool:
        if re.search(rf"(?<![\w.-]){re.escape(file.name)}\b", self._changed_text):
            return True
        if file.suffix == ".go":
            return f'/{file.parent.name}"' in self._changed_text
        module = file.parent.name if _stem(file) in ("index", "__init__", "mod") else _stem(file)
        return file.suffix in SOURCE and bool(re.search(rf"\b{re.escape(module)}\b", self._changed_imports))

    @cached_property
    def _changed_text(self) -> str:
        """Return the text of the changed files.

        Documents and build files are left out, since they name output as often as input.
        """
        files = (PurePosixPath(path) for path in self._changed)
        code = (file for file in files if file.suffix in SOURCE | {".html", ".css"})
        return "\n".join(self._read(file) for file in code if not _BUILD_FILE.fullmatch(file.name))

    @cached_property
    def _changed_imports(self) -> str:
        return "\n".join(_IMPORT.findall(self._changed_text))

    def _read(self, file: PurePosixPath) -> str:
        return disk.read_regular(self._root, str(file), READ_BYTES).decode(errors="replace")


def _may_be_written(file: PurePosixPath, home: PurePosixPath) -> bool:
    """Judge by the name alone."""
    if any(part.startswith(".") for part in file.relative_to(home).parts) or file.name.endswith(("~", ".env")):
        return False
    words = set(re.split(r"[\W_]+", file.stem.lower()))
    if not FIXTURE_FOLDERS.isdisjoint(file.parts):
        return words.isdisjoint(("actual", "received"))
    if file.suffix in BYPRODUCTS or _STAMP_OR_REPORT.fullmatch(file.name) or words & SCRATCH_WORDS:
        return False
    return words.isdisjoint(("bundle", "min", "generated") if file.suffix in SOURCE else OUTPUT_WORDS)


def _stem(file: PurePosixPath) -> str:
    return file.name.partition(".")[0]
