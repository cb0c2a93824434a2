"""python -m tests.simulation [--runs N] [--first SEED], or --show SEED to print one run's graph and journal."""

import argparse
import json
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

import msgspec

from tests.simulation.world import World


def simulate(seed):
    """What the run came to, or else how it failed."""
    try:
        world = World(seed).run()
    except Exception as error:
        return Counter(), f"seed {seed}: {type(error).__name__}: {error}"
    state = world.state
    asked = [f"asked {question.code}" for question in world.asked]
    counts = Counter(["landed" if state.landed else state.ending.outcome, *asked])
    return counts + Counter(events=len(world.events), crashes=world.crashes), None


def show(seed):
    world = World(seed)
    try:
        world.run()
    except Exception:
        traceback.print_exc()
    document = world.events[0].spec.document
    for part in (*document["nodes"], *document["edges"], *document["loops"], *document["policies"]):
        print(json.dumps(part))
    for position, event in enumerate(world.events[1:], 2):
        print(position, msgspec.json.encode(event).decode())


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--show", type=int)
    options = parser.parse_args()
    if options.show is not None:
        return show(options.show)
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(simulate, range(options.first, options.first + options.runs), chunksize=50))
    failures = [failure for _, failure in results if failure]
    for name, count in sorted(sum((counts for counts, _ in results), Counter()).items()):
        print(f"{count:>9,}  {name}")
    print(*failures, f"{len(failures)} of {options.runs:,} runs broke a promise.", sep="\n")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
