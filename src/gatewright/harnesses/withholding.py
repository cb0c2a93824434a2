"""This module works out what a step does not get of its CLI's own folders.

Those hold the login and the settings, but also the keys of every MCP server and the history of every project. So a
settings file is replaced by a copy with less in it, and an entry that the CLI has no need of is covered. Only mounts do
that: the user's files are never written.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.harnesses.base import Harness
from gatewright.process.environment import real
from gatewright.process.sandbox.bubblewrap import Footprint
from gatewright.process.sandbox.mounts import Rule
from gatewright.process.sandbox.paths import SCRIPT
from gatewright.text import encodable

BACKUP = re.compile(r".*(\.(bak|backup|corrupted|old|orig).*|~)")
LONGEST_READ = 100_000  # characters of one file, since a program may lie among the scripts


def trimmed(
    harness: Harness, footprint: Footprint, servers: Collection[str], named: Collection[Path]
) -> dict[Path, str]:
    """Return the text that stands in for each settings file. One that the user has `named` is shown as it is."""
    files = (file for file in footprint.trimmed if file not in named and file.parent not in footprint.copied)
    texts = {file: trimmed_text(harness, footprint, file, servers) for file in files if file.is_file()}
    return {file: text for file, text in texts.items() if text is not None}


def trimmed_text(harness: Harness, footprint: Footprint, file: Path, servers: Collection[str]) -> str | None:
    """Return the text that stands in for a file, or None if the step may have all of it."""
    if not (cut := footprint.trimmed.get(file)):
        return None
    try:
        text = cut(file.read_text(encoding="utf-8-sig", errors="replace"), servers)
    except ValueError as error:
        raise GatewrightError(
            f"{file} cannot be read, so the keys in it cannot be kept from agents: {error}.",
            f'Correct it. To show agents all of it, put readable = ["{file}"] under [harnesses.{harness.name}] '
            "in gatewright.toml.",
        ) from None
    return None if text is None else encodable(text)


def rules(
    footprint: Footprint,
    entries: list[Path],
    texts: Mapping[Path, str],
    used: Iterable[Path],
    too_wide: Collection[Path],
) -> Iterator[Rule]:
    """Yield the rules that put the trimmed `texts` in place, and make history and unneeded `entries` look empty.

    `used` are the paths that the step is given for another reason.
    """
    # What a link to history leads to is absent already, unless it counts among the settings too.
    history = [path for path in footprint.private if path in footprint.settings or not path.is_symlink()]
    for path in (*history, *_unneeded(footprint, entries, "\n".join(texts.values()), used)):
        if path.is_dir() and real(path) not in too_wide:
            yield Rule("private", path)
        elif path.is_file():
            yield Rule("text", real(path), text="{}\n" if path.suffix == ".json" else "")
    yield from (Rule("text", real(path), text=text) for path, text in texts.items())


def withheld(harness: Harness, footprint: Footprint, named: Collection[Path]) -> set[Path]:
    """Return the entries of a CLI's folders that a step with no MCP server finds empty."""
    entries = [entry for folder in footprint.state for entry in folder.glob("*")]
    settings = "\n".join(trimmed(harness, footprint, (), named).values())
    return {*footprint.private, *_unneeded(footprint, entries, settings, named)} - {*named}


def _unneeded(footprint: Footprint, entries: list[Path], settings: str, used: Iterable[Path]) -> list[Path]:
    """Return the entries that are neither the CLI's own, nor named anywhere, nor on the way to what is."""
    others = [entry for entry in entries if not _is_own(footprint, entry)]
    if not others:
        return []
    instructions = "\n".join([settings, *_instructions(footprint)])
    others = [entry for entry in others if not _is_named(entry, settings, instructions)]
    # A login may be a link into a folder of accounts.
    kept = [*used, *(real(entry) for entry in entries if entry not in others)]
    on_the_way = {path.parts[:length] for path in kept for length in range(len(path.parts) + 1)}
    return [entry for entry in others if on_the_way.isdisjoint([entry.parts, real(entry).parts])]


def _is_own(footprint: Footprint, entry: Path) -> bool:
    if entry in footprint.settings or entry in footprint.trimmed:
        return True
    is_known = re.fullmatch(f"{footprint.mutable}|{footprint.needed}", entry.name)
    return not BACKUP.fullmatch(entry.name) and bool(is_known or _is_script_or_note(entry))


def _is_named(entry: Path, settings: str, instructions: str) -> bool:
    folder, name = re.escape(entry.parent.name), re.escape(entry.name)
    by_path = rf"({folder}|[.}}]|_DIR|_HOME)/{name}(?![\w-]|\.\w)"  # as in ~/.claude/NAME, ../NAME or $X_HOME/NAME
    by_name = rf"""[":]{name}(/|}}|"(?!:))"""  # a value, and not a key
    return entry.name in instructions and bool(re.search(by_path, instructions) or re.search(by_name, settings))


def _is_script_or_note(path: Path) -> bool:
    return path.is_file() and (path.suffix == ".md" or bool(SCRIPT.search(path.name)) or os.access(path, os.X_OK))


def _instructions(footprint: Footprint) -> Iterator[str]:
    """Yield the user's instructions, skills and hooks, which may send the agent or a script to a file."""
    places = [path for path in footprint.settings if path not in (*footprint.trimmed, *footprint.private)]
    files = [path for path in places if path.is_file() and not re.fullmatch(footprint.mutable, path.name)]
    files += filter(
        _is_script_or_note, (path for place in places for glob in ("*", "*/*") for path in place.glob(glob))
    )
    for file in files:
        with suppress(OSError), file.open(encoding="utf-8", errors="replace") as opened:
            yield opened.read(LONGEST_READ)
