"""Says where package managers keep their downloads in a step's HOME, which is never the user's."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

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
FOLDERS = """
    .cache/pip .cache/uv .cache/pdm .cache/pipenv .cache/pip-tools .cache/pypoetry/artifacts .cache/pypoetry/cache
    .cache/pre-commit .cache/virtualenv .local/share/virtualenv .local/share/uv/python .conda/pkgs
    .npm/_cacache .npm/_prebuilds .cache/node-gyp .cache/node/corepack .cache/yarn .yarn/berry/cache
    .yarn/berry/metadata .local/share/pnpm/store .local/share/pnpm/.tools .cache/pnpm .bun/install/cache .cache/deno
    .cache/ms-playwright .cache/puppeteer .cache/Cypress .cargo/registry .cargo/git
    go/pkg/mod go/pkg/sumdb .cache/go-build .cache/ccache .cache/sccache .m2/repository .m2/wrapper
    .gradle/caches/modules-2 .gradle/wrapper .gradle/jdks .nuget/packages .cache/composer
""".split()  # noqa: SIM905 (a line for each kind of tool)


def variables(env: Mapping[str, str], home: Path, writable: Iterable[Path]) -> dict[str, str]:
    """Return the variables that lead to the caches in `home`. One that leads to a `writable` folder is left alone."""
    chosen = {name for folder in writable for name in VARIABLES if Path(env.get(name, "")).is_relative_to(folder)}
    return {name: str(home / place) for name, place in VARIABLES.items() if name not in chosen}


def around(folder: Path, home: Path) -> Iterator[Path]:
    """Yield a folder that is to be readable. If that would cover a cache, yield all else that it holds."""
    folders = [home / cache for cache in FOLDERS]
    if not (folder.is_relative_to(home) and any(folder in cache.parents for cache in folders)):
        yield folder
        return
    for entry in folder.glob("*"):
        if entry not in folders:
            yield from around(entry, home)
