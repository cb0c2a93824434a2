import os
import time
import uuid

import pytest

from gatewright.harnesses.base import Surroundings
from gatewright.harnesses.registry import load_harness
from gatewright.harnesses.stream import KEPT_DAYS
from tests.support.git import write
from tests.support.processes import make_request


@pytest.mark.parametrize("name", ["gemini", "opencode"])
def test_a_dispatch_deletes_old_conversations_and_nothing_else(tmp_path, home, name):
    kept, (folder, database, link, recent) = tmp_path / "kept", (str(uuid.uuid4()) for _ in range(4))
    write(kept, {f"{folder}/chat.jsonl": "", f"{database}.db": "", f"{recent}.db": "", "mine/notes": ""})
    (kept / link).symlink_to("mine")
    for entry in kept.iterdir():
        then = time.time() - (KEPT_DAYS + (-1 if entry.stem == recent else 1)) * 86_400
        os.utime(entry, (then, then), follow_symlinks=False)
    surroundings = Surroundings(workspace=tmp_path, env={}, scratch=home, sandboxed=False, transcripts=kept)
    load_harness(name, None, tmp_path).invoke(make_request(tmp_path, ephemeral=True), surroundings)
    assert {entry.name for entry in kept.rglob("*")} == {f"{recent}.db", "mine", "notes"}
