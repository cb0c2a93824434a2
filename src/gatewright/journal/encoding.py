"""An event as it is stored. The checksum is what tells a damaged event from one that a newer version wrote."""

import zlib
from collections.abc import Iterator
from typing import Any

import msgspec

from gatewright.core.events import Event

_decode = msgspec.json.Decoder(Event).decode


def checksum(run: int, position: int, at: float, body: bytes) -> int:
    """It covers the place too, so that an event cannot pass for another."""
    return zlib.crc32(body, zlib.crc32(f"{run} {position} {at!r} ".encode()))


def encode(event: Event) -> bytes:
    return msgspec.json.encode(event)


def decode(body: bytes) -> Event:
    """Raises `msgspec.DecodeError` rather than drop any part of the event."""
    event: Event = _decode(body)
    if encode(event) != body and (field := next(_unknown_fields(event, msgspec.json.decode(body)), None)):
        raise msgspec.DecodeError(f"Object contains unknown field `{field}`")
    return event


def _unknown_fields(value: object, stored: Any) -> Iterator[str]:
    if isinstance(value, msgspec.Struct):
        fields = dict(zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True))
        yield from sorted(stored.keys() - fields.keys() - {value.__struct_config__.tag_field})
        value = fields
    if isinstance(value, dict):
        for key in value.keys() & stored.keys():
            yield from _unknown_fields(value[key], stored[key])
    elif isinstance(value, tuple | list):
        for pair in zip(value, stored, strict=True):
            yield from _unknown_fields(*pair)
