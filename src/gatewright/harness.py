"""What a package needs to add a harness of its own. Like the names in `gatewright`, these are public."""

from gatewright.agents.follow import Follower
from gatewright.agents.harness import Footprint, Harness, Invocation, Surroundings
from gatewright.agents.meter import Meter
from gatewright.agents.request import Casting, Request
from gatewright.agents.result import Json, read_result
from gatewright.agents.result_schema import asking_for_result, read_last_message, result_schema
from gatewright.agents.stream import EventStream, Stream, failure_of
from gatewright.core.reply import Failure, Reply, Share, Usage, failed
from gatewright.graph.document import Tier

__all__ = [
    "Casting",
    "EventStream",
    "Failure",
    "Follower",
    "Footprint",
    "Harness",
    "Invocation",
    "Json",
    "Meter",
    "Reply",
    "Request",
    "Share",
    "Stream",
    "Surroundings",
    "Tier",
    "Usage",
    "asking_for_result",
    "failed",
    "failure_of",
    "read_last_message",
    "read_result",
    "result_schema",
]
