"""The record of what each install left, by which any later change to it is found.

It is kept beside the workspace's files, where the sandbox lets no step look.
"""

from pathlib import Path

import msgspec

from gatewright.repo import disk
from gatewright.repo.stamps import Stamps


class Installed(msgspec.Struct, frozen=True):
    key: str
    made: float  # seconds since the epoch
    stamps: Stamps | None  # None if the set-up works only when it is run whole
    update_key: str = ""  # the same for all installs that can be updated to one another
    lock: str = ""  # the text of the lock file, for such an install


class Record(msgspec.Struct, frozen=True):
    folders: tuple[bytes, ...] = ()
    installs: tuple[Installed, ...] = ()


def load(path: Path) -> Record:
    try:
        return msgspec.msgpack.decode(disk.read_if_present(path), type=Record)
    except msgspec.DecodeError:
        return Record()


def save(path: Path, record: Record) -> None:
    """Write the record without syncing it: one that is lost or cut short only costs an install."""
    path.write_bytes(msgspec.msgpack.encode(record))
