"""This module gives a step the user's settings for package managers, so that it goes to the same indexes as the user
does.

The same files hold logins. So none is shown as it is: each is parsed, and written again with only its settings. `setup`
also gets the logins for the indexes that those settings or the project name. A login for a public index is there to
publish with, and no step gets one.
"""

import json
import netrc
import os
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from xml.etree import ElementTree

import tomli_w

from gatewright.process.environment import INDEXES, inherited, real
from gatewright.process.masking import without_login
from gatewright.process.network import hosts
from gatewright.process.network.hosts import Address
from gatewright.process.sandbox.mounts import Rule
from gatewright.process.sandbox.paths import existing, locate, locate_all

# Each file, by its format.
LINES = """
    $HOME/.npmrc $NPM_CONFIG_USERCONFIG $XDG_CONFIG_HOME/pnpm/rc /etc/npmrc $HOME/.yarnrc
    $HOME/.pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf $PIP_CONFIG_FILE /etc/pip.conf /etc/xdg/pip/pip.conf
    $XDG_CONFIG_HOME/go/env $GRADLE_USER_HOME/gradle.properties
"""
TOML = """
    $XDG_CONFIG_HOME/uv/uv.toml $UV_CONFIG_FILE /etc/uv/uv.toml $XDG_CONFIG_HOME/pypoetry/config.toml
    $XDG_CONFIG_HOME/pdm/config.toml $HOME/.bunfig.toml $CARGO_HOME/config.toml $CARGO_HOME/config
    $MISE_CONFIG_DIR/config.toml $MISE_GLOBAL_CONFIG_FILE
"""
YAML = "$HOME/.yarnrc.yml $HOME/.condarc $HOME/.mambarc $CONDARC /etc/conda/.condarc"
MAVEN = "$HOME/.m2/settings.xml"
POETRY_LOGINS = "$XDG_CONFIG_HOME/pypoetry/auth.toml"
UV_LOGINS = "$XDG_DATA_HOME/uv/credentials/credentials.toml"
CARGO_LOGINS = "$CARGO_HOME/credentials.toml $CARGO_HOME/credentials"
VERSIONS = "$PYENV_ROOT/version $XDG_CONFIG_HOME/uv/.python-version $HOME/.python-version $HOME/.tool-versions"

LOGIN = re.compile(r"token|passw|secret|_auth|authident|username|credential|(client|ssl)[-_]cert|(cert|key)file", re.I)
LOGIN_VARIABLE = re.compile(
    r"UV_INDEX_\w+_(USERNAME|PASSWORD)|POETRY_HTTP_BASIC_(?!PYPI)\w+|CARGO_REGISTRIES_\w+_TOKEN"
)
# A line can have any key, so one with free text is kept only if its key is known.
SETTING = re.compile(
    r"registry|index|mirror|links|trusted-host|constraint|binary|cert|^ca(file|\[\])?$|nodedir|prefix$|^save-|"
    r"node-linker|hoist|^(omit|include|loglevel|use-feature|script-shell)|^GO(?!AUTH|PATH|BIN)|^CGO_|^org\.gradle\.",
)
FLAG_OR_NUMBER = re.compile(r"true|false|yes|no|\d{1,6}", re.IGNORECASE)
# These name folders of the user's that a step lacks, or hold variables of any kind.
LEFT_OUT = re.compile(r"^(env|vars|cache[-_]?(dir|folder)?|global[-_]?folder|store-dir|target-dir|pkgs_dirs)$", re.I)
PROXY = re.compile(r"(https?[-_]?)?proxy(_servers)?", re.IGNORECASE)
NAMES_A_FILE = re.compile(r"cert|ca-?(file|info)|ssl_verify|links|index|constraint|directory|registry|channels", re.I)
NAMES_AN_INDEX = re.compile(r"registry|index|url|mirror|links|channel|^GOPROXY$", re.IGNORECASE)
PAIR = re.compile(r"""(?:"([^"]+)"|(//[^\s=]+|@?[\w.\[\]-]+(?::registry)?))(?:\s*[=:]\s*|\s+)(.*)""", re.DOTALL)
MAVEN_SETTINGS = ("mirrors", "profiles", "activeProfiles", "pluginGroups", "offline")


class ToolSettings:
    def __init__(
        self, env: Mapping[str, str], project: Iterable[Address], *, with_logins: bool, with_proxy: bool = False
    ) -> None:
        """Read the settings.

        `project` are the indexes that the project names. A step with a network of its own cannot use their proxy.
        """
        self.rules: list[Rule] = []
        self.indexes = {*project, *hosts.in_variables(inherited(INDEXES))}
        self.proxy = ""  # that the files name
        self.variables: dict[str, str] = {}  # that hold logins
        self.secrets: list[str] = []
        self._env = env
        self._with_proxy = with_proxy
        self._with_logins = False
        self._read_settings()
        if with_logins:  # only now is it known which indexes they may be for
            self._with_logins = True
            self._read_settings()
            self._read_logins()

    def _read_settings(self) -> None:
        self._rewrite(LINES, self._lines)
        self._rewrite(TOML, lambda text: tomli_w.dumps(self._tree("", tomllib.loads(text))))
        self._rewrite(YAML, lambda text: json.dumps(self._tree("", _yaml(text))))
        self._rewrite(MAVEN, self._maven)

    def _read_logins(self) -> None:
        self._rewrite(POETRY_LOGINS, self._poetry_logins)
        self._rewrite(UV_LOGINS, self._uv_logins)
        self._rewrite(CARGO_LOGINS, lambda text: self._toml({"registries": tomllib.loads(text).get("registries", {})}))
        self._netrc(Path(os.environ.get("NETRC") or self._path("$HOME/.netrc")))
        self.variables |= inherited([*INDEXES, *filter(LOGIN_VARIABLE.fullmatch, os.environ)])

    def _rewrite(self, templates: str, rewrite: Callable[[str], str]) -> None:
        for template in templates.split():
            path = locate(template, self._env)
            if not (path and os.path.isfile(path)):  # noqa: PTH113 (never raises)
                continue
            try:
                text = rewrite(path.read_text(encoding="utf-8-sig", errors="replace"))
            except (OSError, ValueError, SyntaxError, TypeError, AttributeError):
                # An empty file would send the tool past the user's mirror without a word. This makes it say so.
                text = f"[Gatewright could not read {path}"
            # caches.py moves these two folders to HOME.
            inside = template.replace("$CARGO_HOME", "$HOME/.cargo").replace("$GRADLE_USER_HOME", "$HOME/.gradle")
            self.rules.append(Rule("text", real(path) if template[0] == "/" else self._path(inside), text=text))

    def _path(self, template: str) -> Path:
        (path,) = locate_all(template, self._env)
        return path

    # Formats

    def _lines(self, text: str) -> str:
        """Rewrite `key = value` lines, as npm, pip, Go and Gradle have them. An indented line continues a value."""
        kept = []
        text = re.sub(r"(?m)^\s*[#;].*\n?", "", text)
        for entry in map(str.strip, re.split(r"\n(?![ \t]+(?![\w-]+\s*=)\S)", text)):
            if re.fullmatch(r"\[[\w.:-]+\]", entry):
                kept.append(entry)
            elif pair := PAIR.fullmatch(entry):
                key, value = pair[1] or pair[2], pair[3]
                is_known = any(each.search(key) for each in (SETTING, LOGIN, PROXY)) or FLAG_OR_NUMBER.fullmatch(value)
                # A login says which host it is for, as in `//host/:_authToken`. The oldest form is for `registry`.
                is_for_us = self._is_private(key) or key in ("_auth", "client-cert") or not LOGIN.search(key)
                if is_known and is_for_us and (value := self._value(key, value)) is not None:
                    kept.append(entry[: pair.start(3)] + value)
        return "".join(f"{entry}\n" for entry in kept)

    def _tree(self, key: str, value: Any) -> Any:
        """Return what is kept of a parsed value, or None."""
        if isinstance(value, dict):
            if PROXY.fullmatch(key) and not self._with_proxy:
                return self._tree(key, value.get("https") or value.get("http"))
            if LEFT_OUT.fullmatch(key) or ("//" in key and not self._is_private(key)):
                return None
            # The names of conda's channels are keys, so their addresses go by the key above them.
            pairs = ((name, self._tree(key if "channels" in key else str(name), each)) for name, each in value.items())
            return {name: each for name, each in pairs if each is not None}
        if isinstance(value, list):
            kept = [each for each in (self._tree(key, each) for each in value) if each is not None]
            return None if value and not kept else kept
        return self._value(key, value) if isinstance(value, str) else value

    def _maven(self, text: str) -> str:
        root = ElementTree.fromstring(text)
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
        settings = ElementTree.Element("settings")
        settings.extend(element for element in root if element.tag in MAVEN_SETTINGS)
        for profile in settings.iterfind("profiles/profile[properties]"):
            profile[:] = [element for element in profile if element.tag != "properties"]
        for url in settings.iter("url"):
            url.text = self._value("url", url.text or "")
        if self._with_logins:
            ids = {element.text for element in settings.iter("id")}
            servers = ElementTree.SubElement(settings, "servers")
            servers.extend(server for server in root.iter("server") if server.findtext("id") in ids)
            self.secrets += [password.text or "" for password in servers.iter("password")]
        return ElementTree.tostring(settings, encoding="unicode")

    def _poetry_logins(self, text: str) -> str:
        stored = tomllib.loads(text)
        logins = {name: login for name, login in stored.get("http-basic", {}).items() if not name.endswith("pypi")}
        certificates = stored.get("certificates", {})
        return self._toml({"http-basic": logins, "certificates": certificates})

    def _uv_logins(self, text: str) -> str:
        logins = tomllib.loads(text).get("credential", [])
        return self._toml({"credential": [each for each in logins if self._is_private(each.get("service", ""))]})

    def _toml(self, logins: dict[str, Any]) -> str:
        return tomli_w.dumps(self._tree("", logins))

    def _netrc(self, path: Path) -> None:
        with suppress(OSError, ValueError, netrc.NetrcParseError):
            logins = {host: each for host, each in netrc.netrc(path).hosts.items() if self._is_private(f"//{host}")}
            self.secrets += [password for _, _, password in logins.values()]
            lines = (f"machine {host} login {user} password {word}\n" for host, (user, _, word) in logins.items())
            self.rules += [Rule("text", self._path("$HOME/.netrc"), text="".join(lines))] if logins else []

    # Values

    def _value(self, key: str, value: str) -> str | None:
        """Return what is kept of one setting, and note the hosts, files and secrets in it."""
        if PROXY.fullmatch(key) and not self._with_proxy:
            self.proxy = self.proxy or value.strip("\"'")
            return None
        if LEFT_OUT.fullmatch(key) or (LOGIN.search(key) and not self._with_logins):
            return None
        if NAMES_AN_INDEX.search(key) and not LOGIN.search(key):
            self.indexes.update(hosts.in_urls(value))
        if NAMES_A_FILE.search(key) or key.endswith("keyfile"):
            self.rules += [Rule("show", path) for path in _files_in(value)]
        if not self._with_logins:
            return without_login(value)
        self.variables |= inherited(re.findall(r"\$\{(\w+)", value))
        if value != without_login(value):
            self.secrets += [urlsplit(url).password or "" for url in hosts.URL.findall(value)]
        elif LOGIN.search(key) and not re.search("username|provider", key) and not _files_in(value):
            self.secrets.append(value.strip("\"'"))
        return value

    def _is_private(self, address: str) -> bool:
        """Return whether an address such as `//host/path` is on an index other than the public ones."""
        host = re.match(r"(?:https?:)?//(?:[^/@]*@)?([\w.-]+)", address)
        private = {index.host for index in self.indexes}.difference(hosts.PUBLIC_INDEXES)
        return host is not None and Address.of(host[1], 0).host in private


def files(env: Mapping[str, str]) -> list[Path]:
    """Return what decides which Python or Node a command finds, and where its installer looks for packages."""
    return locate_all(" ".join([LINES, TOML, VERSIONS]), env)


def _files_in(value: str) -> list[Path]:
    words = (word.strip("\"'").removeprefix("file://") for word in dict.fromkeys([value, *value.split()]))
    return list(filter(None, map(existing, words)))


def _yaml(text: str) -> Any:
    import yaml  # slow to import, and few users have these files

    try:
        return yaml.safe_load(text) or {}
    except yaml.YAMLError as error:
        raise ValueError(error) from None
