"""When a check passes: reading the prose of `check.pass`, and judging a command's result.

A clause counts only if all of it is recognised. Whatever is not goes back to the caller as unenforced, so a misreading
shows up as a warning rather than as a silent pass.
"""

import re

from gatewright.graph.document import CheckBody, CheckNode, Predicate
from gatewright.graph.phrasings import QUOTED, Terms, read_clause

SENTENCE_BREAK = r";|\.(?=\s|$)"
EXPLANATION = r":\s(?!\d)|(?<!code)(?<!status):\s"  # any colon but the one in "exit code: 0"
CLAUSE_BREAK = r"[,()]|\band\b"
# Beside one of these words, a clause that looks like a condition may be an alternative or a way to fail.
HEDGE = re.compile(r"\b(or|either|if|when|unless|otherwise|else|except)\b|^fail(s|ure|ed)?$", re.IGNORECASE)
SEARCH = re.compile(r"(^|[|;&]|\bgit)\s*([ef]?grep|rg)\s")
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?)(?:%|[ \t]+[^\d\s]\S*)?")
COUNT_PER_FILE = re.compile(r".+:(\d+)")


def read_predicate(node: CheckNode) -> tuple[Predicate, str]:
    """The predicate that is enforced, and the part of the prose that it leaves out."""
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
    """grep exits 1 when it finds nothing, which is no failure if the prose speaks only of what is printed."""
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
    """One number, perhaps with a unit or file name after it, or the sum of `grep -c` over several files."""
    if alone := NUMBER.fullmatch(output):
        return float(alone[1])
    counts = [COUNT_PER_FILE.fullmatch(line) for line in output.splitlines()]
    return sum(float(count[1]) for count in counts if count) if counts and all(counts) else None
