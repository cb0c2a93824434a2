"""This module says which hosts a step may reach, and finds the hosts that a setting names."""

import errno
import ipaddress
import re
import socket
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

PROXY_PORT = 61080  # in the step's own network, above the ports that Linux hands out by itself
WEB_PORTS = (443, 80)
LOWEST_PORT = 1024  # that a process with no capabilities can listen on
MOST_RELAYS = 100
PUBLIC_INDEXES = """
    pypi.org files.pythonhosted.org releases.astral.sh conda.anaconda.org repo.anaconda.com
    registry.npmjs.org registry.yarnpkg.com repo.yarnpkg.com nodejs.org
    index.crates.io static.crates.io proxy.golang.org sum.golang.org
    repo.maven.apache.org repo1.maven.org plugins.gradle.org plugins-artifacts.gradle.org services.gradle.org
    rubygems.org index.rubygems.org api.nuget.org repo.packagist.org
""".split()  # noqa: SIM905 (a line for each kind of tool)
# By the start of an address's scheme or of a variable's name.
PORTS = {
    "https": 443,
    "http": 80,
    "wss": 443,
    "ws": 80,
    "postgres": 5432,
    "pg": 5432,
    "mysql": 3306,
    "mariadb": 3306,
    "redis": 6379,
    "mongo": 27017,
    "amqps": 5671,
    "amqp": 5672,
    "nats": 4222,
    "memcache": 11211,
    "mssql": 1433,
}
NAME = r"\[[0-9a-fA-F:.]+\]|[A-Za-z0-9_][\w.-]{0,252}"
URL = re.compile(r"\b[a-z][a-z0-9+]{0,40}://[^\s\"'<>|]+", re.ASCII)
AUTHORITY = re.compile(rf"({NAME})(?::(\d{{1,5}}))?", re.ASCII)
PROXY_VARIABLES = ("ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "all_proxy", "http_proxy", "https_proxy")
# A tool's refused report about its use would be taken for the cause of an ordinary failure.
NO_TELEMETRY = (
    *("DO_NOT_TRACK", "CHECKPOINT_DISABLE", "DOTNET_CLI_TELEMETRY_OPTOUT", "STORYBOOK_DISABLE_TELEMETRY"),
    *(f"{tool}_TELEMETRY_DISABLED" for tool in ("ASTRO", "GATSBY", "NEXT", "NUXT", "TURBO")),
)
NOT_PROXIED = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"


class Address(NamedTuple):
    host: str
    port: int

    @staticmethod
    def of(host: str, port: int) -> "Address":
        """Return the address in the one spelling by which addresses are compared."""
        host = host.lower().strip("[]").removesuffix(".")
        return Address("localhost" if host in ("127.0.0.1", "::1", "0.0.0.0") else host, port)

    @property
    def authority(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        """Return it as `hosts` would have it."""
        return self.authority.rpartition(":")[0] if self.port in WEB_PORTS else self.authority


@dataclass(frozen=True)
class Network:
    mode: Literal["listed", "open", "none"] = "listed"
    listed: frozenset[Address] = frozenset()
    any_public: bool = False  # it may also reach every public address
    proxy: str = ""  # the user's own, if it is in a package manager's settings and not in a variable

    def allowing(self, addresses: Iterable[Address]) -> "Network":
        return replace(self, listed=self.listed.union(addresses))

    def lists(self, address: Address) -> bool:
        """Return whether the address is listed, by its name or by a `*.` before one of its domains."""
        labels = address.host.split(".")
        patterns = [] if is_ip(address.host) else [f"*.{'.'.join(labels[start:])}" for start in range(1, len(labels))]
        return any(Address(host, address.port) in self.listed for host in (address.host, *patterns))

    @cached_property
    def listeners(self) -> dict[tuple[str, int], Address | None]:
        """Return where to listen in the step's network, and where each leads. The proxy is asked where."""
        if self.mode != "listed":
            return {}
        found: dict[tuple[str, int], Address | None] = {("127.0.0.1", PROXY_PORT): None}
        aliases: dict[str, str] = {}
        for address in sorted(each for each in self.listed if each.port >= LOWEST_PORT)[:MOST_RELAYS]:
            if address.host == "localhost":
                # A port that nothing serves is left free, since it may be for a server that the tests start.
                if _is_served(address.port):
                    found |= {("127.0.0.1", address.port): address, ("::1", address.port): address}
            elif address.host.startswith("127.") and is_ip(address.host):
                found[address] = address
            elif not (is_ip(address.host) or address.host.startswith("*")):
                found[aliases.setdefault(address.host, f"127.77.0.{len(aliases) + 1}"), address.port] = address
        return found

    def hosts_file_lines(self) -> str:
        """Return the lines that lead a client which knows no proxy, such as a database's, to its listener."""
        names = {ip: to.host for (ip, _), to in self.listeners.items() if to and ip.startswith("127.77.")}
        return "".join(f"{ip} {name}\n" for ip, name in names.items())

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables with ours in place of the user's proxy."""
        if self.mode != "listed":
            return dict(env)
        proxy = f"http://127.0.0.1:{PROXY_PORT}"
        java = " ".join(f"-D{each}.proxyHost=127.0.0.1 -D{each}.proxyPort={PROXY_PORT}" for each in ("http", "https"))
        maven = f"{java} -Daether.connector.http.useSystemProperties=true"
        return {
            **{name: value for name, value in env.items() if name not in PROXY_VARIABLES},
            **{name: proxy for name in PROXY_VARIABLES if not name.upper().startswith("ALL")},
            **dict.fromkeys(("NO_PROXY", "no_proxy"), NOT_PROXIED),
            # These tools ignore the usual variables.
            **dict.fromkeys(("YARN_HTTP_PROXY", "YARN_HTTPS_PROXY"), proxy),
            "NODE_USE_ENV_PROXY": "1",
            **dict.fromkeys(NO_TELEMETRY, "1"),
            "GRADLE_OPTS": f"{java} {env.get('GRADLE_OPTS', '')}".strip(),
            "MAVEN_OPTS": f"{maven} {env.get('MAVEN_OPTS', '')}".strip(),
        }


def is_ip(host: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+|.*:.*", host))


def is_public(ip: str) -> bool:
    """Return whether it is neither this machine's, nor a private network's, nor a cloud's metadata service."""
    address = ipaddress.ip_address(ip.partition("%")[0])
    if isinstance(address, ipaddress.IPv6Address):
        # Each of these forms carries an IPv4 address, which is where a packet ends up.
        is_translated = address in ipaddress.ip_network("64:ff9b::/96") or int(address) < 2**32
        carried = ipaddress.IPv4Address(int(address) % 2**32) if is_translated else None
        address = address.ipv4_mapped or address.sixtofour or carried or address
    return address.is_global and not address.is_multicast


def parse_all(entries: Iterable[str]) -> Iterator[Address]:
    """Yield the addresses of entries such as `example.com`, `*.example.com` and `localhost:5432`."""
    for entry in entries:
        wildcard = "*." if entry.startswith("*.") else ""
        if found := AUTHORITY.fullmatch(entry.removeprefix(wildcard)):
            yield from _addresses(wildcard + found[1], found[2], WEB_PORTS)


def in_urls(text: str) -> Iterator[Address]:
    for url in URL.findall(text):
        scheme, _, rest = url.partition("://")
        authorities = re.split("[/?#;]", rest)[0].rpartition("@")[2].split(",")  # a cluster has several
        for found in filter(None, map(AUTHORITY.fullmatch, authorities)):
            yield from _addresses(found[1], found[2], _usual_ports(scheme.removeprefix("sparse+")))
        if "://" in rest:  # GOPROXY is a list, with commas
            yield from in_urls(" ".join(rest.split(",")[1:]))


def in_variables(env: Mapping[str, str]) -> Iterator[Address]:
    """Yield the addresses in URLs, in `host:port`, in `host=H port=P`, and in pairs such as DB_HOST and DB_PORT."""
    for name, value in env.items():
        if name in PROXY_VARIABLES:  # which would be a way around the list
            continue
        yield from in_urls(value)
        for found in filter(None, map(AUTHORITY.fullmatch, value.split(","))):
            if found[2] and not found[1].isdigit() and not name.endswith(("IMAGE", "TAG", "VERSION")):
                yield from _addresses(found[1], found[2], ())
        if host := re.search(rf"(?:^|\s)host=({NAME})", value):
            port = re.search(r"\bport=(\d{1,5})\b", value)
            yield from _addresses(host[1], port and port[1], [PORTS["postgres"]])
        # A bare HOST or PORT is where the project's own server listens.
        if pair := re.fullmatch(r"(\w*_|PG)(HOST|PORT)", name):
            host_name, port_number = env.get(f"{pair[1]}HOST", "localhost"), env.get(f"{pair[1]}PORT", "")
            if re.fullmatch(NAME, host_name) and re.fullmatch(r"[0-9]{0,5}", port_number):
                yield from _addresses(host_name, port_number, _usual_ports(pair[1].lower()) or WEB_PORTS)


def _usual_ports(name: str) -> list[int]:
    return [port for start, port in PORTS.items() if name.startswith(start)][:1]


def _addresses(host: str, port: str | None, usual: Iterable[int]) -> Iterator[Address]:
    return (Address.of(host, each) for each in ([int(port)] if port else usual) if 0 < each < 2**16)


def _is_served(port: int) -> bool:
    """Find out by trying to take the port. Connecting would show up in the server's log."""
    for family, host in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        try:
            with socket.socket(family) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((host, port))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                return True
    return False
