"""Finds the programs that a user has installed, and what each cannot run without."""

import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from gatewright.agents.sandbox.user_folders import locate_all
from gatewright.agents.search_path import real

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


def paths(entries: Iterable[str], env: Mapping[str, str], too_wide: frozenset[Path]) -> Iterator[Path]:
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
