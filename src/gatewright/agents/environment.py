"""What a check or an agent inherits: no secrets, and nothing that leads back to the user's checkout."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path

from gatewright.agents.editable import editable_installs
from gatewright.agents.scrubbing import without_login
from gatewright.agents.search_path import find_program, outside, search_path

__all__ = ["child_environment", "find_program", "home", "inherited"]

_SAFE = {
    "user": "HOME USER LOGNAME SHELL TERM TZ TMPDIR",
    "locale": "LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_MESSAGES LC_MONETARY LC_NUMERIC LC_TIME",
    "folders": "XDG_CACHE_HOME XDG_CONFIG_DIRS XDG_CONFIG_HOME XDG_DATA_DIRS XDG_DATA_HOME XDG_RUNTIME_DIR "
    "XDG_STATE_HOME",
    "certificates": "SSL_CERT_DIR SSL_CERT_FILE CURL_CA_BUNDLE GIT_SSL_CAINFO NODE_EXTRA_CA_CERTS PIP_CERT "
    "REQUESTS_CA_BUNDLE CARGO_HTTP_CAINFO UV_NATIVE_TLS",
    "settings files": "CONDARC NPM_CONFIG_USERCONFIG PIP_CONFIG_FILE UV_CONFIG_FILE",
    "proxies": "ALL_PROXY HTTP_PROXY HTTPS_PROXY NO_PROXY all_proxy http_proxy https_proxy no_proxy",
    "python": "PYENV_ROOT PYENV_VERSION PIP_CACHE_DIR POETRY_CACHE_DIR UV_CACHE_DIR UV_PYTHON_INSTALL_DIR",
    "javascript": "BUN_INSTALL COREPACK_HOME DENO_DIR NVM_DIR PNPM_HOME VOLTA_HOME npm_config_cache",
    "rust and go": "CARGO_HOME RUSTUP_HOME RUSTUP_TOOLCHAIN GOCACHE GOMODCACHE GOPATH GOROOT",
    "other toolchains": "ANDROID_HOME ASDF_DATA_DIR ASDF_DIR CCACHE_DIR DEVELOPER_DIR DOTNET_ROOT GEM_HOME GEM_PATH "
    "GRADLE_USER_HOME JAVA_HOME MAVEN_HOME RBENV_ROOT SDKROOT",
    "mise": "MISE_CONFIG_DIR MISE_DATA_DIR MISE_GLOBAL_CONFIG_FILE MISE_PARANOID MISE_STATE_DIR",
}
SAFE = tuple(name for names in _SAFE.values() for name in names.split())
CERTIFICATES = tuple(_SAFE["certificates"].split())
# Without these, a step would go past a company's mirror to the public index. Only `setup` gets a login in one.
INDEXES = (
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_TRUSTED_HOST"),
    *("UV_DEFAULT_INDEX", "UV_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    *("NPM_CONFIG_REGISTRY", "npm_config_registry", "COREPACK_NPM_REGISTRY", "YARN_NPM_REGISTRY_SERVER"),
    *("GOPROXY", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOSUMDB"),
)


def child_environment(
    checkout: Path,
    workspace: Path,
    pass_env: Iterable[str],
    commands: Iterable[str] = (),
    folders: Iterable[str] = (".",),
) -> dict[str, str]:
    """The tools that are installed in `folders` of the workspace come first on PATH, in that order."""
    projects = [workspace / folder for folder in folders]
    env = {name: without_login(value) for name, value in inherited(INDEXES).items()}
    env |= inherited((*SAFE, *pass_env))
    env.pop("VIRTUAL_ENV", None)
    own_tools = [str(project / tools) for project in projects for tools in (".venv/bin", "node_modules/.bin")]
    env["PATH"] = os.pathsep.join([*own_tools, *search_path(checkout)])
    # A `.venv` that was copied or linked into the workspace still points at the checkout.
    pythons = [shlex.quote(str(project / ".venv/bin/python")) for project in projects]
    imports = [
        *_import_roots(checkout, workspace, [*commands, *pythons]),
        *outside(checkout, env.pop("PYTHONPATH", "")),
    ]
    if imports:
        env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(imports))
    return env


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _import_roots(checkout: Path, workspace: Path, commands: Iterable[str]) -> list[str]:
    """The workspace's copies of the folders that an editable install would import from the checkout."""
    return [str(workspace / path) for install in editable_installs(checkout, commands) for path in install.paths]
