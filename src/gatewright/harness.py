"""What a package needs to add a harness of its own. Like the names in `gatewright`, these are public."""

from gatewright.agents.harness import Footprint, Harness, Invocation, Surroundings
from gatewright.agents.meter import Meter
from gatewright.agents.request import Casting, Request
from gatewright.agents.result_schema import asking_for_result, read_last_message, result_schema
from gatewright.agents.stream import EventStream, Stream
from gatewright.core.reply import Reply, Share, Usage

__all__ = [
    "Casting",
    "EventStream",
    "Footprint",
    "Harness",
    "Invocation",
    "Meter",
    "Reply",
    "Request",
    "Share",
    "Stream",
    "Surroundings",
    "Usage",
    "asking_for_result",
    "read_last_message",
    "result_schema",
]
