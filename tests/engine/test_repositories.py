"""Ordinary repositories, in all their variety."""

import os
import re
import subprocess
import sys
import sysconfig

import pytest

import gatewright
from tests.support.git import commit, git, make_repo, write
from tests.support.project import FIX, approved, asked


def test_from_a_subdirectory(make_project):
    project = make_project({"deep/down/file": ""})
    project.cli("run", "goal", "--name", "fix", cwd=project.root / "deep/down", code=3)
    project.cli("approve", "fix", cwd=project.root / "deep")
    assert (project.root / "value.txt").read_text() == "good\n"


def test_from_a_linked_worktree(project, tmp_path):
    linked = tmp_path / "linked"
    project.git("worktree", "add", "--quiet", "-b", "feature", linked)
    project.run(cwd=linked)
    approved(gatewright.get("fix", cwd=project.root))
    assert project.untouched and project.show("value.txt", "feature") == "good"
    assert ((linked / "value.txt").read_text(), git(linked, "status", "--porcelain")) == ("good\n", "")


def test_a_dirty_checkout_is_left_out_and_left_alone(make_project):
    project = make_project({"staged": "", "edited": ""})
    write(project.root, {"staged": "mine", "edited": "mine", "untracked": "mine"})
    project.git("add", "staged")
    before = project.git("status", "--porcelain")
    project.script("builder", f"{FIX}; cat staged edited untracked > seen; :")
    run = project.run()
    assert any("uncommitted" in warning for warning in run.plan().warnings)
    approved(run)
    assert (project.show("seen"), project.git("status", "--porcelain")) == ("", before)
    assert {(project.root / name).read_text() for name in ("staged", "edited", "untracked")} == {"mine"}


def test_a_shallow_clone(project, tmp_path):
    commit(project.root, {"later": ""})
    git(tmp_path, "clone", "--quiet", "--depth=1", project.root.as_uri(), "shallow")
    project.root = tmp_path / "shallow"
    run = project.run()
    commit(project.root, {"meanwhile": ""})
    approved(run)
    assert project.files() == {"value.txt", "later", "meanwhile"} and project.show("value.txt") == "good"


def test_submodules(project, tmp_path):
    library = make_repo(tmp_path / "library", {"lib.txt": "library\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library, "vendor/lib")
    project.git("commit", "--quiet", "-m", "Add a submodule")
    project.test("grep -qx library vendor/lib/lib.txt && grep -qx good value.txt")
    project.script("builder", f"{FIX}; echo edited > vendor/lib/lib.txt")
    run = project.run()
    kept = re.search(r"vendor/lib is not in the change. It is kept as (\w+)", "".join(each.text for each in run.log()))
    assert project.show("vendor/lib/lib.txt", kept[1]) == "edited"
    approved(run)
    assert project.git("diff", "--name-only", "main~", "main") == "value.txt"


def test_sha256(make_project):
    project = make_project(init=["--object-format=sha256"])
    assert len(approved(project.run()).landed) == 64
    assert project.show("value.txt") == "good"


def test_spaces_and_accents(make_project, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(tmp_path / "état local"))
    project = make_project({"mes données/été 1.txt": "a\n"}, name="dépôt d'essai")
    project.script("builder", f"{FIX}; mv 'mes données/été 1.txt' 'mes données/naïve [2].txt'")
    run = project.run("Réparer l'été", name=None)
    assert run.name == "reparer-l-ete"
    assert "mes données/naïve [2].txt" in project.cli("status", run.name).stdout
    approved(run)
    assert project.files() == {"value.txt", "mes données/naïve [2].txt"}
    assert project.git("log", "-1", "--format=%s") == "Réparer l'été"


def test_symlinks_modes_line_endings_and_binary_files(make_project):
    project = make_project({"dos.txt": b"one\r\n", "tool": "", "image.bin": b"\0\1"})
    edits = r"ln -s value.txt link; chmod +x tool; printf 'two\r\n' >> dos.txt; printf '\377\0' >> image.bin"
    project.script("builder", f"{FIX}; {edits}")
    project.test("test -L link && test -x tool")
    approved(project.run())
    root = project.root
    assert (str((root / "link").readlink()), os.access(root / "tool", os.X_OK)) == ("value.txt", True)
    assert ((root / "dos.txt").read_bytes(), (root / "image.bin").read_bytes()) == (b"one\r\ntwo\r\n", b"\0\1\xff\0")
    assert project.git("status", "--porcelain") == ""


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_a_file_name_that_is_not_utf8(project):
    project.script("builder", f"{FIX}; touch \"$(printf 'caf\\351')\"")
    run = project.run(allow=["value.txt"], limits={"rounds": 1})
    assert "caf\\xe9" in project.cli("status", "fix").stdout
    run.answer("allow")
    run.drive()
    approved(run)
    assert b"caf\xe9" in os.listdir(bytes(project.root))  # noqa: PTH208


def test_an_env_file_reaches_the_tests_and_never_lands(project):
    project.configure('copy = [".env"]')
    write(project.root, {".env": "TOKEN=local\n"})
    project.test('. ./.env; test "$TOKEN" = local')
    project.script("builder", f"{FIX}; echo TOKEN=changed > .env; git add -f .env")
    approved(project.run())
    assert project.files() == {"value.txt"}
    assert (project.root / ".env").read_text() == "TOKEN=local\n"


@pytest.mark.parametrize("base_is_red", [True, False])
def test_old_failures_are_not_blamed_on_the_change(project, base_is_red):
    project.test(
        'cat value.txt >> "$STAGE/tested"; grep -qx ' + ("good" if base_is_red else "-e good -e bad") + " value.txt"
    )
    project.script("builder", "echo one > value.txt", "echo two > value.txt", FIX)
    run = project.run()
    assert ("also fails on the base" in project.prompt("builder", 2)) == base_is_red
    assert (project.stage / "tested").read_text().split() == ["bad", "one", "two", "good"]
    assert run.status().checks[0].fails_on_base == base_is_red
    assert approved(run).spent.dispatches == 7


@pytest.mark.parametrize("where", ["repo/.venv", "elsewhere"])
def test_an_active_editable_virtualenv_does_not_turn_broken_work_green(make_project, tmp_path, monkeypatch, where):
    project = make_project({"src/shop/__init__.py": "PRICE = 1\n", ".gitignore": ".venv\n"})
    venv = tmp_path / where
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    write(venv / sysconfig.get_path("purelib", "venv", {"base": venv}), {"shop.pth": f"{project.root}/src\n"})
    monkeypatch.setenv("VIRTUAL_ENV", str(venv))
    monkeypatch.setenv("PATH", f"{venv}/bin:{os.environ['PATH']}")
    test = f"{venv}/bin/python -c 'import shop; assert shop.PRICE > 0'"
    subprocess.run(test, shell=True, check=True)
    project.script("builder", "echo PRICE = 0 > src/shop/__init__.py", "echo PRICE = 2 > src/shop/__init__.py")
    run = project.run(test=test)
    assert any("editable install" in warning for warning in run.plan().warnings)
    assert "AssertionError" in project.prompt("builder", 2)
    approved(run)
    assert project.show("src/shop/__init__.py") == "PRICE = 2"


def test_setup_runs_for_each_check_and_for_an_agent_only_when_a_manifest_changes(make_project):
    project = make_project({"requirements.txt": "one\n"})
    project.configure(
        f"setup = \"cp requirements.txt installed; echo $GATEWRIGHT_NODE-$(cat installed) >> '{project.stage}/setups'\""
    )
    project.test("cmp installed requirements.txt && grep -qx good value.txt")
    project.script("builder", "echo no > value.txt", f"{FIX}; echo two > requirements.txt")
    approved(project.run())
    assert (project.stage / "setups").read_text().split() == [
        "builder-one",  # the builder's own, and that of the base beside it
        "builder-one",
        "tests-one",
        "tests-two",
        "critic-two",
    ]
    assert project.files() == {"value.txt", "requirements.txt"}


def test_a_failing_setup_is_a_question_and_costs_nothing(project):
    project.configure(f"setup = \"cat '{project.stage}/network'\"")
    run = project.run()
    assert asked(run) == "environment" and "`setup` failed" in run.status().questions[0].message
    assert (project.calls, run.status().spent.dispatches, run.status().spent.usd) == ([], 0, 0)
    write(project.stage, {"network": "up"})
    run.resume()
    run.drive()
    assert asked(run) == "gate"


def test_a_change_that_breaks_setup_goes_back_to_its_builder(make_project):
    project = make_project({"requirements.txt": "sound\n"})
    project.configure('setup = "grep sound requirements.txt"')
    project.script("builder", f"{FIX}; echo typo > requirements.txt", "echo sound again > requirements.txt")
    assert asked(project.run()) == "gate"
    assert "`setup` fails in a fresh copy" in project.prompt("builder", 2)


def test_a_lock_file_that_setup_rewrites_is_no_part_of_the_change(make_project):
    project = make_project({"package-lock.json": "{}\n"})
    project.configure('setup = "echo rewritten > package-lock.json"')
    run = project.run(allow=["value.txt"])
    assert (approved(run).landed, project.calls) == (project.tip(), ["builder", "critic"])
    assert project.show("package-lock.json") == "{}"


@pytest.mark.parametrize("folder", ["", "notes/"])
@pytest.mark.parametrize("options", ["goal --attach {}log.txt", "--plan {0}plan.yaml --attach {0}log.txt"])
def test_a_file_that_is_given_to_the_run_is_not_said_to_be_left_out(project, folder, options):
    arguments = options.format(folder).split()
    write(project.root, {name: "- {id: a, goal: Do it}\n" for name in arguments if "." in name})
    assert "uncommitted" not in project.cli("run", *arguments, "--dry-run").stdout
    write(project.root, {f"{folder}other.txt": "mine"})
    assert "uncommitted" in project.cli("run", *arguments, "--dry-run").stdout
