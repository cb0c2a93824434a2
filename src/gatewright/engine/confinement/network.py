"""Lists the hosts that a step may reach."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.agents.environment import inherited
from gatewright.agents.network import hosts
from gatewright.agents.network.hosts import Address, Network
from gatewright.agents.sandbox.tool_settings import ToolSettings
from gatewright.core.config import Config
from gatewright.engine.commands import folders_of
from gatewright.inputs import env_files, project_indexes
from gatewright.repo.disk import read_if_present
from gatewright.repo.repository import Repository

ALLOWED = "allowed-hosts"  # in the repository's state, one to a line


def of_settings(config: Config, checkout: Path, settings: ToolSettings) -> Network:
    if config.network == "open":
        return Network("open")
    variables = [inherited(config.pass_env), *env_files.copied(checkout, config.copy)]
    listed = {
        *hosts.parse_all([*hosts.PUBLIC_INDEXES, *config.hosts]),
        *settings.indexes,
        *(address for each in variables for address in hosts.in_variables(each)),
    }
    return Network(listed=frozenset(listed), proxy=settings.proxy)


def of_the_project(config: Config, checkout: Path) -> Iterator[Address]:
    """Yield the indexes that the user's checkout names. A candidate could name any host, so it is not asked."""
    commands = filter(None, [config.setup, config.test, *config.checks.values()])
    for folder in dict.fromkeys([".", *(folder for command in commands for folder in folders_of(command))]):
        for text in project_indexes.addresses(checkout / folder):
            yield from hosts.in_urls(text)


def of_hooks(repo: Repository) -> Iterator[Address]:
    """Yield where pre-commit fetches its hooks from, and the mirrors that git's `insteadOf` puts in their place."""
    urls = list(project_indexes.hook_repositories(repo.root))
    yield from hosts.in_urls(" ".join(urls))
    for key, start in repo.git.config().items() if urls else ():
        if key.startswith("url.https://") and key.endswith(".insteadof") and any(url.startswith(start) for url in urls):
            yield from hosts.in_urls(key.removeprefix("url.").removesuffix(".insteadof"))


def remembered(repo: Repository, allowed: Iterable[str]) -> tuple[str, ...]:
    """Return every host that a person has allowed in this repository, after adding these to them."""
    file = repo.state_dir / ALLOWED
    known = read_if_present(file).decode("utf-8-sig", errors="replace").split()
    if new := [host for host in allowed if host not in known]:
        with file.open("a", encoding="utf-8") as lines:
            lines.write("".join(f"\n{host}" for host in new) + "\n")
    return (*known, *new)
