"""This module describes an MCP server from the user's settings: what it needs in the sandbox, and its secrets.

The CLIs spell these settings in much the same way, so one reader serves them all.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.harnesses.result import Json
from gatewright.harnesses.settings_files import table_in
from gatewright.process.environment import find_program
from gatewright.process.masking import secrets_in
from gatewright.process.network.hosts import Address, in_urls, in_variables
from gatewright.process.sandbox import paths

# A setting names one of the user's variables as ${NAME}, ${NAME:-default}, $NAME or {env:NAME}, and a file's text as
# {file:/PATH}.
_REFERENCE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}|\$([A-Z_][A-Z0-9_]*)|\{env:(\w+)\}|\{file:(?P<file>/[^}]*)\}")


@dataclass(frozen=True, kw_only=True)
class McpServer:
    """This describes one server. All fields but `settings` have the user's variables and files filled in."""

    settings: Json  # as the harness has them
    url: str
    command: tuple[str, ...]  # with its arguments
    env: Mapping[str, str]  # of that command
    headers: Mapping[str, str]
    variables: Mapping[str, str]  # those of the user's that the settings name, and that the harness has to be given
    files: tuple[Path, ...]  # likewise

    def hosts(self) -> Iterator[Address]:
        yield from in_urls(" ".join([self.url, *self.command]))
        yield from in_variables({**self.variables, **self.env})

    def programs(self, checkout: Path) -> Iterator[Path]:
        """Yield the program that it runs, and the scripts that it names in full."""
        if self.command and (program := find_program(self.command[0], checkout)):
            yield Path(program)
        yield from paths.scripts_in(self.command)

    def secrets(self) -> Iterator[tuple[str, list[str]]]:
        """Yield its secrets, each with a name that says where it comes from."""
        yield "MCP_URL", secrets_in("URL", self.url, suspect=True)
        for name, value in (*self.env.items(), *self.variables.items()):
            yield _as_variable(name), secrets_in(name, value, suspect=True)
        for name, value in self.headers.items():
            token = re.sub(r"(?i)^(bearer|basic|token) +", "", value)
            yield _as_variable(name), secrets_in(_as_variable(name), token, suspect=True)
        for before, word in zip(("", *self.command), self.command, strict=False):
            option = _as_variable(before) if before.startswith("-") and "=" not in before else ""
            yield "MCP_ARGUMENT", secrets_in(option, word)


def read_server(settings: Json, users: Mapping[str, str]) -> McpServer:
    """Read one server's settings. `users` are the user's variables."""
    # Codex names variables in keys of their own, where the others refer to them within a value.
    named = [*_words(settings.get("env_vars")), *_words(settings.get("bearer_token_env_var"))]
    named += table_in(settings, "env_http_headers").values()
    files: list[Path] = []

    def value_of(reference: re.Match[str]) -> str:
        if reference["file"]:
            if not ((file := Path(reference["file"])).is_file() and os.access(file, os.R_OK)):
                return ""  # The CLI says itself what is wrong with it.
            files.append(file)
            return file.read_text(encoding="utf-8", errors="replace").strip()
        named.append(name := reference[1] or reference[3] or reference[4])
        return users.get(name, reference[2] or "")

    def filled(value: object) -> str:
        return _REFERENCE.sub(value_of, str(value))

    def pairs(*keys: str) -> dict[str, str]:
        return {name: filled(value) for key in keys for name, value in table_in(settings, key).items()}

    command = tuple(map(filled, [*_words(settings.get("command")), *_words(settings.get("args"))]))
    url = filled(settings.get("httpUrl") or settings.get("url") or "")
    env, headers = pairs("env", "environment"), pairs("headers", "http_headers")
    # A step has its own HOME and PATH, whose values must not open anything more in the sandbox.
    variables = {name: users[name] for name in map(str, named) if name in users and name not in ("HOME", "PATH", "PWD")}
    return McpServer(
        settings=settings, url=url, command=command, env=env, headers=headers, variables=variables, files=tuple(files)
    )


def variables_of(servers: Iterable[McpServer]) -> dict[str, str]:
    return {name: value for server in servers for name, value in server.variables.items()}


def _words(value: object) -> list[object]:
    return list(value) if isinstance(value, list) else [value] if value else []


def _as_variable(name: str) -> str:
    return re.sub(r"\W", "_", name.lstrip("-"), flags=re.ASCII).upper()
