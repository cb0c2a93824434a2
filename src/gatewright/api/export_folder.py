"""Writes into a folder that may hold other things. A list of digests there says which files an export wrote."""

import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec

from gatewright.engine.reports import files_of
from gatewright.errors import GatewrightError

DIGESTS = ".gatewright-export.json"


def write_files(folder: Path, files: Mapping[str, bytes], *, renewed: str) -> None:
    """Nothing is written if anything is in the way. Under `renewed`, what only an earlier export had is removed."""
    written = _read_digests(folder)
    for name, content in files.items():
        _require_ours(folder, name, {_digest(content), written.get(name)})
    for name, content in files.items():
        _replace(folder / name, content)
    for file in list(files_of(folder / renewed)) if not (folder / renewed).is_symlink() else ():
        name = file.relative_to(folder).as_posix()
        if name not in files and name in written and written.pop(name) == _digest(file.read_bytes()):
            file.unlink()
    written |= {name: _digest(content) for name, content in files.items()}
    _replace(folder / DIGESTS, msgspec.json.format(msgspec.json.encode({"sha256": written})) + b"\n")


class _Digests(msgspec.Struct, forbid_unknown_fields=True):
    sha256: dict[str, str]


def _read_digests(folder: Path) -> dict[str, str]:
    path = folder / DIGESTS
    if not os.path.lexists(path):
        return {}
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Digests).sha256
    except (OSError, msgspec.DecodeError):
        raise _in_the_way(path) from None


def _require_ours(folder: Path, name: str, digests: set[str | None]) -> None:
    path = folder / name
    for parent in path.parents:
        # A link within the folder would send the files somewhere that nobody named.
        if (os.path.lexists(parent) and not parent.is_dir()) or (folder in parent.parents and parent.is_symlink()):
            raise _in_the_way(parent)
    if path.is_symlink() or (path.exists() and not (path.is_file() and _digest(path.read_bytes()) in digests)):
        raise _in_the_way(path)


def _in_the_way(path: Path) -> GatewrightError:
    return GatewrightError(
        f"{path} is in the way: no export wrote it, or it was changed since.", "Move it, or export to another folder."
    )


def _replace(path: Path, content: bytes) -> None:
    """At once, since a half-written file would look like somebody else's to the next export."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as staging:
        staged = Path(staging, path.name)
        staged.write_bytes(content)
        staged.replace(path)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
