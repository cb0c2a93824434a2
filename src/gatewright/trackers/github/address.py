"""Which repository on GitHub a remote stands for, and which issue a person means."""

import re
import subprocess
from contextlib import suppress
from typing import NamedTuple

from gatewright.errors import GatewrightError
from gatewright.repo.remote import Remote

_HOST, _REPOSITORY = r"(?P<host>\w[\w.-]*)", r"(?P<repository>\w[\w.-]*/[\w.-]+?)"
_BY_URL = re.compile(rf"(?P<scheme>[\w+]+)://(?:[^/]*@)?{_HOST}(?::\d+)?/{_REPOSITORY}(?:\.git)?/?")
_BY_SSH = re.compile(rf"(?P<scheme>)(?:[^/@]*@)?{_HOST}:/?{_REPOSITORY}(?:\.git)?/?")
_NUMBER = r"(?P<number>[1-9][0-9]{0,9})"
_ISSUE = re.compile(rf"https?://{_HOST}/{_REPOSITORY}/issues/{_NUMBER}/?(?:[#?].*)?")
ALIASES = {"ssh.github.com": "github.com", "www.github.com": "github.com"}


class Address(NamedTuple):
    host: str
    repository: str  # OWNER/NAME


def address_of(remote: Remote) -> Address:
    for url in remote.addresses():
        if match := _BY_URL.fullmatch(url) or _BY_SSH.fullmatch(url):
            host = match["host"].lower()
            host = host if match["scheme"].startswith("http") or host == "github.com" else _behind_alias(host)
            return Address(ALIASES.get(host, host), match["repository"])
    remedy = f"Point it at one: git remote set-url {remote.name} https://github.com/OWNER/NAME.git"
    raise GatewrightError(f"The remote {remote.name} is not a repository on GitHub.", remedy)


def issue_at(home: Address, given: str) -> tuple[str, int]:
    """Its repository and its number."""
    if match := re.fullmatch(f"#?{_NUMBER}", given):
        return home.repository, int(match["number"])
    if not (match := _ISSUE.fullmatch(given)):
        raise GatewrightError(f"{given!r} is not an issue.", "Give its number or its URL: --issue 7")
    # Or gh would be sent, with a token, wherever a pasted link says.
    if ALIASES.get(match["host"].lower(), match["host"].lower()) != home.host:
        raise GatewrightError(f"That issue is on {match['host']}.", f"Give one on {home.host}, where the remote is.")
    return match["repository"], int(match["number"])


def _behind_alias(host: str) -> str:
    """People with two accounts name a host of their own in ~/.ssh/config. `-G` only reads that."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(["ssh", "-G", host], stdin=subprocess.DEVNULL, capture_output=True, timeout=10)
        if found := re.search(r"(?m)^hostname (\S+)$", done.stdout.decode(errors="replace")):
            return found[1].lower()
    return host
