"""This module runs the repository's commit hooks as `git commit` would, with the change staged on the target."""

from msgspec.structs import replace

from gatewright.engine import candidates, fresh_clone, obstacles, step
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Checked
from gatewright.isolation import home
from gatewright.process.run import Exit
from gatewright.repo import disk
from gatewright.repo.hooks import Hook, install_hooks
from gatewright.repo.lender import Branches
from gatewright.repo.objects import tree_entries
from gatewright.repo.rebase import rebase
from gatewright.repo.workspace import Workspace

MESSAGE_FILE = ".git/COMMIT_EDITMSG"
ARGUMENTS = {"pre-commit": [], "prepare-commit-msg": [MESSAGE_FILE, "message"], "commit-msg": [MESSAGE_FILE]}
VARIABLES = {"GIT_EDITOR": ":", "GIT_INDEX_FILE": ".git/index"}  # as git sets them
LONGEST_MESSAGE = 4 * 2**20


def run(context: StepContext, workspace: Workspace, commit: str) -> Checked:
    repo, base, branches = context.store.repo, context.candidate.base, _branches(context)
    if commit != base and _must_install_hooks(context, workspace):
        run(context, workspace, base)
    parent, proposals = (base, [candidates.message_for_hooks(context)]) if commit == base else _last_commit(context)
    if failure := fresh_clone.ready(context, workspace, commit, parent, branches):
        return obstacles.setup_failure(context, workspace, failure)
    hooks, restored = install_hooks(repo, base, commit, workspace.path)

    on_files = _run_each(context, workspace, [hook for hook in hooks if not ARGUMENTS[hook.name]])
    on_message: dict[str, Exit] = {}
    for proposal in proposals:
        disk.remove_within(workspace.path, MESSAGE_FILE)
        (workspace.path / MESSAGE_FILE).write_text(proposal, encoding="utf-8")
        on_message = _run_each(context, workspace, [hook for hook in hooks if ARGUMENTS[hook.name]])
        if all(ended.code == 0 for ended in on_message.values()):
            break
    endings = on_files | on_message
    if all(ended.ending == "exited" for ended in endings.values()):
        fresh_clone.share_downloads(context, workspace, commit)
    refusals = {name: ended for name, ended in endings.items() if ended.code != 0}

    edited = candidates.save_edits(context, workspace, commit, endings.values(), apart_from=restored, with_staged=True)
    if not refusals:
        return Checked(True, 0, "", fresh=True, edits=edited, message=_message(context, workspace) or None)
    first = next(iter(refusals))
    output = "\n".join(
        ended.output if name == first else f"The {name} hook refused it too:\n{ended.output}"
        for name, ended in refusals.items()
    )
    found = tuple(each for ended in refusals.values() for each in obstacles.find(context, workspace, ended))
    if "pre-commit" in refusals:  # what a message hook says of the branch, a new message can mend
        found += obstacles.of_the_branch(branches.current, refusals["pre-commit"])
    return Checked(False, refusals[first].code, output, fresh=True, edits=edited, obstacles=found, refused_by=first)


def _must_install_hooks(context: StepContext, workspace: Workspace) -> bool:
    """Return whether pre-commit's hooks must first be installed on the base.

    pre-commit installs its hooks when it first runs, and only what is installed for the base is kept.
    """
    entry = tree_entries(context.store.repo.git, context.candidate.base).get(".pre-commit-config.yaml")
    return entry is not None and fresh_clone.may_share(context) and home.is_first(workspace, entry.id)


def _branches(context: StepContext) -> Branches:
    """Return the workspace's branches.

    HEAD is on the branch that the commit is made for. For a pull request that is the run's own.
    """
    branches = context.branches(context.candidate.base)
    member = context.spec.member
    if context.spec.upstream or (member and member.by_pull_request):
        return branches
    return replace(branches, current=branches.target)


def _last_commit(context: StepContext) -> tuple[str, list[str]]:
    """Return the parent of the last commit that would land, and the messages to try for that commit.

    A program lands a commit for each task, so its hooks are never shown all of its change at once.
    """
    repo, candidate, message = context.store.repo, context.candidate, candidates.message_for_hooks(context)
    if not context.series:
        return candidate.base, [message]
    start = f"{context.series[0]}^"

    def on_the_base(commit: str) -> str:
        return rebase(repo, repo.resolved(start), repo.resolved(commit), candidate.base).tree

    last = context.series[-1]
    if (tree := on_the_base(last)) == candidate.tree:  # the hooks passed this commit's message in the queue
        return repo.commit(on_the_base(f"{last}^"), [candidate.base], "The earlier tasks"), []
    # The work has been amended. No builder is there to propose another message, so it may borrow a task's subject.
    borrowed = candidates.with_trailer(f"{repo.subjects(last, 1)[0]}\n\n{message}", context.spec.name)
    return repo.commit(tree, [candidate.base], "The tasks"), [message, borrowed]


def _run_each(context: StepContext, workspace: Workspace, hooks: list[Hook]) -> dict[str, Exit]:
    endings = {}
    for hook in hooks:
        context.action = f"{hook.name} hook"
        # Through the shell, which like git runs a script that has no #! line.
        command = ["/bin/sh", "-c", '"$0" "$@"', str(hook.path), *ARGUMENTS[hook.name]]
        endings[hook.name] = step.run_command_as_check(
            context, workspace, command, hook.path, lambda env: {**env, **VARIABLES}
        )
    return endings


def _message(context: StepContext, workspace: Workspace) -> str:
    """Read the message back, unless a link or a pipe has been put in its place."""
    file = workspace.path / MESSAGE_FILE
    if not disk.is_file(workspace.path, MESSAGE_FILE) or file.is_symlink() or not file.is_file():
        return ""
    with file.open(encoding="utf-8", errors="replace") as text:
        return context.scrubber.mask(text.read(LONGEST_MESSAGE))
