"""This module keeps known secrets out of commits.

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

from gatewright.engine.step import StepContext
from gatewright.errors import GatewrightError
from gatewright.events.jobs import Candidate, SetAside
from gatewright.process.masking import is_ordinary, spellings
from gatewright.repo import hidden_files, repository
from gatewright.repo.objects import Entries, TreeEntry, contents
from gatewright.repo.rebase import with_entries

MARK = re.compile(rb"\[secret-removed-(\w+)\]")
ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be")


def clean_files(context: StepContext, files: Entries) -> Entries:
    """Return the files with a mark in place of each secret, in their content and in their names."""
    if not context.secrets:
        return files
    git = context.store.repo.git
    stored = contents(git, files)
    secrets = _new_in(context, [*stored.values(), *map(os.fsencode, files)], context.secrets)
    cleaned = {}
    for path, entry in files.items():
        if (content := _with_marks(stored[path], secrets)) != stored[path]:
            entry = TreeEntry(entry.mode, git.text("hash-object", "-w", "--no-filters", "--stdin", stdin=content))
        cleaned[os.fsdecode(_with_marks(os.fsencode(path), secrets))] = entry
    return cleaned


def clean_tree(context: StepContext, tree: str) -> str:
    """Return the tree with a mark in place of each secret that it adds to the base."""
    repo = context.store.repo
    files = hidden_files.written_files(repo.git, context.candidate.base, tree) if context.secrets else {}
    cleaned = clean_files(context, files)
    return tree if cleaned == files else with_entries(repo, tree, list(files), cleaned)


def clean_set_aside(context: StepContext, work: SetAside) -> SetAside:
    """Return the work without its secrets. If it has any, the history of a nested repository is not kept."""
    repo, start = context.store.repo, f"{work.commit}^"
    if not any(_in_commits(context, start, work.commit, context.candidate.base)):
        return work
    name, tree = context.scrubber.mask(work.name), clean_tree(context, repo.tree(work.commit))
    commit = repo.commit(tree, [start], f"Set aside: {name}")
    return replace(work, name=name, commit=commit, paths=tuple(map(context.scrubber.mask, work.paths)))


def with_findings(context: StepContext, candidate: Candidate) -> Candidate:
    """Return the candidate with a list of the secrets and marks that it adds to its base."""
    if not (context.secrets or candidate.secrets or context.candidate.secrets):
        return candidate
    places = _places(context, candidate.base, candidate.commit)
    return replace(candidate, secrets=tuple(_findings(context, places, candidate.base, with_marks=True)))


def require_none(context: StepContext, commit: str, since: str | None = None) -> None:
    """Raise an error if any commit after `since`, or else after the base, up to this one adds a secret."""
    base = since or context.candidate.base
    if found := list(dict.fromkeys(_in_commits(context, base, commit, base))):
        remedy = "Have it taken out of the work. If it is no secret, take it out of its variable. Then try again."
        raise GatewrightError("\n".join(["A secret may not land or be pushed.", *found]), remedy)


def require_none_in(context: StepContext, what: str, content: bytes) -> None:
    """Raise an error if this content, which is about to be pushed, has a secret."""
    for finding in _findings(context, [(what, content)], context.candidate.base):
        raise GatewrightError(f"{finding}, and a secret is never pushed.", "Name the variable instead of its value.")


def _in_commits(context: StepContext, start: str, end: str, base: str) -> Iterator[str]:
    repo = context.store.repo
    for name in repo.git.text("rev-list", end, f"^{start}", "--").split() if context.secrets else ():
        commit = repository.find_commit(repo, name)
        assert commit
        parent = commit.parents[0] if commit.parents else start
        places = [(f"The message of commit {name[:10]}", os.fsencode(commit.message)), *_places(context, parent, name)]
        yield from _findings(context, places, base)


def _places(context: StepContext, old: str, new: str) -> list[tuple[str, bytes]]:
    """Return what the files that were written hold, and their names, each with the words that a person is told."""
    git = context.store.repo.git
    places = []
    for path, content in contents(git, hidden_files.written_files(git, old, new)).items():
        shown = os.fsencode(path).decode(errors="backslashreplace")
        places += [(shown, content), (f"The name of {shown}", os.fsencode(path))]
    return places


def _findings(
    context: StepContext, places: list[tuple[str, bytes]], base: str, *, with_marks: bool = False
) -> Iterator[str]:
    secrets, data = context.secrets, [content for _, content in places]
    # Marks are found by their form, since the machine that made one may know other secrets than this one.
    marks = (mark for content in data if with_marks for mark in MARK.finditer(content.replace(b"\0", b"")))
    new = _new_in(context, data, {**secrets, **{mark[0].decode(): mark[1].decode() for mark in marks}}, base)
    for place, content in places:
        for name in sorted({name for secret, name in new.items() if _has(content, secret)}):
            shown = _with_marks(place.encode(), {text: name for text, name in new.items() if text in secrets}).decode()
            yield f"{shown} has the value of {name}"


def _new_in(context: StepContext, data: list[bytes], secrets: Mapping[str, str], base: str = "") -> dict[str, str]:
    """Return the secrets that are in the data, apart from those that the base has already."""
    found = [secret for secret in secrets if any(_has(content, secret) for content in data)]
    spelled = {spelling for secret in found for spelling in spellings(secret)}
    old = hidden_files.texts_in_commit(context.store.repo.git, base or context.candidate.base, spelled)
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
