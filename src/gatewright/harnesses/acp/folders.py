"""This module finds where an agent keeps its login and settings. The protocol does not say, so it goes by name."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path

import tomli_w

from gatewright.events.config import HarnessConfig
from gatewright.harnesses.result import Json
from gatewright.harnesses.settings_files import json_copy, read_json, table_in
from gatewright.process.sandbox.paths import locate_all

PLACES = "$HOME/.{0} $XDG_CONFIG_HOME/{0} $XDG_DATA_HOME/{0} $XDG_STATE_HOME/{0}"
# These can start an agent or be part of its name, and their folders hold far more than an agent should get.
NOT_AGENTS = "aws azure bun cache cargo config docker gatewright gcloud gh git kube local npm pnpm ssh uv yarn"
SUBFOLDERS = ("agents", "bin", "commands", "hooks", "plugins", "policies", "rules", "settings", "skills", "steering")
MCP_FILES = ("settings.json", "mcp-config.json", "mcp.json")
SERVERS = re.compile("mcp|mcpServers|mcp_servers")  # the tables in which agents list their MCP servers


def agent_name(harness: str, config: HarnessConfig) -> str | None:
    """Return the first word of the harness's `kind`, or else that of its name if its command has that word too."""
    name = _words(config.kind or harness)[0]
    is_in_command = any(name in _words(Path(argument).name) for argument in config.acp)
    return name if name and (config.kind or is_in_command) and name not in NOT_AGENTS.split() else None


def own_folders(name: str, program: str, env: Mapping[str, str]) -> list[Path]:
    """Return those that exist, also under a program's longer name, such as `cursor-agent` for `cursor`."""
    longer = re.fullmatch(rf"{name}[\w-]+", Path(program).name)
    names = [name, longer[0]] if longer else [name]
    return [folder for each in names for folder in locate_all(PLACES.format(each), env) if folder.is_dir()]


def mcp_servers_in(folders: list[Path]) -> Json:
    files = (folder / name for folder in folders for name in MCP_FILES)
    return {name: server for file in files for name, server in table_in(read_json(file), "mcpServers").items()}


# Copies of settings files
#
# A settings file may have the keys of all of the user's MCP servers. One that has no servers is left as it is.


def _without_servers(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if not SERVERS.fullmatch(key)}


def _json_copy(text: str, _: Collection[str]) -> str | None:
    return json_copy(text, _without_servers) if re.search(rf'"({SERVERS.pattern})"\s*:', text) else None


def _toml_copy(text: str, _: Collection[str]) -> str | None:
    return tomli_w.dumps(_without_servers(tomllib.loads(text))) if SERVERS.search(text) else None


WITHOUT_SERVERS = {".json": _json_copy, ".jsonc": _json_copy, ".toml": _toml_copy}


def _words(text: str) -> list[str]:
    return re.split("[^a-z0-9]+", text.lower())
