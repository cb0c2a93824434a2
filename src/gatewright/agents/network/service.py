"""Starts a step's proxy when the step first connects. Most checks never do, and then pay nothing for it."""

import socket
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from gatewright.agents.network.hosts import Network

if TYPE_CHECKING:
    from gatewright.agents.network.proxy import Proxy


class Service:
    def __init__(self, network: Network, env: Mapping[str, str]) -> None:
        self.network = network
        self._env = env
        self._proxy: Proxy | None = None

    @property
    def refused(self) -> list[str]:
        return list(self._proxy.refused) if self._proxy else []

    def start(self, listeners: Sequence[socket.socket]) -> None:
        from gatewright.agents.network.proxy import Proxy  # asyncio takes longer to import than a sandbox to start

        self._proxy = self._proxy or Proxy(self.network, listeners, self._env)

    def close(self) -> None:
        if self._proxy:
            self._proxy.close()
