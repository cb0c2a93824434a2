"""What a run takes from GitHub before it starts: its upstream, and its goal."""

import threading
from dataclasses import dataclass, replace as with_changes
from typing import Any

from msgspec.structs import replace

from gatewright.engine.options import StartOptions
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.records import IssueReference, Spec, Upstream
from gatewright.forges.github.client import Client, address_of
from gatewright.forges.github.issues import read_issue
from gatewright.graph.schema import to_graph
from gatewright.graph.shape import Shape
from gatewright.repo.remote import Remote, upstream_of
from gatewright.repo.repository import Repository


@dataclass(frozen=True)
class Origin:
    options: StartOptions  # with the issue in its goal
    base: str | None = None  # the upstream's tip
    upstream: Upstream | None = None
    issue: IssueReference | None = None
    taken: frozenset[str] = frozenset()  # names of runs whose branches the remote has
    warnings: tuple[str, ...] = ()

    def applied_to(self, spec: Spec) -> Spec:
        land = spec.land
        if self.options.pr and land is None and not Shape(to_graph(spec.document), None, (), ()).landing_gates:
            land = True  # with no gate to ask at, the option itself is the consent
        warnings = (*self.warnings, *spec.warnings)
        return replace(spec, upstream=self.upstream, issue=self.issue, land=land, warnings=warnings)


def consult(repo: Repository, options: StartOptions, config: Config, target: str) -> Origin:
    origin, by_pull_request = Origin(options), config.land == "pr" if options.pr is None else options.pr
    if not by_pull_request and options.issue is None:
        return origin
    name, branch = upstream_of(repo, target)
    remote = Remote(repo, name)
    client = Client(repo, address_of(remote), threading.Event())
    if by_pull_request:
        origin = _from_upstream(origin, client, remote, branch, target)
    if options.issue is not None:
        issue, goal, warnings = read_issue(client, options.issue)
        options = with_changes(options, goal="\n\n".join(filter(None, [options.goal, goal])))
        origin = with_changes(origin, options=options, issue=issue, warnings=(*origin.warnings, *warnings))
    return origin


def _from_upstream(origin: Origin, client: Client, remote: Remote, branch: str, target: str) -> Origin:
    about = client.call("GET", client.home, dict[str, Any])
    # It may have been renamed, and a pull request is looked up by its owner's present name.
    repository = str(about.get("full_name") or client.address.repository)
    if about.get("archived") or (about.get("permissions") or {}).get("push") is False:
        remedy = "Ask for write access. Or run with --no-pr --no-land, and push the run's branch to a fork yourself."
        raise GatewrightError(f"You cannot push to {repository}, so the work could not be published.", remedy)
    if branch not in remote.tips(branch):
        remedy = f"Push it first: git push --set-upstream {remote.name} {target}. Or name another with --onto."
        raise GatewrightError(f"{remote.name} has no branch {branch} to open a pull request against.", remedy)
    upstream = Upstream(remote=remote.name, branch=branch, host=client.address.host, repository=repository)
    base, local = remote.fetch(branch), remote.repo.tip(target)
    ahead = f"Your {target} has commits that {upstream.name} lacks. They are left out: the run starts from there."
    return with_changes(
        origin,
        base=base,
        upstream=upstream,
        taken=frozenset(name.split("/")[1].casefold() for name in remote.tips("gatewright/*")),
        warnings=(ahead,) if local and not remote.had(branch, local) else (),
    )
