"""Masks what a critic, a report or a command quotes from the files that are hidden from an agent.

A quotation is seldom a whole line, and its spaces and quotes may differ. So both sides are split into words and signs,
and any run of them that a hidden line has too is masked, unless the agent's own files have it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from gatewright.core import scope
from gatewright.core.jobs import Candidate
from gatewright.engine import hiding, reports
from gatewright.engine.confinement.files import outside_the_repository
from gatewright.engine.order import Order
from gatewright.repo import searching
from gatewright.repo.objects import SUBMODULE, contents, tree_entries

MASK = "[hidden]"
RUN = 6  # words and signs. `add(2, 3)` has six, and fewer would match by chance
SHORTEST = 10  # characters of a line or a string that has fewer words and signs than that
LARGEST_FILE = 1_000_000
_PIECE = re.compile(r"""\w+|[^\w\s"'`\\]""")
_STRING = re.compile(r"""(["'`])(.*?)\1""")


class Quotations:
    def __init__(self, order: Order, hidden: Sequence[str], seen: Candidate, told: Sequence[str]) -> None:
        """`told` are the texts that the agent may read in any case. A hidden test often quotes those."""
        self._order, self._hidden, self._seen = order, hidden, seen
        self._told = f" {' '.join(piece for text in told for piece in _PIECE.findall(text))} "

    def mask(self, text: str) -> str:
        if not (self._hidden and self._runs):
            return text
        spans = list(self._spans(text))
        in_the_open = searching.held(self._order.site.repo.git, self._seen.commit, {text[a:b] for a, b in spans})
        parts, at = [], 0
        for start, end in spans:
            is_told = f" {' '.join(_PIECE.findall(text[start:end]))} " in self._told
            if not is_told and text[start:end] not in in_the_open:
                parts += [text[at:start], MASK]
                at = end
        return "".join([*parts, text[at:]])

    def mask_file(self, file: Path) -> None:
        """The file keeps its date, by which a report that was only handed over is told from a new one."""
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
                    yield from [(start, end)] if end else []
                    start = piece.start()
                end = max(end, pieces[at + length - 1].end())
            yield from [(start, end)] if end else []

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
        order, checkout = self._order, Path(self._order.spec.checkout)
        git, hides = order.site.repo.git, scope.matcher(hiding.patterns(self._hidden, checkout))
        entries = tree_entries(git, order.candidate.commit)
        yield from contents(git, {p: e for p, e in entries.items() if hides(p) and e.mode != SUBMODULE}).values()
        copied = (
            file for each in order.spec.config.copy for path in checkout.glob(each) for file in reports.files_of(path)
        )
        files = [file for file in copied if hides(str(file.relative_to(checkout)))]
        elsewhere = set(self._hidden).difference(hiding.patterns(self._hidden, checkout))
        files += [file for path in outside_the_repository(elsewhere) for file in reports.files_of(path)]
        yield from (
            file.read_bytes() for file in files if os.access(file, os.R_OK) and file.stat().st_size <= LARGEST_FILE
        )
