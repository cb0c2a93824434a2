"""Says whether a run gets a sandbox, and tells the user what that means."""

from collections.abc import Iterator
from pathlib import Path

from gatewright.agents.sandbox.bubblewrap import find_bubblewrap, unavailable
from gatewright.core.config import Config
from gatewright.errors import GatewrightError
from gatewright.inputs.config_file import CONFIG_NAME
from gatewright.repo.pool import pools_home


def bubblewrap(config: Config, checkout: Path) -> str | None:
    """Return its path, or None if steps are to run without it. Raise if there is none and the settings require it."""
    found = None if config.sandbox == "off" else find_bubblewrap([checkout, pools_home()])
    if not isinstance(found, GatewrightError):
        return found
    if config.sandbox == "required":
        message = f'{CONFIG_NAME} says sandbox = "required", and there is none. {found.message}'
        raise GatewrightError(message, f'{found.remedy}\nOr set sandbox = "auto" to run without one.')
    return None


def describe(config: Config, checkout: Path) -> str:
    """Return one line that says what is confined."""
    if config.sandbox == "off":
        return "Off. Agents, checks, hooks and setup have your user's access."
    if config.executor == "local" and unavailable(checkout, pools_home()):
        return "None. A harness confines its own commands if it can. Checks, hooks and setup have your user's access."
    where = "" if config.executor == "local" else "On a worker that has bubblewrap: "
    reach = "any host" if config.network == "open" else "only listed hosts"
    offline = "" if config.check_network else " Checks and hooks are offline."
    return f"{where}Agents, checks, hooks and setup see only their workspace and tools, and reach {reach}.{offline}"


def warnings(config: Config, checkout: Path, hides: bool) -> Iterator[str]:
    problem = None if config.sandbox == "off" else unavailable(checkout, pools_home())
    if problem:
        yield (
            "There is no sandbox, so agents and checks run with your user's access to this machine. "
            f"{problem.message} {problem.remedy}"
        )
    if hides and (problem or config.sandbox == "off"):
        yield "Without a sandbox, `hidden` does not stop an agent that looks for those files outside its workspace."
