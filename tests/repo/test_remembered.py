"""Git's settings and refs are remembered between steps, and never out of date."""

from pathlib import Path

from gatewright.repo.repository import Repository
from tests.support.git import git, make_repo, write


def test_a_change_to_any_file_of_settings_is_seen_at_once(tmp_path):
    repo = Repository.discover(make_repo(tmp_path / "repo", {"a": ""}))
    assert "probe.value" not in repo.settings()
    write(Path.home(), {".config/git/config": "[probe]\nvalue = 1"})
    assert repo.settings()["probe.value"] == "1"
    for value, scope in enumerate(["--global", "--local"], 2):
        git(repo.root, "config", scope, "probe.value", str(value))
        assert repo.settings()["probe.value"] == str(value)

    git(repo.root, "config", "include.path", str(tmp_path / "included"))
    assert repo.settings()["probe.value"] == "3"
    write(tmp_path, {"included": "[probe]\nvalue = 4"})
    assert repo.settings()["probe.value"] == "4"


def test_a_workspace_gets_the_users_refs_as_they_are_now(root, base, workspace):
    def after(*command):
        git(root, *command)
        workspace.reset(base)
        return dict(line.split()[::-1] for line in git(workspace.path, "show-ref").splitlines())

    later = git(root, "commit-tree", "-m", "Later", "HEAD^{tree}")
    assert after("tag", "releases/v1")["refs/tags/releases/v1"] == base
    assert after("tag", "--force", "releases/v1", later)["refs/tags/releases/v1"] == later
    assert after("update-ref", "refs/remotes/origin/a/b", later)["refs/remotes/origin/a/b"] == later
    assert after("pack-refs", "--all")["refs/tags/releases/v1"] == later
    assert "refs/tags/releases/v1" not in after("tag", "--delete", "releases/v1")
    assert after("update-ref", "refs/heads/main", later)["refs/heads/main"] == later
