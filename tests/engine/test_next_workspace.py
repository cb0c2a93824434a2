"""The workspace of the next step is made while a run waits for a command."""

from gatewright.repo.pool import pools_home, workspaces_in
from tests.support.processes import eventually
from tests.support.programs import Programs
from tests.support.project import FIX, finished


def value_in(name):
    return "".join(path.read_text() for path in pools_home().glob(f"*/{name}/files/value.txt"))


def names():
    return [folder.name for pools in pools_home().iterdir() for folder in workspaces_in(pools)]


def test_the_critics_is_made_before_the_builder_ends(project):
    project.script("builder", f"hold builder; {FIX}")
    engine = project.spawn("run", "goal", "--name", "fix")
    eventually(lambda: value_in("critic-0") == "bad\n")
    project.release("builder")
    finished(engine, 3)
    assert project.calls == ["builder", "critic"] and value_in("critic-0") == "good\n" and "critic-1" not in names()


def test_a_programs_first_tasks_have_theirs_before_the_base_has_passed(project):
    epic = Programs(project)
    project.test("hold check")
    engine = project.spawn("run", "--plan", epic.plan("a", "b", "c", "d: a"), "--parallel", 4)
    project.held("check")
    eventually(lambda: [value_in(f"writer-{slot}") for slot in range(3)] == ["bad\n"] * 3)
    assert project.calls == [] and "writer-3" not in names()
    project.release("check")
    finished(engine, 3)


def test_none_is_made_with_files_that_an_agent_may_not_see(make_project):
    project = make_project({"secret.txt": "hidden"})
    project.configure(tables='[roles.critic]\nhidden = ["secret.txt"]')
    project.script("builder", FIX)
    project.run()
    assert project.calls == ["builder", "critic"] and "critic-0" not in names()
