"""Before it starts, a run may take two things from its forge: its upstream, and an issue for its goal and tasks."""

import threading
from dataclasses import replace

from gatewright.engine.start import Origin, StartOptions
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.program_records import Backlog
from gatewright.events.records import IssueReference, Upstream
from gatewright.forges import forge_for
from gatewright.forges.base import Issue, address_of
from gatewright.forges.sub_issues import break_down
from gatewright.repo.remote import Remote, upstream_of
from gatewright.repo.repository import Repository


def find_origin(
    repo: Repository, options: StartOptions, config: Config, target: str, stop: threading.Event, issue: Issue | None
) -> Origin:
    """`issue` is the one that the options name, if it has been read already."""
    by_pull_request = config.land == "pr" if options.pr is None else options.pr
    if not by_pull_request and options.issue is None:
        return Origin(options)
    name, branch = upstream_of(repo, target)
    remote = Remote(repo, name, stop)
    address = address_of(remote)
    forge = forge_for(repo, address, stop)
    origin = Origin(options)
    if by_pull_request:
        upstream = Upstream(remote=name, branch=branch, host=address.host, repository=forge.require_write_access())
        origin = _from_upstream(options, remote, upstream, target)
    return origin if options.issue is None else _with_issue(origin, issue or forge.issue(options.issue))


def _with_issue(origin: Origin, issue: Issue) -> Origin:
    goal = "\n\n".join(filter(None, [origin.options.goal, issue.goal]))
    options, warnings = replace(origin.options, goal=goal), [*origin.warnings, *issue.warnings]
    closes: dict[str, tuple[str, ...]] = {}
    if not options.names_a_source:
        tasks, closes, _, notes = break_down(issue)
        warnings += [*notes, *(warning for each in [*issue.open_issues()][1:] for warning in each.warnings)]
        options = replace(
            options, sub_issues=Backlog(title=issue.subject, outcome=goal, tasks=tasks) if tasks else None
        )
    reference = IssueReference(reference=issue.reference, subject=issue.subject, closes=closes)
    return replace(origin, options=options, issue=reference, warnings=tuple(warnings))


def taken_names(remote: Remote) -> frozenset[str]:
    """Return the names of the runs whose branches the remote has."""
    return frozenset(name.split("/")[1].casefold() for name in remote.tips("gatewright/*"))


def _from_upstream(options: StartOptions, remote: Remote, upstream: Upstream, target: str) -> Origin:
    branch = upstream.branch
    if branch not in remote.tips(branch):
        remedy = f"Push it first: git push --set-upstream {remote.name} {target}. Or name another with --onto."
        raise GatewrightError(f"{remote.name} has no branch {branch} to open a pull request against.", remedy)
    base, local = remote.fetch(branch), remote.repo.tip(target)
    ahead = f"Your {target} has commits that {upstream.name} lacks. They are left out: the run starts from there."
    return Origin(
        options,
        base=base,
        upstream=upstream,
        taken_names=taken_names(remote),
        warnings=(ahead,) if local and not remote.had(branch, local) else (),
    )
