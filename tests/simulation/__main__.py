"""python -m tests.simulation [--runs N] [--programs N] [--first SEED], or --show[-program] SEED to print a journal."""

import argparse
import json
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import msgspec

from tests.simulation.programs.world import Program
from tests.simulation.world import World


def simulate(seed, kind=World):
    """What the run came to, or else how it failed."""
    try:
        world = kind(seed).run()
    except Exception as error:
        return Counter(), f"seed {seed}: {type(error).__name__}: {error}"
    state = world.state
    asked = [f"asked {question.code}" for question in world.asked]
    counts = Counter(["landed" if state.landing.landed else state.ending.outcome, *asked])
    return counts + Counter(events=len(world.events), crashes=world.crashes, **world.figures()), None


def show(world):
    try:
        world.run()
    except Exception:
        traceback.print_exc()
    for task, event in world.log:
        if document := getattr(getattr(event, "spec", None), "document", None):
            for part in (*document["nodes"], *document["edges"], *document["loops"], *document.get("policies", ())):
                print(task, json.dumps(part))
        else:
            print(task, msgspec.json.encode(event).decode())


def play(kind, seeds, plural):
    """Returns whether any broke a promise."""
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(partial(simulate, kind=kind), seeds, chunksize=10))
    failures = [failure for _, failure in results if failure]
    for name, count in sorted(sum((counts for counts, _ in results), Counter()).items()):
        print(f"{count:>9,}  {name}")
    print(*failures, f"{len(failures)} of {len(seeds):,} {plural} broke a promise.", sep="\n")
    return bool(failures)


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    for flag in ("--runs", "--programs", "--first"):
        parser.add_argument(flag, type=int, default=0)
    parser.add_argument("--show", type=lambda seed: World(int(seed)))
    parser.add_argument("--show-program", type=lambda seed: Program(int(seed)), dest="show")
    options = parser.parse_args()
    if options.show:
        return show(options.show)
    if not (options.runs or options.programs):
        parser.error("give --runs or --programs")
    plays = [(World, options.runs, "runs"), (Program, options.programs, "programs")]
    return sum(play(kind, range(options.first, options.first + count), name) for kind, count, name in plays if count)


if __name__ == "__main__":
    sys.exit(main())
