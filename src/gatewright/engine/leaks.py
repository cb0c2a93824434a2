"""Keeps known secrets out of commits.

A run's earlier commits stay on its branch and travel to workers, so it is not enough to refuse the last one. A value is
therefore replaced before any commit has it:

    the builder writes    KEY = "sk_live_4eC39HqLyjWDarjt"
    the candidate has     KEY = "[secret-removed-STRIPE_KEY]"

That mark is a flaw, like a conflict's, and the work goes back until it is gone. `require_none` looks once more at
what is about to land or be pushed, for a value that became known later or that came in a person's own commit.
"""

import os
import re
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from gatewright.agents.scrubbing import is_ordinary, spellings
from gatewright.core.jobs import Candidate, SetAside
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.repo import notes, searching
from gatewright.repo.objects import Entries, Entry, contents
from gatewright.repo.series import with_entries

MARK = re.compile(rb"\[secret-removed-(\w+)\]")
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")


def clean_files(order: Order, files: Entries) -> Entries:
    """Return the files with a mark in place of each secret, in their content and in their names."""
    if not order.secrets:
        return files
    git = order.site.repo.git
    stored = contents(git, files)
    secrets = _new_in(order, [*stored.values(), *map(os.fsencode, files)], order.secrets)
    cleaned = {}
    for path, entry in files.items():
        if (content := _with_marks(stored[path], secrets)) != stored[path]:
            entry = Entry(entry.mode, git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content))
        cleaned[os.fsdecode(_with_marks(os.fsencode(path), secrets))] = entry
    return cleaned


def clean_tree(order: Order, tree: str) -> str:
    """Return the tree with a mark in place of each secret that it adds to the base."""
    repo = order.site.repo
    files = searching.written(repo.git, order.candidate.base, tree) if order.secrets else {}
    cleaned = clean_files(order, files)
    return tree if cleaned == files else with_entries(repo, tree, list(files), cleaned)


def clean_set_aside(order: Order, work: SetAside) -> SetAside:
    """Return the work without its secrets. If it has any, the history of a nested repository is not kept."""
    repo, start = order.site.repo, f"{work.commit}^"
    if not any(_in_commits(order, start, work.commit)):
        return work
    name, tree = order.scrubber.mask(work.name), clean_tree(order, repo.tree(work.commit))
    commit = repo.commit(tree, [start], f"Set aside: {name}")
    return replace(work, name=name, commit=commit, paths=tuple(map(order.scrubber.mask, work.paths)))


def examined(order: Order, candidate: Candidate) -> Candidate:
    """Return the candidate with a list of the secrets and marks that it adds to its base."""
    if not (order.secrets or candidate.secrets or order.candidate.secrets):
        return candidate
    places = _places(order, candidate.base, candidate.commit)
    return replace(candidate, secrets=tuple(_findings(order, places, candidate.base, with_marks=True)))


def require_none(order: Order, commit: str) -> None:
    """Raise an error if any commit from the base up to this one adds a secret."""
    if found := list(dict.fromkeys(_in_commits(order, order.candidate.base, commit))):
        remedy = "Have it taken out of the work. If it is no secret, take it out of its variable. Then try again."
        raise GatewrightError("\n".join(["A secret may not land or be pushed.", *found]), remedy)


def require_none_in(order: Order, what: str, content: bytes) -> None:
    """Raise an error if this content, which is about to be pushed, has a secret."""
    for finding in _findings(order, [(what, content)], order.candidate.base):
        raise GatewrightError(f"{finding}, and a secret is never pushed.", "Name the variable instead of its value.")


def _in_commits(order: Order, start: str, end: str) -> Iterator[str]:
    repo = order.site.repo
    for name in repo.git.text("rev-list", end, f"^{start}", "--").split() if order.secrets else ():
        commit = notes.find_commit(repo, name)
        assert commit
        parent = commit.parents[0] if commit.parents else start
        places = [(f"The message of commit {name[:10]}", os.fsencode(commit.message)), *_places(order, parent, name)]
        yield from _findings(order, places, order.candidate.base)


def _places(order: Order, old: str, new: str) -> list[tuple[str, bytes]]:
    """Return what the files that were written hold, and their names, each with the words that a person is told."""
    git = order.site.repo.git
    places = []
    for path, content in contents(git, searching.written(git, old, new)).items():
        shown = os.fsencode(path).decode(errors="backslashreplace")
        places += [(shown, content), (f"The name of {shown}", os.fsencode(path))]
    return places


def _findings(order: Order, places: list[tuple[str, bytes]], base: str, *, with_marks: bool = False) -> Iterator[str]:
    secrets, data = order.secrets, [content for _, content in places]
    # Marks are found by their form, since the machine that made one may know other secrets than this one.
    marks = (mark for content in data if with_marks for mark in MARK.finditer(content.replace(b"\0", b"")))
    new = _new_in(order, data, {**secrets, **{mark[0].decode(): mark[1].decode() for mark in marks}}, base)
    for place, content in places:
        for name in sorted({name for secret, name in new.items() if _has(content, secret)}):
            shown = _with_marks(place.encode(), {text: name for text, name in new.items() if text in secrets}).decode()
            yield f"{shown} has the value of {name}"


def _new_in(order: Order, data: list[bytes], secrets: Mapping[str, str], base: str = "") -> dict[str, str]:
    """Return the secrets that are in the data, apart from those that the base has already."""
    found = [secret for secret in secrets if any(_has(content, secret) for content in data)]
    spelled = {spelling for secret in found for spelling in spellings(secret)}
    old = searching.held(order.site.repo.git, base or order.candidate.base, spelled)
    return {secret: secrets[secret] for secret in found if old.isdisjoint(spellings(secret))}


def _has(content: bytes, secret: str) -> bool:
    return any(pattern.search(content) for pattern, _ in _patterns(secret))


def _with_marks(content: bytes, secrets: Mapping[str, str]) -> bytes:
    for secret in sorted(secrets, key=len, reverse=True):  # so that one inside another goes with it
        name = re.sub(r"\W", "_", secrets[secret], flags=re.ASCII)
        for pattern, encoding in _patterns(secret):
            content = pattern.sub(f"[secret-removed-{name}]".encode(encoding), content)
    return content


def _patterns(secret: str) -> Iterator[tuple[re.Pattern[bytes], str]]:
    for spelling in {*spellings(secret), secret.replace("\n", "\r\n")}:
        for encoding in ENCODINGS:
            text = os.fsencode(spelling) if encoding == "utf-8" else spelling.encode(encoding, "replace")
            # A password such as `red-dragon` counts only as a whole word. With the text first, the search stays quick.
            whole_word = rb"(?<![^\W_].{%d})(?![^\W_])" % len(text) if is_ordinary(secret) else b""
            yield re.compile(re.escape(text) + whole_word, re.DOTALL), encoding
