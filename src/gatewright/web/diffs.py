"""This module shows one page of a diff, as rows.

They are joined here because a template is too slow for ten thousand.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from typing import NamedTuple

from markupsafe import Markup

from gatewright.text import spelled_out
from gatewright.views.diff import FilePatch, PatchLine

PAGE = 10_000  # lines
LEAST = 20  # that a file counts for, so that a page has at most 500
LONGEST = 2_000  # characters of a line
HIGHLIGHTED = 1_000_000  # characters of a page
HASH = r"(?<![^\s])#.*"
SLASHES = r"//.*|/\*(?s:.*?)(?:\*/|\Z)"
DASHES = r"--.*"
MARKUP = r"&lt;!--(?s:.*?)(?:--&gt;|\Z)"
DOUBLE = r'"(?:[^"\\\n]|\\.){0,400}+"'
QUOTED = rf"{DOUBLE}|'(?:[^'\\\n]|\\.){{0,400}}+'"
CHARACTER = rf"{DOUBLE}|'(?:[^'\\\n]|\\.)'"  # a lone quote may be a lifetime
TRIPLE = r'"""(?s:.*?)"""|' + r"'''(?s:.*?)'''"
BACKTICKS = r"`[^`]*+`"
CONSTANTS = frozenset(["true", "false", "null", "nil", "undefined", "True", "False", "None", "NULL", "nullptr"])
FLOW = "if else for while do break continue return switch case default try catch finally throw "
SQL = (
    "add alter and as by column create default delete drop from group in index insert into is join key left limit not "
    "on or order primary references select set table unique update values where with"
)


@dataclass(frozen=True)
class DiffSection:
    file: FilePatch
    rows: Markup
    continues: bool  # from the page before
    goes_on: bool


def length(files: Sequence[FilePatch]) -> int:
    return sum(max(file.size, LEAST) for file in files)


def sections(files: Sequence[FilePatch], part: slice) -> Iterator[DiffSection]:
    offset, allowance = 0, HIGHLIGHTED
    for file in files:
        start, stop = part.start - offset, part.stop - offset
        offset += max(file.size, LEAST)
        if stop > 0 and start < max(file.size, 1):
            rows: list[str] = []
            for hunk in _hunks(file, start, stop):
                allowance -= sum(min(len(line.text), LONGEST) for line in hunk)
                rows += _rows(hunk, file.path if allowance > 0 else "")
            yield DiffSection(file, Markup("".join(rows)), continues=start > 0, goes_on=stop < file.size)


def _hunks(file: FilePatch, start: int, stop: int) -> Iterator[list[PatchLine]]:
    hunk: list[PatchLine] = []
    count = 0
    for line in file.lines():
        is_remark = line.sign == "\\"
        if count - is_remark >= stop:
            break
        if line.sign == "@" and hunk:
            yield hunk
            hunk = []
        if count - is_remark >= start:
            hunk.append(line)
        count += line.sign in "+- "
    yield hunk


def _rows(hunk: list[PatchLine], path: str) -> Iterator[str]:
    """Yield a hunk's rows. Each side is highlighted as a whole, since a string or a comment may span lines."""

    def side(signs: str) -> Iterator[str]:
        text = "\n".join(line.text[:LONGEST] for line in hunk if line.sign in signs)
        # A line that has only gained or lost its carriage return would otherwise look the same on both sides.
        marked = f"{text}\n".replace("\r\n", "\N{SYMBOL FOR CARRIAGE RETURN}\n")
        return iter(highlight(spelled_out(marked), path).split("\n"))

    after = side("+ ")
    before = side("- ") if any(line.sign == "-" for line in hunk) else iter(())
    for sign, old, new, text in hunk:
        if sign == "+":
            yield f'<div class="add"><i></i><i>{new}</i><code>{next(after)}</code></div>'
        elif sign == "-":
            yield f'<div class="del"><i>{old}</i><i></i><code>{next(before)}</code></div>'
        elif sign == " ":
            next(before, None)
            yield f"<div><i>{old}</i><i>{new}</i><code>{next(after)}</code></div>"
        else:
            yield f'<p class="hunk">{escape(spelled_out(text[:LONGEST]))}</p>'
        if len(text) > LONGEST:
            yield f'<p class="cut">This line has {len(text) - LONGEST:,} more characters. See the raw patch.</p>'


# Colouring comments, strings, numbers, keywords and names, in one pass that cannot backtrack far
#
# A full lexer takes about a second for a page of a diff, and is no surer than this of a hunk that starts midway.


class Language(NamedTuple):
    comment: str
    string: str
    keywords: str = ""


LANGUAGES = {
    "py pyi": Language(
        HASH,
        f"{TRIPLE}|{QUOTED}",
        "and as assert async await break case class continue def del elif else except finally for from global if "
        "import in is lambda match nonlocal not or pass raise return try while with yield",
    ),
    "js jsx mjs cjs ts tsx mts vue svelte": Language(
        SLASHES,
        f"{QUOTED}|{BACKTICKS}",
        FLOW + "as async await class const delete enum export extends from function implements import in instanceof "
        "interface let new of private public readonly static super this type typeof var void yield",
    ),
    "go": Language(
        SLASHES,
        f"{CHARACTER}|{BACKTICKS}",
        FLOW + "chan const defer func go import interface map package range select struct type var",
    ),
    "rs": Language(
        SLASHES,
        CHARACTER,
        "as async await break const continue crate dyn else enum fn for if impl in let loop match mod move mut pub "
        "ref return self static struct super trait type unsafe use where while",
    ),
    "c h cc cpp cxx hpp m java kt kts cs swift scala dart php zig proto": Language(
        SLASHES,
        QUOTED,
        FLOW + "abstract auto bool boolean char class const define double enum extends extern final float fun func "
        "function implements import include int interface let long namespace new override package private protected "
        "public short sizeof static struct template this throws typedef unsigned using val var virtual void",
    ),
    "rb rake gemfile ex exs": Language(
        HASH,
        QUOTED,
        "begin case class def defmodule defp do else elsif end ensure fn if module raise require rescue return self "
        "unless until when while yield",
    ),
    "sh bash zsh makefile mk dockerfile": Language(
        HASH, QUOTED, "case do done elif else esac exit export fi for function if in local return set then until while"
    ),
    "sql": Language(DASHES, QUOTED, f"{SQL} {SQL.upper()}"),
    "lua": Language(DASHES, QUOTED, "and do else elseif end for function if in local not or return then until while"),
    "toml yaml yml ini cfg tf": Language(HASH, QUOTED),
    "json jsonc jsonl css scss less": Language(rf"(?<!:)(?:{SLASHES})", QUOTED),
    "html htm xml svg": Language(MARKUP, DOUBLE),
}
BY_ENDING = {ending: language for endings, language in LANGUAGES.items() for ending in endings.split()}


def highlight(text: str, path: str) -> str:
    """Return HTML with the same lines as the text, each complete in itself."""
    html = escape(text, quote=False)  # first, so that no mistake below can let markup through
    if not (language := BY_ENDING.get(path.rpartition("/")[2].rpartition(".")[2].lower())):
        return html
    tokens, words = _compiled(language)

    def coloured(token: re.Match[str]) -> str:
        found, kind = token[0], token.lastgroup
        if kind in ("c", "s"):
            return f'<b class="{kind}">' + found.replace("\n", f'</b>\n<b class="{kind}">') + "</b>"
        kind = words.get(found) or kind or ("t" if found[0].isupper() else None)
        return f'<b class="{kind}">{found}</b>' if kind else found

    return tokens.sub(coloured, html)


@cache
def _compiled(language: Language) -> tuple[re.Pattern[str], dict[str, str]]:
    names = r"|(?P<f>\w++(?=\())|\w++" if language.keywords else r"|\w++"
    tokens = rf"(?P<c>{language.comment})|(?P<s>{language.string})|(?P<n>\d\w*+(?:\.\d++)?){names}"
    return re.compile(tokens), dict.fromkeys(CONSTANTS, "n") | dict.fromkeys(language.keywords.split(), "k")
