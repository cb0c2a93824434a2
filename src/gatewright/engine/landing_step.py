"""The two steps of a landing: build the commit on the target's tip, then move the target to it."""

import re
import textwrap
from collections.abc import Iterator
from contextlib import suppress

from gatewright.core import receipt
from gatewright.core.certifying import for_part
from gatewright.core.jobs import Abandoned, Blocked, Candidate, HookRefused, Land, Landed, Rebased, Seal, Sealed
from gatewright.core.receipt import TRAILER, Receipt
from gatewright.engine import preparation, stacking, targets
from gatewright.engine.candidates import printable, record_commit
from gatewright.engine.checks import readying
from gatewright.engine.closings import Closings
from gatewright.engine.order import Order
from gatewright.repo import landing, notes, series
from gatewright.repo.git import GitError
from gatewright.repo.hooks import commit_hooks, has_commit_hooks
from gatewright.repo.rebase import rebase
from gatewright.repo.workspace import Workspace

BY_HAND = "Amend the tasks of {name}\n\nWhat was changed on its branch outside any task."


def seal(order: Order, job: Seal) -> Rebased | Sealed | HookRefused | Blocked:
    repo, candidate, target = order.site.repo, order.candidate, order.spec.target
    if reason := stacking.why_it_must_wait(order.site, order.spec):
        return Blocked(reason)
    tip = job.onto or targets.fresh_tip(repo, order.spec, order.stop)
    if tip is None:
        return Blocked(f"The branch {target} is gone. Bring it back with: git branch {target} {candidate.base[:10]}")
    closings = Closings(order)
    if tip != candidate.base or closings.made_in(candidate.tree) != candidate.tree:
        return _rebase(order, tip, closings)
    # A program lands a commit for each task, and one more for whatever was changed besides.
    parent = series.replay(repo, order.series, tip, candidate.commit, closings.replayed)
    if parent != tip and repo.tree(parent) == candidate.tree:
        # The hooks have passed each message already, and each tree unless it has been replayed.
        result = "" if parent in order.series else _hooked(order, None)
        return Sealed(parent) if isinstance(result, str) else result
    name = order.spec.name
    message = order.commit_message or _from_goal(order.spec.goal)
    if order.series and not order.commit_message:
        message = BY_HAND.format(name=name)
    result = _hooked(order, _with_trailer(message, name))
    if order.series and isinstance(result, HookRefused) and result.hook != "pre-commit":
        # No builder is there to propose another message, so it borrows a subject that the hooks have passed.
        result = _hooked(order, _with_trailer(f"{repo.subjects(parent, 1)[0]}\n\n{message}", name))
    if not isinstance(result, str):
        return result
    message = result if f"{TRAILER}: {name}" in result else _with_trailer(result, name)
    return Sealed(landing.seal(repo, candidate.tree, parent, message))


def land(order: Order, job: Land) -> Landed | Abandoned | Blocked:
    try:  # before the move, so that no landed commit is ever without its receipt
        write_receipts(order, job.receipt)
    except GitError as error:
        return Blocked(printable([f"The receipt could not be written. {error}"])[0])
    move = landing.move_target(order.site.repo, order.spec.target, order.candidate.base, job.commit)
    if move.result == "blocked":
        return Blocked(printable([move.problem])[0])
    return Landed() if move.result == "landed" else Abandoned()


def write_receipts(order: Order, whole: Receipt) -> None:
    for each in _receipts(order, whole):
        notes.write_note(order.site.repo, each.commit, receipt.encode(each))


def recover_landing(order: Order, job: Land) -> Landed | Abandoned:
    return Landed() if landing.has_landed(order.site.repo, order.spec.target, job.commit) else Abandoned()


def _receipts(order: Order, whole: Receipt) -> Iterator[Receipt]:
    if not order.shape.lead:
        yield whole
        return
    repo = order.site.repo
    originals = filter(None, (notes.find_commit(repo, commit) for commit in order.series))
    by_run = {receipt.run_named_in(commit.message): commit.id for commit in originals}
    for commit in notes.line_of_descent(repo, whole.commit, whole.parent):
        run, own = receipt.run_named_in(commit.message), None
        if run in by_run:
            with suppress(ValueError):
                own = receipt.decode(notes.read_note(repo, by_run[run]) or b"")
        yield for_part(whole, own, run, commit.id, commit.tree, commit.parents[0])


def _rebase(order: Order, tip: str, closings: Closings) -> Rebased:
    repo, before, spec = order.site.repo, order.candidate, order.spec
    merged = rebase(repo, before.base, closings.left_out_of(before.commit, before.tree, before.base), tip)
    tree = closings.made_in(merged.tree)
    # With the old candidate as a parent, every commit that evidence names stays reachable.
    commit = record_commit(order, tree, [*dict.fromkeys([before.commit, tip])], f"catch up with {spec.target}")
    candidate = Candidate(commit, tree, tip, repo.tree(tip), conflicts=printable(merged.conflicts))
    return Rebased(candidate, merged.overlap)


def _hooked(order: Order, message: str | None) -> str | HookRefused | Blocked:
    """The message as the hooks leave it. With none, only the files are judged."""
    if not has_commit_hooks(order.site.repo, order.candidate.base):
        return message or ""
    with order.site.pools.acquire("check") as workspace:
        return _run_hooks(order, workspace, message)


def _run_hooks(order: Order, workspace: Workspace, message: str | None) -> str | HookRefused | Blocked:
    """Run the hooks as `git commit` would, with the change staged."""
    repo, candidate = order.site.repo, order.candidate
    readying.ready(order, workspace, candidate.commit, candidate.base, order.branches(candidate.base))
    file = workspace.out / "COMMIT_EDITMSG"
    file.write_text(message or "", encoding="utf-8")
    arguments = {"pre-commit": [], "prepare-commit-msg": [str(file), "message"], "commit-msg": [str(file)]}
    for hook in commit_hooks(repo, candidate.base, workspace):
        if message is None and arguments[hook.name]:
            continue
        order.action = f"{hook.name} hook"
        # Through the shell, which like git runs a script that has no #! line.
        command = ["/bin/sh", "-c", '"$0" "$@"', str(hook.path), *arguments[hook.name]]
        result = preparation.run_check(order, workspace, command, hook.path)
        if result.ending == "unstartable":
            return Blocked(f"The {hook.name} hook could not start:\n  {result.output.strip()[-600:]}")
        # What lands is the tree that was checked, so a formatter's edits have to come back through the builder.
        edits = _edits(order, workspace)
        if result.code != 0 or edits:
            return HookRefused(hook.name, result.output + edits)
    return file.read_text(encoding="utf-8", errors="replace")


def _edits(order: Order, workspace: Workspace) -> str:
    repo, candidate = order.site.repo, order.candidate
    if not set(workspace.changed()).intersection(repo.files(candidate.commit)):
        return ""
    tree = workspace.snapshot(base=candidate.base, limit_bytes=order.snapshot_bytes).tree
    patch = repo.diff(candidate.commit, repo.commit(tree, [candidate.commit], "As the hook left it"))
    return f"\nIt changed files. Make the same changes:\n{patch.decode(errors='replace')[:20_000]}"


def _from_goal(goal: str) -> str:
    goal = re.sub(r"^\s*#+ +", "", goal)  # a brief starts with a heading
    first_line = goal.strip().partition("\n")[0]
    subject = first_line if len(first_line) <= 72 else first_line[:69].rsplit(" ", 1)[0] + "..."
    body = "\n".join(textwrap.fill(line, 72) for line in goal.strip().splitlines())
    return subject if subject == goal.strip() else f"{subject}\n\n{body}"


def _with_trailer(message: str, name: str) -> str:
    lines = [line.rstrip() for line in message.replace("\0", "").splitlines() if not line.startswith(f"{TRAILER}:")]
    text = "\n".join(lines).strip() or name
    _, _, last = text.rpartition("\n\n")
    joins_trailers = last != text and all(re.match(r"[\w-]+: ", line) for line in last.splitlines())
    return text + ("\n" if joins_trailers else "\n\n") + f"{TRAILER}: {name}\n"
