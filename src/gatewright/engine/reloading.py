"""Takes up corrected settings for a run that has started."""

from pathlib import Path

from msgspec.structs import replace

from gatewright.core.config import Config
from gatewright.core.state import State
from gatewright.engine import choice
from gatewright.engine.starting import read_settings
from gatewright.inputs.detect import detect_commands


def reread_config(root: Path, state: State) -> Config:
    old, new = state.spec.config, read_settings(root)
    if not (new.test or new.setup) and old.setup == detect_commands(root).setup:
        new = replace(new, setup=old.setup)  # it never came from the file
    new = replace(new, test=old.test, limits=old.limits, harness=state.spec.harness or new.harness or old.harness)
    return choice.with_harness(new, state.shape.graph, root)
