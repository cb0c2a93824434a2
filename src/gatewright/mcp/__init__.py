"""This package is the MCP server through which a coding agent hands work over, and the plugin that tells it how.

`server.py` alone imports the SDK, which is an extra. What the agent may do is decided in `api/handing_over.py`.
"""

from importlib.util import find_spec
from pathlib import Path

from gatewright.errors import GatewrightError

PLUGIN = Path(__file__).with_name("plugin")  # it is also a marketplace that lists itself


def require_sdk() -> None:
    # Versions before 2 have another interface, and lack this package.
    if not (find_spec("mcp") and find_spec("mcp_types")):
        remedy = (
            'Install the extra `mcp`. In a clone of Gatewright: pip install ".[mcp]"\n'
            'With pipx: pipx inject gatewright "mcp>=2.4"'
        )
        raise GatewrightError("The MCP server needs version 2 of the MCP SDK, which is not installed.", remedy)
