"""This module watches a repository's issues for a label."""

import math
import threading
from collections.abc import Callable, Mapping
from pathlib import Path

from gatewright import version
from gatewright.assembly.states import open_store
from gatewright.engine.start import StartOptions, target_branch
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import check_limits, number_or_word
from gatewright.isolation.person import require_person
from gatewright.locks import try_lock
from gatewright.text import shown
from gatewright.watching.watcher import News as News, Watcher, WatchOptions


def watch(
    *,
    label: str,
    daily_usd: float | str,
    limits: Mapping[str, float | str],
    parallel: int,
    interval: float,
    gate: bool,
    once: bool,
    harness: str | None,
    onto: str | None,
    stop: threading.Event,
    tell: Callable[[News], None],
    cwd: Path = Path(),
) -> bool:
    """Turn labelled issues into pull requests until `stop` is set, and return whether that went without trouble."""
    if not label.strip() or "," in label or not label.isprintable():
        raise GatewrightError(f"--label {shown(label)} cannot be watched.", "Name one label, with no comma in it.")
    version.as_loaded()  # now, since the files may be upgraded before the first run starts
    store = open_store(cwd)
    repo = store.repo
    require_person(repo)
    # The target is settled here, so that switching branches in the checkout does not change it.
    run = StartOptions(
        cwd=cwd.absolute(),
        goal=None,
        pr=True,
        onto=target_branch(repo, onto),
        harness=harness,
        limits=check_limits(limits),
    )
    options = WatchOptions(
        label=label.strip(), daily_usd=_dollars(daily_usd), parallel=parallel, interval=interval, gate=gate, run=run
    )
    if not (lock := try_lock(repo.state_dir / "locks" / ".watch")):
        raise GatewrightError(f"Another watcher is at work in {repo.root}.", "Stop that one first, or leave it to it.")
    with lock:
        watcher = Watcher(store, options, stop, tell)
        watcher.run(once=once)
    return not watcher.has_had_trouble


def _dollars(given: float | str) -> float:
    value = number_or_word(given) if isinstance(given, str) else given
    if value == "unlimited":
        return math.inf
    if not isinstance(value, int | float) or not 0 <= value < 10**12:
        raise GatewrightError(f"--daily-usd {shown(given)} is not an amount.", "Give dollars, or 'unlimited'.")
    return value
