"""The branches of a workspace's `.git`.

A project's tools expect those of a clone: `git diff main...HEAD`, `nx affected` and `diff-cover` all measure a change
against the target or its upstream. In a workspace both are at the base, however far the user's own have moved since.
"""

from collections.abc import Mapping

from msgspec import Struct

HEADS = "refs/heads/"
REMOTES = "refs/remotes/"
USUAL_DEFAULTS = ("main", "master")


class Branches(Struct, frozen=True):
    current: str
    target: str
    base: str  # a commit


def refs_for(branches: Branches, head: str, config: Mapping[str, str], users: Mapping[str, str]) -> dict[str, str]:
    """Return the commit of each ref. `users` holds the user's own refs, of which the local branches mostly stay out."""
    refs = {ref: commit for ref, commit in users.items() if _is_shared(ref)}
    # Work on a feature branch is often compared with the default branch.
    for name in USUAL_DEFAULTS:
        if commit := users.get(HEADS + name):
            refs[HEADS + name] = commit
            refs.setdefault(f"{REMOTES}origin/{name}", commit)
    remote, upstream = _upstream(branches.target, config)
    for ref in (HEADS + branches.target, f"{REMOTES}origin/{branches.target}", f"{REMOTES}{remote}/{upstream}"):
        refs[ref] = branches.base
    refs[HEADS + branches.current] = head
    return refs


def default_branch(branches: Branches, refs: Mapping[str, str]) -> str:
    """Return the ref that `origin/HEAD` stands for."""
    candidates = (f"{REMOTES}origin/{name}" for name in (*USUAL_DEFAULTS, branches.target))
    return next(ref for ref in candidates if ref in refs)


def remote_settings(branches: Branches, config: Mapping[str, str]) -> dict[str, str]:
    """Return settings under which `@{upstream}` and `git fetch origin main` work, and no push does."""
    remote, upstream = _upstream(branches.target, config)
    settings = {}
    for name in dict.fromkeys(["origin", remote]):
        settings[f"remote.{name}.url"] = "."
        settings[f"remote.{name}.pushurl"] = "/dev/null/a-workspace-cannot-push"
        settings[f"remote.{name}.fetch"] = f"+{HEADS}*:{REMOTES}{name}/*"
    for name in (branches.current, branches.target):
        settings[f"branch.{name}.remote"] = remote
        settings[f"branch.{name}.merge"] = HEADS + upstream
    return settings


def _upstream(branch: str, config: Mapping[str, str]) -> tuple[str, str]:
    """Return the remote and the branch that this one tracks, or those that it would track in a clone."""
    remote = config.get(f"branch.{branch}.remote", "")
    if f"remote.{remote}.url" not in config:
        return "origin", branch
    return remote, config.get(f"branch.{branch}.merge", branch).removeprefix(HEADS)


def _is_shared(ref: str) -> bool:
    if ref.startswith(REMOTES):
        return not ref.endswith("/HEAD")
    return not ref.startswith(HEADS)
