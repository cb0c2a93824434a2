"""Twenty rounds of builder, check and critic, all instant, in a repository of 4,000 files."""

import itertools
import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig

ROUNDS = 20


def agent(rounds: int = ROUNDS) -> str:
    return f"""
cat > /dev/null
if [ "$GATEWRIGHT_ROLE" = builder ]; then echo "$GATEWRIGHT_RUN $GATEWRIGHT_ROUND" > value.txt; exit; fi
[ "$GATEWRIGHT_ROUND" = {rounds - 1} ] && verdict=pass || verdict=fail
echo '{{"type": "result", "verdict": "'$verdict'", "findings": [{{"id": "F1", "message": "Once more"}}]}}'
"""


def go_round(root: Path, name: str, rounds: int = ROUNDS, gatewright: rig.Command = rig.NOW) -> rig.Cost:
    """The whole command, up to the gate."""
    limits = [f"--limit={key}={value}" for key, value in {**rig.NO_LIMITS, "rounds": rounds}.items()]
    cost = rig.watched(*gatewright, "run", "Go round", "--name", name, *limits, cwd=root, code=3)
    status = json.loads(subprocess.check_output([*gatewright, "status", name, "--json"], cwd=root))
    assert (status["spent"]["dispatches"], status["questions"][0]["code"]) == (3 * rounds, "gate")
    return cost


def loop(folder: Path) -> Iterator[rig.Figure]:
    names = (f"run-{number}" for number in itertools.count())
    roots = {name: rig.repository(folder / name, rig.settings(agent(), "true")) for name in ("now", "then", "peer")}

    def ours(name: str, gatewright: rig.Command) -> float:
        rig.fresh(folder)
        return go_round(roots[name], next(names), gatewright=gatewright).seconds

    def peer() -> float:
        return rig.printed(rig.LANGGRAPH, rig.HERE / "peer.py", "loop", rig.fresh(folder), str(ROUNDS), roots["peer"])

    variants = {"now": lambda: ours("now", rig.NOW), "then": lambda: ours("then", rig.THEN), "peer": peer}
    took = rig.interleaved(variants, rig.SAMPLES)
    detail = f"{took['now']:.1f} s against {took['peer']:.1f} s. {rig.BASELINE}: {took['peer'] / took['then']:.2f}x"
    yield rig.Figure(
        f"{ROUNDS} rounds", took["peer"] / took["now"], "x faster than LangGraph", least=2.5, detail=detail
    )
