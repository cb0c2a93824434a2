"""This module finds what `copy` names in the user's checkout, and reads the .env files among that."""

import io
import json
import logging
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# A line that was meant to set a variable. The value of one that runs a command, as in an .envrc, is not in the file.
_ASSIGNMENT = re.compile(r"(\s*)(?:\w+ +|\$env:)?([\w.-]+) *[=:](?!.*\$\()(.*)")


def paths(checkout: Path, patterns: Iterable[str]) -> Iterator[Path]:
    """Yield the files and folders that match, including any that git tracks and a workspace therefore has already."""
    return (path for pattern in patterns for path in checkout.glob(pattern))


def relative_paths(checkout: Path, patterns: Iterable[str]) -> list[str]:
    return [os.path.relpath(path, checkout) for path in paths(checkout, patterns)]


# The .env files


def copied_env_files(checkout: Path, patterns: Iterable[str]) -> Iterator[dict[str, str]]:
    """Yield the variables of each such file in the checkout."""
    for _, text in _env_files(checkout, patterns):
        from dotenv import dotenv_values  # few runs copy anything

        logging.getLogger("dotenv").setLevel(logging.ERROR)  # `misread_env_lines` reports the lines that matter
        yield {name: value for name, value in dotenv_values(stream=io.StringIO(text)).items() if value}


def env_files_as_written(checkout: Path, patterns: Iterable[str]) -> Iterator[dict[str, str]]:
    """Yield each assignment with nothing expanded, even one that is commented out or that a later one overrides."""
    for _, text in _env_files(checkout, patterns):
        from dotenv.parser import parse_stream

        for part in (text, *re.findall(r"(?m)^[ \t]*#+[ \t]*((?:export )?\w+=.*)", text)):
            yield from ({each.key: each.value} for each in parse_stream(io.StringIO(part)) if each.key and each.value)


def misread_env_lines(checkout: Path, patterns: Iterable[str]) -> Iterator[tuple[str, str, str]]:
    """Yield the place, name and text of each assignment that `copied_env_files` misses or garbles."""
    for file, text in _env_files(checkout, patterns):
        from dotenv.parser import parse_stream

        for binding in parse_stream(io.StringIO(text)):
            is_read = binding.value is not None and not re.search("^[`\u2018\u201c]|\ufffd", binding.value)
            if not is_read and (match := _ASSIGNMENT.match(binding.original.string)):
                line = binding.original.line + match[1].count("\n")
                yield f"{file}:{line}", match[2], match[3]


def _env_files(checkout: Path, patterns: Iterable[str]) -> Iterator[tuple[Path, str]]:
    """Yield each .env file and its text.

    A copied folder may hold some too. A byte that is not text, as in a comment, spoils only its own line.
    """
    for pattern in patterns:
        with suppress(OSError, ValueError):  # copying it will say what is wrong
            for match in paths(checkout, [pattern]):
                for file in match.glob("*.env*") if match.is_dir() else [match]:
                    if ".env" in file.name and file.is_file():
                        data = file.read_bytes()
                        yield file, re.sub("\r\n?", "\n", data.decode(json.detect_encoding(data), "replace"))
