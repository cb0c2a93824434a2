"""This module exports what a package needs to add a harness of its own.

Like the names in `gatewright`, these are public.
"""

from gatewright.events.replies import Failure, Reply, Share, Usage, failed
from gatewright.graph.document import Tier
from gatewright.harnesses.base import Harness, Invocation, Surroundings
from gatewright.harnesses.result import (
    Casting,
    Json,
    Request,
    asking_for_result,
    read_last_message,
    read_result,
    result_schema,
)
from gatewright.harnesses.stream import EventStream, Follower, Meter, Stream, failure_of
from gatewright.process.sandbox.bubblewrap import Footprint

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
