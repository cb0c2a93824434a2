"""MariaDB in the place of Dolt's SQL server, so that the real `bd` can run. Its locking and history are not Dolt's."""

import getpass
import os
import re
import shutil
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress

from tests.support.processes import eventually

SEARCHED = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
QUERY, PREPARE = b"\x03", b"\x16"
SYSTEM_TABLES = {
    "dolt_status": "table_name text, staged bool, status text",
    "dolt_ignore": "pattern varchar(200) primary key, ignored bool",
    "dolt_remotes": "name text, url text",
    "dolt_log": "commit_hash text",
}
# Version control does nothing, but keeps its placeholders, and Dolt's tables are empty ones in a database of ours.
TRANSLATIONS = {
    r"\bcall\s+dolt_\w+\s*\(": "DO CONCAT('', ",
    r", \)": ")",
    r"\bdolt_hashof\s*\([^)]*\)": "'head'",
    r"\bactive_branch\s*\(\)": "'main'",
    rf"\b({'|'.join(SYSTEM_TABLES)})\b": r"versioning.\1",
}


@contextmanager
def dolt_server(folder):
    """Gives the port, on loopback. The folder's path must be short enough for a socket."""
    with _mariadb(folder) as address, _Proxy(("127.0.0.1", 0), _Connection) as proxy:
        proxy.database = address
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_address[1]
        finally:
            proxy.shutdown()


@contextmanager
def _mariadb(folder):
    program = shutil.which("mariadbd", path=SEARCHED)
    assert program, "mariadbd is needed: on Debian, install mariadb-server-core"
    address, data, first = folder / "socket", folder / "data", folder / "first.sql"
    data.mkdir()
    tables = (f"create table versioning.{name} ({columns});\n" for name, columns in SYSTEM_TABLES.items())
    first.write_text("create database versioning;\n" + "".join(tables))
    options = [f"--datadir={data}", f"--socket={address}", f"--init-file={first}", f"--user={getpass.getuser()}"]
    options += ["--skip-networking", "--log-warnings=0", "--skip-grant-tables", "--character-set-server=utf8mb4"]
    with subprocess.Popen([program, "--no-defaults", *options, "--default-time-zone=+00:00"]) as server:
        try:
            eventually(lambda: address.exists() or server.poll() is not None)
            assert server.poll() is None, "mariadbd did not start"
            yield str(address)
        finally:
            server.kill()


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True


class _Connection(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with socket.socket(socket.AF_UNIX) as database, suppress(OSError):
            database.connect(self.server.database)
            threading.Thread(target=self._relay_answers, args=[database], daemon=True).start()
            while len(header := self.rfile.read(4)) == 4:
                sequence, packet = header[3:], self.rfile.read(int.from_bytes(header[:3], "little"))
                if sequence == b"\0" and packet.startswith((QUERY, PREPARE)):
                    packet = _translated(packet)
                database.sendall(len(packet).to_bytes(3, "little") + sequence + packet)
            database.shutdown(socket.SHUT_RDWR)

    def _relay_answers(self, database):
        with suppress(OSError):
            while answer := database.recv(65536):
                self.request.sendall(answer)


def _translated(statement):
    for dolt, mariadb in TRANSLATIONS.items():
        statement = re.sub(dolt.encode(), mariadb.encode(), statement, flags=re.IGNORECASE)
    return statement
