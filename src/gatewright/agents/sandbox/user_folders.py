"""Finds the folders in which tools keep a user's files, given the user's variables."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from gatewright.agents.environment import home
from gatewright.agents.search_path import real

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


def locate(template: str, env: Mapping[str, str]) -> Path | None:
    """Return where a path such as `$CARGO_HOME/bin` leads, or None if its variable is not set and has no default."""
    if not template.startswith("$"):
        return Path(template)
    name, _, rest = template[1:].partition("/")
    if name == "HOME":
        return home(env) / rest
    if env.get(name, "").startswith("/"):
        return Path(env[name], rest)
    return locate(f"{DEFAULTS[name]}/{rest}", env) if name in DEFAULTS else None


def locate_all(templates: str, env: Mapping[str, str]) -> list[Path]:
    return list(filter(None, (locate(template, env) for template in templates.split())))


def too_wide(env: Mapping[str, str], others: Iterable[Path]) -> frozenset[Path]:
    """Return the folders that only `readable` may open: the shared ones, `others`, and all those above them."""
    folders = [real(path) for path in (*locate_all(SHARED, env), *others)]
    return frozenset(above for folder in folders for above in (folder, *folder.parents))
