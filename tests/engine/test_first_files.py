"""A workspace's first files come from an idle workspace where that is safe, or are checked out in the background."""

import json

import pytest

from gatewright.repo.pool import pools_home, workspaces_in
from tests.support.git import write
from tests.support.processes import eventually
from tests.support.programs import Programs
from tests.support.project import FIX, finished


def value_in(name):
    return "".join(path.read_text() for path in pools_home().glob(f"*/{name}/files/value.txt"))


def names():
    return [folder.name for pools in pools_home().iterdir() for folder in workspaces_in(pools)]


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
    project.configure(tables='[roles.builder]\nhidden = ["secret.txt"]')
    Programs(project).run("a")
    assert project.calls == ["builder", "critic"] and "writer-0" not in names()


def run_without_a_stage(project, top, builder=FIX):
    """Run two rounds with commands that need nothing `writable`. The critic fails whatever has a stray file."""
    critic = """
        if [ "$GATEWRIGHT_ROUND" = 1 ] && [ -z "$(git status --porcelain --ignored)" ]; then v=pass; else v=fail; fi
        echo '{"type": "result", "verdict": "'$v'", "findings": [{"id": "F1", "message": "Again"}]}'
    """
    builder = f'{builder}; echo > "round-$GATEWRIGHT_ROUND"'
    agent = f'cat > /dev/null; if [ "$GATEWRIGHT_ROLE" = builder ]; then {builder}; else {critic} fi'
    test = 'grep -qx good value.txt && test -z "$(git status --porcelain --ignored)"'
    settings = f'harness = "own"\ntest = {json.dumps(test)}\n{top}\n[harnesses.own]\n'
    write(project.root, {"gatewright.toml": f"{settings}command = {json.dumps(['sh', '-c', agent])}\n"})
    assert [question.code for question in project.run().status().questions] == ["gate"]
    return sorted(path.parents[1].name for path in pools_home().glob("*/*/files/value.txt"))


@pytest.mark.sandbox
def test_a_critic_needs_no_checkout_of_its_own(project):
    assert len(run_without_a_stage(project, 'sandbox = "required"')) <= 2 and len(names()) == 3


@pytest.mark.sandbox
def test_a_builder_keeps_what_it_has_built(make_project):
    project = make_project({".gitignore": "built\n"})
    assert len(run_without_a_stage(project, 'sandbox = "required"', f"{FIX}; echo round >> built")) == 2
    assert [path.read_text() for path in pools_home().glob("*/writer-0/files/built")] == ["round\nround\n"]


@pytest.mark.sandbox
@pytest.mark.parametrize("top", ['sandbox = "off"', 'setup = "true"', 'writable = ["~/build"]'])
def test_no_files_move_where_what_was_built_from_them_could_stay(project, top):
    assert run_without_a_stage(project, top) == ["check-0", "critic-0", "writer-0"]
