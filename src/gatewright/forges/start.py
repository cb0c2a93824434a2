"""Before it starts, a run may take two things from its forge: its upstream, and an issue for its goal."""

import threading
from dataclasses import replace

from gatewright.engine.start import Origin, StartOptions
from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.events.records import Upstream
from gatewright.forges import forge_for
from gatewright.forges.base import address_of
from gatewright.repo.remote import Remote, upstream_of
from gatewright.repo.repository import Repository


def find_origin(repo: Repository, options: StartOptions, config: Config, target: str) -> Origin:
    by_pull_request = config.land == "pr" if options.pr is None else options.pr
    if not by_pull_request and options.issue is None:
        return Origin(options)
    name, branch = upstream_of(repo, target)
    remote = Remote(repo, name)
    address = address_of(remote)
    forge = forge_for(repo, address, threading.Event())
    origin = Origin(options)
    if by_pull_request:
        upstream = Upstream(remote=name, branch=branch, host=address.host, repository=forge.require_write_access())
        origin = _from_upstream(options, remote, upstream, target)
    if options.issue is not None:
        issue, goal, warnings = forge.issue(options.issue)
        options = replace(options, goal="\n\n".join(filter(None, [options.goal, goal])))
        origin = replace(origin, options=options, issue=issue, warnings=(*origin.warnings, *warnings))
    return origin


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
        taken_names=frozenset(name.split("/")[1].casefold() for name in remote.tips("gatewright/*")),
        warnings=(ahead,) if local and not remote.had(branch, local) else (),
    )
