"""Held-out tests: checks and critics see them, and a builder can neither read nor change them."""

import os
import signal

import pytest

from gatewright import GatewrightError
from tests.repo.test_repository_kinds import KINDS, LOCAL
from tests.support import graphs
from tests.support.git import commit, git, make_repo, write
from tests.support.processes import alive, eventually
from tests.support.project import FIX, approved, asked

SECRET = "the answer is 42"
HELD = "tests/heldout/answer.txt"
HIDE = 'hidden = ["/tests/heldout/"]'
# Everything within an agent's reach: its files, its reports and evidence, and every object that its git can read.
LOOK = """
{ grep -rh '' . "$GATEWRIGHT_OUT"; git cat-file --batch-all-objects --batch; } > "$STAGE/$GATEWRIGHT_NODE.$N.saw"
"""


@pytest.fixture
def project(make_project):
    project = make_project({HELD: SECRET, "tests/open.txt": "in the open"})
    project.configure(HIDE)
    project.base = commit(project.root, {"gatewright.toml": project.toml(HIDE)})
    project.test(f"grep -qx good value.txt && grep -q '{SECRET}' {HELD}")
    return project


def saw(project, node="builder", n=1):
    return (project.stage / f"{node}.{n}.saw").read_text(errors="replace") + project.prompt(node, n)


def staged(project, name):
    return (project.stage / name).read_text()


def log(run):
    return "\n".join(entry.text for entry in run.log())


def test_only_checks_critics_and_people_see_a_hidden_file(project):
    project.git("tag", "v1")
    project.script("builder", f"{LOOK} {FIX}")
    project.script("critic", f"{LOOK} verdict pass")
    run = project.run()
    assert "in the open" in saw(project) and SECRET not in saw(project)
    assert "discarded: /tests/heldout/" in project.prompt("builder")
    assert SECRET in saw(project, "critic")
    assert (run.edit() / HELD).read_text() == SECRET
    run.discard_edit()
    approved(run)
    assert project.git("diff", "--name-only", "main~", "main") == "value.txt"


def test_git_works_on_the_commits_that_the_prompt_names(project):
    named = """$(grep -o '{}[0-9a-f]\\{{40\\}}' "$STAGE/builder.$N.prompt" | grep -o '[0-9a-f]*$')"""
    project.script(
        "builder",
        "echo nearly > value.txt",
        f"""set -e; git diff --name-only {named.format("git diff ")} > "$STAGE/diff"; {FIX}
        git status --short > "$STAGE/status"; git commit -qam Fix; git fsck --strict; echo x > tests/open.txt""",
        f"git checkout {named.format('as they are in ')} -- tests/open.txt",
    )
    approved(project.run(allow=["value.txt"]))
    assert (staged(project, "diff"), staged(project, "status")) == ("value.txt\n", " M value.txt\n")
    assert project.calls == ["builder"] * 3 + ["critic"]


@pytest.mark.parametrize(
    ("edit", "discarded"),
    [
        (f"mkdir tests/heldout; echo mine > {HELD}", HELD),
        ("mkdir tests/heldout; echo skip > tests/heldout/conftest.py", "tests/heldout/conftest.py"),
        (f"mkdir -p {HELD}; echo mine > {HELD}/x", f"{HELD}/x"),
        ("ln -s .. tests/heldout", "tests/heldout"),
        ("rm -r tests; echo mine > tests", "tests"),
    ],
)
def test_what_is_written_at_or_over_a_hidden_path_is_discarded(project, edit, discarded):
    project.script("builder", f"{FIX}; {edit}")
    run = project.run()
    approved(run)
    assert f"Changes in its workspace to {discarded} were discarded." in log(run)
    assert project.files() - {"tests/open.txt"} == {"value.txt", HELD} and project.show(HELD) == SECRET


def test_a_tester_writes_them_during_the_run(make_project):
    project = make_project({".gitignore": "*.cache\n"})
    project.configure(tables='[roles.builder]\nhidden = ["heldout/"]')
    tester = graphs.builder("tester", role="tester", outputs=["heldout/answer.txt", "heldout/answer.cache"])
    evidence = ["the diff", "heldout/answer.txt", "heldout/answer.cache", "value.txt"]
    graph = graphs.graph(
        [tester, graphs.builder(inputs=evidence)], [graphs.edge("tester", "builder", evidence=evidence), "builder done"]
    )
    files = "heldout/answer.txt heldout/answer.cache leftover.cache"
    project.script("tester", f"mkdir heldout; echo '{SECRET}' | tee {files} > /dev/null; echo stub > value.txt")
    project.script("builder", f"{LOOK} {FIX}")
    run = project.run(graph=project.graph(graph), land=True)
    assert "+stub" in saw(project) and SECRET not in saw(project)
    assert (project.show("heldout/answer.txt"), project.show("value.txt")) == (SECRET, "good")
    assert any("heldout/, which matches no file yet" in warning for warning in run.plan().warnings)


def test_copy_leaves_them_out(project):
    project.configure('hidden = ["/tests/heldout/", "keys/", "oracle.py"]\ncopy = ["tests", "data", "link"]')
    secrets = ["tests/heldout/local.txt", "data/keys/a", "data/oracle.py", "data/__pycache__/oracle.cpython-311.pyc"]
    write(project.root, {"data/plain": "plain data", **dict.fromkeys(secrets, SECRET)})
    (project.root / "link").symlink_to(HELD)
    project.script("builder", f"{LOOK} {FIX}")
    project.test(f"cat link {' '.join(secrets)}")
    assert asked(project.run()) == "gate"
    assert "plain data" in saw(project) and SECRET not in saw(project)


def test_recovery_puts_them_back_whatever_the_configuration_now_says(project):
    project.script("builder", f"mkdir tests/heldout; touch tests/heldout/new kept; {FIX}; hold step", "true")
    engine = project.spawn("run", "goal", "--name", "fix", start_new_session=True)
    processes = project.held("step")
    os.killpg(engine.pid, signal.SIGKILL)
    engine.communicate()
    eventually(lambda: not alive(processes))
    project.git("gc", "--prune=now")
    project.configure()
    project.cli("resume", "fix", "--reload", code=3)
    assert project.files("gatewright/fix") == {"value.txt", "kept", "tests/open.txt", HELD}


def test_a_conflict_in_one_is_for_a_person(project):
    project.script("builder", f"{LOOK} {FIX}")
    run = project.run()
    write(run.edit(), {HELD: f"{SECRET}, ours"})
    run.finish_edit()
    run.drive()
    commit(project.root, {HELD: f"{SECRET}, theirs"})
    approved(run)
    assert "<<<<<<<" not in saw(project, n=2) and SECRET not in saw(project, n=2)
    assert HELD in run.status().questions[0].message
    write(run.edit(), {HELD: f"{SECRET}, both"})
    run.finish_edit()
    run.drive()
    approved(run)
    assert project.show(HELD) == f"{SECRET}, both"


def test_submodules_are_hidden_whole_or_need_nothing_of_yours(project, tmp_path):
    for name, content in (("answers", SECRET), ("library", "a library")):
        make_repo(tmp_path / name, {"old": "old"})
        commit(tmp_path / name, {"file": content})
        project.git(*LOCAL, "submodule", "add", tmp_path / name, name)
    commit(project.root, {"gatewright.toml": project.toml('hidden = ["answers/", "heldout/"]')})
    checks = "git status --short; git -C library log --format=%s; find . -name alternates"
    project.script("builder", f'{LOOK} ({checks}) > "$STAGE/said" 2>&1; {FIX}')
    approved(project.run())
    assert "a library" in saw(project) and SECRET not in saw(project)
    assert staged(project, "said") == "Change files\n" and "answers" in project.files()


@pytest.mark.parametrize("kind", ["shallow", "treeless", "linked worktree", "sha256"])
def test_in_other_kinds_of_repository(project, tmp_path, kind):
    KINDS[kind](project.root, tmp_path / "kind")
    project.script("builder", f"{LOOK} {FIX}; git commit -qam Fix")
    approved(project.run(cwd=tmp_path / "kind"))
    assert "in the open" in saw(project) and SECRET not in saw(project)
    assert git(tmp_path / "kind", "diff", "--name-only", "HEAD~", "HEAD") == "value.txt"


def test_a_path_outside_the_repository_costs_no_history(project):
    project.configure(f'hidden = ["~/answers", "{project.stage}/calls"]')
    project.script("builder", f'{FIX}; git rev-parse HEAD > "$STAGE/head"')
    run = project.run()
    assert staged(project, "head").strip() == project.base
    assert not any("matches no file" in warning for warning in run.plan().warnings)


@pytest.mark.parametrize("pattern", ["../answers", "{root}/tests/heldout", "!"])
def test_a_pattern_that_cannot_work_is_refused(project, pattern):
    run = project.start()
    project.configure(tables=f'[roles.builder]\nhidden = ["{pattern.format(root=project.root)}"]')
    for attempt in (lambda: project.start(name="other"), run.reload):
        with pytest.raises(GatewrightError, match=r"can match nothing|not a path pattern"):
            attempt()
