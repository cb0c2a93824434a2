"""Whole runs in which an agent's work is not among the files that a snapshot takes."""

from tests.support.git import git
from tests.support.graphs import builder, graph
from tests.support.playing import merge
from tests.support.project import FIX, approved, asked

SWALLOWED = f"""{FIX}; cd web/src; mkdir lib; echo 'export {{}}' > lib/utils.js; echo "import './lib/utils'" > a.js"""
IGNORING = {".gitignore": "lib/\n", "web/src/a.js": ""}
SIDE = f"git switch -qc side; {FIX}; git commit -qam fix; git switch -q -"
# It does as the correction says.
TAKE_BACK = 'git checkout "$(grep -oE "[0-9a-f]{40} -- PATH" "$STAGE/builder.2.prompt" | cut -c-40)" -- value.txt'


def pinned(project, path):
    commits = project.git("for-each-ref", "--format=%(objectname)", "refs/gatewright-work/fix").split()
    return {project.git("show", f"{commit}:{path}", check=False) for commit in commits} - {""}


def test_work_on_a_side_branch_is_told_and_can_be_taken_back(project):
    project.script("builder", SIDE, TAKE_BACK)
    approved(project.run())
    assert project.calls == ["builder", "builder", "critic"] and "side" in project.prompt("builder", 2)
    assert project.show("value.txt") == "good"


def test_an_agent_with_hidden_paths_can_take_its_work_back(make_project):
    project = make_project({"held/test": "secret"})
    project.configure('hidden = ["/held/"]')
    project.script("builder", SIDE, TAKE_BACK)
    approved(project.run())
    assert (project.show("value.txt"), project.show("held/test")) == ("good", "secret")


def test_a_stash_outlives_the_workspace_and_garbage_collection(project):
    project.script("builder", f"echo idea > idea.txt; git stash -qu; {FIX}", "true")
    project.run()
    project.cli("clean")
    project.git("gc", "--quiet", "--prune=now")
    assert pinned(project, "idea.txt") == {"idea"}


def test_an_ignored_source_file_is_told_and_lands_once_it_is_forced(make_project):
    project = make_project(IGNORING)
    project.script("builder", SWALLOWED, "git add -f web/src/lib/utils.js")
    approved(project.run())
    assert "web/src/lib/utils.js" in project.prompt("builder", 2)
    assert project.show("web/src/lib/utils.js") == "export {}"


def test_an_ignored_source_file_follows_its_run_and_no_other(make_project):
    project = make_project(IGNORING)
    project.script("builder", SWALLOWED, "true", f"{FIX}; ls web/src > seen.txt", "git add -f web/src/lib/utils.js")
    run = project.run()
    assert asked(run) == "gate" and "web/src/lib/utils.js" not in project.files("gatewright/fix")
    project.run(name="other")
    assert project.show("seen.txt", "gatewright/other") == "a.js"
    project.cli("clean")
    project.git("gc", "--quiet", "--prune=now")
    run.reject("Add the file")
    run.drive()
    approved(run)
    assert project.show("web/src/lib/utils.js") == "export {}"


def test_the_ignored_files_of_parallel_writers_are_joined(make_project):
    project = make_project(IGNORING)
    for name in ("left", "right"):
        project.script(name, f"mkdir -p web/src/lib; echo {name} > web/src/lib/{name}.js; touch {name}.txt")
    project.script("last", f"{FIX}; git add -f web/src/lib")
    nodes = [builder("left"), builder("right"), merge(), builder("last")]
    project.run(graph=project.graph(graph(nodes, ["left join", "right join", "join last", "last done"])), land=True)
    assert [project.show(f"web/src/lib/{name}.js") for name in ("left", "right")] == ["left", "right"]


def test_a_person_finds_the_ignored_file_and_can_add_it(make_project):
    project = make_project(IGNORING)
    project.script("builder", SWALLOWED, "true")
    run = project.run()
    git(run.edit(), "add", "-f", "web/src/lib/utils.js")
    assert run.finish_edit()
    run.drive()
    approved(run)
    assert project.show("web/src/lib/utils.js") == "export {}"


def test_pipes_and_setups_files_are_named_and_the_run_goes_on(project):
    project.configure('setup = "echo 1 > uv.lock; echo 1 > settings.py"')
    project.script("builder", f"{FIX}; echo 2 > settings.py; mkdir sub; mkfifo sub/.gitignore .gitattributes")
    project.test("mkfifo .gitignore .gitattributes; grep -qx good value.txt")
    approved(project.run())
    assert (project.files(), project.show("value.txt")) == ({"value.txt"}, "good")
    log = project.cli("log", "fix").stdout
    assert all(name in log for name in (".gitattributes", "settings.py", "sub/.gitignore", "uv.lock"))
