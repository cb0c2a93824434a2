"""This module reads a file that a person wrote, however their editor saved it."""

import json
from collections.abc import Mapping
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.text import encodable

LARGEST_MB = 4
STDIN = "Standard input"  # in place of a path, as messages name it


class TooLarge(GatewrightError):
    pass


def read_text(path: Path) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Every line ends in a plain newline."""
    return _decoded(read_bytes(path), path)


def read_goal(file: str | Path, cwd: Path) -> str:
    """Read a goal from a file, or from standard input if the file is `-`."""
    source = STDIN if file == "-" else cwd / file
    text = _decoded(read_bytes(source), source)
    if not text.strip():
        raise GatewrightError(f"{source} has no goal: it is empty.", "Say in it what is to be done.")
    if "\0" in text:
        raise GatewrightError(f"{source} is not text.", "Give the goal in words, and add the file with --attach.")
    return text


def _decoded(data: bytes, path: Path | str) -> str:
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise GatewrightError(
            f"{path}:{line}: the byte 0x{error.object[error.start]:02X} is not {error.encoding.upper()} text.",
            "Save the file as UTF-8.",
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def require_size(text: str, what: str) -> None:
    """Hold text that arrives by an option or the API to the limit for files. `what` starts the error's sentence."""
    if len(text.encode(errors="replace")) > LARGEST_MB * 2**20:
        raise TooLarge(f"{what} is larger than {LARGEST_MB} MB.", "Shorten it, or commit it as a file and name that.")


def read_bytes(path: Path | str) -> bytes:
    """Read a file that is within the size limit. `STDIN` stands for standard input."""
    largest = LARGEST_MB * 2**20
    try:
        with open(0, "rb", closefd=False) if path == STDIN else Path(path).open("rb") as file:
            data = file.read(largest + 1)
    except FileNotFoundError:
        raise GatewrightError(
            f"{path} does not exist.", "Check the spelling, and the folder that you are in."
        ) from None
    except IsADirectoryError:
        raise GatewrightError(f"{path} is a folder.", "Name a file instead.") from None
    except OSError as error:
        raise GatewrightError(f"{path} cannot be read: {error.strerror}.", "Check its path and permissions.") from None
    if len(data) > largest:
        raise TooLarge(f"{path} is larger than {LARGEST_MB} MB.", "Check that it is the file you meant.")
    return data


def slot_texts(slots: Mapping[str, str]) -> dict[str, str]:
    """Make slots' values storable. The spaces around one are its own, and are kept."""
    return {key: encodable(value) for key, value in slots.items()}
