"""Choosing what to leave out of a snapshot that is too large."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping

from gatewright.repo.disk import parents

MANY = 10


def oversized(sizes: Mapping[str, int], limit: int, tracked_folders: Container[str]) -> tuple[set[str], list[str]]:
    """The files to leave out, and a short list that names them.

    A new folder is weighed whole, so that a build made of small files goes before a source file that is larger than
    any one of them.
    """
    groups = defaultdict(list)
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        groups[next((f"{folder}/" for folder in parents(path) if folder not in tracked_folders), path)].append(path)
    excess = sum(sizes.values()) - limit
    dropped: set[str] = set()
    names: list[str] = []
    for group, paths in sorted(groups.items(), key=lambda item: -sum(sizes[path] for path in item[1])):
        largest = _enough(paths, sizes, excess)
        leaving, naming = (paths, [group]) if len(largest) > MANY else (largest, largest)
        dropped.update(leaving)
        names += naming
        excess -= sum(sizes[path] for path in leaving)
    return dropped, _collapsed(names)


def _enough(paths: list[str], sizes: Mapping[str, int], excess: int) -> list[str]:
    for count, path in enumerate(paths):
        if excess <= 0:
            return paths[:count]
        excess -= sizes[path]
    return paths


def _collapsed(names: list[str]) -> list[str]:
    folders = {name: name[: name.rstrip("/").rfind("/") + 1] for name in names}
    counts = Counter(folders.values())
    return sorted({folder if folder and counts[folder] > MANY else name for name, folder in folders.items()})
