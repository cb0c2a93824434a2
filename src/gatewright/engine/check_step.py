"""One run of a check, on a clean copy of the commit that it is about."""

from gatewright.core.evidence import MOST_ITEMS
from gatewright.core.jobs import Blocked, Checked, RunCheck
from gatewright.engine import preparation, reports
from gatewright.engine.checks import readying
from gatewright.engine.order import Order
from gatewright.errors import GatewrightError
from gatewright.graph import prose
from gatewright.graph.document import CheckNode
from gatewright.graph.predicate import holds
from gatewright.repo.workspace import Workspace


def run_check(order: Order, job: RunCheck) -> Checked | Blocked:
    with order.site.pools.acquire("check") as workspace:
        if job.purpose == "base":
            return _on_base(order, job, workspace)
        result = _attempt(order, job, workspace, order.candidate.commit)
        if job.check not in order.shape.required_checks():
            return result  # its "no" is an answer, not a failure
        if isinstance(result, Blocked) and not order.candidate.is_empty and _starts_on_base(order, job, workspace):
            return Checked(False, 127, result.problem.rpartition("\n")[0])  # so it is the change that broke it
        for _ in range(order.spec.config.test_retries):
            if not isinstance(result, Checked) or result.passed:
                break
            result = _attempt(order, job, workspace, order.candidate.commit, again=True)
        return result


def _starts_on_base(order: Order, job: RunCheck, workspace: Workspace) -> bool:
    return isinstance(_attempt(order, RunCheck(job.check, "base"), workspace, order.candidate.base), Checked)


def _on_base(order: Order, job: RunCheck, workspace: Workspace) -> Checked:
    """This is only ever a remark beside a failure, so it never holds the run up."""
    try:
        result = _attempt(order, job, workspace, order.candidate.base)
    except GatewrightError as error:
        result = Blocked(str(error))
    return result if isinstance(result, Checked) else Checked(False, 1, result.problem)


def _attempt(order: Order, job: RunCheck, workspace: Workspace, commit: str, again: bool = False) -> Checked | Blocked:
    command = job.check.command
    if failure := readying.ready(order, workspace, commit, commit, order.branches(order.candidate.base)):
        return Checked(False, 1, f"`setup` fails with this change: {order.spec.config.setup}\n{failure.output}")
    given = [name for name in order.reports if prose.mentions(command, name)]
    wanted = order.shape.passed_on(order.node) if job.purpose == "node" else []
    files = order.site.repo.files_at(commit, [*wanted, *given])
    loose = reports.untracked([*wanted, *given], files)
    for name in loose:
        reports.remove(workspace.path, name)
    reports.hand_over(order, given, workspace.out)
    reports.hand_over(order, reports.untracked(given, files), workspace.path)

    result = preparation.run_check(order, workspace, command)

    changed = workspace.changed() if set(wanted) - set(loose) else []
    made = [name for name in wanted if name in loose or reports.is_tracked(name, changed)]
    written = [name for name in made if reports.keep(order, workspace.path, name)]
    for name in loose:
        reports.remove(workspace.path, name)  # if it is ignored, the next reset would leave it for another run
    if result.ending == "unstartable":
        return Blocked(
            f"`{command}` could not start in a fresh copy of the repository:\n  {result.output.strip()[-600:]}\n"
            f"Install what it needs, or have `setup` do so. {preparation.reload_hint(order)}"
        )
    code = result.code if result.ending == "exited" else None
    passed = code is not None and holds(job.check.predicate, code, result.stdout)
    if passed and (missing := _missing_captures(order, wanted, [*written, *order.reports, *files])):
        return Checked(False, 1, f"{result.output}\nIt exited 0, but left nothing at {', '.join(missing)}.")
    items = _items(order, order.scrubber.text(result.stdout)) if job.purpose == "node" else ()
    complained = bool(result.output.strip()) and not result.stdout.strip()
    digest = reports.digest(order)
    return Checked(passed, code, result.output, passed and again, tuple(written), digest, items, complained)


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
