"""What can be told about a shell command without running it."""

import posixpath
import re
import shlex
from collections.abc import Iterator

INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|nodejs|deno|bun|tsx|ts-node|(ba|z|da)?sh|ruby|perl|php|source|\.")
# Words that only say how the next one is run.
WRAPPERS = {"env", "exec", "time", "timeout", "nice", "uv", "poetry", "pdm", "pipenv", "run", "npx", "!"}
# After one of these, the interpreter's other arguments are not a script.
NO_SCRIPT = {"-m", "-c", "-e", "-p", "--eval", "--test", "test"}
BUILTINS = {"cd", ".", "source", "export", "exit", "set", "if", "for", "[", "!", "exec", ":"}
# A bar that names one of these means a command, even where it is not installed or `setup` brings it.
WELL_KNOWN = {
    *("python", "python3", "pytest", "tox", "nox", "ruff", "mypy", "uv", "poetry"),
    *("node", "npm", "npx", "pnpm", "yarn", "bun", "deno", "jest", "vitest", "mocha", "eslint", "tsc"),
    *("go", "cargo", "make", "just", "mvn", "gradle", "dotnet", "bundle", "rake", "ruby", "php"),
}


def program_of(command: str) -> str:
    return next((words[0] for words in _simple_commands(command)), "")


def scripts_of(command: str) -> Iterator[str]:
    """The files that it runs as programs, relative to where it starts. Not those that it merely passes to one."""
    folder = ""
    for words in _simple_commands(command):
        if words[0] == "cd" and words[1:]:
            folder = posixpath.join(folder, words[1])
        elif script := _script(words):
            yield posixpath.normpath(posixpath.join(folder, script))


def _script(words: list[str]) -> str | None:
    while words and (words[0] in WRAPPERS or re.match(r"-|\d|\w+=", words[0])):
        words = words[1:]
    if not words:
        return None
    if not INTERPRETER.fullmatch(posixpath.basename(words[0])):
        return words[0] if "/" in words[0] else None
    for word in words[1:]:
        if word in NO_SCRIPT and not (word == "-e" and words[0].endswith("sh")):
            return None
        if not word.startswith("-") and word != "run":
            return word
    return None


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=";&|()")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # prose with an apostrophe
        tokens = command.split()
    words: list[str] = []
    for token in [*tokens, ";"]:
        if token and not token.strip(";&|()"):
            if words:
                yield words
            words = []
        elif words or not re.match(r"\w+=", token):
            words.append(token)
