"""Whether two tasks' paths could both hold one file. Here a pattern starts at the root, unless it is a bare glob."""

import re
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

_PART = re.compile(r"\\.|\[[^\]]+\]|.")


@lru_cache(maxsize=65_536)
def overlaps(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    return any(_patterns_meet(a, b) for a in one for b in other if not a.startswith("!") and not b.startswith("!"))


def _patterns_meet(one: str, other: str) -> bool:
    a, b = _folders(one), _folders(other)
    return _meet([*a, *_contents(one, b)], [*b, *_contents(other, a)], "**", _names_meet)


def _folders(pattern: str) -> list[str]:
    names = [name for name in pattern.split("/") if name not in ("", ".")]
    is_bare_glob = len(names) == 1 and not pattern.startswith(("/", "./")) and re.search(r"[*?\[]", pattern)
    return ["**", *names] if is_bare_glob else names


def _contents(pattern: str, other: list[str]) -> list[str]:
    """A name with a suffix is only taken for a folder by one that spells it out, or *.md would overlap *.py."""
    return [] if re.search(r"[^/.]\.[^/]+$", pattern) and "**" in other else ["**"]


def _names_meet(one: str, other: str) -> bool:
    return _meet(_PART.findall(one), _PART.findall(other), "*", _letters_meet)


def _letters_meet(one: str, other: str) -> bool:
    is_set = [part == "?" or (part.startswith("[") and len(part) > 1) for part in (one, other)]
    if all(is_set):
        return True
    return (
        fnmatchcase(other[-1], one) if is_set[0] else fnmatchcase(one[-1], other) if is_set[1] else one[-1] == other[-1]
    )


def _meet(one: Sequence[str], other: Sequence[str], anything: str, parts_meet: Callable[[str, str], bool]) -> bool:
    """Whether some sequence matches both, where `anything` stands for any number of parts."""

    @cache
    def meet(i: int, j: int) -> bool:
        if i == len(one) or j == len(other):
            return all(part == anything for part in (*one[i:], *other[j:]))
        if anything in (one[i], other[j]):
            return meet(i + 1, j) or meet(i, j + 1)
        return parts_meet(one[i], other[j]) and meet(i + 1, j + 1)

    return meet(0, 0)
