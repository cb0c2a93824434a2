"""This module checks a landed commit against its receipt. That takes git alone, so it works in any clone."""

from collections.abc import Iterator
from pathlib import Path

from gatewright.core.state import LandedCommit, State
from gatewright.engine import store
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.receipt import TRAILER, Batch, Receipt, decode, discrepancies, gaps, run_named_in
from gatewright.programs.parts import command_to_take_up
from gatewright.programs.state import the_program
from gatewright.repo import repository
from gatewright.repo.objects import is_ancestor
from gatewright.repo.repository import Repository
from gatewright.run_name import RunName
from gatewright.views import types as views
from gatewright.views.diff import delivered, sealed

# By way of another ref, since two clones that have each landed something have notes that diverge.
FETCH = (
    "Receipts do not travel with a clone. Fetch them with: "
    f"git fetch origin +{repository.REF}:refs/notes/origin && git notes --ref gatewright merge refs/notes/origin"
)


def check_receipt(run_or_commit: str, *, cwd: str | Path = ".") -> views.ReceiptCheck:
    """Check the receipt of a commit, of a run's newest commit, or of all that a program landed. Nothing is ever run."""
    repo = Repository.discover(Path(cwd).absolute())
    if run_or_commit.isprintable():
        if check := _check_named(repo, run_or_commit):
            return check
        if commit := repository.find_commit(repo, run_or_commit):
            return _check(repo, commit)
    remedy = "Give the name of a run that has landed, or a commit. List the runs with: gatewright status"
    raise GatewrightError(f"No run named {run_or_commit!r} has landed in {repo.root}, nor is it a commit.", remedy)


def _check_named(repo: Repository, name: str) -> views.ReceiptCheck | None:
    line = f"{TRAILER}: {name}"
    for commit in repository.mentioning(repo, line):
        is_own = line in commit.message.splitlines()
        if not (is_own or RunName.parse(run_named_in(commit.message)).head == name):
            continue
        check = _check(repo, commit)
        if check.receipt and (program := check.receipt.program) and program.run == name:
            return _check_whole(repo, repository.find_commit(repo, program.commit) or commit)
        if is_own or not check.receipt:  # any other is a task that has only reached its program's branch
            return check
    return None


def check_landing(store: RunStore, state: State) -> views.ReceiptCheck:
    name, member = state.spec.name, state.spec.member
    if not state.landing.history:
        raise GatewrightError(f"Run {name} has not landed.", f"See where it stands: gatewright status {name}")
    if member:
        with store.history(member.program).reading() as program:
            if the_program(program).task_state(member.task).skipped:
                remedy = f"Take it up with: {command_to_take_up(member.program, [member.task])}"
                raise GatewrightError(f"Run {name} was left out, and has not landed.", remedy)
            if state.landing.history[-1].commit not in the_program(program).series:
                return _check_delivered(store.repo, program, name)
    return _check_on_target(store.repo, state, state.landing.history[-1])


def _check_delivered(repo: Repository, program: State, task: str) -> views.ReceiptCheck:
    """Check a task's commit. A task that left nothing of its own on the target is part of the whole."""
    if commit := delivered(repo, program, task):
        return _dropped(
            repo, program, program.landing.history[-1].commit if program.spec.upstream else commit.id
        ) or _check(repo, commit)
    return _check_on_target(repo, program, program.landing.history[-1])


def _check_on_target(repo: Repository, state: State, landing: LandedCommit) -> views.ReceiptCheck:
    if dropped := _dropped(repo, state, landing.commit):
        return dropped
    commit = repository.find_commit(repo, sealed(state, landing))
    assert commit
    return _check_whole(repo, commit) if state.lead else _check(repo, commit)


def _dropped(repo: Repository, state: State, commit: str) -> views.ReceiptCheck | None:
    if repository.find_commit(repo, commit) and store.target_has(repo, state.spec, commit):
        return None
    problem = f"{state.spec.destination} no longer has this commit. It was amended, rebased or dropped."
    return views.ReceiptCheck(commit=commit, receipt=None, problems=(problem,))


def _check_whole(repo: Repository, tip: repository.Commit) -> views.ReceiptCheck:
    """Check a program's receipt, and that of each commit that it landed."""
    last = _check(repo, tip)
    program = last.receipt and last.receipt.program
    problems = last.problems if last.problems else tuple(_problems_of_parts(repo, tip, program))
    return views.ReceiptCheck(commit=tip.id, receipt=program or last.receipt, problems=problems)


def _problems_of_parts(repo: Repository, tip: repository.Commit, program: Receipt | None) -> Iterator[str]:
    if not program:
        yield "It does not say that its program has landed."
        return
    oldest = tip
    for oldest in repository.line_of_descent(repo, tip.id, program.parent):
        check = _check(repo, oldest)
        yield from (f"{oldest.id[:10]}: {problem}" for problem in check.problems)
        if not check.receipt:
            return
        if check.receipt.program != program:
            yield f"{oldest.id[:10]}: Its receipt is not from this landing."
            return
    if oldest.parents != [program.parent]:
        yield f"This clone lacks the program's commits before {oldest.id[:10]}. Fetch them with: git fetch --unshallow"


def _check(repo: Repository, commit: repository.Commit) -> views.ReceiptCheck:
    if (note := repository.read_note(repo, commit.id)) is None:
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(f"The commit has no receipt. {FETCH}",))
    try:
        receipt = decode(note)
    except ValueError as error:
        problem = f"Its receipt is damaged, or from a newer Gatewright: {error}."
        return views.ReceiptCheck(commit=commit.id, receipt=None, problems=(problem,))
    problems = [*discrepancies(receipt, commit.id, commit.tree, commit.parents, commit.message)]
    if receipt.program:
        problems += _problems_of_program(repo, commit, receipt.program)
    elif receipt.batch and not _leads_to(repo, commit, receipt.batch):
        problems.append(f"It was checked as part of {receipt.batch.commit[:10]}, which does not follow it here.")
    return views.ReceiptCheck(commit=commit.id, receipt=receipt, problems=tuple(dict.fromkeys(problems)))


def _leads_to(repo: Repository, commit: repository.Commit, batch: Batch) -> bool:
    last = repository.find_commit(repo, batch.commit)
    return last is not None and last.tree == batch.tree and is_ancestor(repo.git, commit.id, last.id)


def _problems_of_program(repo: Repository, commit: repository.Commit, program: Receipt) -> Iterator[str]:
    """Yield what is wrong with a program's receipt. A program's evidence is about the last of its commits."""
    tip = repository.find_commit(repo, program.commit)
    if tip and is_ancestor(repo.git, commit.id, tip.id):
        yield from gaps(program, tip.tree)
    else:
        yield f"It landed with {program.run} as part of {program.commit[:10]}, which does not follow it here."
