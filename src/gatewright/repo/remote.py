"""This module makes the only calls to git that leave this machine. They move none of the user's branches."""

import os
import threading
from dataclasses import dataclass, field

from gatewright import deadline
from gatewright.errors import GatewrightError
from gatewright.repo.git import GitError, GitStopped, GitStuck, limit_git
from gatewright.repo.objects import is_ancestor
from gatewright.repo.repository import Repository

LONGEST_SECONDS = 600.0
FETCHED = "refs/gatewright-remotes"  # not refs/remotes, which the user's editor may be fetching into at this moment
PUBLISHED = "refs/gatewright-published"


@dataclass(frozen=True)
class Remote:
    repo: Repository
    name: str
    stop: threading.Event = field(default_factory=threading.Event)

    def addresses(self) -> list[str]:
        """Return the remote's URL as it is written, and as `insteadOf` makes it."""
        written = self.repo.settings().get(f"remote.{self.name}.url", "")
        return [written, self.repo.git.text("remote", "get-url", "--", self.name)]

    def tips(self, pattern: str) -> dict[str, str]:
        """Return the remote's branches that match, as they are now."""
        listing = self.call("ls-remote", "--heads", "--", self.name, f"refs/heads/{pattern}")
        return {ref.removeprefix("refs/heads/"): commit for commit, ref in map(str.split, listing.splitlines())}

    def fetch(self, branch: str) -> str:
        ref = self._ref(branch)
        with deadline.lock_unless_stopped(self.repo.state_dir / "locks" / ".fetch", self.stop):
            (self.repo.common_dir / f"{ref}.lock").unlink(missing_ok=True)  # left by a predecessor that was killed
            self.fetch_refs(f"+refs/heads/{branch}:{ref}")
            return self.repo.git.refs(ref)[ref]

    def fetch_refs(self, *refspecs: str) -> None:
        options = ("--quiet", "--no-tags", "--no-prune", "--no-write-fetch-head", "--no-recurse-submodules")
        self.call("fetch", *options, "--refmap=", "--", self.name, *refspecs)

    def fetched(self, branch: str) -> str | None:
        return self.repo.git.look_up(self._ref(branch))

    def had(self, branch: str, commit: str) -> bool:
        """Return whether the branch contained the commit when it was last fetched."""
        return is_ancestor(self.repo.git, commit, self._ref(branch))

    def push(self, commit: str, branch: str, *, replacing: str | None) -> None:
        """Push the commit. That fails unless the branch is still at `replacing`, or with None, is not there."""
        self.push_ref(commit, f"refs/heads/{branch}", replacing=replacing)

    def push_ref(self, commit: str, ref: str, *, replacing: str | None) -> None:
        options = (
            "--quiet",
            "--no-follow-tags",
            "--recurse-submodules=no",
            f"--force-with-lease={ref}:{replacing or ''}",
        )
        self.call("push", *options, "--", self.name, f"{commit}:{ref}")

    def _ref(self, branch: str) -> str:
        return f"{FETCHED}/{self.name}/{branch}"

    def call(self, *args: str) -> str:
        remedy = f"See that `git {args[0]} {self.name}` works without asking for anything, and try again."
        try:
            # The step's own stop event does not apply, since a stopped agent's edits may still have to be sent.
            with limit_git(LONGEST_SECONDS, self.stop.is_set, stop_at_once=True), self.repo.git.start(*args) as process:
                stdout, stderr = process.communicate()
        except GitStopped:
            raise deadline.Interrupted from None
        except GitStuck:  # Callers try again after a GitError, which would take as long again.
            raise GatewrightError(f"git {args[0]} did not finish in {LONGEST_SECONDS:g} seconds.", remedy) from None
        if process.returncode:
            raise GitError(f"git {args[0]}", stderr, remedy)
        return os.fsdecode(stdout)


def upstream_of(repo: Repository, branch: str) -> tuple[str, str]:
    """Return the remote and the branch that this one tracks, or else its namesake on `origin` or on the only remote."""
    config, remotes = repo.settings(), repo.git.text("remote").split()
    if (remote := config.get(f"branch.{branch}.remote", "")) in remotes:
        return remote, config.get(f"branch.{branch}.merge", branch).removeprefix("refs/heads/")
    if "origin" in remotes or len(remotes) == 1:
        return "origin" if "origin" in remotes else remotes[0], branch
    remedy = f"Push it there first: git push --set-upstream REMOTE {branch}"
    raise GatewrightError(f"The branch {branch} has no upstream, so there is no repository on GitHub to use.", remedy)


def keep_published(repo: Repository, name: str, commit: str) -> None:
    """Keep a pushed commit on a ref, since after a squash or a rebase no branch has the commit that the receipt is
    about.
    """
    repo.git.run("update-ref", f"{PUBLISHED}/{name}/{commit}", commit)


def forget_published(repo: Repository, name: str) -> None:
    for ref in repo.git.refs(f"{PUBLISHED}/{name}/"):
        repo.git.run("update-ref", "-d", ref)
