"""Where programs, package caches and credentials are kept on a user's machine."""

import os
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path

from gatewright.agents.harness import home
from gatewright.agents.mounts import Rule, each, stand_in_for
from gatewright.agents.search_path import real

# Each variable, and where it leads when it is not set.
DEFAULTS = {
    "XDG_CACHE_HOME": "$HOME/.cache",
    "XDG_CONFIG_HOME": "$HOME/.config",
    "XDG_DATA_HOME": "$HOME/.local/share",
    "XDG_STATE_HOME": "$HOME/.local/state",
    "BUN_INSTALL": "$HOME/.bun",
    "CARGO_HOME": "$HOME/.cargo",
    "CCACHE_DIR": "$XDG_CACHE_HOME/ccache",
    "COREPACK_HOME": "$XDG_CACHE_HOME/node/corepack",
    "DENO_DIR": "$XDG_CACHE_HOME/deno",
    "GOCACHE": "$XDG_CACHE_HOME/go-build",
    "GOMODCACHE": "$GOPATH/pkg/mod",
    "GOPATH": "$HOME/go",
    "GRADLE_USER_HOME": "$HOME/.gradle",
    "PIP_CACHE_DIR": "$XDG_CACHE_HOME/pip",
    "PNPM_HOME": "$XDG_DATA_HOME/pnpm",
    "POETRY_CACHE_DIR": "$XDG_CACHE_HOME/pypoetry",
    "PRE_COMMIT_HOME": "$XDG_CACHE_HOME/pre-commit",
    "PYENV_ROOT": "$HOME/.pyenv",
    "UV_CACHE_DIR": "$XDG_CACHE_HOME/uv",
    "UV_PYTHON_INSTALL_DIR": "$XDG_DATA_HOME/uv/python",
    "npm_config_cache": "$HOME/.npm",
}
# Downloads, which steps share with the user.
SHARED = """
    $PIP_CACHE_DIR $XDG_CACHE_HOME/pdm $XDG_CACHE_HOME/pipenv $XDG_CACHE_HOME/pip-tools
    $npm_config_cache/_cacache $XDG_CACHE_HOME/yarn $HOME/.yarn/berry/cache $HOME/.yarn/berry/metadata
    $CARGO_HOME/registry $CARGO_HOME/git $CARGO_HOME/.package-cache $CARGO_HOME/.package-cache-mutate
    $GOMODCACHE $GOPATH/pkg/sumdb $HOME/.m2/repository $GRADLE_USER_HOME/caches
    $HOME/.nuget/packages $XDG_CACHE_HOME/composer
"""
# These hold programs that the user runs, files that are hard-linked into the user's environments, or what was compiled
# from files that may be hidden. So steps get others in their place.
APART = """
    $UV_CACHE_DIR $UV_PYTHON_INSTALL_DIR/.temp $UV_PYTHON_INSTALL_DIR/.cache $POETRY_CACHE_DIR $PRE_COMMIT_HOME
    $XDG_DATA_HOME/virtualenv $XDG_CACHE_HOME/virtualenv $XDG_STATE_HOME/pdm
    $npm_config_cache/_npx $npm_config_cache/_logs $npm_config_cache/_prebuilds $XDG_CACHE_HOME/node-gyp
    $PNPM_HOME/store $PNPM_HOME/.tools $XDG_CACHE_HOME/pnpm $XDG_STATE_HOME/pnpm $HOME/.yarn/berry/index
    $BUN_INSTALL/install/cache $COREPACK_HOME $DENO_DIR $GOCACHE $XDG_CACHE_HOME/golangci-lint
    $CCACHE_DIR $HOME/.ccache $XDG_CACHE_HOME/sccache $HOME/.m2/wrapper
    $GRADLE_USER_HOME/wrapper $GRADLE_USER_HOME/daemon $GRADLE_USER_HOME/native $GRADLE_USER_HOME/.tmp
    $GRADLE_USER_HOME/jdks $GRADLE_USER_HOME/workers $GRADLE_USER_HOME/notifications
"""
# These hold virtualenvs that are named after a project's folder. Each workspace gets its own, among its additions.
ENVIRONMENTS = "$POETRY_CACHE_DIR/virtualenvs $XDG_DATA_HOME/hatch/env"
LOCKS = "$UV_PYTHON_INSTALL_DIR/.lock"
# Tools make folders of their own in these.
LAYERED = """
    $HOME $HOME/.local $XDG_CACHE_HOME $XDG_CONFIG_HOME $XDG_DATA_HOME $XDG_STATE_HOME $XDG_CACHE_HOME/node
    $XDG_DATA_HOME/uv $UV_PYTHON_INSTALL_DIR $npm_config_cache $PNPM_HOME $HOME/.yarn $HOME/.yarn/berry
    $BUN_INSTALL $BUN_INSTALL/install $CARGO_HOME $GOPATH $GOPATH/pkg $HOME/.m2 $GRADLE_USER_HOME
"""
CREDENTIALS = """
    $HOME/.ssh $HOME/.gnupg $HOME/.password-store $HOME/.pki $XDG_DATA_HOME/keyrings $XDG_DATA_HOME/kwalletd
    $XDG_DATA_HOME/python_keyring $XDG_CONFIG_HOME/op $XDG_CONFIG_HOME/sops $HOME/.1password $HOME/.vault-token
    $HOME/.aws $HOME/.azure $XDG_CONFIG_HOME/gcloud $HOME/.boto $HOME/.s3cfg $HOME/.oci $XDG_CONFIG_HOME/doctl
    $XDG_CONFIG_HOME/hcloud $XDG_CONFIG_HOME/rclone $HOME/.fly $XDG_CONFIG_HOME/.wrangler $HOME/.kube
    $HOME/.docker $XDG_CONFIG_HOME/containers/auth.json $HOME/.terraformrc $HOME/.terraform.d/credentials.tfrc.json
    $HOME/.pulumi/credentials.json $HOME/.databrickscfg $HOME/.pgpass $HOME/.my.cnf $XDG_CONFIG_HOME/temporalio
    $HOME/.netrc $HOME/.git-credentials $HOME/.git-credential-cache $XDG_CONFIG_HOME/git/credentials
    $XDG_CACHE_HOME/git/credential $XDG_CONFIG_HOME/gh $XDG_CONFIG_HOME/hub $XDG_CONFIG_HOME/glab-cli
    $XDG_CONFIG_HOME/github-copilot $HOME/.pypirc $HOME/.gem/credentials $CARGO_HOME/credentials
    $CARGO_HOME/credentials.toml $XDG_CACHE_HOME/huggingface/token $XDG_CACHE_HOME/huggingface/stored_tokens
    $HOME/.mozilla $HOME/.thunderbird $XDG_CONFIG_HOME/google-chrome $XDG_CONFIG_HOME/chromium
    $XDG_CONFIG_HOME/BraveSoftware $XDG_CONFIG_HOME/microsoft-edge $HOME/.Xauthority
    $HOME/.bash_history $HOME/.zsh_history $XDG_DATA_HOME/fish/fish_history $HOME/.psql_history
"""
# Each of these says where a credential is, if the user has moved it.
MOVED_CREDENTIALS = (
    *("GNUPGHOME", "SSH_AUTH_SOCK", "XAUTHORITY", "NETRC", "GH_CONFIG_DIR", "KUBECONFIG", "DOCKER_CONFIG"),
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_KEY_PATH"),
)
# What decides which Python or Node a command finds, and where its installer looks for packages.
TOOL_SETTINGS = """
    $HOME/.npmrc $HOME/.pip/pip.conf $XDG_CONFIG_HOME/pip/pip.conf $XDG_CONFIG_HOME/uv/uv.toml $PYENV_ROOT/version
    $XDG_CONFIG_HOME/uv/.python-version $HOME/.python-version $HOME/.tool-versions $XDG_CONFIG_HOME/mise/config.toml
"""
SYSTEM_TOOL_SETTINGS = ("/etc/pip.conf", "/etc/xdg/pip/pip.conf", "/etc/uv/uv.toml")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets")  # for a run as root
PRIVATE = ("/tmp", "/var/tmp", "/dev/shm", "/run")
NAME_SERVICES = ("/etc/resolv.conf", "/var/lib/sss/pipes")
SET_BY_US = ("PATH", "TMPDIR", "GATEWRIGHT_OUT", "GATEWRIGHT_ITEM")  # an item is an agent's own words
TEMPORARY = re.compile(r"(^|_)TE?MP_?(DIR)?$")
SCRIPT = re.compile(r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|jar)$")


def system() -> list[Rule]:
    return [
        *each("private", map(Path, [*PRIVATE, *_absolute([os.environ.get("XDG_RUNTIME_DIR", "")])])),
        *each("read", map(Path, NAME_SERVICES)),
        *each("deny", [*map(Path, SYSTEM_SECRETS), *Path("/etc/ssh").glob("ssh_host_*_key")]),
    ]


def surroundings(env: Mapping[str, str], additions: Path) -> list[Rule]:
    """The HOME that these variables lead to: closed where it has credentials, and open to additions."""
    moved = (path for name in MOVED_CREDENTIALS for path in os.environ.get(name, "").split(os.pathsep))
    return [
        Rule("show", home(env)),
        *(Rule("layer", folder, additions) for folder in dict.fromkeys(_paths(LAYERED, env))),
        *_own_environments(env, additions),
        *each("deny", [*_paths(CREDENTIALS, env), *(Path(path) for path in _absolute(moved) if path != os.devnull)]),
    ]


def _own_environments(env: Mapping[str, str], additions: Path) -> Iterator[Rule]:
    for path in _paths(ENVIRONMENTS, env):
        if os.path.isdir(path.parent):  # noqa: PTH112 (never raises)
            own = stand_in_for(path, additions)
            made([path, own])
            yield Rule("replace", path, own)


def added_downloads(env: Mapping[str, str], additions: Path) -> tuple[list[Path], list[Path]]:
    """Return where in `additions` the download caches would be, and where the virtualenvs inside those would be.

    A cache is there if the user has none of that kind.
    """
    layers = [real(folder) for folder in _paths(LAYERED, env)]

    def located(templates: str) -> list[Path]:
        pairs = product(map(real, _paths(templates, env)), layers)
        return [stand_in_for(top, additions) / path.relative_to(top) for path, top in pairs if path.is_relative_to(top)]

    return located(f"{SHARED} {APART} $UV_PYTHON_INSTALL_DIR"), located(ENVIRONMENTS)


def caches(env: Mapping[str, str], stand_ins: Path) -> list[Rule]:
    """One that is missing is made only if a variable names it. Any other will be among the additions."""
    made(_path(f"${name}", env) for name in DEFAULTS if env.get(name))
    rules = each("write", [*_paths(SHARED, env), *_paths(LOCKS, env)])
    for path in filter(os.path.isdir, _paths(APART, env)):
        (stand_in := stand_in_for(path, stand_ins)).mkdir(parents=True, exist_ok=True)
        rules.append(Rule("replace", path, stand_in))
    return rules


def tool_settings(env: Mapping[str, str]) -> list[Path]:
    return [*_paths(TOOL_SETTINGS, env), *map(Path, SYSTEM_TOOL_SETTINGS)]


def with_npm_cache(env: Mapping[str, str]) -> dict[str, str]:
    """Unlike pip, npm cannot do without its cache, and `npm config set` moves that without a variable."""
    with suppress(OSError):
        if found := re.search(r"(?m)^cache\s*=\s*(\S.*?)\s*$", (home(env) / ".npmrc").read_text(errors="replace")):
            return {"npm_config_cache": str(home(env) / found[1].removeprefix("~/")), **env}
    return dict(env)


def own_installation() -> list[Path]:
    """What the supervisor runs on, and the engine too."""
    return [Path(sys.executable), Path(sys.prefix), Path(sys.base_prefix), Path(__file__).parents[1]]


def installations(program: Path) -> list[Path]:
    """A program or a folder of programs, and the packages or the virtual environment that it cannot do without."""
    found = [program]
    for path in (program, real(program)):
        folders = [*reversed(path.parents), path]
        found += [folder for folder in folders if folder.name == "node_modules"][:1]
        found += [each.parent for each in folders[-2:] if each.name == "bin" and _is_prefix(each.parent)]
    return found


def _is_prefix(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta", "include/node"))  # noqa: PTH110


def variables(env: Mapping[str, str]) -> list[Rule]:
    """What a variable names is there to be read, unless it is a tool's temporary folder."""
    named = {name: named_in([value]) for name, value in env.items() if name not in SET_BY_US}
    return [
        Rule("private" if TEMPORARY.search(name) and path.is_dir() else "show", path)
        for name in named
        for path in named[name]
    ]


def named_in(texts: Iterable[str]) -> list[Path]:
    """The files and folders that commands, arguments or variables name in full, unless only to write to them."""
    return list(dict.fromkeys(path for text in texts for path in _named(text)))


def _named(text: str) -> Iterator[Path]:
    for part in dict.fromkeys([text, *re.split("[=:]", text)]):
        path = Path(os.path.expanduser(part))  # noqa: PTH111 (never raises)
        if path.is_absolute() and (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113 (never raise)
            yield path
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):
        words = list(lexer)
        for before, word in zip(["", *words], words, strict=False):
            if "/" in word and len(word) < len(text) and ">" not in before:
                yield from _named(word)


def with_folders(paths: Iterable[Path]) -> Iterator[Path]:
    """A script finds its helpers beside itself."""
    for path in paths:
        yield from installations(path)
        if os.path.isfile(path):  # noqa: PTH113 (never raises)
            yield from (path.parent, real(path).parent)


def is_script(path: Path, *, first: bool) -> bool:
    """`first` is whether it comes straight after the program."""
    return path.is_file() and (first or os.access(path, os.X_OK) or bool(SCRIPT.search(path.name)))


def expanded(place: str) -> Path:
    return Path(place).expanduser()


def made(folders: Iterable[Path]) -> list[Path]:
    """Only what exists can be mounted. One that cannot be made could not have been written to either."""
    folders = list(folders)
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True)
    return folders


def _paths(templates: str, env: Mapping[str, str]) -> list[Path]:
    return [_path(template, env) for template in templates.split()]


def _path(template: str, env: Mapping[str, str]) -> Path:
    name, _, rest = template[1:].partition("/")
    if name == "HOME":
        return home(env) / rest
    chosen = _absolute(env.get(name, "").split(os.pathsep))  # GOPATH is a list
    return (Path(chosen[0]) if chosen else _path(DEFAULTS[name], env)) / rest


def _absolute(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if path.startswith("/")]
