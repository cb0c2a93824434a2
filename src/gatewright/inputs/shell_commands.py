"""This module tells what it can about a shell command without running it: its folder, program and scripts."""

import posixpath
import re
import shlex
from collections.abc import Container, Iterator
from itertools import pairwise

LEADING_CD = re.compile(r"""\s*cd[ \t]+((?:'[^']*'|"[^"$`\\]*"|\\.|[^\s'"$`\\;&|()<>*?~])++)\s*&&\s*""")
INTERPRETER = re.compile(r"(python|pypy)[\d.]*|node|nodejs|deno|bun|tsx|ts-node|(ba|z|da)?sh|ruby|perl|php|source|\.")
# Words that only say how the next one is run.
WRAPPERS = {"env", "exec", "time", "timeout", "nice", "uv", "poetry", "pdm", "pipenv", "run", "npx", "coverage"}
WRAPPERS |= {"!", "{", "if", "then", "elif", "else", "while", "until", "do"}
SCRIPT = re.compile(r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php)$")
# After one of these, the interpreter's other arguments are not a script.
NO_SCRIPT = {"-m", "-c", "-e", "-p", "--eval", "--test", "test"}
BUILTINS = {"cd", ".", "source", "export", "exit", "set", "if", "for", "[", "!", "exec", ":"}
# A bar that names one of these means a command, even where it is not installed or `setup` brings it.
WELL_KNOWN = {
    *("python", "python3", "pytest", "tox", "nox", "ruff", "mypy", "uv", "poetry"),
    *("node", "npm", "npx", "pnpm", "yarn", "bun", "deno", "jest", "vitest", "mocha", "eslint", "tsc"),
    *("go", "cargo", "make", "just", "mvn", "gradle", "dotnet", "bundle", "rake", "ruby", "php"),
}


def folder_of(command: str) -> str:
    """Return the folder of a leading `cd FOLDER && `, or "" if there is none."""
    found = LEADING_CD.match(command)
    folder = posixpath.normpath(shlex.split(found[1])[0]) if found else "."
    return "" if folder == "." else folder


def without_folder(command: str) -> str:
    """Return what follows a leading `cd FOLDER && `."""
    return command[found.end() :] if (found := LEADING_CD.match(command)) else command


def in_folder(folder: str, command: str) -> str:
    """Make the whole command run in a folder, given from the root. One that already starts there is unchanged."""
    if not folder or folder_of(command) == folder:
        return command
    if re.search(r"[;\n]|\|\||(?<![&<>])&(?!&)", command):  # these bind more loosely than the `&&` after `cd`
        end = "\n" if re.search("[#\n]", command) else " "  # a comment or a here-document would swallow the bracket
        command = f"( {command}{end})"
    return f"cd {shlex.quote(f'./{folder}' if folder.startswith('-') else folder)} && {command}"


# What can be told about a shell command without running it


def program_of(command: str) -> str:
    return next((words[0] for words in _simple_commands(command) if words != ["("]), "")


def scripts_of(command: str, files: Container[str] = (), folder: str = "") -> Iterator[str]:
    """Yield the files that a command runs as programs, relative to where it starts, but not its mere arguments."""
    for words, where in _with_folders(command, folder):
        yield from _scripts(words, files, where)


def folders_of(command: str) -> list[str]:
    """List the folders of the repository in which the command runs something. "." is the root."""
    folders = dict.fromkeys(posixpath.normpath(folder) for _, folder in _with_folders(command, ""))
    return [folder for folder in folders if not re.search(r"^(/|~|\.\.(/|$))|[$`]", folder)]


def _with_folders(command: str, folder: str) -> Iterator[tuple[list[str], str]]:
    outer = []
    for words in _simple_commands(command):
        if words == ["("]:
            outer.append(folder)
        elif words == [")"]:
            folder = outer.pop() if outer else folder
        elif words[0] == "cd" and words[1:]:
            folder = posixpath.join(folder, words[1])
        else:
            yield words, folder


def _scripts(words: list[str], files: Container[str], folder: str) -> Iterator[str]:
    def path(word: str) -> str:
        return posixpath.normpath(posixpath.join(folder, word))

    while words and (words[0] in WRAPPERS or re.match(r"-|\d|\w+=", words[0])):
        words = words[1:]
    if not words:
        return
    program, *arguments = words
    if not INTERPRETER.fullmatch(posixpath.basename(program)):
        if "/" in program or SCRIPT.search(program):
            yield path(program)
        return
    is_shell = program.endswith("sh")
    for before, word in pairwise(["", *arguments]):
        if is_shell and re.fullmatch(r"-[a-z]*c", before):
            yield from scripts_of(word, files, folder)
            return
        if word in NO_SCRIPT and not is_shell:
            return
        if not word.startswith("-") and (path(word) in files or SCRIPT.search(word)):
            yield path(word)
            return


def _simple_commands(command: str) -> Iterator[list[str]]:
    lexer = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=";&|()<>")
    lexer.whitespace_split = True
    try:
        tokens = list(lexer)
    except ValueError:  # prose with an apostrophe
        tokens = command.split()
    words: list[str] = []
    for token in [*tokens, ";"]:
        if token and not token.strip(";&|()<>"):
            if words:
                yield words
            yield from ([bracket] for bracket in token if bracket in "()")
            words = [">"] if token[-1] in "<>" or token[-2:] == ">&" else []  # what follows is a file, not a command
        elif words or not re.match(r"\w+=", token):
            words.append(token)
