"""In the sandbox, a hidden file is out of reach outside the workspace too, and git still works inside it."""

import pytest

from gatewright.process.sandbox.bubblewrap import unavailable
from tests.support.git import commit
from tests.support.project import FIX, approved

pytestmark = [pytest.mark.sandbox, pytest.mark.skipif(bool(unavailable()), reason="bubblewrap does not work here")]

SECRET = "the answer is 42"
HELD = "tests/heldout/answer.txt"


def test_a_builder_finds_no_copy_of_a_hidden_file(make_project, home):
    project = make_project({HELD: SECRET, "tests/open.txt": "in the open"})
    settings = f'sandbox = "required"\nwritable = ["{project.stage}"]\nhidden = ["/tests/heldout/"]'
    commit(project.root, {"gatewright.toml": project.toml(settings)})
    project.git("worktree", "add", "--detach", home / "other")
    # The check leaves a copy in its cache, and by the builder's second turn in its own workspace too.
    project.test(f"mkdir -p ~/.cache; cp {HELD} ~/.cache/ && grep -qx good value.txt")
    look = f"""{{
        grep -rh '' . "$GATEWRIGHT_OUT" '{project.root}' '{home}' ~/.cache
        git cat-file --batch-all-objects --batch
        git --git-dir='{project.root}/.git' show main:{HELD}
    }} > "$STAGE/$GATEWRIGHT_NODE.saw" 2> /dev/null"""
    project.script("builder", "echo nearly > value.txt", f"{look}; {FIX}; git commit -qam Fix && git fsck --strict")
    project.script("critic", f"cat {HELD} > $STAGE/critic.saw; verdict pass")
    approved(project.run())
    builder, critic = ((project.stage / f"{node}.saw").read_text(errors="replace") for node in ("builder", "critic"))
    assert "in the open" in builder and SECRET not in builder and SECRET in critic
    assert project.calls == ["builder", "builder", "critic"] and project.show(HELD) == SECRET
