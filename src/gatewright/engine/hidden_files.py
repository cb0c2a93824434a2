"""This module keeps hidden files from an agent, which works on a copy of the candidate that lacks them."""

import dataclasses
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from gatewright.core import scope
from gatewright.engine import reports
from gatewright.engine.step import StepContext
from gatewright.events.config import Config
from gatewright.events.jobs import Blocked, Candidate, Checked
from gatewright.inputs import copied_files
from gatewright.isolation.files import outside_the_repository
from gatewright.repo import disk, hidden_files
from gatewright.repo.hidden_files import redact
from gatewright.repo.objects import SUBMODULE, contents, tree_entries
from gatewright.repo.workspace import Workspace

MASK = "[hidden]"
RUN = 6  # words and signs. `add(2, 3)` has six, and fewer would match by chance
SHORTEST = 10  # characters of a line or a string that has fewer words and signs than that
LARGEST_FILE = 1_000_000
_PIECE = re.compile(r"""\w+|[^\w\s"'`\\]""")
_STRING = re.compile(r"""(["'`])(.*?)\1""")
FOLDER = "without-hidden"  # in the step's folder
REDACTED_OUTPUT = "account"  # the file in that folder
_FAILURES = re.compile(r"\b(\d+) fail(?:ed|ing)\b|^\S fail (\d+)$", re.MULTILINE)  # as runners sum up


def repository_patterns(entries: Iterable[str], checkout: Path) -> tuple[str, ...]:
    """Return those of `hidden`'s entries that are about the repository. The others are left to the sandbox."""
    return tuple(entry for entry in entries if not _is_elsewhere(entry, checkout))


def _is_elsewhere(entry: str, checkout: Path) -> bool:
    if entry.startswith("~/"):
        return True
    # `/data/` may be a folder of the machine's and of the repository's, and then it is safer to hide both.
    ours = entry.startswith(f"{checkout}/") or os.path.lexists(checkout / entry.strip("/"))
    return entry.startswith("/") and os.path.lexists(entry) and not ours


def configured_patterns(config: Config, checkout: Path) -> tuple[str, ...]:
    """Return the hidden patterns of all roles together."""
    tables = (*config.roles.values(), *config.tiers.values(), *config.nodes.values())
    entries = (*config.hidden, *(entry for table in tables for entry in table.hidden))
    return repository_patterns(dict.fromkeys(entries), checkout)


def warnings(config: Config, checkout: Path, files: list[str]) -> Iterator[str]:
    for pattern in configured_patterns(config, checkout):
        copied = copied_files.relative_paths(checkout, config.copy)
        # With a slash, since a submodule or a copied folder is listed like a file.
        paths = (path + end for end in ("", "/") for path in (*files, *copied))
        if not scope.matches_any(pattern.removeprefix("!"), paths):
            yield f"`hidden` names {pattern}, which matches no file yet. Patterns start at {checkout}."


def as_seen(context: StepContext, workspace: Workspace) -> Candidate:
    """Return the candidate as this workspace is to have it, without the files that are hidden there."""
    repo, whole = context.store.repo, context.candidate
    if not workspace.hidden:
        return whole
    # Work that is out of scope is told to restore files from `clean`, so that has a stand-in too.
    stand_ins = redact(repo, [whole.base, whole.last_in_scope or whole.base, whole.commit], workspace.hides)
    commit, base = stand_ins[whole.commit], stand_ins[whole.base]
    repo.pin(context.spec.name, commit)  # the snapshot needs it, however long after a crash
    clean = whole.last_in_scope and stand_ins[whole.last_in_scope]
    return replace(
        whole, commit=commit, tree=repo.tree(commit), base=base, base_tree=repo.tree(base), last_in_scope=clean
    )


# Masking what a critic, a report or a command quotes from the files that are hidden from an agent
#
# A quotation is seldom a whole line, and its spaces and quotes may differ. So both sides are split into words and
# signs, and any run of them that a hidden line has too is masked, unless the agent's own files have it.


class Quotations:
    """This class masks quotations of hidden files in the text that an agent is given."""

    def __init__(self, context: StepContext, hidden: Sequence[str], seen: Candidate, told: Sequence[str]) -> None:
        """`told` are the texts that the agent may read in any case. A hidden test often quotes those, so they stay."""
        self._context, self._hidden, self._seen = context, hidden, seen
        self._told = f" {' '.join(piece for text in told for piece in _PIECE.findall(text))} "

    def mask(self, text: str) -> str:
        if not (self._hidden and self._runs):
            return text
        spans = list(self._spans(text))
        in_the_open = hidden_files.texts_in_commit(
            self._context.store.repo.git, self._seen.commit, {text[a:b] for a, b in spans}
        )
        parts, at = [], 0
        for start, end in spans:
            is_told = f" {' '.join(_PIECE.findall(text[start:end]))} " in self._told
            if not is_told and text[start:end] not in in_the_open:
                parts += [text[at:start], MASK]
                at = end
        return "".join([*parts, text[at:]])

    def mask_file(self, file: Path) -> None:
        """Mask a file in place.

        The file keeps its date, by which a report that was only handed over is told from a new one.
        """
        if self._hidden and b"\0" not in (content := file.read_bytes()):
            dated = file.stat().st_mtime
            file.write_bytes(os.fsencode(self.mask(os.fsdecode(content))))
            os.utime(file, (dated, dated))

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        """Yield the start and end of each quotation. Runs that overlap are one."""
        for line in re.finditer(r"[^\r\n]+", text):
            pieces = list(_PIECE.finditer(text, *line.span()))
            words, start, end = tuple(piece[0] for piece in pieces), 0, 0
            for at, piece in enumerate(pieces):
                length = next(
                    (n for n in range(min(RUN, len(words) - at), 0, -1) if words[at : at + n] in self._runs), 0
                )
                if not length:
                    continue
                if piece.start() >= end:
                    if end:
                        yield start, end
                    start = piece.start()
                end = max(end, pieces[at + length - 1].end())
            if end:
                yield start, end

    @cached_property
    def _runs(self) -> set[tuple[str, ...]]:
        runs = set()
        texts = (os.fsdecode(each) for each in self._hidden_files() if len(each) <= LARGEST_FILE and b"\0" not in each)
        for line in (line for text in texts for line in text.splitlines()):
            for part in (line.strip(), *(string for _, string in _STRING.findall(line))):
                words = tuple(_PIECE.findall(part))
                if len(words) >= RUN or len(part) >= SHORTEST:
                    runs |= {words[at : at + RUN] for at in range(max(1, len(words) - RUN + 1))}
        # A row of signs, as in a comment's border, says nothing.
        return {run for run in runs if re.search(r"[^\W_]", "".join(run))}

    def _hidden_files(self) -> Iterator[bytes]:
        """Yield those that git has, those that `copy` brings and those outside the repository."""
        context, checkout = self._context, Path(self._context.spec.checkout)
        git, hides = context.store.repo.git, scope.matcher(repository_patterns(self._hidden, checkout))
        entries = tree_entries(git, context.candidate.commit)
        yield from contents(git, {p: e for p, e in entries.items() if hides(p) and e.mode != SUBMODULE}).values()
        matches = copied_files.paths(checkout, context.spec.config.copy)
        copied = (file for path in matches for file in reports.files_of(path))
        files = [file for file in copied if hides(str(file.relative_to(checkout)))]
        elsewhere = set(self._hidden).difference(repository_patterns(self._hidden, checkout))
        files += [file for path in outside_the_repository(elsewhere) for file in reports.files_of(path)]
        yield from (
            file.read_bytes() for file in files if os.access(file, os.R_OK) and file.stat().st_size <= LARGEST_FILE
        )


# A required check's output, for an agent from which files are hidden
#
# A test runner prints a failing test's source and the values that it expected, and the code under test can print any
# file. No filter would catch all of that. So a check that fails is run once more without the hidden files, and the
# agent gets that output instead. The second run decides nothing.


def folder_for(step_folder: Path, hidden: Sequence[str]) -> Path:
    return step_folder / FOLDER / hashlib.sha256(ascii(tuple(hidden)).encode()).hexdigest()[:12]


def write_redacted_outputs(
    context: StepContext, whole: Checked, slot: int, run: Callable[[StepContext, Workspace], Checked | Blocked]
) -> None:
    """Run a failed check again for each set of hidden paths, and store what agents may be told of it."""
    for hidden in dict.fromkeys(
        filter(None, map(context.spec.config.hidden_from, context.shape.dispatched_agents.values()))
    ):
        folder, output = folder_for(context.folder, hidden), ""
        folder.mkdir(parents=True, exist_ok=True)
        if not whole.passed:
            with context.store.pools.acquire(
                "check", repository_patterns(hidden, Path(context.spec.checkout))
            ) as workspace:
                workspace.slot = slot  # The check still holds that one, so no other has its ports or its database.
                seen = as_seen(context, workspace)
                files = context.store.repo.files(context.candidate.commit)
                apart = dataclasses.replace(
                    context, candidate=seen, series=(), unseen=hidden, all_files=files, _folder=folder
                )
                output = _redacted_output(whole, run(apart, workspace))
        disk.write_durably(folder / REDACTED_OUTPUT, output.encode(errors="replace"))


def leave_blanks(workspace: Workspace, command: str, files: Sequence[str]) -> None:
    """Put back the hidden folders, and the files that the command names, empty. A runner stops at a missing path."""
    words = [word.removeprefix("./") for word in re.findall(r"""[^\s"';&|()]+""", command)]
    for path in filter(workspace.hides, files):
        if not any(disk.is_file(workspace.path, folder) for folder in disk.parents(path)):
            (workspace.path / path).parent.mkdir(parents=True, exist_ok=True)
            if any(fnmatchcase(path, word) for word in words):
                (workspace.path / path).touch()


def _redacted_output(whole: Checked, without: Checked | Blocked) -> str:
    if isinstance(without, Blocked):
        return "Its output is withheld, since it could quote hidden files, and it cannot be run without them."
    more = _failures(whole) - _failures(without)
    count = f"Hidden tests that failed: {more}. " if more > 0 else ""
    if without.passed:
        lead = "It passes without the hidden files, so what fails is hidden from you. Look for what the goal asks and "
        lead += "the work does not do yet."
    else:
        lead = "It fails without the hidden files too."
    return f"{count}{lead} This is its output without them:\n{without.output}"


def _failures(result: Checked) -> int:
    if result.tests:
        return result.tests.failed - len(result.tests.known)
    counts = _FAILURES.findall(result.output)
    return int("".join(counts[-1])) if counts else 0
