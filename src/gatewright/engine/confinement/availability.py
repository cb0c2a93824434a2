"""Says whether a run gets a sandbox, and warns if it does not."""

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


def warnings(config: Config, checkout: Path, hides: bool) -> Iterator[str]:
    problem = None if config.sandbox == "off" else unavailable(checkout, pools_home())
    if problem:
        yield (
            "There is no sandbox, so agents and checks run with your user's access to this machine. "
            f"{problem.message} {problem.remedy}"
        )
    if hides and (problem or config.sandbox == "off"):
        yield "Without a sandbox, `hidden` does not stop an agent that looks for those files outside its workspace."
