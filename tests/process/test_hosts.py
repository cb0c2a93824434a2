"""The rules about hosts, on their own. Nothing here opens a connection."""

import asyncio
import socket

import pytest

from gatewright.process.network import hosts, proxy
from gatewright.process.network.hosts import Address, Network

PRIVATE = """
    127.0.0.1 127.8.8.8 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200 224.0.0.1
    :: ::1 fe80::1%eth0 fd00:ec2::254 ::ffff:10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a9fe:a9fe 2002:a00:1:: ::a00:1 ff02::1
"""


@pytest.mark.parametrize("ip", PRIVATE.split())
def test_private_addresses_are_not_public(ip):
    assert not hosts.is_public(ip)


@pytest.mark.parametrize("ip", ["151.101.0.223", "2a04:4e42::223", "::ffff:151.101.0.223", "64:ff9b::9765:df"])
def test_public_addresses_are(ip):
    assert hosts.is_public(ip)


def test_a_name_is_judged_by_the_addresses_that_it_resolves_to(monkeypatch):
    answers = {"mixed.invalid": ["10.0.0.1", "151.101.0.223"], "inside.invalid": ["169.254.169.254"]}
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_: [(0, 0, 0, "", (ip, 443)) for ip in answers[host]])

    def resolve(name):
        return asyncio.run(proxy.public_addresses(Address(name, 443), is_proxied=False))

    assert resolve("mixed.invalid") == ["151.101.0.223"]
    with pytest.raises(proxy.ConnectionRefused):
        resolve("inside.invalid")


@pytest.mark.parametrize(
    ("host", "port", "is_listed"),
    [
        ("API.example.com.", 443, True),
        ("api.example.com", 80, True),
        ("api.example.com", 22, False),
        ("example.com", 443, False),
        ("api.example.com.example.net", 443, False),
        ("a.b.cdn.example.org", 443, True),
        ("cdn.example.org", 443, False),
        ("evilcdn.example.org", 443, False),
        ("[::1]", 5432, True),
        ("localhost", 443, False),
    ],
)
def test_what_an_entry_covers(host, port, is_listed):
    network = Network(listed=frozenset(hosts.parse_all(["api.example.com", "*.cdn.example.org", "127.0.0.1:5432"])))
    assert network.lists(Address.of(host, port)) == is_listed


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"A": "postgresql+asyncpg://me:p%40ss@db.internal/app"}, "db.internal:5432"),
        ({"A": "jdbc:mysql://127.0.0.1:3307/app?ssl=false"}, "localhost:3307"),
        ({"A": "mongodb://one:27018,two/app"}, "one:27018 two:27017"),
        ({"A": "redis://:word@[::1]"}, "localhost:6379"),
        ({"A": "host=db port=6432 user=me"}, "db:6432"),
        ({"BROKERS": "a:9092,b:9092"}, "a:9092 b:9092"),
        ({"PGHOST": "db"}, "db:5432"),
        ({"REDIS_PORT": "6380"}, "localhost:6380"),
        ({"DB_HOST": "db", "DB_PORT": "1234"}, "db:1234"),
        ({"GOPROXY": "https://a.example.com,https://b.example.com|direct"}, "a.example.com:443 b.example.com:443"),
        ({"PORT": "3000", "TIME": "12:30", "DB_IMAGE": "postgres:16", "A": "sqlite:///db", "B": "http://a:99999"}, ""),
        ({"HTTPS_PROXY": "http://proxy:3128"}, ""),
    ],
)
def test_the_hosts_in_variables(env, expected):
    assert {address.authority for address in hosts.in_variables(env)} == set(expected.split())
