"""Agents share what `setup` installs. A script stands in for the installer; tests/installs has the real ones."""

import json
from types import SimpleNamespace

import pytest

from gatewright.engine import warm_workspace
from gatewright.engine.step import SetupFailed, Stopped
from gatewright.harnesses.sandboxing import critics_path
from gatewright.locks import try_lock
from gatewright.repo.pool import pools_home
from tests.support.git import commit, write
from tests.support.project import FIX, approved
from tests.support.readying import Agents, megabytes

pytestmark = pytest.mark.sandbox

# It installs only what is missing, as real installers do.
INSTALL = """
echo run >> "$STAGE/setups"
[ ! -e refuse ] || exit 7
cd web
if [ ! -e node_modules/six ]; then
  echo install >> "$STAGE/setups"
  mkdir -p node_modules/six node_modules/.bin ~/.cache/pip
  head -c "$(cat ../size)" /dev/zero > node_modules/six/big
  cp node_modules/six/big ~/.cache/pip/download
  echo original | tee node_modules/six/index.js ~/.cache/pip/index > ../generated.log
  printf '#!/bin/sh\\necho %s' "$PWD" > node_modules/.bin/where && chmod +x node_modules/.bin/where
  ln -s "$PWD/source.js" node_modules/link.js && ln source.js node_modules/six/hard.js
  ln -s ../six/index.js node_modules/.bin/git
elif [ -e ../refuse-shared ]; then exit 8; fi
cp package.json node_modules/installed.json
"""
READ = "cat web/node_modules/six/index.js ~/.cache/pip/index web/node_modules/six/hard.js"
TAMPER = "for f in web/node_modules/six/index.js ~/.cache/pip/index web/source.js; do echo tampered 1<> $f; done"
ORIGINAL, TAMPERED = "original\noriginal\noriginal", "tampered\ntampered\noriginal"
LAYERS = "*/apart/layers/*/"


@pytest.fixture
def project(make_project, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWRIGHT_HOME", str(tmp_path / "a, b"))
    files = {"web/package.json": "{}", "web/source.js": "original\n", "size": "12000000", ".gitignore": "*.log\n"}
    project = make_project(files)
    write(project.stage, {"install": project.verbs + INSTALL})
    setup = json.dumps(f"sh {project.stage}/install")
    settings = project.toml(f'sandbox = "required"\nwritable = ["{project.stage}"]\nsetup = {setup}')
    commit(project.root, {"gatewright.toml": settings})
    return project


@pytest.fixture
def agents(project):
    with Agents(project.root) as made:
        yield made


def setups(project):
    return (project.stage / "setups").read_text().split()


def test_workspaces_that_start_at_once_install_once_and_each_gets_its_own_paths(project, agents):
    workspaces = agents.at_once(["writer"] * 3 + ["critic"])

    assert setups(project) == ["run", "install", "run", "run", "run"]
    assert megabytes(pools_home()) < 30
    for each in workspaces:
        found = agents.printed(each, "web/node_modules/.bin/where && readlink web/node_modules/link.js")
        assert found.splitlines() == [f"{each.path}/web", f"{each.path}/web/source.js"]
        assert agents.printed(each, f"cat generated.log && {READ}") == f"original\n{ORIGINAL}"
        assert each.changed() == []


def test_what_one_agent_writes_no_other_step_reads(project, agents):
    first, second = agents.ready(), agents.ready()
    for each in (first, second):
        agents.printed(each, f"{TAMPER} && mkdir web/node_modules/.cache && rm web/node_modules/six/big")
        agents.prepare(each)
        assert agents.printed(each, READ) == TAMPERED

    intact = f"test -e web/node_modules/six/big -a ! -e web/node_modules/.cache && {READ}"
    assert agents.printed(agents.ready("critic"), intact) == ORIGINAL
    assert agents.checks.printed(project.tip(), f"{intact} && {TAMPER}") == ORIGINAL
    assert agents.printed(agents.ready(), intact) == ORIGINAL


def test_a_layer_has_nothing_of_its_workspaces_last_agent_or_of_the_candidate(project, agents):
    first = agents.ready()
    agents.printed(first, f"{TAMPER} && touch planted.log ~/.cache/planted")
    base = commit(project.root, {"web/package.json": '{"name": "second"}'})
    agents.prepare(first, commit(project.root, {"web/source.js": "changed\n"}), base=base)

    assert agents.printed(first, "cat web/source.js") == "changed"
    second = agents.ready("critic", base)
    assert agents.printed(second, f"test ! -e planted.log -a ! -e ~/.cache/planted && {READ}") == ORIGINAL


def test_a_changed_manifest_is_installed_on_top_of_the_base(project, agents):
    first, base = agents.ready(), project.tip()
    second = agents.ready("critic", commit(project.root, {"web/package.json": "[]"}), base=base)

    assert [agents.printed(each, "cat web/node_modules/installed.json") for each in (first, second)] == ["{}", "[]"]
    assert setups(project).count("install") == 1


def test_layers_share_equal_files_and_go_with_their_last_workspace(project, agents):
    first, second = agents.ready(), agents.ready()
    commit(project.root, {"web/package.json": "[]"})
    agents.prepare(first)
    assert len([*pools_home().glob(LAYERS)]) == 2 and megabytes(pools_home()) < 30

    agents.prepare(second)
    assert len([*pools_home().glob(LAYERS)]) == 1 and agents.printed(second, READ) == ORIGINAL

    agents.close()
    with agents.checks.store.pools.acquire("check"):
        project.cli("clean")
        assert megabytes(pools_home()) < 1


@pytest.mark.parametrize("command", ["rm -r web/node_modules", "rm -r web && git checkout web", "mv web elsewhere"])
def test_deleted_packages_come_back_and_are_no_part_of_the_change(project, agents, command):
    workspace = agents.ready()
    agents.printed(workspace, command)
    assert workspace.snapshot(base=project.tip(), limit_bytes=2**20).left_out == ()

    agents.prepare(workspace)

    assert agents.printed(workspace, READ) == ORIGINAL and setups(project).count("install") == 1


@pytest.mark.parametrize("change", [{"refuse-shared": ""}, {"web/node_modules/tracked.js": ""}])
def test_a_candidate_that_does_not_work_on_the_layer_gets_packages_of_its_own(project, agents, change):
    agents.ready()
    base = project.tip()
    workspace = agents.ready("critic", commit(project.root, change), base=base)

    assert (workspace.path / "web/node_modules/six/big").exists()
    assert workspace.prepared and workspace.changed() == []


def test_a_person_gets_packages_that_are_there_outside_the_sandbox(project):
    project.script("builder", f"{TAMPER}; git checkout web; {FIX}")
    project.script("critic", f'[ "$({READ})" = "{ORIGINAL}" ] && verdict pass')
    project.test(f'[ "$({READ})" = "{ORIGINAL}" ] && grep -qx good value.txt')
    run = project.run()

    assert (run.edit() / "web/node_modules/six/big").stat().st_size == 12_000_000
    run.discard_edit()
    assert approved(run).landed == project.tip()


@pytest.mark.parametrize("reason", ["small", "no overlays"])
def test_each_workspace_installs_for_itself_where_nothing_is_shared(project, agents, monkeypatch, reason):
    if reason == "small":
        commit(project.root, {"size": "1"})
    else:
        monkeypatch.setattr(warm_workspace, "can_mount_overlays", lambda *_: False)

    for each in agents.at_once(["writer", "critic"]):
        assert agents.printed(each, READ) == ORIGINAL and not (each.folder / "overlays").exists()
    assert sorted(setups(project)) == ["install", "install", "run", "run"]


def test_a_setup_that_fails_on_the_base_runs_once(project, agents):
    commit(project.root, {"refuse": ""})
    with pytest.raises(SetupFailed, match="exit 7"):
        agents.ready()
    assert setups(project) == ["run"]


def test_a_layer_that_is_incomplete_is_made_again(project, agents):
    workspace = agents.ready()
    (layer,) = pools_home().glob(LAYERS)
    (layer / "record").unlink()
    (layer / "files/web/node_modules/six/index.js").unlink()

    agents.prepare(workspace)

    assert agents.printed(workspace, READ) == ORIGINAL


def test_a_step_that_waits_for_a_layer_can_be_stopped(agents):
    agents.ready()
    (layer,) = pools_home().glob(LAYERS)
    agents.checks.context.stop.set()
    with try_lock(layer.with_suffix(".lock")), pytest.raises(Stopped):
        agents.ready()


def test_agents_from_which_other_files_are_hidden_share_nothing(project, agents):
    agents.ready()
    agents.ready(hidden=["/nowhere/held-out"])
    assert setups(project).count("install") == 2


def test_a_builder_from_which_files_are_hidden_works_on_a_layer(project):
    settings = (project.root / "gatewright.toml").read_text()
    commit(project.root, {"gatewright.toml": f'hidden = ["held-out.txt"]\n{settings}', "held-out.txt": "answer"})
    project.script("builder", f'[ ! -e held-out.txt -a "$({READ})" = "{ORIGINAL}" ] && {FIX}')

    assert approved(project.run()).landed == project.tip()
    assert len([*pools_home().glob(LAYERS)]) == 2  # the critic sees the file


def test_a_shared_program_cannot_stand_in_for_a_critics_git(agents, tmp_path):
    workspace = agents.ready("critic")
    path, shared = f"{workspace.path}/web/node_modules/.bin:/usr/bin", workspace.folder / "layer/files"
    casting = SimpleNamespace(capabilities={"run-commands"})

    assert critics_path(casting, path, workspace.path, tmp_path / "first", shared) == f"{tmp_path}/first:{path}"
    assert [each.name for each in (tmp_path / "first").iterdir()] == ["git"]
