"""This module chooses what a check or an agent inherits: no secrets, and nothing that leads back to the user's
checkout.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from gatewright.process.masking import without_login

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
_INTERPRETER = re.compile(r"(python|pypy)[\d.]*")
# The second form is what installers write when the path is long or has a space in it.
_SHEBANG = re.compile(rb"#!\s*(?:/bin/sh\n'''exec' [\"']?(/.+?)[\"']? \"\$0\"|(/\S+))")
# `'name': '/path'` in setuptools' finders, and `map_module('name', '/path')` in those of hatch and pdm.
_MAPPING = re.compile(r"""['"]([\w.]+)['"]\s*[:,]\s*(['"])(/.+?)\2""")


def child_environment(
    checkout: Path,
    workspace: Path,
    pass_env: Iterable[str],
    commands: Iterable[str] = (),
    folders: Iterable[str] = (".",),
) -> dict[str, str]:
    """Return a step's variables.

    The tools that are installed in `folders` of the workspace come first on PATH, in that order.
    """
    projects = [workspace / folder for folder in folders]
    env = {name: without_login(value) for name, value in inherited(INDEXES).items()}
    env |= inherited((*SAFE, *pass_env))
    env.pop("VIRTUAL_ENV", None)
    own_tools = [str(project / tools) for project in projects for tools in (".venv/bin", "node_modules/.bin")]
    env["PATH"] = os.pathsep.join([*own_tools, *search_path(checkout)])
    # A `.venv` that was copied or linked into the workspace still points at the checkout.
    pythons = [shlex.quote(str(project / ".venv/bin/python")) for project in projects]
    imports = [
        *_roots_in_workspace(checkout, workspace, [*commands, *pythons]),
        *outside(checkout, env.pop("PYTHONPATH", "")),
    ]
    if imports:
        env["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(imports))
    return env


def home(env: Mapping[str, str]) -> Path:
    return path_at(env.get("HOME") or str(Path.home()))


@lru_cache(maxsize=1024)
def path_at(*parts: str) -> Path:
    """Return `Path(*parts)`. Each step names the same few hundred places, and Python 3.11 is slow to parse them."""
    return Path(*parts)


def inherited(names: Iterable[str]) -> dict[str, str]:
    return {name: os.environ[name] for name in names if name in os.environ}


def _roots_in_workspace(checkout: Path, workspace: Path, commands: Iterable[str]) -> list[str]:
    """Return the workspace's copies of the folders that an editable install would import from the checkout."""
    return [str(workspace / path) for install in editable_installs(checkout, commands) for path in install.paths]


# PATH without the user's checkout, whose programs would act on the checkout instead of the candidate


def find_program(name: str, checkout: Path) -> str | None:
    """Return the absolute path of a program.

    A bare name is looked up, and a relative path is the repository's own file.
    """
    if os.sep in name:
        return shutil.which(str(checkout.absolute() / os.path.expanduser(name)))  # noqa: PTH111 (never raises)
    return shutil.which(name, path=os.pathsep.join(search_path(checkout)))


def search_path(checkout: Path) -> list[str]:
    entries = outside(checkout.absolute(), os.environ.get("PATH", os.defpath))
    return [entry for entry in entries if entry.startswith(os.sep)]


@lru_cache(maxsize=8)  # every step asks several times
def outside(checkout: Path, path_list: str) -> tuple[str, ...]:
    """Return the entries that do not lead into the checkout. A relative one will lead into the workspace."""
    root = real(checkout)

    def inside(entry: Path) -> bool:
        # The parents count too: `.venv` may be a link out of the checkout to an environment that points back at it.
        return entry.is_absolute() and any(real(path).is_relative_to(root) for path in (entry, *entry.parents))

    return tuple(entry for entry in path_list.split(os.pathsep) if entry and not inside(Path(os.path.normpath(entry))))


def real(path: Path) -> Path:
    """Resolve a path. Unlike Path.resolve, this does not raise on a loop of links."""
    resolved = os.path.realpath(path)
    return path if resolved == str(path) else Path(resolved)  # most are as they were, and making a Path is slow


# Which Python environments a list of commands could use, and where those keep their packages


def environments(checkout: Path, commands: Iterable[str]) -> list[Path]:
    # A relative path names a file in the workspace, which is no danger.
    names = [word for command in commands for word in _words(command) if os.sep not in word or word[0] == os.sep]
    programs = [name if os.sep in name else find_program(name, checkout) for name in ("python", "python3", *names)]
    found = [_environment(Path(program)) for program in programs if program]
    first_python = programs[0] or programs[1]
    if first_python and _head(Path(first_python)).startswith(b"#!"):
        found.append(_behind_shim(first_python, checkout))
    return list(dict.fromkeys(real(path) for path in found if path))


def site_folders(environment: Path) -> Iterator[Path]:
    yield from environment.glob("lib/py*/site-packages")
    yield from environment.glob("local/lib/python*/dist-packages")
    settings = _head(environment / "pyvenv.cfg")
    if not settings or b"include-system-site-packages = true" in settings:
        yield from Path.home().glob(".local/lib/python*/site-packages")
        yield from Path.home().glob("Library/Python/*/lib/python/site-packages")


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        words = list(lexer)
    except ValueError:
        words = command.split()
    values = (word.rpartition("=")[2] for word in words)  # as in `make PYTHON=/opt/env/bin/python`
    return [os.path.expandvars(os.path.expanduser(value)) for value in values]  # noqa: PTH111 (never raises)


def _environment(program: Path) -> Path | None:
    """Return the virtualenv that a program belongs to.

    A virtualenv's python is a link out of it, and a tool may be a link into it, so each is tried both ways.
    """
    for path in (program, real(program)):
        if path.parent.name == "bin" and _head(path.parent.parent / "pyvenv.cfg"):
            return path.parent.parent
    if shebang := _SHEBANG.match(_head(program)):
        program = Path(os.fsdecode(shebang[1] or shebang[2]))
    if not _INTERPRETER.fullmatch(program.name):
        return None
    return (program if _head(program.parent.parent / "pyvenv.cfg") else real(program)).parent.parent


@functools.cache
def _behind_shim(shim: str, checkout: Path) -> Path | None:
    """Return the Python behind a version manager's shim. Only running the shim tells which that is."""
    argv = [shim, "-I", "-S", "-c", "import sys; print(sys.executable)"]
    try:
        done = subprocess.run(argv, cwd=checkout, stdin=subprocess.DEVNULL, capture_output=True, timeout=5, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return _environment(Path(os.fsdecode(done.stdout.strip())))


def _head(path: Path) -> bytes:
    try:
        if not path.is_file():  # a command may name a device or a pipe
            return b""
        with path.open("rb") as file:
            return file.read(1024)
    except OSError:
        return b""


# Editable installs that point at the user's checkout
#
# Through one of these, a check would test the wrong code.


@dataclass(frozen=True)
class EditableInstall:
    environment: Path
    paths: tuple[str, ...]  # import roots, relative to the checkout


def editable_installs(checkout: Path, commands: Iterable[str]) -> list[EditableInstall]:
    installs = (EditableInstall(path, _paths(path, real(checkout))) for path in environments(checkout, commands))
    return [install for install in installs if install.paths]


def _paths(environment: Path, checkout: Path) -> tuple[str, ...]:
    roots = {real(root) for site in site_folders(environment) for root in _import_roots(site)}
    if environment.is_relative_to(checkout):  # its own files are not the project's
        roots = {root for root in roots if not root.is_relative_to(environment)}
    return tuple(sorted(str(root.relative_to(checkout)) for root in roots if root.is_relative_to(checkout)))


def _import_roots(site: Path) -> list[Path]:
    roots: list[Path] = []
    with suppress(OSError):
        for entry in list(os.scandir(site)):
            if entry.name.endswith((".pth", ".egg-link", ".py")) or entry.is_symlink():
                with suppress(OSError):
                    roots += _named_by(Path(entry))
    return roots


def _named_by(entry: Path) -> Iterator[Path]:
    if entry.suffix in (".pth", ".egg-link"):
        for line in entry.read_text(errors="replace").splitlines():
            if line.strip() not in ("", ".") and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                yield from _behind_links(entry.parent / line.rstrip())
    elif entry.suffix == ".py" and "editable" in entry.name:
        for module, _, path in _MAPPING.findall(entry.read_text(errors="replace")):
            yield _above(Path(path.removesuffix("/__init__.py")), module.count(".") + 1)
    elif entry.is_symlink():  # flit install --symlink
        yield real(entry).parent


def _behind_links(folder: Path) -> Iterator[Path]:
    """Yield the real folders behind a tree of links, such as setuptools' strict mode imports from."""
    if not folder.name.startswith("__editable__"):
        yield folder
        return
    for link in folder.rglob("*.py"):
        yield _above(real(link), len(link.relative_to(folder).parts))


def _above(path: Path, levels: int) -> Path:
    return path.joinpath(*[".."] * levels)
