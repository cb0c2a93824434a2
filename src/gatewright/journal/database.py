"""This module makes and opens the SQLite file, and says why a journal or one run in it cannot be read."""

import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from gatewright.disk_full import no_space, require_space
from gatewright.errors import GatewrightError
from gatewright.locks import wait_for_lock

FORMAT = 1
SCHEMA = f"""
BEGIN;
CREATE TABLE runs (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE);
CREATE TABLE events (
    run INTEGER NOT NULL, position INTEGER NOT NULL, at REAL NOT NULL, event TEXT NOT NULL, checksum INTEGER NOT NULL,
    PRIMARY KEY (run, position)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Our statements are fixed, so a plain error or a broken constraint means that the tables are not as we left them.
DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afpfs", "webdav", "fuse.sshfs", "ceph", "lustre", "afs")


class Unreadable(GatewrightError):
    pass


class Deleted(Unreadable):
    def __init__(self) -> None:
        super().__init__("The run has been deleted.", "List the runs with: gatewright status")


class TooNew(Unreadable):
    def __init__(self, what: str) -> None:
        super().__init__(f"A newer Gatewright wrote {what}.", "Upgrade Gatewright. This version has left it as it is.")


class DamagedFile(Unreadable):
    def __init__(self, path: Path, problem: str) -> None:
        remedy = (
            "Each run's work is on its branch: git branch --list 'gatewright/*'\n"
            f"Restore the file from a backup, or move it and any {path.name}-wal away to start a new journal."
        )
        super().__init__(f"The journal {path} is damaged: {problem}.", remedy)


class DamagedRun(Unreadable):
    def __init__(self, name: str, problem: str, workspaces: Iterable[Path] = ()) -> None:
        self.name, self.problem = name, problem
        edits = "".join(f"Edits that are on no branch are in {path}\n" for path in workspaces)
        remedy = (
            f"Unless it has landed, its work is on the branch gatewright/{name}. "
            f"To keep that: git branch saved-{name} gatewright/{name}\n"
            f"{edits}Then delete the run and its branch: gatewright clean {name} --force"
        )
        super().__init__(f"The journal of run {name} is damaged: {problem}.", remedy)


# Making the SQLite file, opening it, and saying what is wrong with it
#
# It is opened read-only until the first write. A connection that may write folds the write-ahead log into the file when
# it closes, and that must not happen to a journal that turns out to be damaged or too new.


def network_file_system(folder: Path) -> str | None:
    """Return its kind, if the folder is on one. The write-ahead log needs memory that only one machine can share."""
    import psutil

    holders = [each for each in psutil.disk_partitions(all=True) if folder.resolve().is_relative_to(each.mountpoint)]
    kind = max(reversed(holders), key=lambda each: len(each.mountpoint)).fstype if holders else ""
    return kind if kind.startswith(NETWORK_FILE_SYSTEMS) else None


class Database:
    """A database is the connection to the SQLite file.

    Threads share one connection under `mutex`. Processes take turns through SQLite's write lock.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._writable = False
        self._version: tuple[bool, int] | None = None  # while a transaction or a reading is open
        self._is_reading = False

    def version(self) -> tuple[bool, int]:
        """Return a value that changes when another connection has written. The caller holds the mutex."""
        return self._version or (self._writable, next(iter(self.read("PRAGMA data_version")), (0,))[0])

    def close(self) -> None:
        """Close the connection. It must not be used afterwards."""
        if self._connection:
            _close(self._connection, self.mutex)

    def read(self, query: str, *values: object) -> list[Any]:
        if not (self._connection or self.path.exists()):
            return []  # looking must not create anything
        with self.mutex:
            try:
                return self._open(writable=False).execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error) from error

    def read_ahead(self, query: str, *values: object) -> list[Any]:
        """Run a query that also sees the commits made since the open reading began. Return no rows if none is open."""
        if not self._is_reading:
            return []
        try:
            with closing(self._connect_to_read()) as connection:
                return connection.execute(query, values).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Open a read transaction.

        Every read in it sees the same commits, and no writer is held up. A transaction inside it ends it.
        """
        with self.mutex:
            if self._version:
                yield
                return
            try:
                self._is_reading = True
                self.read("BEGIN")
                self._version = self.version()  # the first read fixes what SQLite shows
                yield
            finally:
                self._stop_reading()

    def _stop_reading(self) -> None:
        if self._is_reading:
            self._is_reading, self._version = False, None
            if self._connection:
                self._connection.rollback()

    def write(self, statement: str, *values: object) -> int:
        assert self._connection and self._connection.in_transaction and not self._is_reading
        try:
            return self._connection.execute(statement, values).lastrowid or 0
        except sqlite3.Error as error:
            raise self._explained(error) from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.mutex:
            try:
                self._stop_reading()
                connection = self._open(writable=True)
                connection.execute("BEGIN IMMEDIATE")
                with connection:
                    self._require_format(connection)  # a newer version may have converted it since it was opened
                    self._version = self.version()
                    yield
            except sqlite3.Error as error:
                raise self._explained(error) from error
            finally:
                self._version = None

    def _open(self, *, writable: bool) -> sqlite3.Connection:
        if writable and not self._writable:
            self._create()
            reader = self._connection or self._connect_to_read()
            self._connection, self._writable = self._connect("rw"), True
            reader.close()
            # Closing it folds the log into the file. This works at the exit too, when `__main__` collects no garbage.
            weakref.finalize(self, _close, self._connection, self.mutex)
        self._connection = self._connection or self._connect_to_read()
        return self._connection

    def _connect_to_read(self) -> sqlite3.Connection:
        try:
            return self._connect("ro")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_CANTOPEN:
                raise
        # Apple's SQLite will not make the log for a reader. Where there is no log, none can be folded in.
        connection = self._connect("rw")
        connection.execute("PRAGMA query_only = ON")
        return connection

    def _connect(self, mode: str) -> sqlite3.Connection:
        if self.path.stat().st_size <= 1:  # SQLite would take it for a new database, and delete its log
            raise DamagedFile(self.path, "the file is empty")
        address = f"{self.path.as_uri()}?mode={mode}"
        connection = sqlite3.connect(address, uri=True, timeout=60, isolation_level=None, check_same_thread=False)
        connection.text_factory = lambda text: text.decode(errors="replace")
        try:
            self._require_format(connection)
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA wal_autocheckpoint = 200")  # pages. Syncing a log is slower while it grows
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's complaint quotes the garbled schema
                raise DamagedFile(self.path, "its schema is garbled") from error
            raise
        return connection

    def _require_format(self, connection: sqlite3.Connection) -> None:
        (found,) = connection.execute("PRAGMA user_version").fetchone()
        if found > FORMAT:
            raise TooNew(f"{self.path}: it has format {found}, and this version reads format {FORMAT}")
        if found != FORMAT:
            raise DamagedFile(self.path, "it is a database of something else")

    def _explained(self, error: sqlite3.Error) -> Exception:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_FULL:
            return no_space(self.path)
        if code in DAMAGE:
            return DamagedFile(self.path, str(error))
        require_space(self.path.parent)
        remedy = "Check the disk's space and the file's permissions. Each run's work is on its gatewright/ branch."
        return GatewrightError(f"The journal {self.path} cannot be used: {error}.", remedy)

    def _create(self) -> None:
        """Create the file under another name and rename it, so that no process ever sees half a database."""
        with wait_for_lock(self.path.parent / "locks" / ".journal"):
            if self.path.exists():
                return
            if (log := Path(f"{self.path}-wal")).exists():  # SQLite would play the old journal's log into the new one
                log.replace(f"{log}.old")
            Path(f"{self.path}-shm").unlink(missing_ok=True)
            draft = self.path.with_suffix(".new")
            for leftover in draft.parent.glob(f"{draft.name}*"):
                leftover.unlink()
            with closing(sqlite3.connect(draft, isolation_level=None)) as connection:
                connection.executescript(f"{SCHEMA} PRAGMA journal_mode = WAL;")
            draft.rename(self.path)


def _close(connection: sqlite3.Connection, mutex: "threading.RLock") -> None:
    with mutex:
        connection.close()
