"""One run of a check, on a clean copy of the commit that it is about."""

from gatewright.agents.process import Exit
from gatewright.core.evidence import MOST_ITEMS
from gatewright.core.jobs import Blocked, Checked, RunCheck
from gatewright.engine import commit_messages, preparation, reports
from gatewright.engine.checks import edits, hooks, known_trees, obstacles, readying, without_hidden
from gatewright.engine.order import Order
from gatewright.graph import prose
from gatewright.graph.document import CheckNode
from gatewright.graph.predicate import holds
from gatewright.graph.shape import HOOKS
from gatewright.repo.workspace import Workspace


def run_check(order: Order, job: RunCheck) -> Checked | Blocked:
    if job.may_recall and (known := known_trees.recall(order, job)):
        return known
    result = _run(order, job)
    if isinstance(result, Checked):
        known_trees.remember(order, job, result)
    return result


def _run(order: Order, job: RunCheck) -> Checked | Blocked:
    def once(given: Order, workspace: Workspace, again: bool = False) -> Checked | Blocked:
        commit = given.candidate.base if job.purpose == "base" else given.candidate.commit
        if job.check == HOOKS:
            return hooks.run(given, workspace, commit)
        files = order.site.repo.files(order.candidate.commit) if given.unseen else []
        return _attempt(given, job, workspace, commit, again, files)

    with order.site.pools.acquire("check") as workspace:
        result = once(order, workspace)
        # The "no" of a check that only routes is an answer, and a failure on the base is only a remark.
        if job.purpose == "base" or job.check not in (HOOKS, *order.shape.required_checks()):
            return result
        for _ in range(0 if job.check == HOOKS else order.spec.config.test_retries):
            if not isinstance(result, Checked) or result.passed:
                break
            result = once(order, workspace, again=True)
        if isinstance(result, Checked):
            without_hidden.write_accounts(order, result, workspace.slot, once)
        return result


def _attempt(
    order: Order, job: RunCheck, workspace: Workspace, commit: str, again: bool, all_files: list[str]
) -> Checked | Blocked:
    command, is_required = job.check.command, job.check in order.shape.required_checks()
    branches = order.branches(order.candidate.base)
    if failure := readying.ready(order, workspace, commit, _head(order, commit), branches):
        result = obstacles.setup_failure(order, workspace, failure)
        return result if is_required else Blocked(result.output, refused_hosts=failure.refused_hosts)
    without_hidden.leave_blanks(workspace, command, all_files)
    given = [name for name in order.reports if prose.mentions(command, name) and not workspace.hides(name)]
    wanted = order.shape.passed_on(order.node) if job.purpose == "node" else []
    files = order.site.repo.files_at(commit, [*wanted, *given])
    loose = reports.untracked([*wanted, *given], files)
    for name in loose:
        reports.remove(workspace.path, name)
    reports.hand_over(order, given, workspace.out)
    reports.hand_over(order, reports.untracked(given, files), workspace.path)

    ended = preparation.run_check(order, workspace, command)

    if ended.ending == "exited":
        readying.share_downloads(order, workspace, commit)
    changed = workspace.changed() if set(wanted) - set(loose) else []
    made = [name for name in wanted if name in loose or reports.is_tracked(name, changed)]
    written = [name for name in made if reports.keep(order, workspace.path, name)]
    # With a change in place, it takes the base to tell whether that is what keeps a required check from starting.
    can_be_judged = is_required and (job.purpose == "base" or not order.candidate.is_empty)
    if ended.ending == "unstartable" and not can_be_judged:
        return _unstartable(order, workspace, command, ended, is_required)
    code = ended.code
    passed = ended.ending == "exited" and code is not None and holds(job.check.predicate, code, ended.stdout)
    if passed and (missing := _missing_captures(order, wanted, [*written, *order.reports, *files])):
        return Checked(False, 1, f"{ended.output}\nIt exited 0, but left nothing at {', '.join(missing)}.", fresh=True)
    return Checked(
        passed,
        code,
        ended.output,
        flaky=passed and again,
        reports=tuple(written),
        digest=reports.digest(order),
        items=_items(order, order.scrubber.text(ended.stdout)) if job.purpose == "node" else (),
        complained=bool(ended.output.strip()) and not ended.stdout.strip(),
        fresh=True,
        edits=edits.save(order, workspace, commit, [ended], apart_from=wanted) if is_required else None,
        obstacles=() if passed else obstacles.find(order, workspace, ended),
    )


def _head(order: Order, commit: str) -> str:
    """Return the commit as it would land, on top of the base, so that `HEAD~1` and `git log` mean what they will."""
    candidate = order.candidate
    if commit == candidate.base or candidate.is_empty:
        return candidate.base
    if order.series:
        return commit  # a program's commits are its tasks' own
    return order.site.repo.commit(candidate.tree, [candidate.base], commit_messages.proposed(order))


def _unstartable(order: Order, workspace: Workspace, command: str, ended: Exit, is_required: bool) -> Blocked:
    (obstacle, *_) = obstacles.find(order, workspace, ended)
    problem = (
        f"`{command}` could not start in a fresh copy of the repository:\n  {ended.output.strip()[-600:]}\n"
        f"{obstacle.remedy}\n{preparation.reload_hint(order)}"
    )
    return Blocked(problem, environment=is_required)


def _missing_captures(order: Order, wanted: list[str], present: list[str]) -> list[str]:
    """Evidence is prose, so one path too many may be read from it. Only a check that leaves none of them has failed."""
    node = order.shape.nodes[order.node]
    if not (isinstance(node, CheckNode) and node.check.kind == "evidence"):
        return []
    by_agents = {report.name for agent in order.shape.agents.values() for report in order.shape.reports(agent)}
    captures = [name for name in wanted if name not in by_agents and name not in order.spec.tracked]
    return captures if reports.untracked(captures, present) == captures else []


def _items(order: Order, printed: str) -> tuple[str, ...]:
    node = order.shape.nodes[order.node]
    lines = printed.splitlines() if isinstance(node, CheckNode) and node.gatewright.items else []
    return tuple(line.strip()[:4000] for line in lines if line.strip())[: MOST_ITEMS + 1]
