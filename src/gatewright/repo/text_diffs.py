"""This module shows text as text in a diff, even where git calls it binary.

Git does so for a file with one NUL near its start, and for any file that .gitattributes marks `-diff`. Either would
hide a change from whoever reviews it.
"""

import re
from pathlib import PurePosixPath

from gatewright.repo.git import Git

# However many NULs one of these has, some interpreter or compiler may run it.
SOURCE = """
    .py .js .jsx .mjs .cjs .ts .tsx .json .go .rs .c .h .cc .cpp .java .kt .cs .rb .php .pl .sh .sql .html .css .toml
    .yml .yaml .lock .mts .cts .vue .svelte .bash .swift .lua .ps1
""".split()  # noqa: SIM905
# These can be all letters and NULs, and are still not for reading.
BINARY = (".pdf", ".ps", ".eps", ".ai", ".tar", ".db", ".sqlite", ".sqlite3", ".bin", ".dat", ".wasm", ".mo", ".npy")
SAMPLE = 65_536  # bytes
LARGEST = 20 * 2**20
_ODD = re.compile("[\x00-\x08\x0e-\x1a\x1c-\x1f\N{REPLACEMENT CHARACTER}]")
_CALLED_BINARY = re.compile(
    rb'^(index (\w+)\.\.(\w+).*\n)Binary files (.+) and ("?b/.+|/dev/null) differ\n', re.MULTILINE
)


def is_text(path: str, content: bytes) -> bool:
    """Return whether a person could read the file. NULs do not count, since a comment can hold any number."""
    suffix = PurePosixPath(path).suffix.lower()
    if len(content) > LARGEST or suffix in BINARY:
        return False
    if suffix in SOURCE or content.startswith(b"#!") or not content:
        return True
    sample = content.replace(b"\0", b"")[:SAMPLE].decode(errors="replace")
    return bool(sample) and 20 * len(_ODD.findall(sample)) <= len(sample)


def with_text(git: Git, patch: bytes) -> bytes:
    """Return the patch with the lines of each text file that git has only called different."""

    def expanded(found: re.Match[bytes]) -> bytes:
        index, old_name, new_name = found[1], found[4], found[5]
        blobs = [_blob(git, each.decode()) for each in (found[2], found[3])]
        path = (old_name if new_name == b"/dev/null" else new_name).decode(errors="replace").strip('"')
        if not all(is_text(path, git.run("cat-file", "blob", blob).stdout) for blob in blobs):
            return found[0]
        options = ("--text", "--no-ext-diff", "--no-textconv", "--no-color", "--unified=3")
        _, start, hunks = git.run("diff", *options, *blobs).stdout.partition(b"\n@@ ")
        return b"%b--- %b\n+++ %b%b" % (index, old_name, new_name, start + hunks) if start else found[0]

    return _CALLED_BINARY.sub(expanded, patch) if b"\nBinary files " in patch else patch


def _blob(git: Git, name: str) -> str:
    """Return a blob for one side of a diff. Zeros stand for a file that is not there."""
    return name if name.strip("0") else git.text("hash-object", "-w", "--stdin")
