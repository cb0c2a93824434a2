"""Whether tasks can be told apart and put in order. A fault's path starts with its task's index."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gatewright.graph.faults import Fault
from gatewright.graph.topology import cycles, reach
from gatewright.graph.wording import did_you_mean, shown

LONGEST_ID = 100
LONGEST_CYCLE_SHOWN = 12


def link_faults(tasks: Sequence[tuple[str, Sequence[str]]]) -> Iterator[Fault]:
    """Each task is given as its id and its needs."""
    yield from _id_faults([name for name, _ in tasks])
    index_of = {name: index for index, (name, _) in enumerate(tasks)}
    for index, (name, needs) in enumerate(tasks):
        for position, need in enumerate(needs):
            if need == name:
                yield Fault((index, "needs", position), "is the task itself", "Remove it.")
            elif need not in index_of:
                remedy = did_you_mean(need, index_of.keys() - {name}) or "Add that task, or remove the need."
                yield Fault((index, "needs", position), f"is {shown(need)}, which is no task's id", remedy)
    others = {name: [need for need in needs if need != name and need in index_of] for name, needs in tasks}
    for members in cycles(others):
        problem = f"form a cycle: {_spelt_out(_cycle_among(members, others))}"
        yield Fault((index_of[members[0]], "needs"), problem, "Remove one of these needs.")


def _id_faults(names: Sequence[str]) -> Iterator[Fault]:
    taken: dict[str, str] = {}
    for index, name in enumerate(names):
        if not _fits_a_branch(name):
            yield Fault(
                (index, "id"),
                "cannot be part of the name of a run and its branch",
                f"Use up to {LONGEST_ID} bytes of letters, digits, _, - and single dots. "
                "Do not start with - or a dot, or end with a dot or .lock.",
            )
        elif (earlier := taken.get(name.casefold())) == name:
            yield Fault((index, "id"), "is also that of an earlier task", "Give each task its own id.")
        elif earlier:
            remedy = "Rename one: their branches would be the same file on some disks."
            yield Fault((index, "id"), f"differs only in case from {shown(earlier)}", remedy)
        taken.setdefault(name.casefold(), name)


def _fits_a_branch(name: str) -> bool:
    well_formed = re.fullmatch(r"\w[\w.-]*", name) and len(name.encode()) <= LONGEST_ID
    return bool(well_formed) and ".." not in name and not name.endswith((".", ".lock"))


def _cycle_among(members: list[str], needs: Mapping[str, list[str]]) -> list[str]:
    """A shortest way from the first member back to itself."""
    first = members[0]
    before = reach({name: needs[name] for name in members}, needs[first])
    backwards = [first]
    while (previous := before[backwards[-1]]) is not None:
        backwards.append(previous)
    return [first, *reversed(backwards)]


def _spelt_out(cycle: list[str]) -> str:
    if (hidden := len(cycle) - LONGEST_CYCLE_SHOWN) > 1:
        half = LONGEST_CYCLE_SHOWN // 2
        cycle = [*cycle[:half], f"({hidden:,} more)", *cycle[-half:]]
    return " -> ".join(cycle)
