"""The `cd FOLDER && ` with which a command leaves the root of a workspace."""

import posixpath
import re
import shlex

LEADING_CD = re.compile(r"""\s*cd[ \t]+((?:'[^']*'|"[^"$`\\]*"|\\.|[^\s'"$`\\;&|()<>*?~])++)\s*&&\s*""")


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
