"""What a builder may change."""

import json

import pytest

from tests.support import graphs
from tests.support.git import commit
from tests.support.project import FIX, approved, asked


@pytest.mark.parametrize(
    "path", ["gatewright.toml", ".claude/settings.json", ".mcp.json", "frozen/test.txt", "ci/test.sh", "loop.json"]
)
def test_a_protected_path_goes_back_before_anyone_is_paid_to_look(project, path):
    commit(project.root, {"ci/test.sh": "true", "loop.json": json.dumps(graphs.reviewed())})
    project.configure('protect = ["frozen/"]')
    project.script("builder", f"{FIX}; mkdir -p $(dirname {path}); echo changed > {path}")
    run = project.run(test="sh ci/test.sh", graph="loop.json")
    assert asked(run) == "scope" and path in run.status().questions[0].message
    assert project.calls == ["builder"] * 3 and run.status().round == 1


def test_unprotect_lifts_a_default(project):
    project.configure('unprotect = [".mcp.json"]')
    project.script("builder", f"{FIX}; echo '{{}}' > .mcp.json")
    approved(project.run())
    assert ".mcp.json" in project.files()


def test_a_breach_of_allow_is_mended_by_the_builder(make_project):
    project = make_project({"keep.txt": "keep\n"})
    project.script("builder", f"{FIX}; rm keep.txt", f"git checkout {project.base} -- keep.txt")
    approved(project.run(allow=["value.*"]))
    assert "keep.txt" in project.prompt("builder", 2)
    assert project.git("diff", "--name-only", "main~", "main") == "value.txt"


def test_outside_a_loop_work_goes_back_twice_and_the_person_may_widen_the_scope(project):
    project.script("builder", f'{FIX}; echo "$N" > stray')
    run = project.run(graph=project.graph(graphs.graph([graphs.builder()], ["builder done"])), allow=["value.txt"])
    assert (asked(run), project.calls) == ("scope", ["builder"] * 3)
    assert project.json("answer", "fix", "allow")["state"] == "succeeded"
    assert len(project.calls) == 3


def test_stray_build_output_goes_back_with_its_paths(project):
    project.script("builder", f"{FIX}; mkdir build; head -c 300000 /dev/zero > build/blob", "true")
    approved(project.run(limits={"snapshot_mb": 0.1}))
    assert "too large" in project.prompt("builder", 2) and "build/" in project.prompt("builder", 2)
    assert project.files() == {"value.txt"}


def test_a_gate_points_out_deleted_tests(make_project):
    project = make_project({"tests/test_hard.py": "", "pytest.ini": ""})
    project.script("builder", f"{FIX}; rm tests/test_hard.py; echo skip > pytest.ini")
    assert "deletes more test files than it adds: tests/test_hard.py" in project.cli("run", "goal", code=3).stdout
