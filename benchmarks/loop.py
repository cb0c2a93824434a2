"""Twenty rounds of builder, check and critic, all instant, in a repository of 4,000 files."""

import itertools
import json
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks import rig

ROUNDS, SAMPLES = 20, 3
AGENT = f"""
cat > /dev/null
if [ "$GATEWRIGHT_ROLE" = builder ]; then echo "$GATEWRIGHT_RUN $GATEWRIGHT_ROUND" > value.txt; exit; fi
[ "$GATEWRIGHT_ROUND" = {ROUNDS - 1} ] && verdict=pass || verdict=fail
echo '{{"type": "result", "verdict": "'$verdict'", "findings": [{{"id": "F1", "message": "Once more"}}]}}'
"""


def gatewright(root: Path, name: str) -> float:
    """The whole command, with its workspaces made from nothing, up to the gate."""
    shutil.rmtree(Path.home() / ".local/state/gatewright", ignore_errors=True)
    limits = [f"--limit={key}={value}" for key, value in {**rig.NO_LIMITS, "rounds": ROUNDS}.items()]
    took = rig.seconds(rig.GATEWRIGHT, "run", "Go round", "--name", name, *limits, cwd=root, code=3)
    status = json.loads(subprocess.check_output([rig.GATEWRIGHT, "status", name, "--json"], cwd=root))
    assert (status["spent"]["dispatches"], status["questions"][0]["code"]) == (3 * ROUNDS, "gate")
    return took


def script(root: Path, name: str) -> float:
    pools = root.with_name("pools")
    shutil.rmtree(pools, ignore_errors=True)
    return rig.seconds("sh", rig.HERE / "loop.sh", root, pools, name, str(ROUNDS), AGENT)


def loop(folder: Path) -> Iterator[rig.Figure]:
    names = (f"run-{number}" for number in itertools.count())
    plain, boxed = (rig.repository(folder / box, rig.settings(AGENT, "true", box)) for box in ("off", "required"))
    variants = {
        "ours": lambda: gatewright(plain, next(names)),
        "script": lambda: script(plain, next(names)),
        "peer": lambda: rig.printed(
            rig.LANGGRAPH, rig.HERE / "peer.py", "loop", folder / next(names), f"{ROUNDS}", plain
        ),
    }
    if shutil.which("bwrap"):
        variants["boxed"] = lambda: gatewright(boxed, next(names))
    took = rig.interleaved(variants, SAMPLES)
    for variant, setting in (("ours", "off"), ("boxed", "on")):
        if ours := took.get(variant):
            work, is_held = f"20 rounds, sandbox {setting}", variant == "ours"  # neither baseline has a sandbox
            detail = f"{ours:.1f} s against {took['peer']:.1f} s"
            yield rig.Figure(work, took["peer"] / ours, "x faster than LangGraph", None, 3 if is_held else None, detail)
            detail = f"{ours:.1f} s against {took['script']:.1f} s"
            yield rig.Figure(work, ours / took["script"], "x the shell script", 1.5 if is_held else None, None, detail)
