import subprocess

from gatewright.repo.hooks import has_commit_hooks, install_hooks
from tests.repo.tools import change, script
from tests.support.git import git, write


def commit_all(root):
    git(root, "add", "--all")
    git(root, "commit", "--no-verify", "-m", "Add hooks")
    return git(root, "rev-parse", "HEAD")


def outputs(repo, base, workspace):
    hooks, _ = install_hooks(repo, base, workspace.commit, workspace.path)
    assert has_commit_hooks(repo, base) == bool(hooks)
    return [subprocess.check_output([hook.path], cwd=workspace.path, text=True).strip() for hook in hooks]


def test_only_executable_commit_hooks_count_and_in_gits_order(root, repo, base, workspace):
    hooks = root / ".git/hooks"
    script(hooks / "pre-push", "")
    write(hooks, {"prepare-commit-msg": "not executable"})
    assert outputs(repo, base, workspace) == []
    for name in ("commit-msg", "pre-commit"):
        script(hooks / name, f"echo {name}")
    assert outputs(repo, base, workspace) == ["pre-commit", "commit-msg"]


def test_a_hooks_path_outside_the_repository(root, repo, base, workspace, home):
    script(home / "hooks/commit-msg", "echo global")
    git(root, "config", "--global", "core.hooksPath", "~/hooks")
    assert outputs(repo, base, workspace) == ["global"]


def test_tracked_hooks_and_their_helpers_are_the_bases(root, repo, workspace):
    git(root, "config", "core.hooksPath", ".githooks")
    script(root / ".githooks/pre-commit", '"$(dirname "$0")/../tools/lint"')
    script(root / "tools/lint", "echo base")
    base = commit_all(root)
    for name in (".githooks/pre-commit", ".githooks/commit-msg", "tools/lint"):
        script(root / name, "echo candidate")
    workspace.reset(commit_all(root), head=base)
    assert outputs(repo, base, workspace) == ["base"]


def test_ignored_stubs_run_the_bases_scripts(root, repo, workspace):
    git(root, "config", "core.hooksPath", ".husky/_")
    write(root, {".husky/_/.gitignore": "*", ".husky/_/h": 'sh "$(dirname "$0")/../$(basename "$0")"'})
    write(root, {".husky/pre-commit": "echo base"})
    script(root / ".husky/_/pre-commit", '. "$(dirname "$0")/h"')
    base = commit_all(root)
    write(root, {".husky/pre-commit": "echo uncommitted"})
    workspace.reset(change(repo, base, {".husky/pre-commit": "echo candidate"}), head=base)
    assert outputs(repo, base, workspace) == outputs(repo, base, workspace) == ["base"]


def test_a_link_to_a_tracked_script_keeps_its_name(root, repo, workspace):
    script(root / "tools/hook", 'echo base "$(basename "$0")"')
    base = commit_all(root)
    (root / ".git/hooks").mkdir()
    (root / ".git/hooks/pre-commit").symlink_to("../../tools/hook")
    script(root / "tools/hook", "echo uncommitted")
    workspace.reset(change(repo, base, {"tools/hook": "echo candidate"}), head=base)
    assert outputs(repo, base, workspace) == ["base pre-commit"]
