"""Every agent can open the files that are attached to a goal, and they never land."""

import re

import pytest

import gatewright
from gatewright import GatewrightError
from tests.support.git import write
from tests.support.programs import Programs
from tests.support.project import FIX, approved

PICTURE = b"\x89PNG\r\n\x1a\n\0\xff"
OPEN = r"""
file=$(sed -n 's/^In full: \(.*png\)$/\1/p' "$STAGE/$GATEWRIGHT_NODE.$N.prompt")
cp "$file" "$STAGE/$GATEWRIGHT_NODE.saw" """


@pytest.fixture
def picture(tmp_path):
    (tmp_path / "my shot.png").write_bytes(PICTURE)
    return tmp_path / "my shot.png"


def test_each_agent_gets_the_file_as_it_was_at_the_start(project, picture):
    project.script("builder", f'{OPEN}; echo spoilt > "$file"; {FIX}')
    project.script("critic", f"{OPEN}; verdict pass")
    run = project.start(f"Match '{picture}'", attach=[picture])
    picture.unlink()
    run.drive()
    assert approved(run).state == "succeeded" and project.files() == {"value.txt"}
    assert (project.stage / "builder.saw").read_bytes() == (project.stage / "critic.saw").read_bytes() == PICTURE
    assert (run.plan().attachments, run.plan().warnings) == (("my shot.png",), ())


def test_a_task_gets_the_attachments_and_the_model_of_its_program(project, picture):
    epic = Programs(project)
    epic.builds("a", f'{OPEN}; echo "$GATEWRIGHT_MODEL $GATEWRIGHT_EFFORT" > a.txt')
    approved(epic.run("a", attach=picture, model="big", effort="max"))
    assert (project.stage / "builder.saw").read_bytes() == PICTURE and project.show("a.txt") == "big max"


def test_a_bad_attachment_is_refused_and_nothing_is_recorded(project, picture):
    write(project.stage, {"my shot.png": "another"})
    for files, said in [(["nothing.png"], "does not exist"), (["."], "is a folder")]:
        with pytest.raises(GatewrightError, match=said):
            project.start(attach=files)
    with pytest.raises(GatewrightError, match="Two attached files"):
        project.start(attach=[picture, project.stage / "my shot.png"])
    assert gatewright.runs(cwd=project.root) == []


def test_a_goal_that_names_a_file_out_of_reach_is_warned_of(project, picture, home):
    def suggested(goal):
        warnings = "\n".join(gatewright.dry_run(goal, cwd=project.root).warnings)
        return re.findall("--attach (.*)", warnings)

    write(home, {"crash.log": "", "data/open.csv": ""})
    project.configure('readable = ["~/data"]')
    for goal in (f'See "{picture}".', f"See {picture}.".replace("my ", "my\\ "), "See `../my shot.png`"):
        assert suggested(goal) == [f"'{picture}'"]
    assert suggested("It crashes (~/crash.log), as ~/crash.log shows") == [str(home / "crash.log")]
    assert suggested(f"Use /bin/sh, {project.root}/value.txt, ~/data/open.csv, ~/gone.png and /api/users") == []
