"""The ways of saying one pass condition that are recognised, each with the predicate fields that it sets."""

import re
from collections.abc import Callable
from typing import Any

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


def _number(word: str) -> float:
    return 0 if word.lower() == "zero" else float(word)


def _literal(quoted: str) -> str:
    """The quoted text, though not as part of a longer word or number: "0 failed" is not in "10 failed"."""
    text = quoted[1:-1]
    return (r"\b" if text[0].isalnum() else "") + re.escape(text) + (r"\b" if text[-1].isalnum() else "")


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


def read_clause(clause: str, threshold: float | None) -> Terms:
    """What the whole clause demands, or nothing if it is not recognised."""
    clause = " ".join(clause.split())
    if threshold is not None:
        clause = re.sub(r"(?:the )?threshold$", f"{threshold:f}", clause)
    for phrasing, terms in PHRASINGS.items():
        if match := re.fullmatch(phrasing, clause, re.IGNORECASE):
            return terms(*match.groups())
    return {}
