"""A goal comes from a file or from standard input."""

import pytest

import gatewright
from gatewright import GatewrightError

GOAL = "# Café\n\nMake the value good"


@pytest.mark.parametrize("arguments", [["-"], ["--goal-file", "goal.md"]])
def test_a_goal_is_read_however_it_was_saved(project, arguments):
    file = project.root / "goal.md"
    file.write_bytes(f"{GOAL}\n".replace("\n", "\r\n").encode("utf-16"))
    with file.open("rb") as stdin:
        assert project.json("run", *arguments, "--dry-run", stdin=stdin)["goal"] == GOAL


def test_empty_standard_input_is_refused(project):
    assert "Standard input has no goal" in project.cli("run", "-", code=2).stderr


@pytest.mark.parametrize(
    ("content", "goal", "said"),
    [
        (None, None, "does not exist"),
        (b" \n", None, "it is empty"),
        (b"%PDF-1.4\n\0\0", None, "--attach"),
        (b"one\ncaf\xe9", None, r"goal.md:2: .* not UTF-8"),
        (b"x" * (4 * 2**20 + 1), None, "larger than 4 MB"),
        (b"One goal", "Another", "Give one of them"),
    ],
    ids=["missing", "empty", "binary", "latin-1", "large", "two"],
)
def test_a_bad_goal_file_is_refused(project, content, goal, said):
    if content is not None:
        (project.root / "goal.md").write_bytes(content)
    with pytest.raises(GatewrightError, match=said):
        project.start(goal, goal_file="goal.md")


def test_a_plan_with_no_title_has_a_goal_that_names_its_file(project):
    (project.root / "night.yaml").write_text("- {id: a, goal: One}\n- {id: b, goal: Two, needs: a}\n")
    shown = project.cli("run", "--plan", "night.yaml", "--dry-run").stdout
    assert "Do the tasks in night.yaml" in shown and "2 to do, one after another." in shown
    assert gatewright.start(plan="night.yaml", cwd=project.root).name == "night"
