"""Receipts, as git notes under their own ref, and the commits that they are about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from gatewright.locks import wait_for_lock
from gatewright.repo.repository import Repository

REF = "refs/notes/gatewright"


@dataclass(frozen=True)
class Commit:
    id: str
    tree: str
    parents: list[str]
    message: str


def write_note(repo: Repository, commit: str, text: bytes) -> None:
    # `git notes` does not check that the ref is where it found it, so two landings at once would lose a note.
    with wait_for_lock(repo.state_dir / "locks" / ".notes") as lock:
        (repo.common_dir / f"{REF}.lock").unlink(missing_ok=True)  # left by a predecessor that was killed
        git = repo.git.with_config("user.useConfigOnly=true")
        replace(git, locks=(lock.fileno(),)).run(
            "notes", "--ref", REF, "add", "--force", "--file=-", commit, stdin=text
        )


def read_note(repo: Repository, commit: str) -> bytes | None:
    done = repo.git.run("notes", "--ref", REF, "show", commit, ok=(0, 1))
    return None if done.returncode else done.stdout


def find_commit(repo: Repository, revision: str) -> Commit | None:
    commit = repo.git.text("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}", ok=(0, 1))
    if not commit:
        return None
    # The object itself, since a shallow clone hides the parents of its oldest commits.
    headers, _, message = repo.git.text("cat-file", "commit", commit).partition("\n\n")
    fields = [line.partition(" ")[::2] for line in headers.split("\n")]
    return Commit(commit, dict(fields)["tree"], [value for key, value in fields if key == "parent"], message)


def line_of_descent(repo: Repository, tip: str, base: str) -> Iterator[Commit]:
    """By first parents, newest first and without the base. It ends early where the repository's history does."""
    while tip != base and (commit := find_commit(repo, tip)):
        yield commit
        tip = commit.parents[0] if commit.parents else base


def mentioning(repo: Repository, text: str) -> Iterator[Commit]:
    """The commits whose message has this text, newest first: those behind HEAD, and then those on any branch."""
    for starts in (["HEAD"], ["--branches", "--remotes"]):
        found = repo.git.text("rev-list", "--fixed-strings", f"--grep={text}", *starts, "--", ok=(0, 128)).split()
        yield from filter(None, (find_commit(repo, each) for each in found))
