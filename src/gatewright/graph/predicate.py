"""This module reads the prose of `check.pass` as a predicate, and judges a command's result by that.

A clause counts only if all of it is recognised. Whatever is not goes back to the caller as unenforced, so a misreading
shows up as a warning rather than as a silent pass.
"""

import re
from collections.abc import Callable
from typing import Any

from gatewright.graph.document import CheckBody, CheckNode, Predicate

SENTENCE_BREAK = r";|\.(?=\s|$)"
EXPLANATION = r":\s(?!\d)|(?<!code)(?<!status):\s"  # any colon but the one in "exit code: 0"
CLAUSE_BREAK = r"[,()]|\band\b"
# Beside one of these words, a clause that looks like a condition may be an alternative or a way to fail.
HEDGE = re.compile(r"\b(or|either|if|when|unless|otherwise|else|except)\b|^fail(s|ure|ed)?$", re.IGNORECASE)
SEARCH = re.compile(r"(^|[|;&]|\bgit)\s*([ef]?grep|rg)\s")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)(?:%|[ \t]+[^\d\s]\S*)?")
COUNT_PER_FILE = re.compile(r".+:(\d+)")
Terms = dict[str, Any]
QUOTED = r""""[^"]+"|`[^`]+`|“[^”]+”|(?<!\w)'[^']+'(?!\w)"""
_PROGRAM = r"(?:it|(?:the )?(?:command|script|check|run|process|build|suite|test suite|tests?|linter|grep)|`[^`]+`)"
_SUBJECT = rf"(?:{_PROGRAM} )?(?:must |should )?"
_IS = r"(?: is| of| equals| must be| should be|:| ?==?)? ?"
_CODE = r"(?:(?:exit|return|status)[ -](?:code|status)|code|status)"
_EXIT = rf"{_SUBJECT}(?:(?:exits?|exited)(?: with)?(?: an?)?(?: {_CODE})?|returns? {_CODE}|(?:the |an? )?{_CODE}){_IS}"
_OUTPUT = r"(?:the |its )?(?:output|stdout|standard output)"
_PRINTED = r"(?:is |are )?(?:printed|output)"
_COUNT = rf"(?:the )?(?:printed (?:count|number|value|score)|count(?: printed)?|number printed|{_OUTPUT}){_IS}"
_NUMBER = r"(zero|\d+(?:\.\d+)?)%?"
_WORDS = r"(?:[\w-]+ ){1,3}"
PHRASINGS: dict[str, Callable[..., Terms]] = {
    rf"{_EXIT}(\d{{1,3}})": lambda code: {"exit": int(code)},
    rf"{_EXIT}(\d{{1,3}}) or (\d{{1,3}})": lambda first, second: {"exit": (int(first), int(second))},
    rf"{_EXIT}(?:zero|successfully|cleanly)|(?:a )?(?:zero|clean|0) exit(?: code| status)?": lambda: {"exit": 0},
    rf"{_SUBJECT}(?:succeeds?|pass(?:es)?|returns (?:0|zero)|(?:is |are )?green|success)": lambda: {"exit": 0},
    r"(?:all |all the |every )(?:tests?|checks?) pass(?:es)?|no tests? fails?": lambda: {"exit": 0},
    rf"{_EXIT}(?:non-? ?zero|not (?:0|zero)|!= ?0)(?: exit)?(?: code| status)?": lambda: {"exit": "nonzero"},
    rf"(?:a )?non-? ?zero exit(?: code| status)?|{_PROGRAM} (?:must fail|fails?)": lambda: {"exit": "nonzero"},
    rf"(?:{_COUNT}|{_SUBJECT}prints ){_NUMBER}": lambda n: {"at_least": _number(n), "at_most": _number(n)},
    rf"{_COUNT}(?:at least|>=|≥|at or above) ?{_NUMBER}": lambda n: {"at_least": _number(n)},
    rf"{_COUNT}(?:at most|<=|≤|at or below|no more than) ?{_NUMBER}": lambda n: {"at_most": _number(n)},
    rf"(?:the )?(?:printed )?count{_IS}(?:above|greater than|more than|>) ?(\d+)": lambda n: {"at_least": int(n) + 1},
    rf"(?:something |at least one {_WORDS}){_PRINTED}|(?:some|non-empty) output": lambda: {"prints": r"\S"},
    rf"{_SUBJECT}prints? (?:something|at least one [\w-]+)|{_OUTPUT} is (?:not |non-)empty": lambda: {"prints": r"\S"},
    r"(?:nothing printed|no output) (?:is a|means) fail(?:ure)?(?: and .*)?": lambda: {"prints": r"\S"},
    rf"(?:nothing |no (?:lines?|match(?:es)?) ){_PRINTED}|(?:no|empty) output": lambda: {"never_prints": r"\S"},
    rf"{_SUBJECT}prints? nothing|{_OUTPUT} is empty": lambda: {"never_prints": r"\S"},
    rf"(?:{_SUBJECT}prints?|{_OUTPUT} (?:contains|includes)) ({QUOTED})": lambda text: {"prints": _literal(text)},
    rf"(?:{_SUBJECT}(?:never prints|does not print)|{_OUTPUT} does not (?:contain|include)) ({QUOTED})": lambda text: {
        "never_prints": re.escape(text[1:-1])
    },
}


def read_predicate(node: CheckNode) -> tuple[Predicate, str]:
    """Return the predicate that is enforced, and the part of the prose that it leaves out."""
    if node.gatewright.passes is not None:
        return node.gatewright.passes, ""
    terms: Terms = {}
    left: list[str] = []
    for sentence in _split(node.check.passes, SENTENCE_BREAK):
        left += _read_sentence(sentence, node.check.threshold, terms)
    unenforced = " and ".join(left) if terms else node.check.passes.strip()
    return Predicate(**{"exit": _implied_exit(node.check, terms), **terms}), unenforced


def holds(predicate: Predicate, code: int, stdout: str) -> bool:
    return (
        _exit_allowed(predicate, code)
        and (predicate.prints is None or _prints(predicate.prints, stdout))
        and (predicate.never_prints is None or not _prints(predicate.never_prints, stdout))
        and _number_allowed(predicate, stdout)
    )


def _read_sentence(sentence: str, threshold: float | None, terms: Terms) -> list[str]:
    """Add the sentence's conditions to `terms`, and return its other clauses."""
    condition, *explanation = _split(sentence, EXPLANATION) or [sentence]
    clauses = [condition] if read_clause(condition, threshold) else _split(condition, CLAUSE_BREAK)
    readings = [(clause, read_clause(clause, threshold)) for clause in clauses]
    unread = [clause for clause, reading in readings if not reading]
    if unread == clauses or any(map(HEDGE.search, unread)) or any(map(HEDGE.fullmatch, explanation)):
        return [sentence]
    for clause, reading in readings:
        if all(terms.get(key, value) == value for key, value in reading.items()):
            terms.update(reading)
        else:
            unread.append(clause)
    return unread


def _split(text: str, separator: str) -> list[str]:
    """Split, but never inside quotes."""
    pieces, start = [], 0
    for match in re.finditer(f"{QUOTED}|(?P<separator>{separator})", text, re.IGNORECASE):
        if match["separator"]:
            pieces.append(text[start : match.start()])
            start = match.end()
    return [piece.strip() for piece in (*pieces, text[start:]) if piece.strip()]


def _implied_exit(check: CheckBody, terms: Terms) -> int | tuple[int, ...]:
    """Return the exit codes that pass.

    grep exits 1 when it finds nothing, which is no failure if the prose speaks only of what is printed.
    """
    counts_none = terms.get("at_most") == 0
    return (0, 1) if counts_none or (terms and SEARCH.search(check.run or "")) else 0


def _exit_allowed(predicate: Predicate, code: int) -> bool:
    match predicate.exit:
        case "any":
            return code >= 0
        case "nonzero":
            return code > 0
        case tuple(codes):
            return code in codes
    return code == predicate.exit


def _prints(expression: str, stdout: str) -> bool:
    return re.search(expression, stdout.replace("\r\n", "\n"), re.MULTILINE) is not None


def _number_allowed(predicate: Predicate, stdout: str) -> bool:
    least, most = predicate.at_least, predicate.at_most
    if least is None and most is None:
        return True
    number = _printed_number(stdout.strip())
    return number is not None and (least is None or number >= least) and (most is None or number <= most)


def _printed_number(output: str) -> float | None:
    """Return one number, perhaps with a unit or file name after it, or the sum of `grep -c` over several files."""
    if alone := NUMBER.fullmatch(output):
        return float(alone[1])
    counts = [COUNT_PER_FILE.fullmatch(line) for line in output.splitlines()]
    return sum(float(count[1]) for count in counts if count) if counts and all(counts) else None


# The recognised ways of saying a pass condition, each with the predicate fields that it sets


def _number(word: str) -> float:
    return 0 if word.lower() == "zero" else float(word)


def _literal(quoted: str) -> str:
    """Return a pattern for the quoted text, though not as part of a longer word or number: "0 failed" is not in "10
    failed".
    """
    text = quoted[1:-1]
    return (r"\b" if text[0].isalnum() else "") + re.escape(text) + (r"\b" if text[-1].isalnum() else "")


def read_clause(clause: str, threshold: float | None) -> Terms:
    """Return what the whole clause demands, or nothing if it is not recognised."""
    clause = " ".join(clause.split())
    if threshold is not None:
        clause = re.sub(r"(?:the )?threshold$", f"{threshold:f}", clause)
    for phrasing, terms in PHRASINGS.items():
        if match := re.fullmatch(phrasing, clause, re.IGNORECASE):
            return terms(*match.groups())
    return {}
