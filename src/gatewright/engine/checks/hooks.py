"""Runs the repository's commit hooks as `git commit` would: on the target's branch, with the change staged."""

from msgspec.structs import replace

from gatewright.agents.process import Exit
from gatewright.core.jobs import Checked
from gatewright.engine import commit_messages, preparation
from gatewright.engine.checks import edits, obstacles, readying
from gatewright.engine.order import Order
from gatewright.repo import disk
from gatewright.repo.branches import Branches
from gatewright.repo.hooks import Hook, commit_hooks
from gatewright.repo.workspace import Workspace

MESSAGE_FILE = ".git/COMMIT_EDITMSG"
ARGUMENTS = {"pre-commit": [], "prepare-commit-msg": [MESSAGE_FILE, "message"], "commit-msg": [MESSAGE_FILE]}
VARIABLES = {"GIT_EDITOR": ":", "GIT_INDEX_FILE": ".git/index"}  # as git sets them
LONGEST_MESSAGE = 4 * 2**20


def run(order: Order, workspace: Workspace, commit: str) -> Checked:
    repo, base, branches = order.site.repo, order.candidate.base, _branches(order)
    if failure := readying.ready(order, workspace, commit, base, branches):
        return obstacles.setup_failure(order, workspace, failure)
    hooks = commit_hooks(repo, base, workspace)
    on_files = [hook for hook in hooks if not ARGUMENTS[hook.name]]
    on_message = [hook for hook in hooks if ARGUMENTS[hook.name]]

    refusals = _refusals(order, workspace, on_files)
    for proposal in _proposals(order):
        disk.remove_within(workspace.path, MESSAGE_FILE)
        (workspace.path / MESSAGE_FILE).write_text(proposal, encoding="utf-8")
        if not (of_message := _refusals(order, workspace, on_message)):
            break
    refusals |= of_message

    edited = edits.save(order, workspace, commit)
    if not refusals:
        return Checked(True, 0, "", fresh=True, edits=edited, message=_message(order, workspace) or proposal)
    first = next(iter(refusals))
    output = "\n".join(
        ended.output if name == first else f"The {name} hook refused it too:\n{ended.output}"
        for name, ended in refusals.items()
    )
    found = tuple(each for ended in refusals.values() for each in obstacles.find(order, workspace, ended, branches))
    return Checked(False, refusals[first].code, output, fresh=True, edits=edited, obstacles=found, refused_by=first)


def _branches(order: Order) -> Branches:
    """HEAD is on the branch that the commit is made for. For a pull request that is the run's own."""
    branches = order.branches(order.candidate.base)
    member = order.spec.member
    if order.spec.upstream or (member and member.by_pull_request):
        return branches
    return replace(branches, current=branches.target)


def _proposals(order: Order) -> list[str]:
    message = commit_messages.proposed(order)
    if not order.series:
        return [message]
    # A program has no builder to propose another message, so it borrows a subject that the hooks have passed.
    (subject,) = order.site.repo.subjects(order.series[-1], 1)
    return [message, commit_messages.with_trailer(f"{subject}\n\n{message}", order.spec.name)]


def _refusals(order: Order, workspace: Workspace, hooks: list[Hook]) -> dict[str, Exit]:
    """Run each hook, and return how those ended that refused."""
    refusals = {}
    for hook in hooks:
        order.action = f"{hook.name} hook"
        # Through the shell, which like git runs a script that has no #! line.
        command = ["/bin/sh", "-c", '"$0" "$@"', str(hook.path), *ARGUMENTS[hook.name]]
        ended = preparation.run_check(order, workspace, command, hook.path, **VARIABLES)
        if ended.code != 0:
            refusals[hook.name] = ended
    return refusals


def _message(order: Order, workspace: Workspace) -> str:
    """Read the message back, unless a link or a pipe has been put in its place."""
    file = workspace.path / MESSAGE_FILE
    if not disk.is_file(workspace.path, MESSAGE_FILE) or file.is_symlink() or not file.is_file():
        return ""
    with file.open(encoding="utf-8", errors="replace") as text:
        return order.scrubber.mask(text.read(LONGEST_MESSAGE))
