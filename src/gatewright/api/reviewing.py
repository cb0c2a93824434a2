"""A review has the checks and a critic judge a person's own work: a branch, or what is in their checkout."""

import dataclasses
from pathlib import Path

from msgspec.structs import replace

from gatewright.api.run import Run
from gatewright.assembly.engine import FullStarter
from gatewright.assembly.states import open_store
from gatewright.core import evidence
from gatewright.engine.hidden_files import configured_patterns
from gatewright.engine.start import StartOptions
from gatewright.errors import GatewrightError
from gatewright.inputs import copied_files
from gatewright.inputs.config_file import CONFIG_NAME, read_config
from gatewright.isolation.person import require_person
from gatewright.patterns import REVIEW_PATTERN
from gatewright.repo.lender import USUAL_DEFAULTS
from gatewright.repo.repository import Repository, find_commit
from gatewright.repo.working_tree import tree_of_checkout
from gatewright.text import fenced, storable

MOST_COMMITS = 30  # whose messages stand for the goal


def review(
    ref: str | None = None,
    *,
    goal: str | None = None,
    onto: str | None = None,
    name: str | None = None,
    harness: str | None = None,
    test: str | None = None,
    cwd: str | Path = ".",
) -> Run:
    """Record a review of that commit's work, or of the working tree's. Nothing is dispatched until it is driven."""
    store = open_store(Path(cwd))
    require_person(store.repo)
    options = review_options(store.repo, Path(cwd), ref, goal, onto)
    options = dataclasses.replace(options, name=name, harness=harness, test=test and storable(test))
    return Run(store, FullStarter(store).start(options))


def review_options(repo: Repository, cwd: Path, ref: str | None, goal: str | None, onto: str | None) -> StartOptions:
    target = onto or _usual_target(repo)
    commit = ref or _working_tree(repo)
    return StartOptions(
        cwd=cwd,
        goal=storable(goal or _goal_from_commits(repo, ref or "HEAD", target)),
        graph=REVIEW_PATTERN,
        onto=target,
        land=False,
        pr=False,
        from_ref=commit,
        is_review=True,
    )


def _usual_target(repo: Repository) -> str:
    """Return the branch that work is usually merged into. The current one is more likely the work's own."""
    remotes = repo.git.text("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD", ok=(0, 1))
    for name in filter(None, [remotes.removeprefix("refs/remotes/origin/"), *USUAL_DEFAULTS]):
        if repo.tip(name) or repo.git.look_up(f"refs/remotes/origin/{name}"):
            return name
    if current := repo.current_branch():
        return current
    raise GatewrightError("The branch to compare this work with could not be found.", "Name it with --onto BRANCH.")


def _working_tree(repo: Repository) -> str:
    """Return a commit with the checkout's files."""
    head = repo.head()
    if head is None:
        raise GatewrightError(f"{repo.root} has no commits yet.", "Make a first commit, then try again.")
    copied = copied_files.relative_paths(repo.root, read_config(repo.root).copy)
    tree = tree_of_checkout(repo, private=[CONFIG_NAME, *copied])
    return "HEAD" if tree == repo.tree(head) else repo.commit(tree, [head], "The working tree")


def _goal_from_commits(repo: Repository, ref: str, target: str) -> str:
    tips = filter(None, (find_commit(repo, each) for each in (target, f"origin/{target}")))
    start, tip = next(tips, None), find_commit(repo, ref)
    options = ("--no-commit-header", "--no-merges", "--reverse", "--format=%B", f"--max-count={MOST_COMMITS}")
    messages = repo.git.run("rev-list", *options, tip.id, f"^{start.id}", "--").stdout if start and tip else b""
    if not messages.strip():
        return "Review this work. Its author has stated no goal, so take that from the change."
    return f"Review this work. Its goal is what its commits say:\n{fenced(messages.decode(errors='replace').strip())}"


def write_findings(name: str, cwd: str | Path = ".") -> Path:
    """Write all that a review holds against the work to a file for a builder, and return its path."""
    store = open_store(Path(cwd))
    with store.history(name).reading() as state:
        defects = evidence.defects(state, state.candidate)
        if configured_patterns(state.spec.config, store.repo.root):
            defects = [replace(each, text="This is withheld, since it could quote hidden files.") for each in defects]
    file = store.folder(name) / "findings.md"
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"## {each.title}\n{fenced(each.text)}\n\n" for each in defects), encoding="utf-8")
    return file
