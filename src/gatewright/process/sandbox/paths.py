"""This module finds what steps need to see: the operating system, the user's tools and scripts, and the caches."""

import functools
import os
import re
import shlex
import stat
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from gatewright.process.environment import home, path_at, real
from gatewright.process.sandbox.mounts import Rule, each

TEMPORARY = "/tmp"
PROGRAMS = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /etc /opt /sys /nix /gnu /snap /home/linuxbrew/.linuxbrew
    /run/current-system /var/cache/fontconfig /var/lib/ca-certificates /var/lib/dpkg
"""
NAME_SERVICES = ("/etc/resolv.conf", "/var/lib/sss/pipes")  # the first is often a link into /run
PRIVATE = (TEMPORARY, "/var/tmp", "/dev/shm", "/run", "/var/run")
NEVER_HIDDEN = (Path("/"), Path("/usr"), Path("/usr/local"))
# Each variable, and where it leads when it is not set.
DEFAULTS = {
    "XDG_CACHE_HOME": "$HOME/.cache",
    "XDG_CONFIG_HOME": "$HOME/.config",
    "XDG_DATA_HOME": "$HOME/.local/share",
    "XDG_STATE_HOME": "$HOME/.local/state",
    "ASDF_DATA_DIR": "$HOME/.asdf",
    "CARGO_HOME": "$HOME/.cargo",
    "GRADLE_USER_HOME": "$HOME/.gradle",
    "MISE_CONFIG_DIR": "$XDG_CONFIG_HOME/mise",
    "MISE_DATA_DIR": "$XDG_DATA_HOME/mise",
    "NVM_DIR": "$HOME/.nvm",
    "PYENV_ROOT": "$HOME/.pyenv",
    "RBENV_ROOT": "$HOME/.rbenv",
    "RUSTUP_HOME": "$HOME/.rustup",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "VOLTA_HOME": "$HOME/.volta",
}
# Many programs keep files in these, so that showing one would show far more than any one program needs.
SHARED = """
    $HOME $HOME/.local $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $CARGO_HOME
    $HOME/Desktop $HOME/Documents $HOME/Downloads /tmp /var/tmp /run /mnt /media /srv /home /root /etc /opt
"""
# A shim on PATH does not say where its program is, and nor does a project's request for another version.
MANAGED = """
    $PYENV_ROOT $HOME/.python-version $XDG_CONFIG_HOME/uv/.python-version $XDG_DATA_HOME/uv/tools $HOME/.local/lib
    $XDG_DATA_HOME/pipx $HOME/.local/pipx $XDG_DATA_HOME/pypoetry/venv $HOME/.conda/envs $HOME/.conda/environments.txt
    $NVM_DIR $VOLTA_HOME $HOME/.fnm $XDG_DATA_HOME/fnm $HOME/.nodenv $RUSTUP_HOME $GOROOT $HOME/sdk $HOME/.goenv
    $ASDF_DATA_DIR $ASDF_DIR $HOME/.tool-versions $MISE_DATA_DIR $XDG_CONFIG_HOME/direnv $HOME/.direnvrc
    $RBENV_ROOT $GEM_HOME $HOME/.sdkman/candidates $JAVA_HOME $MAVEN_HOME $ANDROID_HOME $DOTNET_ROOT
"""
# A folder with one of these is an installation of Python, conda, Node, Go, Java or Rust, and holds nothing else.
MARKERS = ("pyvenv.cfg", "conda-meta", "include/node", "pkg/tool", "lib/jvm.cfg", "lib/rustlib")
BESIDE_BIN = ("lib", "lib64", "libexec", "include", "share")
INTERPRETER = re.compile(r"(.*/)?((ba|da|z)?sh|python[\d.]*|node|deno|bun|ruby|perl|php|source|\.)")
SCRIPT = re.compile(r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|jar)$")
TEMPORARY_VARIABLE = re.compile(r"(^|_)TE?MP_?(DIR)?$")
# The user's variables and settings files may put a cache anywhere. These put each back where it is by default.
VARIABLES = {
    "XDG_CACHE_HOME": ".cache",
    "CARGO_HOME": ".cargo",
    "CCACHE_DIR": ".cache/ccache",
    "COREPACK_HOME": ".cache/node/corepack",
    "DENO_DIR": ".cache/deno",
    "GOCACHE": ".cache/go-build",
    "GOMODCACHE": "go/pkg/mod",
    "GOPATH": "go",
    "GRADLE_USER_HOME": ".gradle",
    "PIP_CACHE_DIR": ".cache/pip",
    "POETRY_CACHE_DIR": ".cache/pypoetry",
    "PRE_COMMIT_HOME": ".cache/pre-commit",
    "UV_CACHE_DIR": ".cache/uv",
    "BUN_INSTALL_CACHE_DIR": ".bun/install/cache",
    "npm_config_cache": ".npm",
}
# What these hold is named after its content or its release, so that it is as good for one tree as for another.
CACHE_FOLDERS = """
    .cache/pip .cache/uv .cache/pdm .cache/pipenv .cache/pip-tools .cache/pypoetry/artifacts .cache/pypoetry/cache
    .cache/pre-commit .cache/virtualenv .local/share/virtualenv .local/share/uv/python .conda/pkgs
    .npm/_cacache .npm/_prebuilds .cache/node-gyp .cache/node/corepack .cache/yarn .yarn/berry/cache
    .yarn/berry/metadata .local/share/pnpm/store .local/share/pnpm/.tools .cache/pnpm .bun/install/cache .cache/deno
    .cache/ms-playwright .cache/puppeteer .cache/Cypress .cargo/registry .cargo/git
    go/pkg/mod go/pkg/sumdb .cache/go-build .cache/ccache .cache/sccache .m2/repository .m2/wrapper
    .gradle/caches/modules-2 .gradle/wrapper .gradle/jdks .nuget/packages .cache/composer
""".split()  # noqa: SIM905 (a line for each kind of tool)


def system_rules() -> list[Rule]:
    return [
        *each("private", map(path_at, PRIVATE)),
        *each("read", map(path_at, [*PROGRAMS.split(), *NAME_SERVICES])),
        *each("deny", _closed_to_other_users()),
    ]


def rules_around_checkout(checkout: Path) -> list[Rule]:
    """Return the rules that keep the checkout absent. In /opt or /usr/src, its neighbours may be projects too."""
    parent = real(checkout).parent
    is_in_the_system = any(map(parent.is_relative_to, PROGRAMS.split())) and parent not in NEVER_HIDDEN
    return each("hide", [parent, checkout] if is_in_the_system else [checkout])


def own_installation() -> list[Path]:
    """Return what the supervisor runs on."""
    return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[2]]


@functools.cache
def _closed_to_other_users() -> list[Path]:
    """Return what in /etc this user may read and others may not. For root that is the passwords and private keys."""
    return list(_closed_in("/etc"))


def _closed_in(folder: str) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_symlink():
                continue
            needed = stat.S_IXOTH if entry.is_dir() else stat.S_IROTH
            if not entry.stat().st_mode & needed:
                yield from [Path(entry)] if os.access(entry, os.R_OK) else []
            elif entry.is_dir():
                yield from _closed_in(entry.path)


# Finding the folders in which tools keep a user's files, given the user's variables


def locate(template: str, env: Mapping[str, str]) -> Path | None:
    """Return where a path such as `$CARGO_HOME/bin` leads, or None if its variable is not set and has no default."""
    if not template.startswith("$"):
        return path_at(template)
    name, _, rest = template[1:].partition("/")
    if name == "HOME":
        return path_at(str(home(env)), rest)
    if env.get(name, "").startswith("/"):
        return path_at(env[name], rest)
    return locate(f"{DEFAULTS[name]}/{rest}", env) if name in DEFAULTS else None


def locate_all(templates: str, env: Mapping[str, str]) -> list[Path]:
    return list(filter(None, (locate(template, env) for template in templates.split())))


def too_wide(env: Mapping[str, str], others: Iterable[Path]) -> frozenset[Path]:
    """Return the folders that only `readable` may open: the shared ones, `others`, and all those above them."""
    return _with_parents(tuple(real(path) for path in (*locate_all(SHARED, env), *others)))


@functools.lru_cache(maxsize=16)
def _with_parents(folders: tuple[Path, ...]) -> frozenset[Path]:
    return frozenset(above for folder in folders for above in (folder, *folder.parents))


# Finding the programs that a user has installed, and what each cannot run without


def toolchain_paths(entries: Iterable[str], env: Mapping[str, str], too_wide: frozenset[Path]) -> Iterator[Path]:
    """Yield what these entries of PATH and the version managers lead to."""
    yield from locate_all(MANAGED, env)
    for folder in locate_all("$UV_PYTHON_INSTALL_DIR", env):
        yield from folder.glob("[!.]*")  # one by one, so that uv can download another beside them
    for entry in entries:
        with suppress(OSError):
            yield from _behind(Path(entry), Path(entry).stat().st_mtime_ns, too_wide)


@functools.lru_cache(maxsize=256)  # a folder's time changes when a program is added to it
def _behind(folder: Path, _changed: int, too_wide: frozenset[Path]) -> tuple[Path, ...]:
    """Return a folder of programs, and the installations of those that are links to elsewhere."""
    resolved = real(folder)
    if resolved.is_relative_to("/usr") and not resolved.is_relative_to("/usr/local"):
        return (folder,)  # the distribution's links stay within the system
    programs = [path for path in folder.iterdir() if os.access(path, os.X_OK) and path.is_file()]
    if resolved in too_wide:
        return tuple(path for program in programs for path in installation(program, too_wide))
    if folder.name == "pnpm":  # PNPM_HOME also holds the user's store of packages, which is a cache
        return (*programs, folder / "global", folder / "nodejs", folder / "bin")
    found = installation(folder, too_wide)
    for program in filter(Path.is_symlink, programs):
        if real(program).parent != resolved:
            found += installation(program, too_wide)
    return tuple(dict.fromkeys(found))


def installation(program: Path, too_wide: Collection[Path]) -> list[Path]:
    """Return a program or a folder of programs, with the packages or the environment that it belongs to."""
    found = [program]
    for path in dict.fromkeys([program, real(program)]):
        folders = [*reversed(path.parents), path]
        found += [folder for folder in folders if folder.name == "node_modules"][:1]
        for folder in folders[-2:]:
            if folder.name in ("bin", "condabin") and real(folder.parent) not in too_wide:
                found += _of_prefix(folder.parent, too_wide)
    return found


def _of_prefix(prefix: Path, too_wide: Collection[Path]) -> list[Path]:
    if not any(os.path.exists(prefix / name) for name in MARKERS):  # noqa: PTH110 (never raises)
        is_project = os.path.exists(prefix / ".git")  # noqa: PTH110 (never raises)
        return [] if is_project else [prefix / name for name in BESIDE_BIN]
    # A virtualenv's Python is a link to the one that it was made from.
    python = real(prefix / "bin/python")
    is_elsewhere = not python.is_relative_to(real(prefix))
    return [prefix, prefix / "bin/python", *installation(python, too_wide)] if is_elsewhere else [prefix]


# The scripts that a run's commands name, and the files that the variables given to it name
#
# A command's other paths are not shown. Commands can come from a plan that an agent wrote, and a path in one may be
# there by mistake.


def of_variables(env: Mapping[str, str], too_wide: Collection[Path]) -> Iterator[Rule]:
    """Yield a rule to read each path that a variable names, unless it is a tool's temporary folder."""
    for name, value in env.items():
        for path in filter(None, map(existing, dict.fromkeys([value, *re.split("[=:]", value)]))):
            if real(path) not in too_wide:
                yield Rule("private" if TEMPORARY_VARIABLE.search(name) and path.is_dir() else "show", path)


def of_programs(programs: Iterable[Path], too_wide: Collection[Path]) -> Iterator[Rule]:
    """Yield the rules that let these programs run.

    A program is readable even in a folder that is denied. A script finds its helpers beside itself.
    """
    for program in programs:
        for path in installation(program, too_wide):
            yield Rule("show" if path.name in BESIDE_BIN else "read", path)
        yield from each("show", (each for each in (program.parent, real(program).parent) if real(each) not in too_wide))


def scripts_in(words: Sequence[str]) -> Iterator[Path]:
    """Yield the files that a command names in full and could run. A word may be a command too, as after `sh -c`."""
    is_after_interpreter = False
    for before, word in zip(["", *words], words, strict=False):
        if before.endswith(">"):
            continue
        path = existing(word) or existing(word.rpartition("=")[2])
        if path and path.is_file() and (is_after_interpreter or os.access(path, os.X_OK) or SCRIPT.search(word)):
            yield path
        elif "/" in word and (inner := _words(word)) != [word]:
            yield from scripts_in(inner)
        is_after_interpreter = bool(INTERPRETER.fullmatch(word)) or (is_after_interpreter and word.startswith("-"))


def existing(text: str) -> Path | None:
    """Return the file or folder that the text names in full, if there is one."""
    path = os.path.expanduser(text) if "\0" not in text else ""  # noqa: PTH111 (never raises)
    is_there = path.startswith("/") and (os.path.isfile(path) or os.path.isdir(path))  # noqa: PTH112, PTH113 (the same)
    return Path(path) if is_there else None


def _words(command: str) -> list[str]:
    lexer = shlex.shlex(command, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    try:
        return list(lexer)
    except ValueError:
        return command.split()


# Where package managers keep their downloads in a step's HOME, which is never the user's


def cache_variables(env: Mapping[str, str], home: Path, writable: Iterable[Path]) -> dict[str, str]:
    """Return the variables that lead to the caches in `home`. One that leads to a `writable` folder is left alone."""
    chosen = {name for folder in writable for name in VARIABLES if Path(env.get(name, "")).is_relative_to(folder)}
    return {name: f"{home}/{place}" for name, place in VARIABLES.items() if name not in chosen}


def apart_from_caches(folder: Path, home: Path) -> Iterator[Path]:
    """Yield a folder that is to be readable. If that would cover a cache, yield all else that it holds."""
    folders = [home / cache for cache in CACHE_FOLDERS]
    if not (folder.is_relative_to(home) and any(folder in cache.parents for cache in folders)):
        yield folder
        return
    for entry in folder.glob("*"):
        if entry not in folders:
            yield from apart_from_caches(entry, home)
