"""This package connects a sandboxed step to the hosts that it may reach, and to no others.

The step has a network of its own, with nothing but a loopback. Its supervisor opens listening sockets there, and hands
them to the engine, which is outside. So whatever connects to one of them is talking to the engine:

    curl https://pypi.org      -> 127.0.0.1:61080, from HTTPS_PROXY -> "CONNECT pypi.org:443" -> listed, so relayed
    curl https://example.com   -> the same                          -> not listed, so 403, and the host is noted
    psql -h localhost          -> 127.0.0.1:5432, if that is listed -> relayed to the machine's own port 5432
    psql -h db.internal        -> 127.77.0.1:5432, from /etc/hosts  -> relayed to db.internal:5432

`hosts.py` says what is allowed, and `proxy.py` serves a step. Bytes are relayed as they are, so TLS is never opened.
"""

import socket
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gatewright.process.network.hosts import Network

if TYPE_CHECKING:
    from gatewright.process.network.proxy import Proxy

# Starting a step's proxy
#
# It starts when the step first connects. Most checks never do, and then pay nothing for it.


class ProxyService:
    def __init__(self, network: Network, env: Mapping[str, str]) -> None:
        self.network = network
        self._env = env
        self._proxy: Proxy | None = None

    @property
    def refused(self) -> list[str]:
        return list(self._proxy.refused) if self._proxy else []

    def start(self, listeners: Sequence[socket.socket]) -> None:
        from gatewright.process.network.proxy import Proxy  # asyncio takes longer to import than a sandbox to start

        self._proxy = self._proxy or Proxy(self.network, listeners, self._env)

    def close(self) -> None:
        if self._proxy:
            self._proxy.close()
